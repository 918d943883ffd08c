import math

import numpy as np
import pytest
import scipy.signal
import scipy.special
from sklearn import metrics

import tinyasc
from tests.tones import BANDS, FEATURES, RATE, tone, tone_metadata, write, write_model
from tinyasc.audio.logmel import log_mel
from tinyasc.data.demo import SYNTHETIC_MARK
from tinyasc.data.layouts.table import load_manifest
from tinyasc.errors import InputError
from tinyasc.evaluation.microphones import through_microphone
from tinyasc.evaluation.scores import score_logits
from tinyasc.feature_cache.extraction import extract
from tinyasc.results.scores import EvaluateResult


def manifest(folder, rows, *columns, label="label"):
    """Each row is the pieces of a recording, its label, and its values for `columns`."""
    lines = [",".join(("filename", label, *columns))]
    for number, (pieces, *cells) in enumerate(rows):
        write(folder / f"{number}.wav", *pieces)
        lines.append(",".join((f"{number}.wav", *cells)))
    (folder / "list.csv").write_text("\n".join(lines))
    return folder / "list.csv"


def test_scores_by_hand(model, tmp_path, cli):
    rows = [
        ([tone("low", seconds=2)], "low", "a"),
        ([tone("low"), tone("high", seconds=2, amplitude=0.02)], "low", "a"),  # the loud part wins
        ([tone("mid")], "high", "b"),
        ([tone("high", seconds=0.9), tone(seconds=2.1)], "high", "b"),
        ([tone()], "low", "b"),
    ]
    data = manifest(tmp_path, rows, "device")
    result = tinyasc.evaluate(model, data)
    assert (result["clips"], result["windows"], result["rows"]) == (5, 10, "every row")
    assert (result["silent_windows"], result["silent_clips"]) == (3, 1)
    assert result["clip_accuracy"] == 3 / 5
    assert result["clip_macro_accuracy"] == pytest.approx((2 / 3 + 1 / 2) / 2)
    # Silence gives equal logits, so the top class is the first, which is right for the last clip.
    assert result["window_accuracy"] == 5 / 10
    assert result["audible_window_accuracy"] == 4 / 7
    assert {name: row["clip_accuracy"] for name, row in result["by_device"].items()} == {
        "a": 1,
        "b": 1 / 3,
    }
    assert result["confusion"] == [[2, 0, 0, 1], [0, 0, 0, 0], [0, 1, 1, 0]]
    assert [(row["file"], row["label"]) for row in result["mistakes"]] == [
        ("2.wav", "mid"),
        ("4.wav", None),
    ]
    assert result["mistakes"][1]["log_loss"] == pytest.approx(math.log(3))
    assert cli("evaluate", model, "--data", data, "--json").json == result
    assert result.keys() == EvaluateResult.__required_keys__
    assert "60.0%" in cli("evaluate", model, "--data", data).out


def test_metrics_equal_scikit_learns(tmp_path):
    random = np.random.default_rng(0)
    truth = random.choice(3, 40, p=[0.6, 0.3, 0.1])
    data = load_manifest(manifest(tmp_path, [([tone("low")], list(BANDS)[i]) for i in truth]))
    logits = random.normal(0, 2, (40, 3)) + 2 * np.eye(3)[truth]
    result = score_logits(lambda _: logits, data, extract(data, FEATURES), tone_metadata())
    tops, probabilities = logits.argmax(axis=1), scipy.special.softmax(logits, axis=1)
    for unit in ("window", "clip"):
        assert result[f"{unit}_accuracy"] == pytest.approx(metrics.accuracy_score(truth, tops))
        balanced = metrics.balanced_accuracy_score(truth, tops)
        assert result[f"{unit}_macro_accuracy"] == pytest.approx(balanced)
    assert result["log_loss"] == pytest.approx(metrics.log_loss(truth, probabilities))
    sure = score_logits(lambda _: 1e6 * logits, data, extract(data, FEATURES), tone_metadata())
    assert 1 < sure["log_loss"] < 35


