"""Makes the pictures in the Slicer pages: `python Testing/desktop/pictures.py LUMBAR_CT.nii.gz docs/pictures`."""

import sys
import tempfile
from pathlib import Path

from PIL import Image

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(CHECKOUT / "Testing"))

from host import boot, faults, render, user  # noqa: E402
from host.pythonqt import unwrap  # noqa: E402

PANEL_WIDTH = 480


def save(panel, views, height, path):
    """`views` are RGB arrays, each with its place to the right of the panel."""
    widget = unwrap(panel.parent)
    widget.setFixedSize(PANEL_WIDTH, height)
    user.settle()
    sheet = Image.new("RGB", (PANEL_WIDTH + max(x + view.shape[1] for view, (x, _) in views), height))
    sheet.paste(Image.fromqpixmap(widget.grab()))
    for view, (x, y) in views:
        sheet.paste(Image.fromarray(view), (PANEL_WIDTH + x, y))
    sheet.save(path, quality=82, optimize=True)


def spine(scan, folder):
    panel = user.open_module("SpineSeg")
    volume = user.load_volume(scan)
    volume.GetDisplayNode().SetAutoWindowLevel(False)
    volume.GetDisplayNode().SetWindowLevel(700, 150)
    print(user.apply(panel.runBar))
    levels = panel.record["levels"]
    sagittal = render.slice_view("Yellow", (260, 440))
    user.click_row(panel.ui.resultTable, max(row for row, each in enumerate(levels[:-6]) if each["kind"] == "pedicle"))
    views = [(render.slice_view("Red", (520, 400)), (0, 0)), (sagittal, (0, 400))]
    save(panel, [*views, (render.three_d_view((260, 440)), (260, 400))], 840, folder / "slicer-spine.jpg")


def tendon(folder):
    panel = user.open_module("TendonCAD")
    render.slice_view("Red", (620, 660))  # Sizes the view before the image is fitted to it.
    user.click(panel.ui.sampleButton)
    user.wait_for(panel.runBar)
    print(user.apply(panel.runBar))
    save(panel, [(render.slice_view("Red", (620, 660)), (0, 0))], 660, folder / "slicer-tendon.jpg")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        boot.start(Path(home), [CHECKOUT / "SpineSeg", CHECKOUT / "TendonCAD"])
        spine(Path(sys.argv[1]), Path(sys.argv[2]))
        boot.reset()
        tendon(Path(sys.argv[2]))
    sys.exit("\n".join(faults.take()) or 0)
