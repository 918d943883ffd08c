import errno
import json
import shutil
import threading

import filelock
import numpy as np
import pytest
import soundfile

import tinyasc
from tinyasc import InputError
from tinyasc.results.runs import TrainResult
from tinyasc.runs import open_run
from tinyasc.settings.options import TrainOptions
from tinyasc.settings.training import option_names
from tinyasc.training import loop, phases
from tinyasc.training.augmentation import Augmentation


def same_weights(first, second):
    pairs = zip(open_run(first).weights(), open_run(second).weights(), strict=True)
    return all(np.array_equal(*pair) for pair in pairs)


def test_the_keywords_of_train_are_its_settings():
    assert TrainOptions.__optional_keys__ == option_names() - {"data"} | {"features"}


def test_a_run_learns_and_records_what_it_did(run):
    opened = open_run(run)
    assert opened.result["test"]["clip_accuracy"] == 1
    assert opened.result.keys() == TrainResult.__required_keys__
    assert [epoch["phase"] for epoch in opened.history()] == ["train"] * 12 + ["refit"] * 6
    sizes = [len(opened.clips(split)) for split in ("train", "validation", "test")]
    assert sizes[0] > sizes[2] >= sizes[1] >= 3
    assert len(opened.clips("train", "validation", "test")) == 30


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_an_interrupted_run_resumes_to_the_same_model(run, small, monkeypatch, fault):
    saves, write = [], loop.write_arrays
    fails_at = 5 if isinstance(fault, OSError) else 14

    def failing_once(path, arrays):
        saves.append(path)
        if len(saves) == fails_at:
            raise fault
        write(path, arrays)

    monkeypatch.setattr(loop, "write_arrays", failing_once)
    with pytest.raises(type(fault)):
        tinyasc.train(**small)
    with pytest.raises(InputError, match="has not finished"):
        tinyasc.export("runs/tones-dcase22-8-8-1")
    resumed = tinyasc.train(**small)["run"]
    assert resumed == "runs/tones-dcase22-8-8-1"
    assert len(saves) == 18 + 1
    assert same_weights(run, resumed)
    assert open_run(resumed).history() == open_run(run).history()


@pytest.mark.parametrize("split", ["validation", "test"])
def test_the_stored_clip_scores_add_up_to_the_result(run, split):
    clips, scores = open_run(run).clip_scores(split), open_run(run).result[split]
    assert (clips["clip"].nunique(), clips["right"].mean()) == (
        scores["clips"],
        scores["clip_accuracy"],
    )
    assert clips["window_loss"].sum() / clips["windows"].sum() == pytest.approx(scores["log_loss"])


def test_the_test_clips_decide_nothing(run, small, tones, tmp_path):
    altered = shutil.copytree(tones, tmp_path / "tones")
    for index, (path, _, _) in enumerate(sorted(open_run(run).clips("test"))):
        faint = np.random.default_rng(index).standard_normal(4000) * 1e-3
        soundfile.write(path.replace(str(tones), str(altered)), faint, 8000)
    other = open_run(tinyasc.train(**small | {"data": altered})["run"])
    assert other.result["test"]["clip_accuracy"] < 1
    assert same_weights(run, other.folder)
    assert other.record.metadata == open_run(run).record.metadata
    np.testing.assert_array_equal(other.calibration_windows(), open_run(run).calibration_windows())


def test_another_seed_gives_another_model_and_the_same_test_clips(run, small, tmp_path):
    lines = [f"{name} = {json.dumps(value, default=str)}" for name, value in small.items()]
    (tmp_path / "settings").mkdir()
    (tmp_path / "settings/a.toml").write_text("\n".join([*lines, "seed = 5", 'out = "here"']))
    other = open_run(tinyasc.train(config="settings/a.toml", seed=1)["run"])
    assert (str(other.folder), other.record.settings.seed) == ("settings/here", 1)
    assert not same_weights(run, other.folder)
    assert other.clips("test") == open_run(run).clips("test")


