"""Starts the host once, on the checkout or on the unpacked zip that `TENDONCAD_MODULES` names."""

import logging
import os
import sys
from pathlib import Path

import pytest
from cohort.toys import spine_scan, toy_model
from desktop.scenes import add_scan
from host import boot, faults, user

import mskcad

CHECKOUT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def module_folders():
    installed = os.environ.get("TENDONCAD_MODULES")
    assert Path(mskcad.__file__).parents[1] == Path(installed or CHECKOUT)
    return [Path(installed)] if installed else [CHECKOUT / "TendonCAD", CHECKOUT / "SpineSeg"]


@pytest.fixture(scope="session")
def application(tmp_path_factory, module_folders):
    yield boot.start(tmp_path_factory.mktemp("Müller 腰椎"), module_folders)
    from mskcad.desktop.worker_process import stop_idle

    stop_idle()


@pytest.fixture(autouse=True)
def fresh_slicer(application, monkeypatch, caplog):
    """Fails a test during which Slicer would have printed an error."""
    monkeypatch.setattr(sys, "excepthook", faults.record_exception)
    yield
    user.settle()
    boot.reset()
    logged = [each for each in caplog.get_records("call") if each.exc_info and each.levelno >= logging.ERROR]
    assert [*faults.take(), *(each.exc_text for each in logged)] == []


@pytest.fixture(scope="session")
def toys(tmp_path_factory):
    """Starter-like models that only threshold, by task."""
    return {task: toy_model(tmp_path_factory.mktemp(f"toy {task}"), task) for task in ("spine", "tendon")}


@pytest.fixture(scope="session")
def phantom():
    """A CT with a narrow second disc that the toy model segments exactly, and its labels."""
    return spine_scan(narrow_disc=1, narrow_to=0.45)


@pytest.fixture
def ct(phantom):
    return add_scan(phantom[0])


@pytest.fixture
def spine_logic():
    from SpineSeg import SpineSegLogic

    return SpineSegLogic()


@pytest.fixture
def tendon_logic():
    from TendonCAD import TendonCADLogic

    return TendonCADLogic()


@pytest.fixture
def spine_panel(toys):
    panel = user.open_module("SpineSeg")
    panel.ui.modelPathEdit.currentPath = toys["spine"]
    return panel


@pytest.fixture
def tendon_panel(toys):
    panel = user.open_module("TendonCAD")
    panel.ui.modelPathEdit.currentPath = toys["tendon"]
    return panel
