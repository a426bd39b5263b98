"""The `mskcad` command. Each command imports its libraries only when it runs, so that `--help` is instant."""

import gc
import sys
from typing import Annotated

import typer

from mskcad import __version__
from mskcad.cli.demo import demo
from mskcad.cli.evaluate import evaluate
from mskcad.cli.models import models
from mskcad.cli.predict import spine, tendon
from mskcad.cli.train import train
from mskcad.errors import MskcadError

SOME_UNDONE = 1
WRONG_CALL = 2
_TRAIN_EXTRA = {"matplotlib", "monai", "onnx", "safetensors", "sklearn", "timm", "torch", "torchvision"}

app = typer.Typer(
    help="Outline and measure the lumbar canal on CT, and the supraspinatus tendon on ultrasound. A research tool.",
    epilog="Exit status: 0 all cases done, 1 some refused or failed, 2 a wrong call.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # Rich's tracebacks can print local variables, which may hold a patient's details.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (demo, spine, tendon, train, evaluate, models):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"mskcad {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run a command. What the user can mend is told in a line, without a traceback."""
    gc.set_threshold(50_000)  # Importing makes many objects and no garbage.
    for stream in (sys.stdout, sys.stderr):
        # A Windows pipe has a code page that lacks most of the letters that a file name may have.
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="mskcad")
    except MskcadError as error:
        _stop(str(error), WRONG_CALL)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _TRAIN_EXTRA:
            raise
        _stop(
            f"This needs {error.name}, which comes with the `train` extra. "
            'In the TendonCAD folder, run: pip install ".[train]"',
            WRONG_CALL,
        )
    except OSError as error:
        _stop(f"{error}. Finished work is kept; mend this and run the same command again.", SOME_UNDONE)
    except MemoryError:
        _stop("There is not enough memory.", SOME_UNDONE)


def _stop(message: str, status: int) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)
