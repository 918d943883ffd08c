"""A detector's events through `predict`, a stream and a pipe."""

import io
import json
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import soundfile

import tinyasc
from tests.compiler.network.streaming_graphs import detector_file
from tests.tones import RATE, detector, tone, write, write_model

CURVE = [(0.1, [1.0] * 3), (1, [0.9] * 3), (10, [0.9, 0.9, 1.0])]


def hiss(seconds):
    return np.random.default_rng(1).normal(0, 0.01, round(seconds * RATE)).astype(np.float32)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("detector") / "tones.tflite"
    return write_model(path, **detector(curve=CURVE, false_alarms=1))


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """Low from 2 to 4 s and from 6 to 8, and high from 11 s to the end."""
    low, high = tone("low", seconds=2), tone("high", seconds=1.3)
    pieces = hiss(2), low, hiss(2), low, tone(seconds=3), high
    return write(tmp_path_factory.mktemp("day") / "day.wav", *pieces)


def labels(day, **options):
    result = tinyasc.predict(day, timeline=True, **options)["results"][0]
    return [event["label"] for event in result["segments"]]


def test_segments_are_the_events_with_their_times(model, day, cli):
    (result,) = cli("predict", "-m", model, day, "--timeline", "--json").json["results"]
    assert [event["label"] for event in result["segments"]] == ["low", "low", "high"]
    times = [(event["start"], event["end"]) for event in result["segments"]]
    np.testing.assert_allclose(times, [(2, 4), (6, 8), (11, 12.3)], atol=0.45)
    assert min(event["confidence"] for event in result["segments"]) > 0.9


def test_options_override_the_file(model, day):
    assert labels(day, model=model, pause=3) == ["low", "high"]
    assert labels(day, model=model, threshold=1) == labels(day, model=model, false_alarms=0.5) == []
    assert labels(day, model=model, false_alarms=99) == ["low", "low"]
    smoothed = (tinyasc.Classifier(model, **x) for x in ({"alpha": 0.25}, {"smoothing": 4}))
    assert {each.metadata.operating_point.smoothing for each in smoothed} == {4}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--false-alarms", 0.01), "no rate below 0.1"),
        (("--false-alarms", 1, "--threshold", 0.5), "exclude each other"),
        (("--smoothing", 0), "smoothing"),
        (("--pause", 1, "-m", "esc10"), "--task detect"),
    ],
)
def test_options_that_cannot_be_met(model, day, cli, options, cause):
    outcome = cli("predict", "-m", model, day, *options)
    assert outcome.status == 2
    assert cause in outcome.err


@pytest.mark.parametrize("chunk", [777, 50_001, 10**6])
def test_a_stream_fires_each_event_once_and_ends_it_once(model, day, chunk):
    classifier = tinyasc.Classifier(model)
    events, stream = classifier.predict(day, timeline=True)["segments"], classifier.stream()
    windows = list(stream.follow(soundfile.blocks(day, chunk, dtype="int16")))
    assert [event for window in windows for event in window["ended"]] == events
    assert stream.finish() == []
    firing = [window for window in windows if window["fired"]]
    for window, event in zip(firing, events, strict=True):
        (fired,) = window["fired"]
        assert (fired["start"], fired["label"]) == (event["start"], event["label"])
        assert fired["confidence"] == window["confidence"] >= 0.9
        assert window["end"] - event["start"] < 0.7
    assert 1 < next(w for w in windows if w["ended"])["end"] - events[0]["end"] < 1.7
    assert {window["status"] for window in windows} == {"labelled", "unknown", "silent"}
    json.dumps(windows, allow_nan=False)


def test_litert_fires_the_events_of_the_generated_c(tmp_path):
    """Each threshold parts the two scores of the window in which LiteRT's rounding errs most."""
    (path := tmp_path / "a.tflite").write_bytes(detector_file())
    sound = hiss(3) * np.repeat(np.random.default_rng(2).uniform(1, 30, 48), RATE // 16)
    litert, compiled = (tinyasc.Classifier(path, runtime=each) for each in ("litert", "compiled"))

    def set_thresholds(thresholds):
        rule = {"events": {"thresholds": thresholds, "smoothing": 3, "pause": 0}}
        litert.metadata = compiled.metadata = litert.metadata.changed(
            multi_label=True, decision=rule
        )

    set_thresholds([0.5] * 3)
    litert.runtime.is_litert = False
    rough, exact = (each.track(sound).scores for each in (litert, compiled))
    worst = np.abs(rough - exact).argmax(axis=0), range(3)
    set_thresholds(((rough + exact)[worst] / 2).tolist())

    def times(classifier):
        events = classifier.predict(sound, timeline=True)["segments"]
        return [(event["label"], event["start"], event["end"]) for event in events]

    assert times(litert) != (expected := times(compiled))
    litert.runtime.is_litert = True
    assert times(litert) == expected
    windows = litert.stream().follow(np.array_split(sound, 50))
    assert sum(len(window["fired"]) for window in windows) == len(expected)


def test_label_tracks_hold_only_events_from_a_file_or_a_pipe(model, day, cli, monkeypatch):
    events = tinyasc.predict(day, model=model, timeline=True)["results"][0]["segments"]
    expected = [[event["start"], event["end"], event["label"]] for event in events]
    piped = SimpleNamespace(buffer=io.BytesIO(day.read_bytes()), isatty=lambda: False)
    monkeypatch.setattr(sys, "stdin", piped)
    audacity = io.StringIO(cli("predict", "-m", model, "-", "--format", "audacity").out)
    assert pd.read_table(audacity, header=None).to_numpy().tolist() == expected
    raven = pd.read_table(io.StringIO(cli("predict", "-m", model, day, "--format", "raven").out))
    assert raven[["Begin Time (s)", "End Time (s)", "Annotation"]].to_numpy().tolist() == expected


def test_other_sound_is_unknown_and_has_no_events(model, tmp_path, cli):
    path = write(tmp_path / "hiss.wav", hiss(3))
    (result,) = tinyasc.predict(path, model=model, timeline=True)["results"]
    assert (result["status"], result["label"], result["segments"]) == ("unknown", None, [])
    assert "(unknown)" in cli("predict", "-m", model, path).out
    assert "no events" in cli("predict", "-m", model, path, "--timeline").out
    as_csv = cli("predict", "-m", model, path, "--timeline", "--format", "csv").out
    assert as_csv == "file,start,end,label,status,confidence\n"
