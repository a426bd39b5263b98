"""Cohorts in other processes: local workers, a Dask cluster on this computer, crashes and kills."""

import subprocess
import sys

import psutil
import pytest
from cohort.interrupting import LOOPBACK_CLUSTER, kill_once_written, shell
from cohort.outputs import contents
from cohort.toys import write_band

from mskcad.cohort.run import run_cohort
from mskcad.errors import Cancelled


@pytest.fixture
def cohort(images, settings, tmp_path):
    """Thirty cases, three of them bad, and what a run in this process makes of them."""
    for number in range(27):
        path = write_band(images / f"case {number:02}.png", 15 + number)
        if number % 9 == 4:
            path.write_bytes(path.read_bytes()[: number * 10])
    results = run_cohort(images, tmp_path / "unbroken", settings, jobs=0)
    assert sum(each.status == "ok" for each in results) == 27
    return contents(tmp_path / "unbroken")


def workers():
    return [child for child in psutil.Process().children() if "LokyProcess" in " ".join(child.cmdline())]


def test_a_run_killed_three_times_ends_like_an_unbroken_one(cohort, images, out, tendon_model):
    command = shell("tendon", images, "-o", out, "--model", tendon_model, "--device", "cpu", "--pixel-mm", 0.1)
    for written in (1, 7, 13):
        assert kill_once_written(command, out, written) == []
        assert not (out / "report.html").exists()
        for finished in out.glob("*/result.json"):
            assert contents(finished.parent).items() <= contents(out.parent / "unbroken" / finished.parent.name).items()
    assert subprocess.run([*command, "--jobs", "2"], capture_output=True).returncode == 1
    assert contents(out) == cohort


def test_two_dask_workers_give_the_same(cohort, images, out, settings):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(**LOOPBACK_CLUSTER) as cluster:
        run_cohort(images, out, settings, scheduler=cluster.scheduler_address)
        assert cluster.scheduler.n_tasks == 30
    assert contents(out) == cohort


def test_a_worker_that_dies_costs_one_case(images, out, settings):
    killed = []

    def kill_the_first_worker(fraction, message):
        if not killed:
            for worker in workers():
                worker.kill()
                killed.append(worker)

    results = run_cohort(images, out, settings, kill_the_first_worker)
    assert [each.status for each in results] == ["failed", "ok", "ok"]
    assert "died" in results[0].reason


def test_cancelling_ends_the_workers(images, out, settings):
    def cancel(fraction, message):
        if workers():
            raise Cancelled

    with pytest.raises(Cancelled):
        run_cohort(images, out, settings, cancel, jobs=2)
    assert workers() == []


def test_a_script_needs_no_main_guard_under_spawn(images, out, tendon_model, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import multiprocessing, sys\n"
        "from mskcad.cohort.run import run_cohort\n"
        "from mskcad.cohort.settings import Settings\n"
        "multiprocessing.set_start_method('spawn')\n"
        "print('started')\n"
        "settings = Settings(task='tendon', model=sys.argv[3], device='cpu')\n"
        "results = run_cohort(sys.argv[1], sys.argv[2], settings, jobs=2)\n"
        "print(*(result.status for result in results), 'torch' in sys.modules)\n"
    )
    ran = subprocess.run(
        [sys.executable, script, images, out, tendon_model], capture_output=True, text=True, timeout=120
    )
    assert (ran.stdout, ran.stderr) == ("started\nok ok ok False\n", "")
