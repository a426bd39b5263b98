"""Scoring a spine model, through the whole pipeline, on scans that it was not trained on."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mskcad.datasets.metrics import confusion, overlap_scores
from mskcad.datasets.spine_rules import Mask
from mskcad.datasets.spine_scans import Scan
from mskcad.datasets.spine_test_disease import DISEASES, Labels, Painter, bulge
from mskcad.models.card import Score
from mskcad.spine.labels import BODY, CANAL, CANAL_OR_SAC, SAC, UNLABELLED
from mskcad.spine.pipeline import SpinePipeline

_SMALLEST_SAC_MM2 = 120


def verse_scores(pairs: list[tuple[SpinePipeline, Scan]], on: str) -> list[Score]:
    """Agreement with the rule-derived labels: each patient's figure, averaged."""
    rows = [agreement(scan, pipeline.segment(scan.volume()).labels.array_kji) for pipeline, scan in pairs]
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


def bulge_areas_mm2(pipeline: SpinePipeline, scan: Scan) -> NDArray[np.float64]:
    """For each slice through a disc: the sac's area before painting, the area left unpainted, and the area after."""
    labels = pipeline.segment(scan.volume()).labels.array_kji
    sac_mm2, body_mm2 = ((labels == label).sum(axis=(1, 2)) for label in (SAC, BODY))
    discs = np.flatnonzero((body_mm2 < 0.5 * np.percentile(body_mm2, 75)) & (sac_mm2 > _SMALLEST_SAC_MM2))
    expected, found = _painted(pipeline, scan, labels, discs, bulge)
    return np.array([(each == SAC).sum(axis=(1, 2)) for each in (labels[discs], expected, found)], float)


def disease_scores(pipeline: SpinePipeline, scan: Scan, on: str) -> list[Score]:
    """How well the model's outlines of a healthy scan follow each disease, once that is painted on every slice."""
    labels, scores = pipeline.segment(scan.volume()).labels.array_kji, []
    slices = np.flatnonzero((labels == SAC).sum(axis=(1, 2)) > _SMALLEST_SAC_MM2)
    for name, paint in DISEASES.items():
        expected, found = _painted(pipeline, scan, labels, slices, paint)
        error_mm2 = np.abs((found == SAC).sum(axis=(1, 2)) - (expected == SAC).sum(axis=(1, 2))).mean()
        scores += [
            _score(f"sac area error with {name}, mm2", [error_mm2], on),
            _score(f"body Dice with {name}", [_dice(found == BODY, expected == BODY)], on),
        ]
    return scores


def _painted(
    pipeline: SpinePipeline, scan: Scan, labels_zyx: Labels, slices: NDArray[np.intp], paint: Painter
) -> tuple[Labels, Labels]:
    """On those slices: the labels as the painter leaves them, and as the model finds them."""
    ct, expected = scan.ct_zyx.astype(np.float32), labels_zyx.copy()
    for index in slices:
        paint(ct[index], expected[index])
    found = pipeline.segment(replace(scan, ct_zyx=ct.astype(np.int16)).volume()).labels.array_kji
    return expected[slices], found[slices]


def _dice(predicted: Mask, true: Mask) -> float:
    return overlap_scores(confusion(true, predicted, 2))["DSC"]


def _score(metric: str, by_patient: list[float], on: str) -> Score:
    return Score(metric=metric, value=round(float(np.mean(by_patient)), 3), n=len(by_patient), unit="patients", on=on)
