"""Random changes to a whole batch at once, on the device that holds it."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from mskcad.training.recipe import Augmentation
from mskcad.training.sources import Batch

ELASTIC_KNOTS = 5
WHITE = 255


def augment(batch: Batch, settings: Augmentation) -> Batch:
    """Move each image and its labels by one random warp, then change its intensities."""
    if settings == Augmentation():
        return batch
    images, labels = _warp(batch.images, batch.labels, settings)
    return replace(batch, images=_shade(images, settings), labels=labels)


def _between(like: Tensor, low: float, high: float) -> Tensor:
    """One uniform number for each image, shaped to broadcast over it."""
    return torch.empty(len(like), 1, 1, 1, device=like.device).uniform_(min(low, high), max(low, high))


def _within(like: Tensor, extent: float) -> Tensor:
    return _between(like, -extent, extent)


def _warp(images: Tensor, labels: Tensor, settings: Augmentation) -> tuple[Tensor, Tensor]:
    height, width = images.shape[2:]
    out_height, out_width = settings.crop_yx or (height, width)
    # Pixels from the centre, so that a turn is a turn also where the image is not square.
    y = (torch.arange(out_height, device=images.device) - (out_height - 1) / 2)[:, None]
    x = torch.arange(out_width, device=images.device) - (out_width - 1) / 2
    zoom, stretch = _between(images, *settings.zoom), _within(images, settings.stretch).exp()
    x = x / (zoom * stretch) * (_within(images, 1).sign() if settings.mirror else 1)
    y = y / zoom * (_within(images, 1).sign() if settings.upside_down else 1)
    x = x + _within(images, settings.shear) * y
    angle = _within(images, math.radians(settings.rotation_deg))
    points = torch.cat([x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()], 1)
    for axis, (side, out_side) in enumerate([(width, out_width), (height, out_height)]):
        # Shifts are whole pixels, which keeps a plain crop sharp.
        points[:, axis : axis + 1] += _within(images, settings.shift_px).round() + (side - out_side) % 2 / 2
    if settings.elastic_px:
        knots = settings.elastic_px * torch.randn(len(images), 2, ELASTIC_KNOTS, ELASTIC_KNOTS, device=images.device)
        points += functional.interpolate(knots, (out_height, out_width), mode="bicubic", align_corners=True)
    grid = torch.stack([points[:, 0] * (2 / width), points[:, 1] * (2 / height)], -1)

    padding, fill = ("reflection", 0.0) if settings.outside == "mirror" else ("zeros", settings.outside)
    images = functional.grid_sample(images - fill, grid, "bilinear", padding, align_corners=False) + fill
    moved = functional.grid_sample(labels[:, None].float(), grid, "nearest", padding, align_corners=False)
    return images, moved[:, 0].to(torch.uint8)


def _shade(images: Tensor, settings: Augmentation) -> Tensor:
    if settings.gamma != (1, 1):
        exponent = _between(images, *map(math.log, settings.gamma)).exp()
        images = WHITE * (images.clamp(min=0) / WHITE) ** exponent
    if settings.bright_gain != (1, 1):
        images = images + (_between(images, *settings.bright_gain) - 1) * (images - settings.bright_above).relu()
    if settings.contrast:
        # Black and white each move by up to `contrast` levels, and mid-grey stays.
        images = images + _within(images, settings.contrast) * (2 * images / WHITE - 1)
    images = images * _between(images, *settings.gain) + _within(images, settings.offset)
    if settings.gradient:
        y, x = (torch.linspace(-1, 1, side, device=images.device) for side in images.shape[2:])
        images = images + _within(images, settings.gradient) * y[:, None] + _within(images, settings.gradient) * x
    if settings.noise != (0, 0):
        images = images + _between(images, *settings.noise) * torch.randn_like(images)
    # After the noise, so that it comes in the textures that smooth and sharp reconstructions give it.
    if settings.blur or settings.sharpen:
        images = images + _between(images, -settings.blur, settings.sharpen) * (images - _smoothed(images))
    return images.clamp(*settings.limits) if settings.limits else images


def _smoothed(images: Tensor) -> Tensor:
    """A binomial filter, close to a Gaussian with a sigma of one pixel."""
    x = functional.pad(images, (2, 2, 2, 2), mode="replicate")
    for _ in range(4):
        x = functional.avg_pool2d(x, 2, stride=1)
    return x
