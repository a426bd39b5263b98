"""Inputs of any size for the benchmarks."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from mskcad.datasets.shoulder.simulator import Simulator
from mskcad.images.reading import read_ct
from Testing.images.dicom_writers import ct_slices, region, save, save_series, ultrasound

DATA = Path(__file__).resolve().parents[3] / "shared/data"
KITS = DATA / "ct/dicom/KiTS-00000_siemens_5mm.zip"
SHOULDER_COLUMNS = 640
_SCENES = 25


def shoulders(count):
    """Simulated shoulders at a scanner's size. Simulating is slow, so scenes recur, each time with other noise."""
    rng = np.random.default_rng(0)
    simulator = Simulator((0, SHOULDER_COLUMNS), square_pixels=True, marks=False)
    scenes = [simulator.shoulder(rng).image for _ in range(min(count, _SCENES))]
    for index in range(count):
        scene = scenes[index % len(scenes)]
        yield np.uint8(np.clip(scene + rng.integers(-2, 3, scene.shape) * (scene > 0), 0, 255))


def write_shoulders(folder, count):
    folder.mkdir(parents=True)
    for index, grey in enumerate(shoulders(count)):
        Image.fromarray(grey).save(folder / f"shoulder {index:03}.png")
    return folder


def write_cine(path, frames):
    (grey,) = shoulders(1)
    cine = np.stack([np.roll(grey, frame % 5, axis=0) for frame in range(frames)])
    return save(ultrasound(cine, region(0, 0, grey.shape[1] - 1, grey.shape[0] - 1, 0.06)), path)


def write_thin_series(source, folder, slices):
    """A real scan, interpolated to this many slices, as a DICOM series."""
    scan = read_ct(source)
    places = np.linspace(0, len(scan.array_kji) - 1.001, slices)
    array = np.empty((slices, *scan.array_kji.shape[1:]), np.int16)
    for plane, (below, share) in zip(array, (divmod(place, 1) for place in places), strict=True):
        plane[:] = (1 - share) * scan.array_kji[int(below)] + share * scan.array_kji[int(below) + 1]
    thin = replace(scan, array_kji=array, ijk_to_lps=scan.ijk_to_lps @ np.diag([1, 1, places[1], 1]))
    return save_series(ct_slices(thin), folder)
