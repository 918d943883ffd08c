"""What is run, run again or left out. One test trains; in the others a stand-in answers."""

import json
import os
import shutil
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest

import tinyasc
from tests import layouts
from tests.sweeps.outcomes import outcome_of
from tinyasc.errors import InputError
from tinyasc.feature_cache import activity
from tinyasc.sweeps.jobs import Job, Network, Trial
from tinyasc.sweeps.sweep import claimed, sweep

SMALL = 'data = "arrays"\nmodel = "convsep"\nrecipe = "paper"\nepochs = 1\n'


def trials(jobs):
    return [job.measure for job in jobs if isinstance(job, Job) and isinstance(job.measure, Trial)]


def test_points_are_dropped_exported_or_marked(arrays, sweep_file, jobs_run, cli):
    path = sweep_file(
        SMALL + 'filters = [2, 8, 96]\nflash = "64k"\nbudget = "params=500"\nclock = 8'
    )
    outcome = cli("sweep", path, "--json")
    assert outcome.status == 0, outcome.err
    fitting, over_budget, dropped = outcome.json["points"]

    assert (dropped["status"], dropped["run"]) == ("dropped", None)
    assert dropped["note"] == f"{dropped['flash_bytes']:,} bytes of flash, over 64,000"
    assert [trial.settings.filters for trial in trials(jobs_run)] == ["2-2", "8-8"]

    assert (over_budget["status"], over_budget["file"]) == ("over budget", None)
    assert over_budget["int8_log_loss"] is None
    assert over_budget["float_log_loss"] > 0
    assert over_budget["parameters"] > 500

    assert outcome.json["best"][0]["file"] == fitting["file"]
    assert fitting["int8_log_loss"] == tinyasc.evaluate(fitting["file"], arrays)["log_loss"]
    assert fitting["macs"] == tinyasc.check(fitting["file"])["macs"]
    on_chip = tinyasc.benchmark(fitting["file"], target="cortex-m4", clock=8)
    assert (fitting["load"], fitting["ram_bytes"]) == (on_chip["load"], on_chip["ram_bytes"])
    assert Path(outcome.json["plot"]).read_bytes().startswith(b"\x89PNG")

    jobs_run.clear()
    again = cli("sweep", path)
    assert jobs_run == []
    assert f"row 1, convsep-2-2, {fitting['file']}" in again.out


def test_a_network_that_cannot_be_built_stops_the_sweep_before_it_trains(
    arrays, sweep_file, jobs_run
):
    with pytest.raises(InputError, match="leaves none of the 51 frames"):
        sweep(sweep_file(SMALL + 'filters = 2\nsimpf = ["none", "max:0.01"]'), out="out")
    assert not trials(jobs_run)
    assert not Path("out").exists()


@pytest.fixture
def trained(monkeypatch, jobs_run):
    """The seeds that were trained. Seed 13 fails the first time, and seed 99 interrupts."""
    seeds = []

    def measure(trial):
        seeds.append(seed := trial.settings.seed)
        if seed in (13, 99) and seeds.count(seed) == 1:
            raise MemoryError if seed == 13 else KeyboardInterrupt
        for path in (trial.run / "result.json", trial.model):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        return outcome_of([0, 1], [0, 1], loss=len(seeds))

    monkeypatch.setattr(Trial, "__call__", measure)
    monkeypatch.setattr(Network, "build", build)
    monkeypatch.setattr("tinyasc.sweeps.plot.draw_plot", lambda result, path: path.touch())
    return seeds


def build(network):
    return True


def test_a_failed_point_is_reported_and_tried_again(arrays, sweep_file, trained, cli):
    path = sweep_file(SMALL + "seed = [13, 1]")
    first = cli("sweep", path, "--json")
    assert (first.status, first.json["best"]) == (1, [])
    assert [point["note"] for point in first.json["points"]] == ["out of memory", ""]
    assert "1 of 2 points failed" in first.err
    assert cli("sweep", path).status == 0
    assert trained == [13, 1, 13]


