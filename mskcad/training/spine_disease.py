"""Disease painted onto CT tiles with 1 mm pixels.

A network that has only seen wide sacs draws one through any disc bulge, so narrowing has to be shown to it.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from mskcad.spine.labels import BACKGROUND, BODY, CANAL, CANAL_OR_SAC, SAC
from mskcad.training.sources import Batch

BONE_ABOVE_HU = 140


class Canvas:
    """A batch that is being painted. Every tensor is (N, 1, H, W), or broadcasts to it."""

    def __init__(self, batch: Batch) -> None:
        self.images, self.labels = batch.images, batch.labels[:, None]
        rows, columns = self.images.shape[2:]
        self.y = torch.arange(rows, device=self.images.device, dtype=torch.float32)[:, None]
        self.x = torch.arange(columns, device=self.images.device, dtype=torch.float32)

    @cached_property
    def grain(self) -> Tensor:
        """Noise in HU, from none to coarse or fine."""
        noise = torch.randn_like(self.images)
        return functional.avg_pool2d(noise, 3, 1, 1) * self.between(0, 40) + noise * self.between(-8, 12).relu()

    def between(self, low: float, high: float) -> Tensor:
        """One uniform number for each image."""
        return torch.empty(len(self.images), 1, 1, 1, device=self.images.device).uniform_(low, high)

    def chance(self, share: float) -> Tensor:
        """True for about that share of the images."""
        return self.between(0, 1) < share

    def canal(self) -> Tensor:
        """The whole canal."""
        return (self.labels == CANAL) | (self.labels == SAC) | (self.labels == CANAL_OR_SAC)

    def extent(self, mask: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """Whether each mask has pixels, and the centre (y, x) and radii (y, x) of the ellipse with its moments."""
        area = mask.sum((2, 3), keepdim=True)
        weight = mask / area.clamp(min=1)
        y, x = ((weight * axis).sum((2, 3), keepdim=True) for axis in (self.y, self.x))
        ry, rx = (2 * (weight * d**2).sum((2, 3), keepdim=True).sqrt() + 1e-3 for d in (self.y - y, self.x - x))
        return area > 40, y, x, ry, rx

    def ellipse(self, y: Tensor, x: Tensor, ry: Tensor, rx: Tensor) -> Tensor:
        """1 inside and 0 outside, with an edge from sharp to a few pixels wide."""
        dy, dx = (self.y - y) / ry, (self.x - x) / rx
        radius = torch.hypot(dy, dx) + 1e-6
        depth_px = (1 - radius) * radius / (torch.hypot(dy / ry, dx / rx) + 1e-6)
        return torch.where(radius < 0.2, 1, (0.5 + depth_px / self.between(0.3, 2.5)).clamp(0, 1))

    def fill(self, cover: Tensor, hu: Tensor) -> None:
        """Replace what lies under `cover` with grainy tissue."""
        self.images = torch.lerp(self.images, hu + self.grain, cover.float())

    def relabel(self, where: Tensor, label: int) -> None:
        """Set the label there."""
        self.labels = self.labels.masked_fill(where, label)


def paint_disease(batch: Batch) -> Batch:
    """Alter tiles before augmentation."""
    return paint_some(
        batch,
        (
            (_narrow_bone, 0.2),
            (_disc_bulge, 0.35),
            (thick_ligaments_or_facets, 0.2),
            (_epidural_fat, 0.05),
            (_sac_contrast, 0.06),
            (_porous_bone, 0.12),
            (_screws, 0.04),
            (_decoys, 0.6),
        ),
    )


def paint_some(batch: Batch, painters: Iterable[tuple[Callable[[Canvas], None], float]]) -> Batch:
    """Let each painter in turn alter about its share of the tiles."""
    images, labels = batch.images.clone(), batch.labels.clone()
    for paint, share in painters:
        chosen = (torch.rand(len(images)) < share).nonzero()[:, 0].to(images.device, non_blocking=True)
        if len(chosen):
            canvas = Canvas(Batch(images[chosen], labels[chosen]))
            paint(canvas)
            images[chosen], labels[chosen] = canvas.images, canvas.labels[:, 0]
    return replace(batch, images=images, labels=labels)


def _narrow_bone(canvas: Canvas) -> None:
    """Short pedicles: everything near the canal is drawn towards its centre."""
    found, y, x, _, _ = canvas.extent(canvas.canal())
    dy, dx = canvas.y - y, canvas.x - x
    pull = found * torch.exp(-(dy**2 + dx**2) / (2 * 16**2))
    rows, columns = canvas.images.shape[2:]
    from_x, from_y = canvas.x + dx * pull * canvas.between(0, 0.35), canvas.y + dy * pull * canvas.between(0, 0.7)
    grid = torch.stack([(2 * from_x[:, 0] + 1) / columns - 1, (2 * from_y[:, 0] + 1) / rows - 1], -1)
    canvas.images = functional.grid_sample(canvas.images, grid, "bilinear", "border", align_corners=False)
    canvas.labels = functional.grid_sample(canvas.labels.float(), grid, "nearest", "border", align_corners=False).byte()


def _press_on_sac(canvas: Canvas, cover: Tensor, hu: Tensor) -> None:
    """Soft tissue takes the sac's place, and leaves bone and the canal's outline as they were."""
    soft = canvas.canal() | ((canvas.images < BONE_ABOVE_HU) & (canvas.labels != BODY))
    canvas.fill(cover * soft, hu)
    canvas.relabel((cover > 0.5) & (canvas.labels == SAC), CANAL)


def _disc_bulge(canvas: Canvas) -> None:
    """From a focal protrusion to a broad, almost flat bulge."""
    found, y, x, ry, rx = canvas.extent(canvas.labels == SAC)
    tip = y - ry + 2 * ry * canvas.between(0.1, 0.8)
    depth, width = canvas.between(8, 22), rx * canvas.between(-0.6, 1.8).exp()
    cover = canvas.ellipse(tip - depth, x + rx * canvas.between(-0.9, 0.9) * canvas.chance(0.5), depth, width)
    near = ((canvas.x - x).abs() < rx + canvas.between(1, 14)) & (canvas.y > y - ry - canvas.between(4, 16))
    _press_on_sac(canvas, cover * (found & near), canvas.between(68, 120))


def thick_ligaments_or_facets(canvas: Canvas) -> None:
    """They press on the sac from behind, on both sides."""
    found, y, x, ry, rx = canvas.extent(canvas.labels == SAC)
    left, right = (
        canvas.ellipse(
            y + ry * canvas.between(0.4, 1.1),
            x + side * rx * canvas.between(0.8, 1.3),
            ry * canvas.between(0.7, 1.2),
            rx * 0.75,
        )
        for side in (-1, 1)
    )
    cover, bony = torch.maximum(left, right) * found, canvas.chance(0.25)
    _press_on_sac(canvas, cover * ~bony, canvas.between(65, 115))
    canvas.fill(cover * bony * (canvas.images < 300), canvas.between(300, 800))
    canvas.relabel((cover > 0.5) & bony & canvas.canal(), BACKGROUND)


def _epidural_fat(canvas: Canvas) -> None:
    found, y, x, ry, rx = canvas.extent(canvas.labels == SAC)
    left = canvas.ellipse(
        y + ry * canvas.between(-0.3, 0.3), x, ry * canvas.between(0.5, 0.9), rx * canvas.between(0.45, 0.9)
    )
    _press_on_sac(canvas, (1 - left) * (found & canvas.canal()), canvas.between(-100, -40))


def _sac_contrast(canvas: Canvas) -> None:
    """A myelogram."""
    sac = functional.avg_pool2d((canvas.labels == SAC).float(), 3, 1, 1)
    canvas.images = canvas.images + sac * canvas.between(150, 600) * (1 + canvas.grain / 60)


def _porous_bone(canvas: Canvas) -> None:
    """Osteoporosis: the marrow's fat takes the place of the spongy bone, within a thin shell."""
    inside = (functional.avg_pool2d((canvas.labels == BODY).float(), 5, 1, 2) * 4 - 3).clamp(min=0)
    canvas.fill(inside * canvas.between(0.4, 1), canvas.between(-30, 90))


