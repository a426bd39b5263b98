"""A second shoulder simulation, for testing only.

It shares no code with the one that trains the starter. Anatomy is made of circles, and the image comes from physics:
scatterers and mirrors are convolved with a pulse, attenuated on the way down, and shown in decibels.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mskcad.images.ultrasound import Ultrasound

PIXEL_MM = 0.08
Map = NDArray[np.floating]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class AcousticShoulder:
    """`tendon` includes `tear`, which is empty in a third of the shoulders."""

    ultrasound: Ultrasound
    tendon: Mask
    tear: Mask


def acoustic_shoulder(rng: np.random.Generator) -> AcousticShoulder:
    """A shoulder in the long or the short axis."""
    fat_mm, deltoid_mm, tendon_mm = rng.uniform(2, 7), rng.uniform(4, 10), rng.uniform(4, 7.5)
    radius_mm, cortex_mm = rng.uniform(20, 27), fat_mm + deltoid_mm + tendon_mm
    y, x = np.mgrid[0 : cortex_mm + rng.uniform(4, 11) : PIXEL_MM, -18 : rng.uniform(14, 22) : PIXEL_MM]

    def lumps(down_mm: float, along_mm: float) -> Map:
        coarse = ndimage.gaussian_filter(rng.normal(size=y[::2, ::2].shape), (down_mm / 0.16, along_mm / 0.16))
        return np.asarray(np.kron(coarse / coarse.std(), np.ones((2, 2)))[: y.shape[0], : y.shape[1]])

    # Polar coordinates about the humeral head, and each surface as a height above it.
    right, up = x - rng.uniform(-5, 1), cortex_mm + radius_mm - y
    angle, over_head = np.arctan2(right, up), np.hypot(right, up) - radius_mm
    over_bone, over_cuff, inserts = over_head, over_head - tendon_mm, np.ones(y.shape, bool)
    if rng.random() < 0.6:
        peak, shift_mm, knob_mm = rng.uniform(0.4, 0.65), rng.uniform(3, 5), rng.uniform(7, 12)
        over_cuff = over_cuff + shift_mm * np.sin(angle + 0.1)
        reach_mm = radius_mm + max(tendon_mm - shift_mm * np.sin(peak + 0.1), 1) + 0.2 - knob_mm
        over_knob = np.hypot(right - reach_mm * np.sin(peak), up - reach_mm * np.cos(peak)) - knob_mm
        over_bone, inserts = np.minimum(over_head, over_knob), angle < peak
    over_bone = over_bone + 0.12 * lumps(1, 0.8)
    over_cuff = np.minimum(over_cuff + 0.15 * lumps(2, 2.5), over_bone - 0.2)
    bone = np.maximum.accumulate(over_bone < 0, axis=0)
    cartilage = ~bone & (over_head < rng.uniform(0.4, 0.9))
    tendon = (over_cuff < 0) & ~bone & ~cartilage & inserts

    tear = np.zeros(y.shape, bool)
    if rng.random() < 2 / 3:
        along = (angle - rng.uniform(-0.1, 0.25)) * radius_mm / rng.uniform(2, 6)
        across = (over_bone - rng.uniform(0.1, 0.8) * tendon_mm) / rng.uniform(1.2, 5)
        tear = tendon & (np.hypot(along, across) + 0.2 * lumps(0.6, 0.9) < 1)

    fat = y < fat_mm + 0.3 * lumps(4, 4)
    bursa = (over_cuff >= 0) & (over_cuff < rng.uniform(0.2, 0.9))
    bursal_fat = ~bursa & (over_cuff >= 0) & (over_cuff < rng.uniform(1.1, 1.7))
    septa = 9 * (lumps(0.12, rng.uniform(0.5, 2)) > 1.3)
    layers = [
        (bone, -40),
        (cartilage | bursa, rng.uniform(-20, -10)),
        (tear, rng.uniform(-28, -9)),
        (tendon, 2 * lumps(0.15, 1) + 8 * (np.cos(angle) ** 2 - 1)),
        (bursal_fat, rng.uniform(3, 11) + 2 * lumps(1, 2)),
        (y < 1.3, rng.uniform(3, 9)),
        (fat, rng.uniform(-9, -1) + septa),
    ]
    scattering_db = np.select([where for where, _ in layers], [db for _, db in layers], rng.uniform(-12, -3) + septa)
    mirrors = rng.uniform(20, 60) * _mirror(bone) + rng.uniform(3, 12) * _mirror(~fat) + 4 * _mirror(cartilage | bone)
    grey = _image(rng, scattering_db, mirrors, bone)
    flip = slice(None, None, rng.choice([-1, 1]))
    ultrasound = Ultrasound(np.ascontiguousarray(grey[None, :, flip]), pixel_xy_mm=(PIXEL_MM, PIXEL_MM))
    return AcousticShoulder(ultrasound, tendon[:, flip], tear[:, flip])


def _mirror(body: Mask) -> Map:
    """The upper face of a body, which reflects the more the more squarely the beam meets it."""
    down, across = np.gradient(ndimage.gaussian_filter(body.astype(np.float32), 2))
    return np.asarray(np.maximum(down, 0) * (down**2 / (down**2 + across**2 + 1e-9)) ** 2)


def _image(rng: np.random.Generator, scattering_db: Map, mirrors: Map, bone: Mask) -> NDArray[np.uint8]:
    """The mean of a few looks, as spatial compounding gives, on a logarithmic grey scale."""
    pulse_px = (rng.uniform(0.06, 0.13) / PIXEL_MM, rng.uniform(0.15, 0.35) / PIXEL_MM)
    depth_mm = PIXEL_MM * np.arange(len(bone))[:, None]
    # What the depth gain leaves of the tissue's attenuation, and the little that rings on inside the bone.
    loss_db = rng.uniform(-0.1, 0.35) * depth_mm
    ringing = bone * 10 ** ((rng.uniform(-14, 0) - rng.uniform(1.5, 6) * PIXEL_MM * np.cumsum(bone, axis=0)) / 20)
    amplitude = (10 ** (scattering_db / 20) + ringing + mirrors) * 10 ** (-loss_db / 20) + 10 ** (
        rng.uniform(-34, -22) / 20
    )
    scatterers = rng.standard_normal((int(rng.integers(1, 5)), 2, *bone.shape), np.float32) * amplitude.astype(
        np.float32
    )
    envelope = np.sqrt((ndimage.gaussian_filter(scatterers, (0, 0, *pulse_px)) ** 2).sum(axis=1)).mean(axis=0)
    level_db = 20 * np.log10(envelope / np.percentile(envelope, 99.7))
    return np.asarray(255 * np.clip(1 + level_db / rng.uniform(38, 58), 0, 1) ** rng.uniform(1.2, 2), np.uint8)
