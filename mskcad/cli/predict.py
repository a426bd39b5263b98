"""`mskcad spine` and `mskcad tendon`."""

from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mskcad.spine.naming import LEVEL_NAMES_HELP

if TYPE_CHECKING:
    from mskcad.cohort.output import Results
    from mskcad.cohort.settings import Settings

_MOST_LINES = 12


class DeviceChoice(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


Inputs = Annotated[
    list[Path],
    typer.Argument(
        metavar="INPUT...", readable=False, help="Files, DICOM folders, zips, folders of these, or case lists."
    ),
]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="The folder for the results.")]
ModelFolder = Annotated[
    Path | None, typer.Option("--model", metavar="DIR", help="A model folder. The default is the starter model.")
]
Device = Annotated[DeviceChoice, typer.Option(help="auto takes a GPU if one works.")]
PixelSize = Annotated[
    float | None,
    typer.Option(metavar="X", help="Millimetres per pixel, for pictures with no scale from DICOM or a case list."),
]
Dicom = Annotated[bool, typer.Option("--dicom", help="For DICOM input, also write a SEG and a measurement report.")]
Jobs = Annotated[
    int, typer.Option("--jobs", "-j", min=0, metavar="N", help="Cases at a time. 0 starts no worker process.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run the cases on this Dask cluster.")]


def spine(
    inputs: Inputs,
    output: Output,
    model: ModelFolder = None,
    device: Device = DeviceChoice.auto,
    level_names: Annotated[str, typer.Option(metavar="HOW", help=f"Give {LEVEL_NAMES_HELP}.")] = "auto",
    thresholds: Annotated[
        str, typer.Option(metavar="NAME|FILE", help="A built-in set of limits, or your own TOML file.")
    ] = "standard",
    accept: Annotated[
        bool, typer.Option("--accept", help="You have checked the outlines: grade the starter model's sac too.")
    ] = False,
    pixel_mm: PixelSize = None,
    dicom: Dicom = False,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
) -> None:
    """Measure the canal and dural sac in lumbar CT scans."""
    from mskcad.cohort.settings import Settings
    from mskcad.spine.options import MeasureOptions
    from mskcad.spine.thresholds import load_thresholds

    settings = Settings(
        task="spine",
        model=str(model) if model else None,
        device=device.value,
        spine=MeasureOptions(level_names=level_names, thresholds=load_thresholds(thresholds)),
        pixel_mm=pixel_mm,
        accept=accept,
        dicom=dicom,
    )
    raise typer.Exit(run_and_print(inputs, output, settings, jobs=jobs, scheduler=scheduler))


def tendon(
    inputs: Inputs,
    output: Output,
    model: ModelFolder = None,
    device: Device = DeviceChoice.auto,
    pixel_mm: PixelSize = None,
    accept: Annotated[
        bool, typer.Option("--accept", help="You have checked the outlines: measure those flagged not_a_shoulder too.")
    ] = False,
    dicom: Dicom = False,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
) -> None:
    """Measure the supraspinatus tendon in ultrasound images and cines."""
    from mskcad.cohort.settings import Settings

    settings = Settings(
        task="tendon",
        model=str(model) if model else None,
        device=device.value,
        pixel_mm=pixel_mm,
        accept=accept,
        dicom=dicom,
    )
    raise typer.Exit(run_and_print(inputs, output, settings, jobs=jobs, scheduler=scheduler))


def run_and_print(
    inputs: list[Path], output: Path, settings: "Settings", *, jobs: int = 1, scheduler: str | None = None
) -> int:
    """Run a cohort under a progress bar, say how it went, and give the exit status."""
    from mskcad.cli import console
    from mskcad.cohort.run import run_cohort

    try:
        with console.progress_bar() as progress:
            results = run_cohort(inputs, output, settings, progress, jobs=jobs, scheduler=scheduler)
    except KeyboardInterrupt:
        console.errors.print("Stopped. Finished cases are kept; run the same command to go on.")
        raise
    return _print_results(results, output)


def _print_results(results: "Results", output: Path) -> int:
    from mskcad.cli import console
    from mskcad.cohort.result import REPORT_FILE
    from mskcad.cohort.summary import summary_line

    statuses: Counter[str] = Counter()
    flags: Counter[tuple[str, str]] = Counter()
    devices: set[str] = set()
    for result in results:
        statuses[result.status] += 1
        flags.update(result.flag_meanings.items())
        devices |= {result.device} if result.device else set()
        if result.status != "ok":
            console.errors.print(f"{result.case}: {result.status}. {result.reason}", style="red")
        elif len(results) <= _MOST_LINES:
            console.output.print(f"{result.case}: {summary_line(result)}")
    for (code, meaning), count in flags.most_common():
        console.output.print(f"Flag {code} ({count} of {len(results)}): {meaning}", style="yellow")
    ran_on = f", on {' and '.join(sorted(devices))}" if devices else ""
    console.output.print(f"Model: {result.model}{ran_on}. {result.caveat or ''}", style="dim")
    tally = ", ".join(f"{statuses[status]} {status}" for status in ("ok", "refused", "failed") if statuses[status])
    kept = f" ({results.skipped} kept from an earlier run)" if results.skipped else ""
    console.output.print(f"{tally}{kept}. Open {output / REPORT_FILE}", style="bold")
    if results.left_out:
        console.output.print(
            f"The table and report leave out {results.left_out} of the cases that earlier runs wrote there. "
            "To list them too, add their inputs; they are not done again."
        )
    return int(statuses["ok"] < len(results))
