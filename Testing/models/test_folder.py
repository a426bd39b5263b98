import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mskcad.errors import ModelError
from mskcad.models.folder import STARTERS, load_model, read_card


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STARTERS / "spine", tmp_path / "Müller 腰椎")


def edit_card(folder, **changes):
    card = folder / "model.json"
    card.write_text(json.dumps(json.loads(card.read_bytes()) | changes))


@pytest.mark.parametrize("task", ["spine", "tendon"])
def test_starters_are_small_and_say_what_they_are(task):
    model = load_model(None, task)
    assert sum(path.stat().st_size for path in model.folder.iterdir()) <= 6_000_000
    assert model.card.starter
    assert model.card.caveat
    assert model.card.credits
    assert model.card.known_failures
    assert min(score.n for score in model.card.scores) > 1


def test_the_fingerprint_follows_the_contents_and_not_the_place(folder):
    before = load_model(folder).fingerprint
    assert before == load_model(None, "spine").fingerprint
    edit_card(folder, name="other")
    assert load_model(folder).fingerprint != before


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda f: (f / "segmenter.onnx").unlink(), "incomplete: segmenter.onnx"),
        (lambda f: (f / "segmenter.safetensors").write_bytes(b"x"), "damaged: segmenter.safetensors"),
        (lambda f: (f / "model.json").write_text("{"), "damaged model.json"),
        (lambda f: (f / "model.json").unlink(), "has no model.json"),
        (lambda f: edit_card(f, format_version=2, segmenter=[]), "has format 2"),
        (lambda f: edit_card(f, task="tendon"), "a spine model is needed|damaged model.json"),
        (lambda f: edit_card(f, files={}), "does not match its checksum"),
        (shutil.rmtree, "does not exist"),
    ],
)
def test_a_spoilt_model_is_refused_by_name(folder, spoil, reason):
    spoil(folder)
    with pytest.raises(ModelError, match=reason) as refusal:
        load_model(folder, "spine")
    assert folder.name in str(refusal.value)


def test_the_other_task_s_model_is_refused():
    with pytest.raises(ModelError, match="is a spine model; a tendon model is needed"):
        load_model(STARTERS / "spine", "tendon")


def test_a_folder_one_level_off_points_to_the_model(folder):
    with pytest.raises(ModelError, match=f"Did you mean .*{folder.name}"):
        load_model(folder.parent)


@given(st.data())
def test_a_mutated_card_is_read_or_refused(tmp_path_factory, data):
    text = bytearray((STARTERS / "spine" / "model.json").read_bytes())
    text[data.draw(st.integers(0, 900))] = data.draw(st.integers(0, 255))
    folder = tmp_path_factory.mktemp("card")
    (folder / "model.json").write_bytes(text)
    try:
        assert read_card(folder).task == "spine"
    except ModelError as error:
        assert "model.json" in str(error) or "has format" in str(error)
