"""Scoring a spine model, through the whole pipeline, on scans that it was not trained on."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mskcad.datasets.metrics import confusion, overlap_scores
from mskcad.datasets.spine_rules import Mask
from mskcad.datasets.spine_scans import Scan
from mskcad.models.card import Score
from mskcad.spine.labels import BODY, CANAL, CANAL_OR_SAC, SAC, UNLABELLED
from mskcad.spine.pipeline import SpinePipeline

BULGE_HU = 90
BULGE_DEPTH = 0.55


def verse_scores(pipeline: SpinePipeline, scans: list[Scan], on: str) -> list[Score]:
    """Agreement with the rule-derived labels: each patient's figure, averaged."""
    rows = [agreement(scan, pipeline.segment(scan.volume()).labels.array_kji) for scan in scans]
    return [_score(metric, [row[metric] for row in rows], on) for metric in rows[0]]


def agreement(scan: Scan, labels_zyx: NDArray[np.uint8]) -> dict[str, float]:
    """One VerSe patient's figures."""
    rings, known = list(scan.rings), (scan.labels_zyx != UNLABELLED).all(axis=(1, 2))
    canal, true_canal = np.isin(labels_zyx, (CANAL, SAC)), scan.labels_zyx == CANAL_OR_SAC
    between = known & ~np.isin(np.arange(len(known)), rings)
    area, true_area = (each[rings].sum(axis=(1, 2)) for each in (canal, true_canal))
    return {
        "canal Dice, closed rings": _dice(canal[rings], true_canal[rings]),
        "canal Dice, between rings": _dice(canal[between], true_canal[between]),
        "body Dice": _dice(labels_zyx[known] == BODY, scan.labels_zyx[known] == BODY),
        "ring area error": float(np.abs(area / true_area - 1).mean()),
    }


def bulge_score(pipeline: SpinePipeline, scans: list[Scan], on: str) -> Score:
    """How far the predicted sac area is from the expected one, once a disc bulge is painted over it."""
    errors = [np.abs(after - expected).mean() for _, expected, after in (bulge_areas_mm2(pipeline, s) for s in scans)]
    return _score("sac area error under a painted bulge, mm2", errors, on)


def bulge_areas_mm2(pipeline: SpinePipeline, scan: Scan) -> NDArray[np.float64]:
    """For each slice through a disc: the sac's area before painting, the area left unpainted, and the area after.

    The bulge is a parabola of even density, which is not how training paints its own.
    """
    labels = pipeline.segment(scan.volume()).labels.array_kji
    sac, body_mm2 = labels == SAC, (labels == BODY).sum(axis=(1, 2))
    discs = np.flatnonzero((body_mm2 < 0.5 * np.percentile(body_mm2, 75)) & (sac.sum(axis=(1, 2)) > 120))
    bulge = np.zeros_like(sac)
    y, x = np.indices(sac.shape[1:])
    for index in discs:
        ((rows, columns),) = ndimage.find_objects(sac[index].view(np.uint8))
        tip = rows.start + BULGE_DEPTH * (rows.stop - rows.start)
        bulge[index] = (y + 0.5 < tip - (x - (columns.start + columns.stop - 1) / 2) ** 2 / 45) & (y > rows.start - 8)
    bulge &= scan.ct_zyx < 150
    painted = np.where(bulge, np.random.default_rng(0).normal(BULGE_HU, 10, bulge.shape), scan.ct_zyx).astype(np.int16)
    after = pipeline.segment(replace(scan, ct_zyx=painted).volume()).labels.array_kji == SAC
    return np.array([mask[discs].sum(axis=(1, 2)) for mask in (sac, sac & ~bulge, after)], float)


def _dice(predicted: Mask, true: Mask) -> float:
    return overlap_scores(confusion(true, predicted, 2))["DSC"]


def _score(metric: str, by_patient: list[float], on: str) -> Score:
    return Score(metric=metric, value=round(float(np.mean(by_patient)), 3), n=len(by_patient), unit="patients", on=on)
