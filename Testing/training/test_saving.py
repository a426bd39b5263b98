import numpy as np
import pytest
import torch
from training.made_cases import blob_arrays, card_for, tiny_recipe

from mskcad.errors import ModelError
from mskcad.models.folder import load_model
from mskcad.training import saving
from mskcad.training.live import LiveRuntime
from mskcad.training.loop import new_network
from mskcad.training.saving import load_network, save_model

CARD = card_for(tiny_recipe())


def save(folder, seed=0, **options):
    return save_model(folder, CARD, {"segmenter": new_network(CARD.segmenter.network, seed=seed)}, **options)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_saved_model_gives_what_its_network_gave(tmp_path):
    save(tmp_path / "deep" / "model", extras={"LICENSE": b"text"})
    model = load_model(tmp_path / "deep" / "model", "tendon")
    images = blob_arrays()[0][:, None].astype(np.float32)
    expected = LiveRuntime(new_network(CARD.segmenter.network))(images)
    assert np.ptp(expected) > 0.05
    np.testing.assert_allclose(model.runtime(device="cpu")(images), expected, atol=1e-4)
    np.testing.assert_allclose(LiveRuntime(load_network(model))(images), expected, atol=1e-6)
    assert sorted(model.card.files) == ["LICENSE", "segmenter.onnx", "segmenter.safetensors"]


@pytest.mark.parametrize("name", ["thesis.docx", "model.json"])
def test_a_folder_that_is_not_a_model_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("{}")
    for destination in (tmp_path, tmp_path / name):
        with pytest.raises(ModelError, match="something other than a model"):
            save(destination, overwrite=True)
    assert names(tmp_path) == [name] and (tmp_path / name).read_text() == "{}"


def test_the_working_folder_is_not_taken(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ModelError, match="folder of its own"):
        save(tmp_path)


def test_an_earlier_model_is_kept_unless_it_may_be_overwritten_and_is_untouched(tmp_path):
    (tmp_path / "m").mkdir()
    first = save(tmp_path / "m")
    save(tmp_path / "m", seed=1)
    assert load_model(tmp_path / "m.previous-1").fingerprint == first.fingerprint
    save(tmp_path / "m", seed=2, overwrite=True)
    assert names(tmp_path) == ["m", "m.previous-1"]
    (tmp_path / "m" / "notes.txt").write_text("mine")
    save(tmp_path / "m", seed=3, overwrite=True)
    assert (tmp_path / "m.previous-2" / "notes.txt").read_text() == "mine"


def test_a_failed_save_leaves_the_earlier_model_and_nothing_else(tmp_path, monkeypatch):
    first = save(tmp_path / "m")
    broken = new_network(CARD.segmenter.network)
    torch.nn.init.constant_(broken.fuse.bias, float("nan"))
    with pytest.raises(ModelError, match="not finite"):
        save_model(tmp_path / "m", CARD, {"segmenter": broken}, overwrite=True)

    def full_disk(*arguments):
        raise OSError("No space left on device")

    monkeypatch.setattr(saving, "export_onnx", full_disk)
    with pytest.raises(OSError, match="No space"):
        save(tmp_path / "m", seed=1, overwrite=True)
    assert names(tmp_path) == ["m"] and load_model(tmp_path / "m").fingerprint == first.fingerprint
