import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tinyasc.errors import InputError
from tinyasc.sweeps.sweep import sweep
from tinyasc.sweeps.workers import _require_fit_workers

SWEEP = """
data = "arrays"
model = "convsep"
filters = 2
recipe = "simpf"
epochs = 8
seed = [0, 1]
"""


@pytest.fixture
def scheduler():
    distributed = pytest.importorskip("distributed", reason='pip install ".[cluster]"')
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        memory_limit=None,
    ) as started:
        yield started


def kill_a_training_worker(workers, finished, listening):
    while not finished.wait(0.2):
        for worker in workers:
            with suppress(psutil.Error):
                for child in worker.children():
                    runs = [Path(file.path).parent for file in child.open_files()]
                    if any((run / "calibration.npz").exists() for run in runs):
                        listening.extend(listeners())
                        worker.kill()
                        return


def listeners():
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            yield from (c.laddr.ip for c in process.net_connections() if c.status == "LISTEN")


def test_a_cluster_that_loses_a_worker_gives_the_local_results(
    arrays, sweep_file, scheduler, jobs_run, caplog
):
    path, finished, listening = sweep_file(SWEEP), threading.Event(), []
    workers = [psutil.Process(nanny.pid) for nanny in scheduler.workers.values()]
    killer = threading.Thread(target=kill_a_training_worker, args=(workers, finished, listening))
    killer.start()
    try:
        remote = sweep(path, out="remote", scheduler=scheduler.scheduler_address)
    finally:
        finished.set()
        killer.join()
    assert "its point waits for another worker" in caplog.text
    assert jobs_run == []
    assert set(listening) == {"127.0.0.1"}

    local = sweep(path, out="local")
    assert [point["status"] for point in remote["points"]] == ["done", "done"]
    assert remote["rows"] == local["rows"]
    files = [[Path(p["file"]).read_bytes() for p in each["points"]] for each in (remote, local)]
    assert files[0] == files[1]
    assert files[0][0] != files[0][1]


def test_without_dask_the_extra_is_named(arrays, sweep_file, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    (line,) = cli("sweep", sweep_file(SWEEP), "--scheduler", "127.0.0.1:8786").err.splitlines()
    assert 'pip install ".[cluster]"' in line


def test_a_worker_that_does_not_see_the_folder_is_named(tmp_path):
    class Elsewhere:
        def run(self, function, wanted, folders, on_error):
            return {"tcp://127.0.0.1:1": function(wanted, [tmp_path / "unshared", *folders])}

    with pytest.raises(InputError, match=r"does not see .*unshared; put --out and TINYASC_CACHE"):
        _require_fit_workers(Elsewhere(), tmp_path)
