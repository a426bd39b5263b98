"""What Slicer can ask of the worker. Each action is a thin call into the analysis that the shell uses."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from mskcad.cohort.analysis import open_analyser
from mskcad.cohort.mailbox import Message
from mskcad.cohort.settings import Settings
from mskcad.errors import InputRefused
from mskcad.flags import Flag
from mskcad.images.crops import Crop
from mskcad.images.grey import brightness, ultrasound_from_array
from mskcad.images.limits import check_grid
from mskcad.images.ultrasound import Region, Ultrasound
from mskcad.images.volume import Volume
from mskcad.images.voxels import AIR_HU, stack_slices
from mskcad.progress import Progress
from mskcad.spine.options import MeasureOptions
from mskcad.spine.thresholds import DEFAULT_SET, load_thresholds


def answer(request: Message, progress: Progress) -> Any:
    """Carry out `request["action"]` with `request["settings"]`."""
    actions: dict[str, Callable[[Message, Settings, Progress], Any]]
    actions = {"segment": _segment, "measure": _measure, "batch": _batch, "sample": _sample}
    if request["action"] not in actions:
        from mskcad.cohort.study.actions import ACTIONS as actions
    return actions[request["action"]](request, _settings(request["settings"]), progress)


def _settings(fields: Message) -> Settings:
    fields = dict(fields)
    spine = MeasureOptions(
        level_names=fields.pop("level_names", "auto"),
        thresholds=load_thresholds(fields.pop("thresholds", None) or DEFAULT_SET),
    )
    return Settings(spine=spine, **fields)


def _segment(request: Message, settings: Settings, progress: Progress) -> Message:
    progress(0, "Opening the model")
    analysis = open_analyser(settings).analyse(_image(request["image"], settings), progress)
    result, labels = analysis.result, analysis.labels
    remeasured = {flag.code for flag in result.measurements.flags}
    return {
        "labels": Crop.of(labels.array_kji if isinstance(labels, Volume) else labels),
        "record": result.to_dict(),
        "doubts": {code: meaning for code, meaning in result.flag_meanings.items() if code not in remeasured},
    }


def _measure(request: Message, settings: Settings, progress: Progress) -> Message:
    """`edited` is recorded for any change, but only a `reviewed` outline is held against norms."""
    progress(0.5, "Measuring")
    image, array = _image(request["image"], settings), Crop(*request["labels"]).whole()
    options: dict[str, Any] = {"edited": request["reviewed"], "foreign": request["foreign"]}
    if request.get("site"):
        from mskcad.tendon.results import Site

        options["site"] = msgspec.convert(request["site"], Site)
    labels: Any = image.with_array(array) if isinstance(image, Volume) else array
    result = open_analyser(settings).measure(image, labels, flags=_flags(request["doubts"]), **options).result
    if isinstance(image, Volume) and request["foreign"] and not (request["reviewed"] or settings.accept):
        from mskcad.spine.measuring import measure_spine

        # The engine trusts a sac from elsewhere. In Slicer that may be a starter's, loaded from a batch's folder.
        result = msgspec.structs.replace(result, measurements=measure_spine(labels, image, settings.spine))
    return result.to_dict() | {"edited": request["edited"]}


def _batch(request: Message, settings: Settings, progress: Progress) -> list[Message]:
    from mskcad.cohort.run import run_cohort

    # In this process, so that Cancel, and the end of Slicer, leave nothing running.
    return [result.to_dict() for result in run_cohort(request["inputs"], request["output"], settings, progress, jobs=0)]


def _sample(_request: Message, settings: Settings, _progress: Progress) -> Message:
    if settings.task == "spine":
        from pydicom.data import get_testdata_file

        from mskcad.images.reading import read_ct

        volume = read_ct(str(get_testdata_file("CT_small.dcm", download=False)))
        return {"name": "Sample CT slice", "pixels": volume.array_kji, "ijk_to_lps": volume.ijk_to_lps}
    from mskcad.datasets.shoulder.simulator import example

    shoulder, _ = example()
    assert shoulder.pixel_xy_mm is not None
    ijk_to_lps = np.diag([*shoulder.pixel_xy_mm, 1, 1])
    scale = {"ijk_to_lps": ijk_to_lps, "pixel_mm": float(shoulder.pixel_xy_mm[0])}
    return {"name": "Simulated shoulder", "pixels": shoulder.frames, **scale}


def _flags(meanings: dict[str, str]) -> tuple[Flag, ...]:
    return tuple(Flag(code, meaning) for code, meaning in meanings.items())


def _image(sent: Message, settings: Settings) -> Volume | Ultrasound:
    """Give a volume node's pixels the treatment that the file readers give theirs."""
    pixels, name = sent["pixels"], sent["name"]
    if settings.task == "tendon":
        regions = msgspec.convert(sent["regions"], tuple[Region, ...])
        return replace(ultrasound_from_array(pixels, name=name), regions=regions, flags=_flags(sent["doubts"]))
    if pixels.ndim != 3:
        if len(pixels) > 1:
            raise InputRefused(f"{name} has {pixels.shape[3]} values in each voxel (colours or phases), not one.")
        pixels = brightness(pixels[0])[None]
    check_grid(sent["ijk_to_lps"], pixels.shape, name)
    if pixels.dtype != np.int16:
        pixels = stack_slices(pixels, len(pixels), name)
    if pixels.min() < AIR_HU:  # Writing would copy a mapped scan.
        np.maximum(pixels, AIR_HU, out=pixels)
    return Volume(pixels, sent["ijk_to_lps"], calibrated=sent["calibrated"])
