"""Self-contained HTML pages. A template extends `page.html`, and every value is escaped."""

import base64
import io
from pathlib import Path

import jinja2
from PIL import Image

from mskcad import __version__
from mskcad.files import atomic_path


def page_bytes(template: Path, /, **values: object) -> bytes:
    """Fill a Jinja template. It sets the blocks `title` and `content`, and may use the filter `number`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = number
    page = io.BytesIO()
    for piece in environment.get_template(template.name).generate(version=__version__, **values):
        page.write(piece.encode(errors="replace"))
    return page.getvalue()


def write_page(path: Path, template: Path, /, **values: object) -> None:
    """Write `page_bytes` to a file, whole or not at all."""
    with atomic_path(path) as scratch:
        scratch.write_bytes(page_bytes(template, **values))


def number(value: float | None, digits: int = 1) -> str:
    """A figure for a reader, or a dash when it is unknown."""
    return "–" if value is None else f"{value:.{digits}f}"


def picture_uri(picture: Image.Image) -> str:
    """A picture as the `src` of an `<img>`. Full-resolution colour keeps one-pixel outlines sharp."""
    encoded = io.BytesIO()
    picture.convert("RGB").save(encoded, "JPEG", quality=70, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
