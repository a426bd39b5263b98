"""Models that only threshold, and images made for them, so that the right outline is known exactly."""

import msgspec
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from spine.phantoms import SpinePhantom

from mskcad.files import sha256
from mskcad.images.volume import Volume
from mskcad.models.card import ModelCard, NetworkCard, Preprocessing, SegmenterCard
from mskcad.spine.labels import LABEL_NAMES

CAVEAT = "A toy model, for tests only."
SLICE_SIDE = 128
LABEL_HU = np.array([-90, 0, 100, 400], np.int16)


def toy_model(folder, task, *, starter=True, name="toy", grey=False):
    """The tendon model takes grey levels over 130.

    The spine model picks the label with the nearest `LABEL_HU` or, if `grey`, the nearest multiple of 80.
    """
    if task == "spine":
        values = 80.0 * np.arange(4) if grey else LABEL_HU.astype(float)
        slopes, offsets, last = values / 50, -(values**2) / 100, ("Softmax", {"axis": 1})
        labels, size_yx, intensity = LABEL_NAMES, (SLICE_SIDE, SLICE_SIDE), "grey" if grey else "hu"
    else:
        slopes, offsets, last = [1.0], [-130.0], ("Sigmoid", {})
        labels, size_yx, intensity = ("tendon",), (128, 192), "grey"
    graph = helper.make_graph(
        [
            helper.make_node("Conv", ["image", "slopes", "offsets"], ["logits"]),
            helper.make_node(last[0], ["logits"], ["probabilities"], **last[1]),
        ],
        "toy",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["n", 1, "y", "x"])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["n", len(labels), "y", "x"])],
        [
            numpy_helper.from_array(np.float32(slopes).reshape(-1, 1, 1, 1), "slopes"),
            numpy_helper.from_array(np.float32(offsets), "offsets"),
        ],
    )
    folder.mkdir(parents=True, exist_ok=True)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "segmenter.onnx")
    (folder / "segmenter.safetensors").write_bytes(b"never read on the CPU")
    card = ModelCard(
        name=name,
        task=task,
        segmenter=SegmenterCard(
            network=NetworkCard(name="toy"),
            preprocessing=Preprocessing(field="whole", size_yx=size_yx, intensity=intensity),
            labels=labels,
        ),
        trained_on="nothing",
        labelled_by="nobody",
        licence="CC0",
        starter=starter,
        caveat=CAVEAT,
        files={path.name: sha256(path) for path in folder.glob("segmenter.*")},
    )
    (folder / "model.json").write_bytes(msgspec.json.encode(card))
    return folder


def band(thickness_px, shape=(128, 192)):
    """A speckled picture with a bright, level band of this thickness."""
    grey = np.random.default_rng(thickness_px).integers(40, 80, shape, np.uint8)
    grey[30 : 30 + thickness_px, 20:-20] += 140
    return grey


def write_band(path, thickness_px=30):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(band(thickness_px)).save(path)
    return path


def spine_scan(**shape):
    """A CT that the toy model segments exactly, and its labels."""
    _, labels = SpinePhantom(**{"vertebrae": 3} | shape).scan((1, 1, 3))
    padding = [(0, 0), *((0, SLICE_SIDE - side) for side in labels.array_kji.shape[1:])]
    array = np.pad(labels.array_kji, padding)
    return Volume(LABEL_HU[array], labels.ijk_to_lps, "CT"), labels.with_array(array)