def _screws(canvas: Canvas) -> None:
    """Pedicle screws, and the streaks that fan out from them."""
    found, y, x, _, rx = canvas.extent(canvas.canal())
    for side in (-1, 1):
        centre_x = x + side * (rx + 5 + (canvas.y - y) * canvas.between(0, 0.3))
        angle = torch.atan2(canvas.y - y - 20, canvas.x - x - side * (rx + 8))
        streaks = torch.sin(angle * canvas.between(8, 20)) * torch.sin(angle * canvas.between(20, 50))
        canvas.images = canvas.images + found * streaks * canvas.between(20, 120)
        cover = canvas.ellipse(y, centre_x, canvas.between(25, 38), canvas.between(2.5, 4))
        canvas.fill(cover * found, canvas.between(2000, 3000))


def _decoys(canvas: Canvas) -> None:
    """Bright vessels, and hollow rings such as a calcified aorta or a long bone, which are neither body nor canal."""
    rows, columns = canvas.images.shape[2:]
    y, x, radius = canvas.between(0, rows), canvas.between(0, columns), canvas.between(5, 18)
    across = radius * canvas.between(0.8, 1.25)
    cover = canvas.ellipse(y, x, radius, across)
    free = ((cover > 0) & (canvas.labels != BACKGROUND)).sum((2, 3), keepdim=True) == 0
    canvas.fill(cover * free, canvas.between(120, 550) + canvas.chance(0.2) * 700)
    inner = canvas.between(0.45, 0.9)
    canvas.fill(
        canvas.ellipse(y, x, radius * inner, across * inner) * (free & canvas.chance(0.4)), canvas.between(-100, 150)
    )
