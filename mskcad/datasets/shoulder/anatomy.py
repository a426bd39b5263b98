"""Random shoulders in the long and the short axis, healthy and torn. Lateral is to the right; mirroring comes later."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from mskcad.datasets.shoulder.fields import Field, bump, chance, log_uniform, step, wobble
from mskcad.datasets.shoulder.scene import X_MM, Ledge, Oval, Scene, Tear, View, Window

ARC_MM = np.linspace(-60, 60, 601)
# Past this slope the beam glances off the tendon, and no one could draw its edge.
STEEPEST_DEGREES = 50


@dataclass
class _Cuff:
    """The bone and the tendon on it. Tears are likeliest at `weak_x_mm`, and the tendon ends at `tip_x_mm`."""

    top: Field
    bottom: Field
    bone: Field
    weak_x_mm: float
    tip_x_mm: float


def draw_shoulder(rng: np.random.Generator, view: View) -> tuple[Scene, Window]:
    """A shoulder, and a window on it that is anything from a tight zoom to the probe's full field."""
    cuff = _long_axis(rng) if view == "long" else _short_axis(rng)
    labelled = _gentle_part(cuff) & (cuff.tip_x_mm > X_MM)
    tears = tuple(_tear(rng, cuff) for _ in range(rng.choice(4, p=[0.25, 0.55, 0.16, 0.04])))
    width_mm = rng.uniform(18, 28) if chance(rng, 0.22) else rng.triangular(27, 36, 52)
    left_mm = cuff.weak_x_mm - width_mm * rng.uniform(0.3, 0.7)
    # Whoever holds the probe keeps the tendon near the middle.
    left_mm = min(left_mm, cuff.tip_x_mm - width_mm * rng.uniform(0.5, 0.9))
    shown = (left_mm < X_MM) & (left_mm + width_mm > X_MM)

    bursa = cuff.top - _bursal_gap(rng, cuff)
    fat_mm, deltoid_mm = log_uniform(rng, 1.5, 11), log_uniform(rng, 2.2, 14)
    depth = fat_mm + deltoid_mm - bursa[shown].min()
    bursa, top, bottom, bone = (np.maximum(curve + depth, 2) for curve in (bursa, cuff.top, cuff.bottom, cuff.bone))
    fascia = fat_mm + rng.uniform(0, 0.3) * np.clip(gaussian_filter1d(bursa, 25) - fat_mm - deltoid_mm, -3, 14)
    fascia = np.minimum(fascia + rng.uniform(0, 0.4) * wobble(rng, X_MM, 12), bursa - 1)

    ovals = [_calcification(rng, cuff.weak_x_mm, top, bottom) for _ in range(rng.choice(3, p=[0.85, 0.11, 0.04]))]
    if view == "short" and chance(rng, 0.4):
        biceps = _biceps(rng, left_mm + width_mm * rng.uniform(0.8, 0.97), top, bottom)
        labelled &= biceps.x_mm - biceps.radii_xy_mm[0] > X_MM
        ovals.append(biceps)
    ledges = []
    if view == "long" and chance(rng, 0.25):
        edge_mm = min(left_mm + width_mm * rng.uniform(0.04, 0.28), cuff.weak_x_mm - 7)
        y_mm = np.interp(edge_mm, X_MM, fascia + rng.uniform(0, 0.6) * (bursa - fascia))
        ledges.append(Ledge(edge_mm - 12, float(y_mm), 12, rng.uniform(0.3, 3)))
        labelled &= edge_mm < X_MM
    scene = Scene(view, X_MM, fascia, bursa, top, bottom, bone, labelled * 1.0, tears, tuple(ovals), tuple(ledges))
    return scene, _window(rng, scene, left_mm, width_mm, cuff.weak_x_mm)


