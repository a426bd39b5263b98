"""What the spine starter's few scans lack: fatty marrow, bright nerve roots, low doses, coarse pixels, wide fields."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from mskcad.spine.labels import BODY, SAC
from mskcad.training.sources import Batch
from mskcad.training.spine_disease import BONE_ABOVE_HU, Canvas, paint_disease, paint_some, thick_ligaments_or_facets

_CROP_SIDES = (96, 96, 96, 112, 128, 160)


def vary_patient(batch: Batch) -> Batch:
    """Alter tiles before augmentation."""
    painters = (_fatty_marrow, 0.15), (_nerve_roots, 0.15), (thick_ligaments_or_facets, 0.25)
    return paint_disease(paint_some(batch, painters))


def vary_scanner(batch: Batch) -> Batch:
    """Alter tiles after augmentation, and crop them to another size at each step.

    The search for the spine shows the network wide slices, so it must not lean on the distance to the crop's edge.
    """
    side = batch.images.shape[-1]
    margin = (side - min(_CROP_SIDES[int(torch.randint(len(_CROP_SIDES), ()))], side)) // 2
    kept = slice(margin, side - margin)
    cropped = replace(batch, images=batch.images[..., kept, kept], labels=batch.labels[..., kept, kept])
    return paint_some(cropped, ((_low_dose, 0.25), (_coarse_pixels, 0.15)))


def _mean_around(images: Tensor, side: int) -> Tensor:
    return functional.avg_pool2d(images.float(), side, 1, side // 2)


def _fatty_marrow(canvas: Canvas) -> None:
    """In all bone, labelled or not. In an old sacrum it is as dark as the canal."""
    smooth_hu = _mean_around(canvas.images, 3)
    bone = ((smooth_hu > BONE_ABOVE_HU - 30) | (canvas.labels == BODY)) & ~canvas.canal()
    inside = (_mean_around(bone, 5) * 4 - 3).clamp(min=0) * ((700 - smooth_hu) / 300).clamp(0, 1)
    canvas.images = canvas.images - inside * canvas.between(0.5, 1) * (smooth_hu - canvas.between(-50, 80))


def _nerve_roots(canvas: Canvas) -> None:
    """Roots and cord take up contrast. Painted any brighter, they teach the network that a ligament is sac."""
    clumps = (_mean_around(_mean_around(torch.randn_like(canvas.images), 3), 3) * 4 + 0.4).clamp(0, 1)
    canvas.images = canvas.images + _mean_around(canvas.labels == SAC, 3) ** 2 * clumps * canvas.between(10, 35)


def _low_dose(canvas: Canvas) -> None:
    """Strong noise, drawn out into streaks as where the rays cross the most tissue."""
    rows, columns = canvas.images.shape[2:]
    fy = torch.fft.fftfreq(rows, device=canvas.images.device)[:, None]
    fx = torch.fft.rfftfreq(columns, device=canvas.images.device)
    angle = canvas.between(-0.5, 0.5) + canvas.chance(0.3) * canvas.between(0, math.pi)
    along, radius = fx * angle.cos() + fy * angle.sin(), torch.hypot(fy, fx)
    gain = radius.sqrt() * torch.exp(-((radius * canvas.between(1, 4)) ** 2) - (along * canvas.between(0, 12)) ** 2)
    noise = torch.fft.irfft2(torch.fft.rfft2(torch.randn_like(canvas.images)) * gain, (rows, columns))
    canvas.images = canvas.images + noise / noise.std((2, 3), keepdim=True) * canvas.between(15, 90)


def _coarse_pixels(canvas: Canvas) -> None:
    side, pixel_mm = canvas.images.shape[-1], 1.5 + 1.6 * float(torch.rand(()))
    coarse = functional.interpolate(canvas.images, round(side / pixel_mm), mode="bilinear", antialias=pixel_mm < 2)
    canvas.images = functional.interpolate(coarse, side, mode="bicubic")