def test_an_interrupted_sweep_shows_nothing_of_the_last_one_and_resumes(
    arrays, sweep_file, trained
):
    sweep(sweep_file(SMALL + "seed = 0"), out="out")
    path = sweep_file(SMALL + "seed = [1, 99]")
    with pytest.raises(KeyboardInterrupt):
        sweep(path, out="out")
    assert "| 1 of 2 |" in Path("out/results.md").read_text(encoding="utf-8")
    assert not Path("out/pareto.png").exists()
    assert [point["int8_log_loss"] for point in sweep(path, out="out")["points"]] == [2, 4]


def test_the_finished_rows_are_compared_without_training_the_rest(arrays, sweep_file, trained, cli):
    path = sweep_file(SMALL + "filters = [2, 3, 4]")
    sweep(path, filters=[2, 3])
    first, second, third = cli("sweep", path, "--tables-only", "--json").json["rows"]
    assert len(trained) == 2
    assert (second["against_baseline"]["row"], third["status"]) == (first["row"], "waiting")


def test_a_record_continues_a_sweep_elsewhere_while_its_data_stays_the_same(
    arrays, sweep_file, trained, cli
):
    path = sweep_file(SMALL + "filters = [2, 3]")
    first = sweep(path, out="here", record="kept.xz", filters=2)["rows"][0]
    moved = shutil.copytree(arrays, "elsewhere/arrays")
    result = sweep(path, out="there", record="kept.xz", data=moved)
    assert len(trained) == 2
    assert [point["run"] is None for point in result["points"]] == [True, False]
    assert result["rows"][0]["intervals"] == first["intervals"]
    assert result["rows"][1]["against_baseline"]["row"] == 1

    outcome = cli("sweep", path, "--record", "kept.xz")
    assert "convsep-2-2, whose figures are from the record" in outcome.out
    assert len(trained) == 2
    np.save(arrays / "0-0.npy", np.load(arrays / "0-0.npy") + 1)
    sweep(path, record="kept.xz", filters=2)
    assert len(trained) == 3

    with pytest.raises(InputError, match="not a sweep's record"):
        sweep(path, record=path)


def test_only_an_unchanged_point_is_served_again(arrays, sweep_file, trained):
    def answer(extra=""):
        return sweep(sweep_file(SMALL + extra))["points"][0]

    assert answer()["int8_log_loss"] == answer('title = "New"\nclock = 80')["int8_log_loss"] == 1
    assert answer("learning_rate = 0.01")["int8_log_loss"] == 2
    assert answer()["int8_log_loss"] == 1

    np.save(arrays / "0-0.npy", np.load(arrays / "0-0.npy") + 1)
    assert answer()["int8_log_loss"] == 3

    listing = arrays / "manifest.csv"
    listing.write_text(listing.read_text().replace("1-0.npy,cafe/restaurant", "1-0.npy,beach"))
    point = answer()
    assert point["int8_log_loss"] == 4

    Path(point["file"]).unlink()
    assert answer()["int8_log_loss"] == 5

    Path(point["file"]).write_bytes(b"another model")
    assert answer()["int8_log_loss"] == 6

    for stored in Path("runs/sweep-grid/answers").glob("*.json"):
        stored.write_text(json.dumps({"int8": None})[:-1])
    assert answer()["int8_log_loss"] == 7


def test_a_point_is_trained_again_when_its_teacher_start_or_own_network_changes(
    arrays, sweep_file, trained
):
    tinyasc.train(arrays, out="teacher", model="convsep", filters=2, recipe="paper", epochs=1)
    Path("my_nets").mkdir()
    for module in ("__init__", "small", "blocks"):
        Path(f"my_nets/{module}.py").touch()
    path = sweep_file('data = "arrays"\nmodel = "my_nets.small:build"\nteacher = "teacher"')

    def run():
        return sweep(path)["points"][0]["run"]

    def fine_tuned():
        return sweep(path.with_name("start.toml"))["points"][0]

    Path("start.toml").write_text('data = "arrays"\nfrom = "teacher"')
    started = fine_tuned()
    assert started["network"] == "convsep-2-2"
    trained.clear()
    first = run()
    assert (run(), len(trained)) == (first, 1)
    Path("my_nets/blocks.py").write_text("WIDTH = 8")
    second = run()
    with np.load("teacher/weights.npz") as weights:
        halved = [weight / 2 for weight in weights.values()]
    np.savez("teacher/weights.npz", *halved)
    assert len({first, second, run()}) == len(trained) == 3
    assert fine_tuned()["run"] != started["run"]


