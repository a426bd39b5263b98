"""From a scene to the echo of each pixel (0 is black, 1 is white), layer by layer from the skin down."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from mskcad.datasets.shoulder.fields import Field, bump, chance, log_uniform, noise, step, wobble
from mskcad.datasets.shoulder.scene import Ledge, Oval, Scene, Tear, Window
from mskcad.datasets.shoulder.textures import Textures


class Painter:
    """Paints one image. Every contrast is drawn from a wide range, and any one cue may be missing."""

    def __init__(
        self, rng: np.random.Generator, scene: Scene, window: Window, shape_yx: tuple[int, int], textures: Textures
    ) -> None:
        self._rng, self._window, self._shape, self._textures = rng, window, shape_yx, textures
        self._y, self._x = window.grid(shape_yx)
        self._scene = scene.at(self._x)
        self._edge_mm = max(log_uniform(rng, 0.25, 0.8), window.height_mm / shape_yx[0])
        self._level = rng.uniform(0.2, 0.55)
        self._glancing = rng.uniform(0.3, 3.5)
        self._grain = textures.tissue("grain").at(self._y, self._x)
        self._fraying = self._noise(rng.uniform(0.3, 0.8), rng.uniform(0.8, 3))
        self._cartilage_line = chance(rng, 0.5)
        self._fluid = rng.uniform(0, 0.07)

    def mask(self) -> NDArray[np.uint8]:
        """The supraspinatus with its tears, and without bursa, cartilage or what a bone hides.

        Where a tear opens onto dark bursa or cartilage with no line between, it takes in the dark up to the next line.
        """
        scene = self._scene
        top, bottom = scene.top, scene.bottom
        for tear in scene.tears:
            opening = step(1 - np.abs(self._x - tear.x_mm) / tear.half_width_mm, 1) * (tear.echo < 0.45)
            if tear.span[0] < 0:
                top = np.minimum(top, scene.top - opening * np.clip(scene.top - scene.bursa - 0.15, 0, 1.2))
            if tear.span[1] > 1 and not self._cartilage_line:
                bottom = np.maximum(bottom, scene.bottom + opening * (scene.bone - scene.bottom))
        return np.asarray((self._y > top) & (self._y < bottom) & (scene.labelled > 0.5), np.uint8)

    def echo(self) -> Field:
        rng, scene = self._rng, self._scene
        deltoid_level = self._level * (rng.uniform(0.3, 0.85) if chance(rng, 0.7) else rng.uniform(0.85, 1.5))
        image = self._overlying(deltoid_level)
        bursa_level = self._fluid if chance(rng, 0.35) else self._level * rng.uniform(0.2, 1.1)
        image = self._below(scene.bursa, image, bursa_level * self._grain)
        tendon, torn = self._tendon()
        image = self._below(scene.top + rng.uniform(0, 0.2) * self._fraying, image, tendon)
        image = self._below(scene.bottom, image, (self._fluid + self._level * rng.uniform(0, 0.45)) * self._grain)
        image = image + self._soft_lines(torn)
        image = self._bone(image, torn)
        for oval in scene.ovals:
            image = self._oval(image, oval)
        for ledge in scene.ledges:
            image = self._ledge(image, ledge)
        return image

    def _overlying(self, level: float) -> Field:
        """Skin, fat and deltoid, whose deeper fibres bend over the tendon."""
        rng, scene = self._rng, self._scene
        floor = self._smoothed(scene.bursa, rng.uniform(1, 4))
        most_mm = rng.uniform(4, 16)
        drop = most_mm * np.tanh((floor - floor.min()) / most_mm)
        down = self._y - rng.uniform(0.3, 1) * drop * np.clip(self._y / (floor.min() + drop), 0, 1) ** rng.uniform(
            1, 1.6
        )
        if self._textures.wants_real() and chance(rng, 0.6):
            return 1.15 * level * self._textures.whole_scan(float(floor.min()) + 4).at(down, self._x - self._x.mean())
        muscle = self._textures.tissue("dots", "septa", "streaks" if scene.view != "short" else "dots", "streaks")
        deltoid = level * muscle.at(down + rng.normal(0, 0.1) * self._x, self._x) ** rng.uniform(0.7, 1.3)
        fat = self._level * rng.uniform(0.4, 1.3) * self._textures.tissue("septa", "streaks").at(down, self._x)
        skin = rng.uniform(0.7, 2) + 0.1 * wobble(rng, self._x, 5)
        image = self._below(skin, rng.uniform(0.35, 0.85) * self._grain, self._below(scene.fascia, fat, deltoid))
        image = image + self._line(scene.fascia, rng.uniform(0, 0.5), rng.uniform(0.15, 0.5))
        image = image + rng.uniform(0, 0.4) * bump(self._y - rng.uniform(0.1, 0.6), 0.2)
        for _ in range(rng.integers(4)):
            share = rng.uniform(0.1, 0.9) + rng.normal(0, 0.012) * (self._x - self._x.mean())
            septum = scene.fascia + np.clip(share, 0, 0.95) * (floor - scene.fascia)
            reach = bump(self._x - rng.choice(self._x), rng.uniform(5, 30))
            image = image + reach * self._line(septum, rng.uniform(0.1, 0.45), rng.uniform(0.12, 0.35))
        return image

    def _tendon(self) -> tuple[Field, Field]:
        """The tendon's echo, and for each column how much of it is fluid."""
        rng, scene = self._rng, self._scene
        thickness = np.maximum(scene.bottom - scene.top, 0.3)
        across = (self._y - scene.top) / thickness
        # Fibres run with the bursal surface and dive into the footprint, or fan out between the two surfaces.
        guide = self._smoothed(scene.top + rng.uniform(0, 0.6) * np.minimum(thickness, 10), 2)
        fibres = self._textures.tissue("fibres", "fibres" if scene.view != "short" else "grain", "grain", "streaks")
        texture = fibres.at(self._y - guide + rng.normal(0, 0.2 if scene.view == "other" else 0.05) * self._x, self._x)
        texture = texture ** min(1.0, rng.uniform(0.1, 0.35) / (float(texture.std()) + 0.01))
        echo = self._level * texture * (0.25 + 0.75 * self._facing(guide) ** rng.uniform(0.2, 1))
        echo = echo * np.exp(
            rng.uniform(0, 0.25) * self._noise(2.5, 6) + rng.normal(0, 0.25) * (across.clip(0, 1) - 0.5)
        )
        if scene.view == "long" and chance(rng, 0.4):
            # Anisotropy darkens the fibres that curve down onto the footprint.
            echo = echo * (
                1
                - rng.uniform(0.2, 0.75)
                * bump(self._x - rng.uniform(0, 8), rng.uniform(2, 6))
                * step(across - 0.6, 0.9)
            )
        if scene.view == "long" and chance(rng, 0.2):
            # Medially, the tendon gives way to its dark muscle.
            echo = echo * (1 - rng.uniform(0.2, 0.6) * step(-self._x - rng.uniform(10, 20), 10))
        for _ in range(rng.choice(3, p=[0.6, 0.25, 0.15])):
            # Bright bundles and planes of delamination, which must not be taken for the bursa.
            bundle = scene.top + thickness * (rng.uniform(0.2, 0.85) + rng.normal(0, 0.015) * self._x).clip(0.1, 0.95)
            reach = bump(self._x - rng.choice(self._x), rng.uniform(2, 10))
            echo = echo + reach * self._line(bundle, rng.uniform(0.1, 0.4), rng.uniform(0.15, 0.5))
        torn = np.zeros_like(self._x)
        for tear in scene.tears:
            gap = self._gap(tear, across)
            filling = self._fluid + tear.echo * self._level * self._grain * np.exp(
                rng.uniform(0, 0.45) * self._noise(0.8, 1.8)
            )
            if chance(rng, 0.35):
                # Debris and the stumps of fibres.
                filling = filling + self._level * rng.uniform(0.3, 1) * np.maximum(self._noise(0.6, 2) - 0.7, 0)
            if chance(rng, 0.3):
                echo = echo * (1 + rng.uniform(1, 3) * gap * (1 - gap))
            echo = echo + gap * (filling - echo)
            torn = np.maximum(torn, bump(self._x - tear.x_mm, tear.half_width_mm) * (1 - tear.echo))
        return echo, torn

    def _gap(self, tear: Tear, across: Field) -> Field:
        rng, (upper, lower) = self._rng, tear.span
        down = (across.clip(-1, 2) - (upper + lower) / 2) / ((lower - upper) / 2)
        along = (self._x - tear.x_mm) / tear.half_width_mm + rng.normal(0, 0.4) * down
        ragged = rng.uniform(0.08, 0.35) * self._noise(rng.uniform(0.8, 2.5), rng.uniform(1.5, 5))
        ragged = ragged + rng.uniform(0, 0.18) * self._fraying
        return step(1 - np.sqrt(along**2 + down**2) + ragged, log_uniform(rng, 0.2, 1.1))

    def _soft_lines(self, torn: Field) -> Field:
        """The fat over the bursa, the tendon's own surface, and the cartilage's where fluid lies on it."""
        rng, scene = self._rng, self._scene
        strength = rng.uniform(0, 0.12) if chance(rng, 0.2) else rng.uniform(0.12, 0.6)
        width_mm = log_uniform(rng, 0.18, 0.7)
        lines = self._line(scene.bursa - 0.6 * width_mm, strength, width_mm)
        if chance(rng, 0.3):
            lines = lines + self._line(scene.bursa - rng.uniform(0.7, 1.5), rng.uniform(0.3, 1) * strength, 0.22)
        if chance(rng, 0.45):
            lines = lines + (1 - torn) * self._line(scene.top, rng.uniform(0.05, 0.3), rng.uniform(0.15, 0.3))
        if self._cartilage_line:
            interface = step(scene.bone - scene.bottom - 0.3, 0.3) * (rng.uniform(0, 0.3) + torn)
            lines = lines + interface * self._line(scene.bottom, rng.uniform(0.15, 0.6), rng.uniform(0.12, 0.25))
        return lines

    def _bone(self, image: Field, torn: Field) -> Field:
        """The cortex, and beneath it a shadow that is black, or hazy with reverberation."""
        rng, scene = self._rng, self._scene
        under = np.maximum(self._y - scene.bone, 0)
        haze = rng.uniform(0, 0.25) if chance(rng, 0.65) else rng.uniform(0.25, 0.7)
        glow = (
            rng.uniform(0, 0.9) * np.exp(-np.minimum(under / log_uniform(rng, 0.7, 7), 20)) * self._facing(scene.bone)
        )
        bent = self._y - rng.uniform(0, 1) * self._smoothed(scene.bone, 3)
        texture = self._textures.tissue("grain", "grain", "fibres", "dots").at(bent, self._x) ** rng.uniform(0.15, 0.8)
        streaks = np.exp(rng.uniform(0, 0.35) * self._noise(12, rng.uniform(2, 8)))
        image = self._below(scene.bone, image, self._level * (haze + glow) * texture * streaks)
        width_mm = log_uniform(rng, 0.18, 0.8) * np.exp(rng.uniform(0, 0.35) * wobble(rng, self._x, rng.uniform(2, 8)))
        strength = rng.triangular(0.15, 0.65, 1) * (1 + rng.uniform(0, 0.5) * torn)
        if scene.view == "long" and chance(rng, 0.4):
            strength = strength * (1 - rng.uniform(0.2, 0.7) * step(rng.choice([-1, -1, 1]) * self._x, 6))
        if chance(rng, 0.15):
            ghost = self._line(scene.bone + rng.uniform(1.2, 5), rng.uniform(0.05, 0.25), rng.uniform(0.3, 0.9))
            image = image + ghost * bump(self._x - rng.choice(self._x), rng.uniform(4, 15))
        return image + strength * self._line(scene.bone + 0.8 * width_mm, 1.0, width_mm)

    def _oval(self, image: Field, oval: Oval) -> Field:
        along = (self._x - oval.x_mm) / oval.radii_xy_mm[0]
        down = (self._y - oval.y_mm) / oval.radii_xy_mm[1] + self._rng.normal(0, 0.25) * along
        radius = np.sqrt(along**2 + down**2) + oval.raggedness * self._noise(*[0.3 + 0.5 * oval.radii_xy_mm[0]] * 2)
        image = image * (1 + (oval.behind - 1) * step(0.9 - np.abs(along), 0.5) * step(down - 0.5, 1))
        if oval.rim_echo is not None:
            image = image * (1 + (oval.rim_echo - 1) * bump(radius - 1.15, 0.25))
        return image + step(1 - radius, 0.3) * (oval.echo * self._level * self._grain - image)

    def _ledge(self, image: Field, ledge: Ledge) -> Field:
        along = np.abs(self._x - ledge.x_mm) / ledge.half_width_mm
        surface = ledge.y_mm + ledge.drop_mm * np.minimum(along, 1.2) ** 3
        covered = step((1 - along) * ledge.half_width_mm, self._rng.uniform(0.6, 3))
        shadow = self._below(surface, image, self._level * self._rng.uniform(0, 0.3) * self._grain)
        cortex = self._line(surface, self._rng.uniform(0.2, 0.8), self._rng.uniform(0.25, 0.7))
        return image + covered * (shadow + cortex - image)

    def _below(self, surface: Field, above: Field, below: Field) -> Field:
        return above + step(self._y - surface, self._edge_mm) * (below - above)

    def _line(self, surface: Field, strength: float, width_mm: float | Field) -> Field:
        """A bright interface, patchy along its length and fading where it is steep."""
        rng = self._rng
        patchy = np.exp(rng.uniform(0.05, 0.4) * wobble(rng, self._x, log_uniform(rng, 1.5, 9)))
        depth = surface + rng.uniform(0, 0.08) * wobble(rng, self._x, 1.2)
        slant = np.sqrt(1 + np.minimum(np.gradient(self._smoothed(surface, 0.5), self._x) ** 2, 4))
        offset = self._y - depth + rng.uniform(0, 0.6) * width_mm * self._fraying
        profile = bump(offset, np.maximum(width_mm * slant, 0.5 * self._edge_mm))
        if chance(rng, 0.35):
            patchy = patchy * (1 - rng.uniform(0.5, 1) * step(wobble(rng, self._x, rng.uniform(2, 9)) - 0.6, 1))
        return strength * patchy * self._facing(surface) * profile * (0.4 + 0.6 * self._grain)

    def _facing(self, surface: Field) -> Field:
        """How much of the beam a surface sends back: all of it where the surface is level."""
        slope = np.gradient(self._smoothed(surface, 0.5), self._x)
        return np.asarray((1 + slope**2) ** (-self._glancing / 2))

    def _smoothed(self, surface: Field, length_mm: float) -> Field:
        return np.asarray(gaussian_filter1d(surface, length_mm * len(surface) / self._window.width_mm, mode="nearest"))

    def _noise(self, down_mm: float, along_mm: float) -> Field:
        return noise(self._rng, self._shape, (self._window.height_mm / down_mm, self._window.width_mm / along_mm))
