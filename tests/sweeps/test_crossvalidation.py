import shutil
import statistics
from pathlib import Path

import pytest

import tinyasc
from tests import layouts
from tinyasc.data.layouts.table import load_manifest
from tinyasc.data.negatives import load_negatives
from tinyasc.data.splits import split_clips
from tinyasc.errors import InputError
from tinyasc.sweeps import crossvalidation

SMALL = ("--model", "convsep", "--filters", 2, "--recipe", "paper", "--epochs", 1)


def test_each_fold_is_scored_as_evaluate_scores_its_file(arrays, jobs_run, cli):
    result = cli("cross-validate", "--data", arrays, *SMALL, "--json").json
    scores = [tinyasc.evaluate(fold["file"], arrays) for fold in result["folds"]]
    losses = [score["log_loss"] for score in scores]
    assert [score["fold"] for score in scores] == ["1", "2", "3"]
    assert [fold["int8_log_loss"] for fold in result["folds"]] == losses
    assert result["mean"]["int8_log_loss"] == pytest.approx(statistics.mean(losses))
    assert result["sd"]["int8_log_loss"] == pytest.approx(statistics.stdev(losses))
    interval = result["intervals"]["int8_log_loss"]
    assert interval["value"] == pytest.approx(statistics.mean(losses))
    assert interval["low"] < interval["value"] < interval["high"]

    jobs_run.clear()
    again = cli("cross-validate", "--data", arrays, *SMALL)
    assert (again.status, jobs_run) == (0, [])
    assert f"{statistics.mean(losses):.3f} ± {statistics.stdev(losses):.3f}" in again.out
    assert f"[{interval['low']:.3f}, {interval['high']:.3f}]" in again.out


class Planned(Exception):
    pass


@pytest.fixture
def folded(monkeypatch):
    """The manifest that cross-validation would train on."""

    def stop(plan, points, *_, **__):
        raise Planned(points[0].manifest)

    def plan(data, **options):
        with pytest.raises(Planned) as stopped:
            tinyasc.cross_validate(data, **options)
        return stopped.value.args[0]

    monkeypatch.setattr(crossvalidation, "run_points", stop)
    return plan


def test_made_folds_keep_copies_together_and_follow_the_seed(tmp_path, folded):
    data = layouts.class_folders(tmp_path / "pets", classes=("-ve", "a, b"), files=9, seconds=0.3)
    for copy in range(3):
        shutil.copy(data / "-ve" / f"{copy}.wav", data / "-ve" / f"copy{copy}.wav")
    manifest = folded(data, folds=3)
    folds = dict(zip(manifest.clips["path"], manifest.clips["fold"], strict=True))
    assert (manifest.name, manifest.classes) == ("pets", ("-ve", "a, b"))
    assert folds.keys() == set(load_manifest(data).clips["path"])
    for copy in range(3):
        assert folds[f"{data}/-ve/{copy}.wav"] == folds[f"{data}/-ve/copy{copy}.wav"]
    for fold in "123":
        assert manifest.targets[manifest.clips["fold"] == fold].sum(axis=0).min() >= 2
    assert folded(data, folds=3, seed=1).fingerprint == manifest.fingerprint
    assert folded(data, folds=3, split_seed=1).fingerprint != manifest.fingerprint


def test_made_folds_keep_groups_together_and_leave_the_test_set_out(tmp_path, folded):
    manifest = folded(layouts.tau2022(tmp_path / "tau"), folds=4)
    assert len(manifest) == 24
    assert manifest.clips.groupby("group")["fold"].nunique().max() == 1
    assert set(manifest.clips["device"]) == {"a", "s1"}


def test_made_folds_keep_several_labels_and_segments(tmp_path, folded):
    whole = load_manifest(layouts.audioset(tmp_path / "tags"))
    training = whole.select((whole.clips["split"] == "train").to_numpy().nonzero()[0])
    manifest = folded(whole.source, folds=2)
    assert (manifest.targets == training.targets).all()
    assert manifest.clips[["start", "end"]].equals(training.clips[["start", "end"]])


@pytest.mark.parametrize("heading", ["label", "labels"])
def test_made_folds_keep_a_detectors_negatives_and_corrections(tmp_path, folded, heading):
    data = layouts.class_folders(tmp_path / "pets", classes=("cat", "dog"), files=5, seconds=1)
    rows = [f"filename,{heading},split,onset,offset", "cat/4.wav,cat,reviewed,0,1"]
    for name in (f"{label}/{n}.wav,{label}" for label in ("cat", "dog") for n in range(4)):
        rows.append(f"{name},{'test' if name.startswith('dog/3') else 'train'},0.2,0.5")
    rows += ["dog/4.wav,,train,,"] + ["cat/0.wav,dog,train,0.2,0.5"] * (heading == "labels")
    whole = load_manifest(layouts.write_lines(data / "events.csv", rows))
    manifest = folded(whole.source, folds=2, task="detect")
    columns, kept = ["path", "start", "end"], whole.negatives["split"] != "test"
    assert manifest.negatives[columns].equals(whole.negatives[kept][columns].reset_index(drop=True))
    assert {frozenset(each) for each in manifest.negatives["absent"]} == {frozenset(whole.classes)}
    assert (manifest.classes, manifest.multi_label) == (whole.classes, heading == "labels")
    assert manifest.clips["split"][manifest.clips["fold"] == ""].tolist() == ["reviewed"]
    split = split_clips(manifest, fold=1, detector=True)
    gaps = load_negatives((), manifest, split).clips
    assert set(gaps["path"][gaps["split"] == "test"]) == set(manifest.clips["path"][split.test])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 5}, "has 3 folds of its own"),
        ({"fold": 1}, "tests on every fold"),
        ({"filters": "wide"}, "^filters: expected"),
    ],
)
def test_bad_options_are_refused(arrays, options, message):
    with pytest.raises(InputError, match=message):
        tinyasc.cross_validate(arrays, **options)


def test_too_few_recordings_are_refused(tmp_path):
    with pytest.raises(InputError, match="too few separate recordings for 5 folds"):
        tinyasc.cross_validate(layouts.class_folders(tmp_path / "few", files=2, seconds=0.3))
    assert not Path("runs").exists()