def test_evaluate_and_predict_decide_alike(tmp_path):
    model = write_model(tmp_path / "m.tflite", gain=0.2)
    pieces = [tone("low", seconds=1.3, amplitude=0.05), tone(seconds=1.5), tone("mid", seconds=0.9)]
    scores = tinyasc.evaluate(model, manifest(tmp_path, [(pieces, "high")]))
    (result,) = tinyasc.predict(tmp_path / "0.wav", model=model)["results"]
    assert math.exp(-scores["clip_log_loss"]) == pytest.approx(result["probabilities"]["high"])


def test_a_clip_under_the_files_threshold_has_no_label(tmp_path):
    model = write_model(tmp_path / "m.tflite", gain=0.02, decision={"clip_threshold": 0.9})
    scores = tinyasc.evaluate(model, manifest(tmp_path, [([tone("low")], "low")]))
    assert tinyasc.predict(tmp_path / "0.wav", model=model)["results"][0]["status"] == "unsure"
    assert (scores["window_accuracy"], scores["clip_accuracy"]) == (1, 0)
    assert scores["confusion"][0] == [0, 0, 0, 1]


def test_false_alarms(tmp_path, cli):
    model = write_model(tmp_path / "m.tflite", background="mid")
    rows = [
        ([tone("mid", seconds=5), tone("low", seconds=2), tone("mid", seconds=8)], "mid"),
        ([tone("high", seconds=7)], "mid"),
        ([tone(seconds=178)], "mid"),
        ([tone("high")], "low"),
    ]
    data = manifest(tmp_path, rows)
    result = tinyasc.evaluate(model, data)
    assert result["false_alarms_per_hour"] == pytest.approx(3 / 200 * 3600)
    assert result["by_class"]["mid"]["clip_accuracy"] == 2 / 3
    assert "54.0 an hour" in cli("evaluate", model, "--data", data).out
    events = tinyasc.evaluate(model, data, events=True)
    assert [row["false_alarms"] for row in events["by_class"].values()] == [1, 3]
    assert tinyasc.evaluate(model, manifest(tmp_path, rows[:1]))["false_alarms_per_hour"] is None


def test_multi_label(tmp_path, cli):
    model = write_model(tmp_path / "m.tflite", multi_label=True)
    rows = [
        ([tone("low", "high")], "low;high"),
        ([tone("mid")], "mid"),
        ([tone("low")], "high"),
        ([tone("mid", "high")], "mid"),
    ]
    data = manifest(tmp_path, rows, label="labels")
    result = tinyasc.evaluate(model, data)
    found = [
        list(r["probabilities"].values()) for r in tinyasc.predict(tmp_path, model=model)["results"]
    ]
    truth = [[1, 0, 1], [0, 1, 0], [0, 0, 1], [0, 1, 0]]
    assert result["map"] == pytest.approx(metrics.average_precision_score(truth, found))
    assert result["log_loss"] == pytest.approx(metrics.log_loss(np.ravel(truth), np.ravel(found)))
    assert f"mAP {result['map']:.3f}" in cli("evaluate", model, "--data", data).out
    with pytest.raises(InputError, match="multi-label"):
        tinyasc.evaluate(write_model(tmp_path / "single.tflite"), data)


def test_which_rows_are_scored(model, tmp_path, notes):
    rows = [([tone("low")], "low", fold) for fold in "122333"]
    data = manifest(tmp_path, rows, "fold")
    provenance = {"data_fingerprint": load_manifest(data).fingerprint, "test_fold": "2"}
    own = write_model(tmp_path / "own.tflite", provenance=provenance)

    def scored(model, **options):
        result = tinyasc.evaluate(model, data, **options)
        return result["clips"], result["rows"], result["includes_training_data"]

    assert scored(model) == (6, "every row", None)
    assert scored(model, fold=3) == (3, "fold 3", None)
    assert scored(own) == (2, "fold 2, the model's test fold", False)
    assert not notes.text
    assert scored(own, fold="1") == (1, "fold 1", True)
    assert "includes the model's training data" in notes.text
    with pytest.raises(InputError, match=r"fold 9: .* has the folds 1, 2, 3"):
        scored(own, fold=9)

    data = manifest(tmp_path, [([tone("low")], "low", s) for s in ("train", "test")], "split")
    assert scored(model) == (1, "the test split", None)
    data = manifest(tmp_path, [([tone("low")], "low")] * 2)
    own = write_model(own, provenance={"data_fingerprint": load_manifest(data).fingerprint})
    assert scored(own) == (2, "every row", True)


