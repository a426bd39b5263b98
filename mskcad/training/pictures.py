"""The report's pictures, each as the `src` of an `<img>`."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage
from sklearn.calibration import calibration_curve

from mskcad.datasets.metrics import auc, roc_curve
from mskcad.documents.pages import picture_uri
from mskcad.images import drawing
from mskcad.training.checkpoint import History

PICTURE_PX = 260


def comparison(
    grey_yx: NDArray[Any],
    true: Sequence[NDArray[np.bool_]],
    found: Sequence[NDArray[np.bool_]],
    *,
    pixel_yx: ArrayLike,
    window: tuple[float, float] = (0, 255),
    close_up: bool = False,
) -> str:
    """The given outlines in green, and the model's in orange."""
    box = (slice(None), slice(None))
    if close_up:
        (tight,) = ndimage.find_objects(np.any([*true, *found], axis=0).view(np.uint8))
        margin = max(side.stop - side.start for side in tight) // 3
        box = tuple(slice(max(side.start - margin, 0), side.stop + margin) for side in tight)  # type: ignore[assignment]
    extent_yx = np.multiply(grey_yx[box].shape, pixel_yx)
    height, width = np.ceil(extent_yx * PICTURE_PX / extent_yx.max()).astype(int).tolist()
    panel = drawing.Panel(grey_yx[box], size_xy=(width, height), window=window)
    for masks, colour in ((true, drawing.GREEN), (found, drawing.ORANGE)):
        for mask in masks:
            panel.outline(mask[box], colour)
    return picture_uri(panel.image)


def roc_plot(true: NDArray[np.int64], probabilities: NDArray[np.float64], classes: Sequence[str]) -> str:
    """One curve for the positive class of two, else one for each class against the rest."""
    axes = _unit_square("ROC", "1 - specificity", "sensitivity")
    for index in _shown(classes):
        positive, scores = true == index, probabilities[:, index]
        axes.plot(*roc_curve(positive, scores), label=f"{_plain(classes[index])}: AUC {auc(positive, scores):.3f}")
    return _uri(axes)


def calibration_plot(true: NDArray[np.int64], probabilities: NDArray[np.float64], classes: Sequence[str]) -> str:
    """How often each class was right, in five groups of equal size by its probability."""
    axes = _unit_square("Calibration", "probability given", "share found")
    for index in _shown(classes):
        found, given = calibration_curve(true == index, probabilities[:, index], pos_label=True, strategy="quantile")
        axes.plot(given, found, "o-", label=f"class {_plain(classes[index])}")
    return _uri(axes)


def loss_plot(title: str, histories: dict[str, History]) -> str:
    """Training loss as lines, and the loss on held-out patients as dashes."""
    axes = _axes(title, "step", "loss (dashed: held out)")
    for name, history in histories.items():
        (line,) = axes.plot(*np.transpose(history.loss), label=name, linewidth=1)
        if history.held_out_loss:
            axes.plot(*np.transpose(history.held_out_loss), "--", color=line.get_color())
    axes.set_ylim(bottom=0)
    return _uri(axes)


def _shown(classes: Sequence[str]) -> range:
    return range(1 if len(classes) == 2 else 0, len(classes))


def _plain(text: str) -> str:
    """Matplotlib reads dollars as mathematics, and hides a label that starts with an underscore."""
    return text.replace("$", r"\$").lstrip("_")


def _axes(title: str, x: str, y: str) -> Axes:
    axes = Figure(figsize=(3.7, 3.4), layout="constrained").subplots()
    axes.set(title=title, xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _unit_square(title: str, x: str, y: str) -> Axes:
    axes = _axes(title, x, y)
    axes.plot([0, 1], [0, 1], ":", color="grey")
    return axes


def _uri(axes: Axes) -> str:
    axes.legend(frameon=False, fontsize="small")
    svg = io.BytesIO()
    axes.figure.savefig(svg, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
