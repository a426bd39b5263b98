"""`mskcad demo`."""

import io
from pathlib import Path
from typing import Annotated

import typer

from mskcad.cli.predict import run_and_print

_CT_SLICE = "CT_small.dcm"
_SHOULDER = "simulated_shoulder.png"


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="The folder for the results.")] = Path(
        "mskcad-demo"
    ),
) -> None:
    """Try both models on a real CT slice and a simulated shoulder."""
    from PIL import Image
    from pydicom.data import get_testdata_file

    from mskcad.cli import console
    from mskcad.cohort.folder import OwnedFolder
    from mskcad.cohort.settings import Settings
    from mskcad.datasets.shoulder.simulator import example
    from mskcad.errors import MskcadError

    ct_slice = get_testdata_file(_CT_SLICE, download=False)
    if not isinstance(ct_slice, str):
        raise MskcadError(f"This copy of pydicom lacks its example {_CT_SLICE}. Reinstall pydicom with pip.")
    shoulder, _ = example()
    assert shoulder.pixel_xy_mm is not None
    picture = io.BytesIO()
    Image.fromarray(shoulder.frames[0]).save(picture, "PNG")
    inputs = OwnedFolder(output / "inputs")
    inputs.check_writable()
    inputs.replace({_CT_SLICE: Path(ct_slice).read_bytes(), _SHOULDER: picture.getvalue()})

    console.output.print("A real CT slice through a vertebra, from pydicom's examples", style="bold underline")
    spine_status = run_and_print([inputs.path / _CT_SLICE], output / "spine", Settings(task="spine"))
    console.output.print("\nA simulated shoulder ultrasound, not a patient's", style="bold underline")
    settings = Settings(task="tendon", pixel_mm=shoulder.pixel_xy_mm[0])
    tendon_status = run_and_print([inputs.path / _SHOULDER], output / "tendon", settings)
    raise typer.Exit(max(spine_status, tendon_status))