def _trace(angles_degrees: Field) -> tuple[Field, Field, Field]:
    """The curve that heads downward by these angles along ARC_MM and passes through the origin: x, y and radians."""
    angles = np.radians(np.clip(angles_degrees, -78, 78))
    x, y = (np.cumsum(part) * (ARC_MM[1] - ARC_MM[0]) for part in (np.cos(angles), np.sin(angles)))
    return x - x[len(x) // 2], y - y[len(y) // 2], angles


def _above(curve: tuple[Field, Field, Field], distance_mm: Field | float) -> Field:
    """Depths at X_MM of the curve that runs at a distance above another."""
    x, y, angles = curve
    return np.interp(X_MM, np.maximum.accumulate(x + distance_mm * np.sin(angles)), y - distance_mm * np.cos(angles))


def _cartilage_mm(rng: np.random.Generator) -> float:
    return rng.uniform(0, 0.3) if chance(rng, 0.25) else rng.uniform(0.3, 1.1)


def _long_axis(rng: np.random.Generator) -> _Cuff:
    """The head, the neck at x = 0, then the footprint up to the tuberosity's corner, where the tendon's beak ends."""
    footprint_mm, thickness_mm = rng.uniform(7, 17), rng.triangular(3, 5.5, 9.5)
    neck_degrees = rng.triangular(-20, 14, 38)
    head = neck_degrees + np.degrees(ARC_MM / rng.uniform(18, 36))
    notch_degrees = min(rng.triangular(0, 14, 48), neck_degrees + 24)
    angles = np.where(ARC_MM < 0, head, neck_degrees + rng.uniform(-0.4, 2) * np.minimum(ARC_MM, footprint_mm))
    angles += rng.uniform(0, 25) * bump(ARC_MM + 1.2, 1) - rng.uniform(0, 25) * bump(ARC_MM - 1.2, 1.2)
    angles -= notch_degrees * step(ARC_MM, log_uniform(rng, 1, 8))
    angles += rng.uniform(20, 65) * step(ARC_MM - footprint_mm, log_uniform(rng, 0.8, 12))
    angles -= rng.uniform(-15, 20) * step(ARC_MM - footprint_mm - rng.uniform(6, 14), 8)
    steepest = rng.uniform(28, 62)
    cortex = _trace(np.minimum(angles, steepest + 0.15 * (angles - steepest)))
    bone = _above(cortex, 0)
    bottom = np.minimum(bone, _above(cortex, _cartilage_mm(rng) * step(-ARC_MM - 1, 2.5)))

    # The bursal surface follows the head, then sweeps down to the corner in one convex stroke.
    tip_x = float(np.interp(footprint_mm + rng.uniform(-0.5, 3), ARC_MM, cortex[0]))
    over_head = _above(_trace(neck_degrees + (head - neck_degrees) * rng.uniform(0.55, 1.05)), thickness_mm + 0.5)
    start_x = rng.uniform(-9, -1)
    along = np.clip((X_MM - start_x) / (tip_x - start_x), 0, None)
    tangent = np.interp(start_x, X_MM, over_head) + np.interp(start_x, X_MM, np.gradient(over_head, X_MM)) * (
        X_MM - start_x
    )
    fall = np.interp(tip_x, X_MM, bone - tangent)
    top = np.where(along > 0, tangent + fall * np.minimum(along, 2) ** rng.uniform(1.8, 3.6), over_head)
    top = np.minimum(top, bottom - 0.45 * thickness_mm * np.sqrt(np.clip((tip_x - X_MM) / 9, 0, 1)))
    top = np.where(tip_x > X_MM, top, bone)
    top = np.minimum(gaussian_filter1d(top, 4) + rng.uniform(0, 0.25) * wobble(rng, X_MM, 6), bottom)
    rough = _roughness(rng, rng.uniform(0, tip_x)) * step(X_MM + 2, 3)
    return _Cuff(np.minimum(top, bottom + rough), bottom + rough, bone + rough, rng.uniform(-3, 0.5 * tip_x), tip_x)


def _short_axis(rng: np.random.Generator) -> _Cuff:
    """A tyre on a wheel; or, nearer the insertion, on the tuberosity's flat facets, which have no cartilage."""
    tilt = rng.normal(0, 9)
    angles = tilt + np.degrees(ARC_MM / rng.uniform(17, 38))
    cartilage_mm, rough = _cartilage_mm(rng), 0.4 * _roughness(rng, rng.uniform(-10, 10))
    smooth = angles
    if chance(rng, 0.3):
        corners = (rng.uniform(-20, -10), rng.uniform(-5, 5), rng.uniform(10, 20))
        facets = tilt + sum(rng.uniform(15, 40) * (step(ARC_MM - at, rng.uniform(1, 7)) - 0.5) for at in corners)
        angles = 0.25 * angles + 0.85 * facets
        smooth, cartilage_mm, rough = gaussian_filter1d(angles, 20), 0.0, 2.5 * rough
    cortex = _trace(angles)
    thickness = rng.triangular(2.8, 5.3, 9) * np.exp(rng.uniform(0, 0.14) * wobble(rng, ARC_MM, 14))
    thickness *= 1 - rng.uniform(0, 0.5) * step(rng.choice([-1, 1]) * ARC_MM - rng.uniform(8, 18), 20)
    bottom = _above(cortex, cartilage_mm) + rough
    top = np.minimum(_above(_trace(smooth), thickness + cartilage_mm), bottom - 1.5)
    return _Cuff(top, bottom, _above(cortex, 0) + rough, rng.uniform(-5, 5), X_MM[-1])


def _roughness(rng: np.random.Generator, x_mm: float) -> Field:
    """Pits and spurs of the cortex around a place."""
    rough = rng.uniform(0, 0.1) * wobble(rng, X_MM, 3)
    if chance(rng, 0.55):
        rough = rough + rng.uniform(0.1, 0.6) * wobble(rng, X_MM, rng.uniform(0.8, 3)) * bump(
            X_MM - x_mm, rng.uniform(2, 8)
        )
    if chance(rng, 0.25):
        rough = rough + rng.uniform(-0.9, 1.8) * bump(X_MM - x_mm - rng.normal(0, 2), rng.uniform(0.5, 2))
    return rough


def _gentle_part(cuff: _Cuff) -> NDArray[np.bool_]:
    slope = np.gradient(gaussian_filter1d(cuff.top + cuff.bottom, 12) / 2, X_MM)
    steep = np.abs(slope) > np.tan(np.radians(STEEPEST_DEGREES))
    # The beak may be steep: it ends at the tip anyway.
    before, after = steep & (X_MM < -6), steep & (X_MM > 6) & (cuff.tip_x_mm == X_MM[-1])
    return np.asarray((X_MM[before].max(initial=-40) < X_MM) & (X_MM[after].min(initial=40) > X_MM))


def _tear(rng: np.random.Generator, cuff: _Cuff) -> Tear:
    """Choose a tear, and let the bursal surface sink into it."""
    kind = rng.choice(
        ["full", "massive", "articular", "bursal", "inner", "diffuse"], p=[0.3, 0.08, 0.2, 0.14, 0.16, 0.12]
    )
    x_mm = min(cuff.weak_x_mm + rng.normal(0, 4), cuff.tip_x_mm - 2)
    echo = rng.uniform(0, 0.25) if chance(rng, 0.5) else rng.uniform(0.25, 0.65)
    half_width_mm, sag, level = log_uniform(rng, 1.2, 7), 0.0, rng.uniform(0.3, 0.7)
    if kind == "full":
        half_width_mm, span, sag = log_uniform(rng, 1.8, 10), (-0.4, 1.4), max(0, rng.uniform(-0.3, 0.55))
    elif kind == "massive":
        half_width_mm, span, sag = rng.uniform(6, 14), (-0.6, 1.6), rng.uniform(0.35, 0.8)
    elif kind == "articular":
        span = (level, 1.3)
    elif kind == "bursal":
        span, sag = (-0.3, level), max(0, rng.uniform(-0.15, 0.3))
    elif kind == "inner":
        span = (level - rng.uniform(0.06, 0.25), level + rng.uniform(0.06, 0.25))
    else:
        half_width_mm, span, echo = rng.uniform(4, 12), (rng.uniform(-0.2, 0.3), 1.2), rng.uniform(0.45, 0.8)
    # Even where the deltoid has sunk to the bone, a thin band stays in the label, so that the outline is one piece.
    spare = np.maximum(cuff.bottom - cuff.top - 1.5, 0)
    cuff.top = cuff.top + sag * gaussian_filter1d(spare, 5).clip(0, spare) * bump(X_MM - x_mm, 1.1 * half_width_mm + 1)
    return Tear(x_mm, half_width_mm, span, echo)


def _bursal_gap(rng: np.random.Generator, cuff: _Cuff) -> Field:
    """From the fat line down to the tendon: a hair's breadth, or a thick bursa or an effusion."""
    gap = rng.uniform(0.25, 0.8) * np.exp(0.25 * wobble(rng, X_MM, 6))
    if chance(rng, 0.18):
        gap = gap + rng.uniform(0.5, 2.8) * bump(X_MM - rng.uniform(-10, 15), rng.uniform(12, 35))
    if chance(rng, 0.6):
        gap = gap + rng.uniform(0, 2.5) * step(X_MM - cuff.tip_x_mm - 3, 9)
    # The fat line bridges small dents in what lies beneath it.
    return np.asarray(np.maximum(cuff.top - gaussian_filter1d(cuff.top - gap, 5), 0.2))


def _calcification(rng: np.random.Generator, near_x_mm: float, top: Field, bottom: Field) -> Oval:
    x_mm = near_x_mm + rng.normal(-2, 4)
    upper, lower = float(np.interp(x_mm, X_MM, top)), float(np.interp(x_mm, X_MM, bottom))
    radii = (log_uniform(rng, 0.5, 4), (lower - upper) * rng.uniform(0.06, 0.25) + 0.1)
    y_mm = upper + (lower - upper) * rng.uniform(0.3, 0.7)
    return Oval(x_mm, y_mm, radii, rng.uniform(1.3, 2.4), behind=min(1, rng.uniform(0.2, 1.6)), raggedness=0.3)


def _biceps(rng: np.random.Generator, x_mm: float, top: Field, bottom: Field) -> Oval:
    upper, lower = float(np.interp(x_mm, X_MM, top)), float(np.interp(x_mm, X_MM, bottom))
    radii = (rng.uniform(2, 3.8), min(rng.uniform(1.2, 2.2), 0.42 * (lower - upper)))
    return Oval(
        x_mm, lower - 1.1 * radii[1], radii, rng.uniform(1, 1.7), rim_echo=rng.uniform(0.2, 0.9), raggedness=0.15
    )


def _window(rng: np.random.Generator, scene: Scene, left_mm: float, width_mm: float, weak_x_mm: float) -> Window:
    """From the skin or from within the deltoid, down past the cortex."""
    near = np.abs(X_MM - weak_x_mm) < 0.2 * width_mm
    bursa_mm, bone_mm = float(scene.bursa[near].min()), float(scene.bone[near].max())
    top_mm = 0.0 if chance(rng, 0.55) else rng.uniform(0, max(bursa_mm - 1, 0))
    least_mm = bone_mm - top_mm + rng.triangular(1, 4, 9)
    height_mm = max(least_mm, min(width_mm / rng.triangular(0.8, 1.6, 3), 2.8 * least_mm))
    return Window(left_mm, top_mm, width_mm, height_mm)