def test_a_folder_that_holds_something_else_is_left_alone(run, small, tmp_path):
    before = (run / "weights.npz").stat().st_mtime_ns
    with pytest.raises(InputError, match="another run, which differs in epochs"):
        tinyasc.train(out=run, **small | {"epochs": 3})
    assert tinyasc.train(out=run, **small) == open_run(run).result
    assert (run / "weights.npz").stat().st_mtime_ns == before
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="is not a run"):
        tinyasc.train(out=tmp_path, **small)


def test_two_processes_do_not_train_in_one_folder(small, tmp_path):
    with (
        filelock.FileLock(tmp_path / "busy/.lock"),
        pytest.raises(InputError, match="another proc"),
    ):
        tinyasc.train(out="busy", **small)


def test_the_paper_recipe_keeps_its_best_epoch(small, monkeypatch):
    accuracies, validate = iter([0.3, 0.9, 0.5]), phases.validate
    monkeypatch.setattr(phases, "validate", lambda *given: (validate(*given)[0], next(accuracies)))
    options = {"model": "convsep", "filters": 2, "recipe": "paper", "learning_rate": 0.3}
    opened = open_run(tinyasc.train(**small | options | {"epochs": 3})["run"])
    best = max(opened.history(), key=lambda epoch: epoch["validation_accuracy"])
    assert best["epoch"] == 2
    assert opened.result["validation"]["log_loss"] == pytest.approx(best["validation_loss"])


def test_a_newer_run_is_refused_by_name(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    (copy / "run.json").write_text('{"format_version": 99, "anything": "else"}')
    with pytest.raises(InputError, match="format version 99 is newer"):
        open_run(copy)


class Payload:
    def __reduce__(self):
        return open, ("executed", "w")


def test_opening_a_run_executes_nothing_from_it(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    np.savez(copy / "weights.npz", np.array([Payload()]))
    with pytest.raises(InputError, match=r"weights\.npz: damaged"):
        tinyasc.export(copy)
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize("name", ["run.json", "result.json", "weights.npz", "calibration.npz"])
def test_a_cut_file_of_a_run_is_named(cli, run, tmp_path, name):
    copy = shutil.copytree(run, tmp_path / "copy")
    (copy / name).write_bytes((run / name).read_bytes()[:200])
    outcome = cli("export", copy, "--int8")
    assert outcome.status == 2
    assert f"{name}: damaged" in outcome.err


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("history.csv", lambda content: content.replace(b",", b";")),
        ("history.csv", lambda content: content.replace(b"0.", b"zero.")),
        ("split.csv", lambda content: content + b'"' + b"x" * 200_000),
        ("result.json", lambda content: b"{}"),
        ("weights.npz", lambda content: content.replace(b"PK\1\2-\3-\0\0", b"PK\1\2-\3-\0\1")),
    ],
)
def test_an_edited_file_of_a_run_is_named(run, tmp_path, name, edit):
    copy = shutil.copytree(run, tmp_path / "copy")
    (copy / name).write_bytes(edit((run / name).read_bytes()))

    def read_all():
        opened = open_run(copy)
        return opened.history(), opened.clips("test"), opened.weights()

    with pytest.raises(InputError, match=f"{name}: damaged"):
        read_all()


@pytest.mark.parametrize(("fault", "status"), [(KeyboardInterrupt, 130), (MemoryError, 2)])
def test_a_fault_while_a_batch_is_made_ends_the_command(cli, small, monkeypatch, fault, status):
    def failing(*_):
        raise fault

    monkeypatch.setattr(Augmentation, "apply", failing)
    threads = threading.active_count()
    outcome = cli("train", *(f"--{name.replace('_', '-')}={small[name]}" for name in small))
    assert (outcome.status, threading.active_count()) == (status, threads)
    assert ("out of memory" in outcome.err) == (fault is MemoryError)
