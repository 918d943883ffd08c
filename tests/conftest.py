import gc
import json
import logging
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from tests.tones import write_model
from tinyasc.cli.main import run

ROOT = Path(__file__).parent.parent

if "PYTEST_XDIST_WORKER" in os.environ:
    # Each worker has a core. TensorFlow's further threads would only spin on the other one.
    for name in ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"):
        os.environ.setdefault(name, "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # a full collection would walk all of TensorFlow's modules


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"nothing may skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and outside models: `$TINYASC_SHARED`, or beside the checkout."""
    folder = Path(os.environ.get("TINYASC_SHARED") or ROOT.parent / "shared").absolute()
    if not (folder / "data").is_dir():
        pytest.skip("no real data: put it in ../shared, or name its folder in TINYASC_SHARED")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    if "PYTEST_XDIST_WORKER" in os.environ:  # Zig builds its helpers once for all workers
        (zig := tmp_path_factory.getbasetemp().parent / "zig").mkdir(exist_ok=True)
        (cache / "zig").symlink_to(zig)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TINYASC_CACHE", str(cache))
        yield


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capfd):
    """Run a `tinyasc` command line in this process."""

    def call(*arguments):
        capfd.readouterr()
        status = run([str(argument) for argument in arguments])
        return Outcome(status, *capfd.readouterr())

    return call


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model") / "tones.tflite")


@pytest.fixture
def notes(caplog):
    """What the product has told the user on standard error."""
    caplog.set_level(logging.INFO, "tinyasc")
    return caplog
