import csv

import pytest
import yaml

import tinyasc
from tests.graphs import Net
from tests.tones import BANDS, detector, tone, tone_metadata, write, write_model
from tinyasc.tflite.metadata import with_metadata

LABEL = "Test_TAU_task1_1"


@pytest.fixture
def submit(model, tmp_path, cli):
    for name, labels in (("10", ["high"]), ("2", ["low"]), ("0", [])):
        write(tmp_path / f"eval/audio/{name}.wav", tone(*labels))

    def call(*options, model=model, folder="eval"):
        return cli("submit", model, tmp_path / folder, "-o", tmp_path / "out", "--label", *options)

    return call


@pytest.mark.parametrize(("folder", "changes"), [("eval", {}), ("eval/audio", detector())])
def test_the_output_table(submit, tmp_path, folder, changes):
    model = write_model(tmp_path / "model.tflite", **changes)
    assert submit(LABEL, folder=folder, model=model).status == 0
    with (tmp_path / f"out/task1/{LABEL}/{LABEL}.output.csv").open() as stream:
        header, *rows = csv.reader(stream, delimiter="\t")
    assert header == ["filename", "scene_label", "high", "low", "mid"]
    assert [row[0] for row in rows] == ["audio/0.wav", "audio/2.wav", "audio/10.wav"]
    assert [row[1] for row in rows[1:]] == ["low", "high"]
    for _, label, *cells in rows:  # the silent clip is answered too
        scores = dict(zip(header[2:], map(float, cells), strict=True))
        assert sum(scores.values()) == pytest.approx(1)
        assert scores[label] == max(scores.values())


def test_the_description(submit, model, tmp_path):
    for label in BANDS:
        write(tmp_path / f"{label}.wav", tone(label))
    data = tmp_path / "list.csv"
    data.write_text("filename,label,device\nlow.wav,low,a\nmid.wav,low,s1\nhigh.wav,high,s1\n")
    assert submit(LABEL, "--data", data).status == 0
    meta = yaml.safe_load((tmp_path / f"out/task1/{LABEL}/{LABEL}.meta.yaml").read_text())
    assert meta["submission"]["label"] == LABEL
    assert meta["system"]["complexity"]["macs"] == tinyasc.check(model)["macs"]
    # The fields that the organisers' validator requires.
    assert meta["system"]["description"].keys() == {
        *("input_sampling_rate", "acoustic_features", "embeddings", "data_augmentation"),
        *("machine_learning_method", "ensemble_method_subsystem_count", "decision_making"),
        *("external_data_usage", "complexity_management", "pipeline", "framework"),
    }
    assert meta["system"]["complexity"]["memory_use"] == 16 * 51 + 16
    results = meta["results"]["development_dataset"]
    assert results["overall"]["accuracy"] == 75
    assert results["class_wise"]["low"]["accuracy"] == 50
    assert results["device_wise"]["a"] == {"logloss": pytest.approx(0, abs=0.01), "accuracy": 100}


def test_refusals_write_nothing(submit, tmp_path):
    assert "--label must be" in submit("../x").err
    assert "--label must be" in submit("Test_TAU_task1a_1").err
    net = Net((1, 16, 51, 1))
    large = tmp_path / "large.tflite"
    content = net.content(net.softmax(net.dense(net.dense(net.input, 200), 3)))
    large.write_bytes(with_metadata(content, tone_metadata()))
    assert submit(LABEL, model=large).status == 1
    (tmp_path / "eval/audio/3.wav").write_text("not audio")
    assert "3.wav" in submit(LABEL).err
    assert not (tmp_path / "out").exists()


def test_a_completed_description_is_not_overwritten(submit, tmp_path):
    submit(LABEL)
    meta = tmp_path / f"out/task1/{LABEL}/{LABEL}.meta.yaml"
    meta.write_text("by hand")
    assert (submit(LABEL).status, meta.read_text()) == (2, "by hand")
    assert submit(LABEL, "--force").status == 0
    assert LABEL in meta.read_text()
