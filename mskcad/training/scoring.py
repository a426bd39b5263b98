"""One labelled case through a model, and how well the model did."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mskcad.datasets import metrics
from mskcad.datasets.labelled import LabelledCase, OutlinedScan, read_labelled_ct, read_outlined_scan
from mskcad.errors import InputRefused
from mskcad.models.card import ClassifierCard
from mskcad.models.folder import Model
from mskcad.models.runtime import Device, Runtime
from mskcad.spine.labels import BODY, CANAL, CANAL_OR_SAC, LABEL_NAMES, SAC, UNLABELLED
from mskcad.spine.pipeline import SpinePipeline
from mskcad.spine.prepare import AxialStack
from mskcad.tendon.classify import calibrated, evidence
from mskcad.tendon.measuring import scale_of
from mskcad.tendon.outline import PAPER_THRESHOLD, outline
from mskcad.tendon.pipeline import mirror_averaged
from mskcad.tendon.position_maps import square_view
from mskcad.training.pictures import comparison

STRUCTURES = {"canal": (CANAL, SAC, CANAL_OR_SAC), "sac": (SAC,), "body": (BODY,)}
_BONE_WINDOW_HU = (-300, 900)

View = tuple[NDArray[np.uint8], NDArray[np.uint8]]


@dataclass(eq=False)
class CaseResult:
    """`counts` is the confusion matrix of the pixels. `probabilities` are the classifier's, made from `evidence`."""

    case: LabelledCase
    counts: NDArray[np.int64]
    scores: metrics.Scores
    picture_uri: str
    evidence: NDArray[np.float64] | None = None
    probabilities: NDArray[np.float64] | None = None
    fold: str | None = None

    @property
    def dice(self) -> float:
        """The mean Dice of the structures, by which the worst cases are chosen."""
        return metrics.mean_of_known([value for name, value in self.scores.items() if name.endswith("DSC")])


def classifier_view(scan: OutlinedScan, mask_yx: NDArray[np.uint8], card: ClassifierCard) -> View:
    """What the classifier is shown of a case with this outline."""
    pane = scan.panes[0].slices
    pixel_xy_mm = scale_of(scan.ultrasound, mask_yx > 0)
    return square_view(scan.frame_yx[pane], mask_yx[pane], pixel_xy_mm, card.size_yx, card.context)


class Scorer:
    """Scores cases with one model. A case in which the model finds nothing counts as a miss."""

    def __init__(self, model: Model, device: Device = "auto") -> None:
        self._model, self._device = model, device

    def __call__(self, case: LabelledCase) -> CaseResult:
        return self._score_spine(case) if self._model.card.task == "spine" else self._score_tendon(case)

    def tendon_mask(self, case: LabelledCase, scan: OutlinedScan) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
        """The pipeline's outline in the case's panes, and the probabilities of its tiles."""
        chances = mirror_averaged(self._segmenter, case.images)
        mask = np.zeros_like(scan.mask_yx)
        for pane, each in zip(scan.panes, chances, strict=True):
            mask[pane.slices] = outline(each, pane.shape_yx, self._model.card.segmenter.threshold or PAPER_THRESHOLD)
        return mask, chances

    @cached_property
    def _segmenter(self) -> Runtime:
        return self._model.runtime("segmenter", self._device)

    @cached_property
    def _classifier(self) -> Runtime:
        return self._model.runtime("classifier", self._device)

    @cached_property
    def _spine(self) -> SpinePipeline:
        return SpinePipeline(self._model, self._device)

    def _score_tendon(self, case: LabelledCase) -> CaseResult:
        scan = read_outlined_scan(case.row)
        mask, chances = self.tendon_mask(case, scan)
        true, found = scan.mask_yx > 0, mask > 0
        counts = metrics.confusion(true, found, 2)
        pixel_xy_mm = scale_of(scan.ultrasound, true)
        distances = metrics.surface_distances(true, found, pixel_xy_mm[::-1] if pixel_xy_mm else 1)
        scores = {
            **metrics.overlap_scores(counts),
            "AUC": metrics.auc(case.labels > 0, chances),
            **_named_distances(distances, "", calibrated=pixel_xy_mm is not None),
        }
        result = CaseResult(
            case, counts, scores, comparison(scan.frame_yx, [true], [found], pixel_yx=(pixel_xy_mm or (1, 1))[::-1])
        )
        if card := self._model.card.classifier:
            # Without an outline users get no diagnosis. That is scored as knowing nothing, not left out.
            result.probabilities = np.full(len(card.classes), 1 / len(card.classes))
            if mask[scan.panes[0].slices].any():
                result.evidence = evidence(self._classifier, card, *classifier_view(scan, mask, card))
                result.probabilities = calibrated(result.evidence, card.calibration)
        return result

    def _score_spine(self, case: LabelledCase) -> CaseResult:
        ct, labels = read_labelled_ct(case.row)
        pipeline = self._spine
        try:
            predicted = pipeline.segment(ct).labels
        except InputRefused:
            predicted = labels.with_array(np.zeros_like(labels.array_kji))
        stack, truth = AxialStack(ct), AxialStack(labels).array_zyx
        slices = np.flatnonzero(((truth > 0) & (truth != UNLABELLED)).any(axis=(1, 2)))
        truth, found = truth[slices], AxialStack(predicted).array_zyx[slices]
        found[truth == UNLABELLED] = 0

        # The extra row holds the pixels that are known only to lie somewhere in the canal.
        either = len(LABEL_NAMES)
        counts = np.zeros((either + 1, either + 1), np.int64)
        for true_yx, found_yx in zip(truth, found, strict=True):
            known = true_yx != UNLABELLED
            counts += metrics.confusion(np.minimum(true_yx[known], either), found_yx[known], either + 1)
        exact = counts[:either, :either]
        scores: metrics.Scores = {}
        for name, values in STRUCTURES.items():
            overlap = metrics.overlap_scores(counts if name != "sac" else exact, np.minimum(values, either).tolist())
            if np.isin(truth, values).any():
                pairs = ((np.isin(a, values), np.isin(b, values)) for a, b in zip(truth, found, strict=True))
                by_slice = np.array([metrics.surface_distances(*pair, stack.pixel_yx_mm) for pair in pairs])
                mean, hausdorff = map(metrics.mean_of_known, by_slice.T)
                scores |= {f"{name} {metric}": value for metric, value in overlap.items()}
                scores |= _named_distances((mean, hausdorff), f"{name} ", calibrated=ct.calibrated)

        worst = int(((truth != found) & (truth < CANAL_OR_SAC)).sum(axis=(1, 2)).argmax())
        picture = comparison(
            stack.array_zyx[slices[worst]],
            *([np.isin(each[worst], values) for values in STRUCTURES.values()] for each in (truth, found)),
            window=_BONE_WINDOW_HU if self._model.card.segmenter.preprocessing.intensity == "hu" else (0, 255),
            pixel_yx=stack.pixel_yx_mm,
            close_up=True,
        )
        return CaseResult(case, exact, scores, picture)


def _named_distances(distances: tuple[float, float], prefix: str, *, calibrated: bool) -> metrics.Scores:
    unit = "mm" if calibrated else "px"
    return {f"{prefix}ASSD {unit}": distances[0], f"{prefix}HD95 {unit}": distances[1]}