def test_a_function_as_the_model_reaches_the_child_process(arrays):
    def build(shape, classes):
        raise InputError(f"built in {os.getpid()}")

    with pytest.raises(InputError, match=r"built in \d+") as refusal:
        tinyasc.cross_validate(arrays, model=build)
    assert f"built in {os.getpid()}" not in str(refusal.value)


def test_the_limit_on_macs_counts_every_stride(sweep_file, jobs_run):
    path = sweep_file(
        'costs_only = true\nclasses = 2\nmodel = "convsep"\nfilters = 1\nbands = 8\nstride = 10\n'
        'macs = "20k"'
    )
    (point,) = sweep(path)["points"]
    assert (point["status"], point["macs_per_second"]) == ("dropped", 5 * point["macs"])
    assert point["macs"] < 20_000


def test_a_detector_is_costed_at_its_hop_and_one_class_is_not_compared(sweep_file, jobs_run):
    layouts.class_folders(Path("bells"), ("bell",), files=3, seconds=0.3)
    path = sweep_file('data = "bells"\nmodel = "convsep"\nfilters = 1\nbands = 8\nmacs = "1M"')
    with pytest.raises(InputError, match="among one class every answer is right"):
        sweep(path)
    (job,) = (job for job in jobs_run if isinstance(job, Job))
    assert (job.network.classes, job.network.features.stride) == (1, 24)
    cost = job.stored()
    assert cost["macs_per_second"] == max(cost["macs"], cost["nessi_macs"])  # as `check` counts


def test_all_folds_get_one_task_and_repeated_negatives_serve_together(
    sweep_file, trained, jobs_run, cli, monkeypatch
):
    layouts.class_folders(Path("pets"), files=4, seconds=0.3)
    rows = (f"{label}/{n}.wav,{label},{n % 2}" for label in ("cat", "dog") for n in range(4))
    layouts.write_lines(Path("pets/manifest.csv"), ["file,label,fold", *rows])
    verdicts = cycle([True, False])
    monkeypatch.setattr(activity, "suits_detection", lambda *_: next(verdicts))
    path = sweep_file('data = "pets"\nfold = "all"')
    sweep(path)
    assert [trial.settings.task for trial in trials(jobs_run)] == ["detect"] * 2
    jobs_run.clear()
    noises = [layouts.write_sound(Path(name), seconds=0.3) for name in ("a.wav", "b.wav")]
    cli("sweep", path, "--fold", 1, "--negatives", noises[0], "--negatives", noises[1])
    assert [len(trial.settings.negatives) for trial in trials(jobs_run)] == [2]


def test_data_that_changes_during_a_sweep_fails_the_point(
    arrays, sweep_file, jobs_run, monkeypatch
):
    def build(network):
        np.save(arrays / "0-0.npy", np.load(arrays / "0-0.npy") + 1)

    monkeypatch.setattr(Network, "build", build)
    (point,) = sweep(sweep_file(SMALL))["points"]
    assert point["note"] == "its data or teacher has changed during the sweep; run it again"


def test_two_sweeps_do_not_share_a_folder(arrays, sweep_file):
    with claimed(Path("out")), pytest.raises(InputError, match="another sweep is running"):
        sweep(sweep_file(SMALL), out="out")


def test_a_sweep_takes_its_limits_from_the_board_and_costs_the_hop(sweep_file, jobs_run):
    costs = 'costs_only = true\nclasses = 3\nmodel = "convsep"\nfilters = 8\n'
    chip = 'board = "stm32l476"\nflash = "300k"\nhop = '
    slow, fast = (sweep(sweep_file(costs + chip + hop), out="out") for hop in ("1", '"20 ms"'))
    assert slow["limits"] == {"load": 1, "ram": 96 * 1024, "flash": 300_000}
    assert (slow["clock_mhz"], slow["rows"][0]["status"]) == (80, "costed")
    assert (fast["rows"][0]["status"], "load" in fast["rows"][0]["note"]) == ("dropped", True)
    assert "STM32L476RG at a hop of 0.02 s" in Path("out/results.md").read_text()
