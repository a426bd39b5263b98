import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "python.md"


def test_the_examples_run_as_they_stand(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), flags=re.DOTALL):
        exec(compile(example, str(PAGE), "exec"), names)

    printed = capsys.readouterr().out
    assert "CT_small ok" in printed and "The scan is empty" in printed
    before, after = (result.measurements.levels[0] for result in (names["analysis"].result, names["edited"]))
    assert after.canal_area_mm2 == pytest.approx(before.canal_area_mm2, rel=0.01)
    assert after.sac_area_mm2 < 0.9 * before.sac_area_mm2
    assert 3 < names["truth"].measurements.thickness_mm < 9
