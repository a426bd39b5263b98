import numpy as np
import pytest
import timm
import torch
from torch import nn

from mskcad.errors import ModelError
from mskcad.models.onnx_runtime import OnnxRuntime
from mskcad.networks.base import InputChannels, imagenet_weights
from mskcad.networks.catalog import WithProbabilities, build_network, full_settings
from mskcad.networks.ddunet import DENSENET
from mskcad.networks.nasnet import NasNet, NasNetSettings
from mskcad.training.export import export_onnx

CT = {"classes": 4, "windows_hu": [(-500, 1300), (-150, 250), (-200, 600)]}


def settled(network, example):
    """Give batch normalisation real statistics. With its defaults a deep random network's output is constant."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        network.train()(example)
    return network.eval()


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ddunet", {"size": "compact", **CT}),
        ("ddunet", {"size": "paper", **CT}),
        ("nasunet", {"size": "compact"}),
        ("nasunet", {"size": "paper"}),
        ("timm-unet", {"encoder": "test_convnext", "width": 8}),
        *((name, {"size": "compact"}) for name in ("unet", "fcn8s", "deeplabv3")),
    ],
    ids=lambda value: value if isinstance(value, str) else value.get("size", ""),
)
def test_onnx_agrees_with_torch_at_another_size_than_it_was_exported_at(name, settings, tmp_path, record_property):
    torch.manual_seed(0)
    network = settled(build_network(name, settings), 255 * torch.rand(3, 1, 75, 101))
    export_onnx(network, torch.zeros(1, 1, 32, 32), tmp_path / "graph.onnx")
    images = 255 * torch.rand(2, 1, 75, 101)
    with torch.no_grad():
        expected = WithProbabilities(network)(images).numpy()

    found = OnnxRuntime(tmp_path / "graph.onnx", threads=1)(images.numpy())

    (tmp_path / "graph.onnx").unlink()
    record_property("largest difference", float(np.abs(found - expected).max()))
    assert found.shape == (2, settings.get("classes", 1), 75, 101)
    assert np.ptp(expected[0, 0]) > 0.05
    assert np.abs(found - expected).max() < 1e-3


def test_segnet_exports_its_unpooling(tmp_path):
    torch.manual_seed(0)
    images = 255 * torch.rand(2, 1, 64, 96)
    network = settled(build_network("segnet", {"size": "compact"}), images)
    export_onnx(network, torch.zeros(1, 1, 32, 32), tmp_path / "graph.onnx")
    expected = WithProbabilities(network)(images).detach().numpy()
    found = OnnxRuntime(tmp_path / "graph.onnx", threads=1)(images.numpy())
    # Rounding may move a maximum between two near-equal pixels.
    assert np.ptp(expected) > 0.05 and np.median(np.abs(found - expected)) < 1e-4


@pytest.mark.parametrize("name", ["ddunet", "nasunet"])
def test_compact_networks_fit_a_starter_model_and_take_any_size(name):
    network = build_network(name, {"size": "compact"}).eval()
    assert sum(parameter.numel() for parameter in network.parameters()) <= 680_000
    for shape in [(1, 1), (17, 64), (33, 31)]:
        assert network(torch.zeros(1, 1, *shape)).isfinite().all()
        assert network(torch.zeros(1, 1, *shape)).shape[2:] == shape


def test_compact_nasunet_sees_the_whole_frame_from_its_corner():
    torch.manual_seed(0)
    network = settled(build_network("nasunet", {"size": "compact"}), 255 * torch.rand(2, 1, 128, 192))
    channels = torch.randn(1, 3, 128, 192, requires_grad=True)
    network.segment(channels)[0, 0, 0, 0].backward()
    assert channels.grad[0, :, -8:, -8:].abs().sum() > 0


def test_ddunet_runs_its_blocks_at_the_papers_sizes():
    network = build_network("ddunet", {"size": "compact"}).eval()
    sides = []
    for name, module in network.named_modules():
        if name[:-1].endswith("denseblock"):
            module.register_forward_hook(lambda _, inputs, output: sides.append(output.shape[-1]))
    network(torch.zeros(1, 1, 400, 400))
    assert sides == [200, 100, 50, 25, 104, 52, 26, 13]


def test_paper_nasnet_is_timms_model_under_the_same_names():
    torch.manual_seed(0)
    theirs = timm.create_model("nasnetalarge", num_classes=0)
    images = torch.randn(2, 3, 64, 64)
    # timm's first convolution is unpadded: a row and a column of zeros make it ours.
    padded = nn.functional.pad(images, (0, 1, 0, 1))
    settled(theirs, padded)
    with torch.device("meta"):
        ours = NasNet(NasNetSettings())
    ours.load_state_dict(theirs.state_dict(), assign=True)
    with torch.no_grad():
        expected = theirs(padded)
        assert expected.std() > 0.01
        torch.testing.assert_close(ours.eval()(images), expected, atol=1e-3, rtol=1e-3)


def test_both_branches_of_paper_ddunet_load_densenet_121():
    try:
        published = imagenet_weights(DENSENET, num_classes=0)
    except ModelError:
        pytest.skip("needs to download DenseNet-121")
    network = build_network("ddunet", {"size": "paper"})
    network.load_imagenet()
    weights = network.state_dict()
    for branch in ("upper", "lower"):
        assert all(torch.equal(weights[f"branches.{branch}.{name}"], value) for name, value in published.items())


def test_compact_nasunet_says_that_imagenet_does_not_fit():
    with pytest.raises(ModelError, match="imagenet = false"):
        build_network("nasunet", {"size": "compact"}).load_imagenet()


def test_input_channels_are_windows_or_the_standardised_image():
    hounsfield = torch.tensor([-1000.0, 50, 250, 3000]).reshape(1, 1, 1, 4)
    assert InputChannels([(-150, 250)])(hounsfield)[0, :, 0].tolist() == [[-1, 0, 1, 1]] * 3
    grey = 100 * torch.rand(1, 1, 16, 16)
    torch.testing.assert_close(InputChannels(())(grey), InputChannels(())(grey + 50))


@pytest.mark.parametrize(
    ("name", "settings", "complaint"),
    [
        ("resnet", {}, "no network 'resnet'"),
        ("ddunet", {"size": "huge"}, "no size 'huge'"),
        ("ddunet", {"grwoth": 8}, "grwoth"),
        ("ddunet", {"windows_hu": [(10, -10)]}, "windows_hu"),
        ("classifier", {"backbone": "hf-hub:someone/something"}, "timm has no model"),
    ],
)
def test_wrong_settings_are_named(name, settings, complaint):
    with pytest.raises(ValueError, match=complaint):
        build_network(name, settings)


def test_a_size_is_spelt_out_for_the_card():
    settings = full_settings("ddunet", {"size": "compact", "growth": 8})
    assert "size" not in settings and (settings["growth"], settings["layers"]) == (8, [2, 3, 4, 4])
