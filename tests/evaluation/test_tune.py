import numpy as np
import pytest

import tinyasc
from tests.tones import RATE, detector, tone, tone_metadata, write, write_model
from tinyasc.tflite.metadata import with_metadata

MEASURED = {"false_alarms": 1, "negative_hours": 2, "curve": [(1, [0.9] * 3), (5, [0.6, 0.7, 0.8])]}


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_model(tmp_path / "tones.tflite", **detector(**MEASURED))


def test_a_stored_rate_goes_into_a_copy_that_check_shows(model, cli, tmp_path):
    content, copy = model.read_bytes(), tmp_path / "tones-tuned.tflite"
    assert "set for 5, on 2.00 hours" in cli("tune", model, "--false-alarms", 7).out
    assert model.read_bytes() == content
    assert len({with_metadata(each, tone_metadata()) for each in (copy.read_bytes(), content)}) == 1
    assert tinyasc.check(copy)["events"]["thresholds"] == {"low": 0.6, "mid": 0.7, "high": 0.8}
    assert "thresholds for 1, 5." in cli("check", copy).out
    assert "exists" in cli("tune", model, "--false-alarms", 1).err
    tinyasc.tune(copy, false_alarms=1, output=copy)
    assert tinyasc.check(copy)["events"] == tinyasc.check(model)["events"]


def test_a_rule_set_by_hand_claims_no_rate(model, cli):
    after = cli("tune", model, "--threshold", "mid=1", "-o", "a.tflite", "--json").json["after"]
    assert list(after["thresholds"].values()) == [0.9, 1, 0.9]
    assert (after["false_alarms"], after["rates"]) == (None, [1, 5])
    sound = np.concatenate([tone("mid", seconds=2), tone("low", seconds=2)])
    result = tinyasc.Classifier("a.tflite").predict(sound, timeline=True)
    assert [event["label"] for event in result["segments"]] == ["low"]
    assert tinyasc.Classifier("a.tflite").predict(tone("mid"))["label"] == "mid"
    after = tinyasc.tune(model, smoothing=4, hop=0.08)["after"]
    assert [after[key] for key in ("smoothing", "hop", "false_alarms", "rates")] == [
        4,
        0.08,
        None,
        [],
    ]


def test_thresholds_measured_on_negatives_silence_them(model, tmp_path, notes):
    hum = tone("low", seconds=3, amplitude=0.15)
    sound = np.random.default_rng(0).normal(0, 0.01, 6 * RATE).astype(np.float32)
    path = write(tmp_path / "room.wav", *[np.append(sound, sound[: len(hum)] + hum)] * 15)
    tuned = tinyasc.tune(model, negatives=path)
    assert "2 minutes are too few" in notes.text
    assert tuned["after"]["negative_hours"] == pytest.approx(135 / 3600, abs=0.001)
    before, after = (tinyasc.Classifier(each) for each in (model, tuned["model"]))
    assert len(before.predict(path, timeline=True)["segments"]) == 15
    assert after.predict(path, timeline=True)["segments"] == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "nothing to change"),
        (("--threshold", "lo=0.5"), "'lo' is not one of 'low'"),
        (("--threshold", "90%"), "expected one number"),
        (("--threshold", 90), "less than or equal to 1"),
        (("--false-alarms", 0.5), "no rate below 1"),
        (("--false-alarms", -1, "--negatives", "short.wav"), "greater than 0"),
        (("--negatives", "short.wav"), "minutes of audio"),
    ],
)
def test_what_cannot_be_done_writes_nothing(model, cli, tmp_path, options, cause):
    write(tmp_path / "short.wav", tone("low"))
    outcome = cli("tune", model, *options)
    assert (outcome.status, cause in outcome.err) == (2, True)
    assert not (tmp_path / "tones-tuned.tflite").exists()


def test_compile_takes_the_point_from_the_file_and_doubts_another_hop(model, notes):
    assert tinyasc.compile(model, "same", hop=0.16)["events"] == tinyasc.check(model)["events"]
    assert "another hop" not in notes.text
    assert tinyasc.compile(model, "other", hop=0.32)["events"]["false_alarms"] is None
    assert "another hop" in notes.text


def test_a_classifier_has_no_operating_point(cli):
    assert "--task detect" in cli("tune", "esc10", "--threshold", 0.5).err
