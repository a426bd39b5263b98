"""Analytic spines whose every measurement is known.

A phantom is defined in its own coordinates: `down` along the canal, `back` and `left` across it, in millimetres.

>>> ct, labels = SpinePhantom(sacrum=True, tilt_deg=20).scan(spacing_xyz=(0.8, 0.8, 2))
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from mskcad.images.volume import Volume
from mskcad.spine.labels import BODY, CANAL, SAC


@dataclass(frozen=True)
class SpinePhantom:
    vertebrae: int = 5
    pitch_mm: float = 36
    disc_mm: float = 9
    # (AP, transverse) diameters of ellipses.
    canal_mm: tuple = (16, 23)
    sac_mm: tuple = (12, 16)
    body_mm: tuple = (33, 45)
    # At this disc (0 is the first), the canal and sac are pressed from the front to this share of their AP diameter.
    narrow_disc: int | None = None
    narrow_to: float = 0.5
    # Discs that are bone.
    fused: tuple = ()
    # Adds a tapering sacrum, with wings in the CT, below the vertebrae.
    sacrum: bool = False
    # How many vertebrae, from the top, bear ribs in the CT. With any, the others get transverse processes.
    ribbed: int = 0
    # The radius of a lordosis; turns about the patient's left, posterior and superior axes.
    radius_mm: float = 1e6
    tilt_deg: float = 0
    lean_deg: float = 0
    twist_deg: float = 0

    @property
    def length_mm(self):
        return self.vertebrae * self.pitch_mm + 50 * self.sacrum

    @property
    def canal_area_mm2(self):
        return np.pi * np.prod(self.canal_mm) / 4

    @property
    def sac_area_mm2(self):
        return np.pi * np.prod(self.sac_mm) / 4

    @property
    def _turn(self):
        return Rotation.from_euler("zxy", (self.twist_deg, self.tilt_deg, self.lean_deg), degrees=True).as_matrix()

    def disc_down_mm(self, index):
        return (index + 1) * self.pitch_mm

    def squeeze(self, down):
        """The share of their AP diameter that the canal and sac keep."""
        if self.narrow_disc is None:
            return 1.0
        return 1 - (1 - self.narrow_to) * np.exp(-0.5 * ((down - self.disc_down_mm(self.narrow_disc)) / 7) ** 2)

    def to_lps(self, down, back=0.0, left=0.0):
        angle = (np.asarray(down) - self.length_mm / 2) / self.radius_mm
        radius = self.radius_mm - back
        upright = np.broadcast_arrays(left, self.radius_mm - radius * np.cos(angle), -radius * np.sin(angle))
        return np.stack(upright, axis=-1) @ self._turn.T

    def from_lps(self, points):
        left, y, z = np.moveaxis(np.asarray(points) @ self._turn, -1, 0)
        down = self.length_mm / 2 + self.radius_mm * np.arctan2(-z, self.radius_mm - y)
        return down, self.radius_mm - np.hypot(z, self.radius_mm - y), left

    def down_mm(self, volume):
        """How far down the spine each voxel lies."""
        ijk = np.moveaxis(np.indices(volume.array_kji.shape)[::-1], 0, -1)
        return self.from_lps(ijk @ volume.ijk_to_lps[:3, :3].T + volume.ijk_to_lps[:3, 3])[0]

    def scan(self, spacing_xyz=(1, 1, 2), *, gantry_deg=0, offset_mm=(0.13, 0.29, 0.41), z_mm=None, half_width_mm=None):
        """A CT and its labels on an axial grid that holds the phantom, or the range `z_mm` of it."""
        half_width_mm = half_width_mm or (60 if self.sacrum else 30)
        hull = self.to_lps(*np.meshgrid(np.linspace(0, self.length_mm, 9), (-48, 22), (-half_width_mm, half_width_mm)))
        angle = np.radians(gantry_deg)
        axes = np.array([[1, 0, 0], [0, np.cos(angle), 0], [0, np.sin(angle), 1]])
        in_axes = hull.reshape(-1, 3) @ np.linalg.inv(axes).T
        low, high = in_axes.min(axis=0) - offset_mm, in_axes.max(axis=0)
        if z_mm is not None:
            low[2], high[2] = z_mm
        ijk_to_lps = np.eye(4)
        ijk_to_lps[:3] = np.column_stack([axes * spacing_xyz, axes @ low])
        size_i, size_j, size_k = np.floor((high - low) / spacing_xyz + 1 + 1e-6).astype(int)
        rows = np.moveaxis(np.mgrid[:size_j, :size_i][::-1], 0, -1) @ ijk_to_lps[:3, :2].T + ijk_to_lps[:3, 3]
        ct, labels = zip(*(self._draw(rows + k * ijk_to_lps[:3, 2]) for k in range(size_k)), strict=True)
        return Volume(np.stack(ct), ijk_to_lps, "CT"), Volume(np.stack(labels), ijk_to_lps)

    def _draw(self, points):
        down, back, left = (values.astype(np.float32) for values in self.from_lps(points))

        def within(size_mm, centre_back=0.0, squeeze=1.0):
            return ((back - centre_back) / (size_mm[0] * squeeze)) ** 2 + (left / size_mm[1]) ** 2 <= 0.25

        squeeze = self.squeeze(down)
        shift = (1 - squeeze) * self.canal_mm[0] / 2
        in_spine = (down >= 0) & (down <= self.length_mm)
        below_top = down % self.pitch_mm - self.disc_mm / 2
        height = self.pitch_mm - self.disc_mm
        in_sacrum = (down - self.vertebrae * self.pitch_mm - self.disc_mm / 2 >= 0) & self.sacrum
        is_bone = ((below_top >= 0) & (below_top <= height)) | in_sacrum
        for index in self.fused:
            is_bone |= np.abs(down - self.disc_down_mm(index)) <= self.disc_mm
        taper = np.where(in_sacrum, np.clip(1 - (down - self.vertebrae * self.pitch_mm - 8) / 70, 0.3, 1), 1)
        wall = -self.canal_mm[0] / 2 - 1
        column = in_spine & within(self.body_mm, wall - self.body_mm[0] * taper / 2, taper)

        labels = np.zeros(down.shape, np.uint8)
        labels[column & is_bone] = BODY
        labels[in_spine & within(self.canal_mm, shift, squeeze)] = CANAL
        labels[in_spine & within(self.sac_mm, shift, squeeze)] = SAC

        ct = np.where(np.abs(left) < 50, 40, -90).astype(np.int16)
        ct[column] = 80
        ct[in_spine & (np.abs(below_top - 0.35 * height) < 7) & within(np.add(self.canal_mm, 14))] = 450
        ct[in_spine & in_sacrum & (np.abs(left) < 55) & (back < 0) & (back > wall - 0.8 * self.body_mm[0] * taper)] = (
            220
        )
        if self.ribbed:
            index = down // self.pitch_mm
            reach = np.where(index < self.ribbed, 70, np.minimum(34 + 5 * (index - self.ribbed), 46))
            ct[in_spine & (np.abs(below_top - 0.35 * height) < 4) & (np.abs(back - 6) < 4) & (np.abs(left) < reach)] = (
                450
            )
        return np.choose(labels, [ct, np.int16(-40), np.int16(20), np.int16(250)]), labels