def test_unknown_labels_are_named(model, tmp_path, cli):
    outcome = cli("evaluate", model, "--data", manifest(tmp_path, [([tone("low")], "owl")]))
    assert outcome.status == 2
    assert "does not know 'owl'; its labels are 'low', 'mid', 'high'" in outcome.err


def test_synthetic_data_is_named(model, tmp_path, cli):
    for label in BANDS:
        write(tmp_path / label / "x.wav", tone(label))
    assert not tinyasc.evaluate(model, tmp_path)["synthetic"]
    (tmp_path / SYNTHETIC_MARK).touch()
    assert "(synthetic sound)" in cli("evaluate", model, "--data", tmp_path).out
    assert tinyasc.evaluate(model, tmp_path)["synthetic"]


def test_arrays(model, tmp_path):
    for label in BANDS:
        np.save(tmp_path / f"{label}.npy", log_mel(tone(label, seconds=2), FEATURES).T)
    data = tmp_path / "list.csv"
    data.write_text("filename,label\n" + "".join(f"{label}.npy,{label}\n" for label in BANDS))
    features = FEATURES.changed(source="arrays")
    arrays = write_model(tmp_path / "m.tflite", features=features, decision={})
    assert tinyasc.evaluate(arrays, data)["window_accuracy"] == 1
    with pytest.raises(InputError, match="the model takes audio"):
        tinyasc.evaluate(model, data)
    with pytest.raises(InputError, match="needs audio"):
        tinyasc.evaluate(arrays, data, impulse_responses=tmp_path)


def test_a_microphone_keeps_length_and_level():
    random = np.random.default_rng(0)
    samples, response = random.normal(0, 0.1, 5000).astype("f4"), random.random(300, "f4")
    expected = np.convolve(samples, response)[:5000]
    expected *= np.linalg.norm(samples) / np.linalg.norm(expected)
    np.testing.assert_allclose(through_microphone(samples, response), expected, atol=1e-5)
    assert not through_microphone(0 * samples, response).any()


def test_accuracy_lost_through_microphones(model, tmp_path, cli):
    mixed = tone("high") + tone("low", amplitude=0.03)
    data = manifest(tmp_path / "data", [([mixed], "high"), ([tone("low")], "low")])
    write(tmp_path / "mics/clear.wav", np.eye(1, 64)[0] / 1000)
    # At another rate than the model's: unresampled, it would cut off at a third of 1500 Hz.
    write(tmp_path / "mics/dull.wav", scipy.signal.firwin(301, 1500, fs=3 * RATE), rate=3 * RATE)
    arguments = ("evaluate", model, "--data", data, "--impulse-responses", tmp_path / "mics")
    result = cli(*arguments, "--json").json
    assert (result["window_accuracy"], result["microphones"]["window_accuracy"]) == (1, 3 / 4)
    assert result["microphones"]["clip_accuracy_lost"] == 1 / 4
    assert "25.0" in cli(*arguments).out
    # In rotation, the first clip takes the clear response and the second the dull one.
    rotated = cli(*arguments, "--responses-per-clip", 1, "--json").json
    assert rotated["microphones"]["window_accuracy"] == 1

    write(tmp_path / "mics/dead.wav", np.zeros(9))
    assert "dead.wav: an impulse response cannot be silent" in cli(*arguments).err
