import json
from dataclasses import replace

import numpy as np
import pytest
from cohort.toys import CAVEAT, band, spine_scan, toy_model
from msgspec import structs

from mskcad.cohort.analysis import open_analyser
from mskcad.cohort.result import Result
from mskcad.cohort.settings import Settings
from mskcad.errors import MskcadError
from mskcad.flags import Flag
from mskcad.images.ultrasound import Region, Ultrasound
from mskcad.tendon.results import Site


@pytest.fixture(scope="module")
def scan():
    return spine_scan(narrow_disc=1, sacrum=True, vertebrae=4)


def test_a_spine_is_segmented_measured_and_recorded(spine_model, scan):
    ct, labels = scan
    doubt = Flag("from_reader", "The reader had a doubt.")
    analysis = open_analyser(Settings(task="spine", model=spine_model, device="cpu")).analyse(
        replace(ct, flags=(doubt,))
    )

    assert np.array_equal(analysis.labels.array_kji, labels.array_kji)
    record = json.loads(analysis.result.to_json())
    assert (record["status"], record["model"], record["caveat"], record["device"]) == ("ok", "toy", CAVEAT, "cpu")
    assert record["flag_meanings"]["from_reader"] == doubt.meaning
    assert record["flags"] == list(record["flag_meanings"])
    assert record["levels"][0]["canal_area_mm2"] == pytest.approx(np.pi * 16 * 23 / 4, rel=0.03)
    again = Result.from_json(analysis.result.to_json())
    assert again.measurements.levels == analysis.result.measurements.levels
    assert again.to_json() == analysis.result.to_json()


@pytest.mark.parametrize(
    ("starter", "accept", "how", "graded"),
    [
        (True, False, {}, False),
        (True, True, {}, True),
        (True, False, {"edited": True}, True),
        (True, False, {"foreign": True}, True),
        (False, False, {}, True),
    ],
)
def test_a_starters_sac_is_graded_only_once_somebody_vouches_for_it(tmp_path, scan, starter, accept, how, graded):
    settings = Settings(task="spine", model=toy_model(tmp_path, "spine", starter=starter), accept=accept)
    result = open_analyser(settings).measure(*scan, **how).result

    findings = [finding.measure for level in result.measurements.levels for finding in level.findings]
    assert ("sac_area_mm2" in findings) == graded
    assert (result.edited, result.accepted, result.device) == ("edited" in how, accept, None)


def test_a_foreign_outline_needs_and_names_no_model(tmp_path):
    analyser = open_analyser(Settings(task="tendon", model=tmp_path / "missing", pixel_mm=0.2))
    image = Ultrasound(band(25)[None])
    result = analyser.measure(image, np.uint8(image.frames > 130), foreign=True, site=Site(point_xy=(90, 40))).result

    assert (result.model, result.caveat) == (None, None)
    assert result.measurements.views[0].measurements.site.length_mm == pytest.approx(5, abs=0.2)


@pytest.mark.parametrize(
    ("own", "thickness_mm"),
    [({}, 3), ({"pixel_xy_mm": (0.2, 0.2)}, 6), ({"regions": (Region(0, 0, 192, 128, (0.3, 0.3)),)}, 9)],
)
def test_the_settings_scale_yields_to_the_images_own(settings, own, thickness_mm):
    result = open_analyser(settings).analyse(Ultrasound(band(30)[None], **own)).result
    assert result.measurements.thickness_mm == pytest.approx(thickness_mm, rel=0.04)


def test_the_network_is_opened_once_for_any_options_but_again_for_a_new_model(tmp_path, monkeypatch):
    import onnxruntime

    opened, session = [], onnxruntime.InferenceSession
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *a, **k: opened.append(a) or session(*a, **k))
    settings, image = (
        Settings(task="tendon", model=toy_model(tmp_path, "tendon"), device="cpu"),
        Ultrasound(band(30)[None]),
    )
    for pixel_mm in (0.1, 0.2):
        open_analyser(structs.replace(settings, pixel_mm=pixel_mm)).analyse(image)
    assert len(opened) == 1

    toy_model(tmp_path, "tendon", name="retrained")
    assert open_analyser(settings).analyse(image).result.model == "retrained"
    assert len(opened) == 2


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"task": "knee"}, "knee"),
        ({"device": "gpu"}, "gpu"),
        *(({"pixel_mm": size}, "pixel size") for size in (0, -0.1, 80, float("nan"))),
    ],
)
def test_wrong_settings_are_named(wrong, cause):
    with pytest.raises(MskcadError, match=cause):
        Settings(**{"task": "tendon"} | wrong)
