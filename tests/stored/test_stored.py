"""What each released format version stored must go on giving the answers that it gave."""

import json
from functools import cache
from pathlib import Path

import pytest

import tinyasc
from tinyasc.models.architectures import build_model
from tinyasc.runs import open_run
from tinyasc.settings.features import FeatureSettings
from tinyasc.settings.model import ModelSettings
from tinyasc.settings.toml import read_toml
from tinyasc.settings.training import TrainSettings


@pytest.fixture(params=sorted(Path(__file__).parent.glob("v*")), ids=lambda folder: folder.name)
def stored(request):
    return request.param


def answers(stored):
    return json.loads((stored / "answers.json").read_text())


def probabilities(model, stored):
    return tinyasc.predict(stored / "high.wav", model=model)["results"][0]["probabilities"]


def test_a_stored_model_predicts_the_same(stored):
    expected = answers(stored)["probabilities"]
    assert probabilities(stored / "model.tflite", stored) == pytest.approx(expected, abs=0.02)


def test_a_stored_run_exports_the_same_model(stored, tmp_path):
    exported = tinyasc.export(stored / "run", output=tmp_path / "model.tflite")["model"]
    expected = answers(stored)["probabilities"]
    assert probabilities(exported, stored) == pytest.approx(expected, abs=0.02)
    run = open_run(stored / "run")
    assert len(run.history()) == run.result["epochs"]


def test_a_stored_detector_and_its_run_fire_the_same_events(tmp_path):
    folder = Path(__file__).parent / "v2" / "detector"
    expected = json.loads((folder / "events.json").read_text())
    exported = tinyasc.export(folder / "run", output=tmp_path / "model.tflite")["model"]
    point = open_run(folder / "run").record.metadata.operating_point
    for model in (folder / "model.tflite", exported):
        classifier = tinyasc.Classifier(model)
        found = classifier.predict(folder / "beeps.wav", timeline=True)["segments"]
        assert found == [pytest.approx(event, abs=0.02) for event in expected]
        assert classifier.metadata.operating_point == point
    assert (point.false_alarms, point.smoothing, point.pause, len(point.curve)) == (2, 2, 0.5, 11)


def test_a_stored_settings_file_means_what_it_meant(stored):
    used = open_run(stored / "run").record.settings
    assert TrainSettings.from_options(read_toml(stored / "settings.toml")) == used.changed(
        data="demo"
    )


@cache
def stored_values(name):
    filters = "2" if name in ("cnn10", "cnn14", "mobilenetv2") else None
    model = build_model(ModelSettings(model=name, filters=filters), FeatureSettings(), 10)
    return model.count_params()


def test_every_network_still_takes_its_stored_weights(stored):
    expected = answers(stored)["stored_values"]
    assert {name: stored_values(name) for name in expected} == expected
