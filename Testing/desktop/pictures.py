"""Makes the pictures in the Slicer pages: `python Testing/desktop/pictures.py LUMBAR_CT.nii.gz docs/pictures`.

With "teaching" in place of the CT, it makes those of the tutorial.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(CHECKOUT / "Testing"))

from desktop import scenes  # noqa: E402
from desktop.teaching import accept, linked_training_packages, open_study  # noqa: E402
from host import boot, faults, render, user  # noqa: E402
from host.pythonqt import unwrap  # noqa: E402

from mskcad.datasets.shoulder.anatomy import draw_shoulder  # noqa: E402
from mskcad.datasets.shoulder.simulator import Simulator  # noqa: E402

PANEL_WIDTH = 480
QUICK_RECIPE = """
based_on = "tendon-default"
preprocessing.size_yx = [96, 128]
segmenter.network = { name = "timm-unet", settings = { encoder = "resnet18.a1_in1k", width = 16 } }
segmenter.encoder_learning_rate = 0.001
"""


def save(panel, views, height, path):
    """`views` are RGB arrays, each with its place to the right of the panel."""
    widget = unwrap(panel.parent)
    widget.setFixedSize(PANEL_WIDTH, height)
    user.settle()
    sheet = Image.new(
        "RGB", (PANEL_WIDTH + max(x + view.shape[1] for view, (x, _) in views) if views else PANEL_WIDTH, height)
    )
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


def teaching(folder, images, count=30, minutes=5):
    """The tutorial, with the simulator's outlines in place of a user's corrections."""
    truth = {}
    for number in range(count):
        rng = np.random.default_rng([number, 6])
        scene, window = draw_shoulder(rng, "long")
        while bool(scene.tears) != bool(number % 2):
            scene, window = draw_shoulder(rng, "long")
        shoulder = Simulator((0, 560), square_pixels=True, marks=False).render(rng, scene, window)
        Image.fromarray(shoulder.image).save(images / (name := f"shoulder {number + 1:02}.png"))
        truth[name] = number, shoulder
    with linked_training_packages():
        render.slice_view("Red", (520, 660))
        panel = open_study("TendonCAD", images, "")
        ui, label = panel.teachTab.ui, panel.teachTab.label
        for done in range(count):
            number, shoulder = truth[label.study.names[label.case.id]]
            scenes.paint(label.case.segmentationNode, scenes.TENDON, shoulder.mask[None], label.case.volumeNode)
            user.type_into(ui.patientEdit, f"P{number + 1:02}")
            user.choose(ui.diagnosisBox, "tendinopathy" if number % 2 else "normal")
            user.choose(ui.sideBox, "right")
            user.type_into(ui.pixelSpinBox, f"{shoulder.pixel_xy_mm[0]:.4f}")
            if done == 7:
                unwrap(ui.studyPathEdit).currentPath = "Documents/shoulders"
                save(panel, [(render.slice_view("Red", (520, 660)), (0, 0))], 660, folder / "teach-label.jpg")
            accept(panel, ui.patientEdit.text)
        (label.study.folder.path / "recipe.toml").write_text(QUICK_RECIPE)
        ui.minutesSpinBox.value, ui.crossValidateCheckBox.checked, ui.labelSection.collapsed = minutes, True, True
        user.click(panel.teachTab.train.runBar.ui.startButton)
        user.wait_until(lambda: not panel.teachTab.train.runBar.busy, patience_s=120 * minutes)
        print(user.wait_for(panel.teachTab.train.runBar))
        save(panel, [], 680, folder / "teach-judge.jpg")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        boot.start(Path(home), [CHECKOUT / "SpineSeg", CHECKOUT / "TendonCAD"])
        if sys.argv[1] == "teaching":
            (shoulders := Path(home, "shoulders")).mkdir()
            teaching(Path(sys.argv[2]), shoulders)
        else:
            spine(Path(sys.argv[1]), Path(sys.argv[2]))
            boot.reset()
            tendon(Path(sys.argv[2]))
    sys.exit("\n".join(faults.take()) or 0)
