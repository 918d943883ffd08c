import logging
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

import tinyasc
from tinyasc import InputError
from tinyasc.conversion.rounding import rounded_kernel
from tinyasc.results.runs import ExportResult
from tinyasc.runs import open_run, write_arrays
from tinyasc.tflite.reader import read_graph


def test_the_file_alone_gives_the_scores_that_export_prints(cli, run, tones):
    exported = cli("export", run, "--int8", "--json").json
    assert exported["model"] == "tflite_models/first.tflite"
    assert exported["agreement"] == 1
    assert exported.keys() == ExportResult.__required_keys__
    assert exported["float"] == open_run(run).result["test"]
    assert exported["exported"]["log_loss"] == pytest.approx(
        exported["float"]["log_loss"], abs=0.02
    )
    scored = tinyasc.evaluate(exported["model"], run / "split.csv", runtime="tflm")
    assert scored["clips"] == len(open_run(run).clips("test"))
    assert scored["log_loss"] == pytest.approx(exported["exported"]["log_loss"], abs=0.02)
    soundfile.write("quiet.wav", np.zeros(8000), 8000)
    heard = tinyasc.predict([tones / "high/high0.wav", "quiet.wav"], model=exported["model"])
    assert [result["label"] for result in heard["results"]] == ["high", None]


@pytest.mark.parametrize(
    ("shape", "summed"), [((3, 3, 5, 7), (0, 1)), ((1, 1, 40, 7), 2), ((300, 7), 0)]
)
def test_rounding_keeps_sums_zeros_and_the_range(shape, summed):
    random = np.random.default_rng(0)
    kernel = (random.standard_normal(shape) * (random.random(shape) < 0.7)).astype(np.float32)
    step = np.abs(kernel).reshape(-1, 7).max(axis=0) / 127
    wanted, found = kernel / step, rounded_kernel(kernel) / step
    np.testing.assert_allclose(found, np.rint(found), atol=1e-3)
    assert np.abs(found - wanted).max() < 1
    assert np.abs((found - wanted).sum(axis=summed)).max() < 0.501
    assert np.abs(np.rint(found)).max() == 127
    assert not found[kernel == 0].any()


def test_export_overwrites_no_other_model(run):
    Path("tflite_models").mkdir()
    Path("tflite_models/first.tflite").write_bytes(b"another model")
    paths = [tinyasc.export(run)["model"] for _ in range(2)]
    assert paths == ["tflite_models/first-2.tflite"] * 2
    assert Path("tflite_models/first.tflite").read_bytes() == b"another model"


def test_over_budget_is_told_before_training_and_writes_no_file(cli, small, caplog):
    with caplog.at_level(logging.INFO):
        tinyasc.train(out="elsewhere", **small | {"filters": 80, "epochs": 1})
    lines = caplog.text
    assert lines.index("over the budget of 128,000") < lines.index("epoch 1")
    outcome = cli("export", "--int8")
    assert outcome.status == 1
    assert "elsewhere is not exported" in outcome.err
    assert not Path("tflite_models").exists()
    assert cli("export", "--int8", "--budget", "params=2M,macs=1G").status == 0


def test_calibration_data_that_is_all_silence_is_refused(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    write_arrays(copy / "calibration.npz", [np.full((4, 12, 16), np.log(1e-8), np.float32)])
    with pytest.raises(InputError, match="all silence"):
        tinyasc.export(copy)


def test_a_run_exports_without_its_data(run, tmp_path, tones):
    copy = shutil.copytree(run, tmp_path / "copy")
    (copy / "run.json").write_text((run / "run.json").read_text().replace(str(tones), "/gone"))
    result = tinyasc.export(copy, int8=False)
    assert (result["float"], result["agreement"], result["int8_only"]) == (None, 1, False)


def test_a_run_whose_split_lists_no_test_clips_exports_without_scores(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    (copy / "split.csv").write_text("")
    assert tinyasc.export(copy)["exported"] is None


def test_pruned_and_quantisation_aware_weights_reach_tflite_micro(small, tones):
    result = tinyasc.train(
        **small | {"model": "ascnet-s", "filters": 16, "epochs": 6, "prune": 0.5, "qat": True}
    )
    assert {epoch["phase"] for epoch in open_run().history()} == {"train", "prune", "refit", "qat"}
    exported = tinyasc.export()
    constants = [t.data for t in read_graph(exported["model"]).tensors if t.data is not None]
    pruned = [(data == 0).mean() for data in constants if data.size >= 1000]
    assert pruned
    assert all(0.499 <= share < 0.53 for share in pruned)
    assert exported["parameters"] == result["parameters"]
    assert tinyasc.evaluate(exported["model"], tones, runtime="tflm")["clip_accuracy"] > 0.9


@pytest.mark.parametrize("model", ["convsep", "convmixer"])
def test_the_reports_networks_train_quantisation_aware(small, model):
    tinyasc.train(**small | {"model": model, "filters": 4, "epochs": 2, "qat": True})
    exported = tinyasc.export()
    assert exported["passes"]
    assert exported["agreement"] > 0.8


def test_a_student_learns_from_a_teacher_with_other_features(run, small):
    student = tinyasc.train(**small | {"teacher": run, "bands": 10, "frames": 8, "hop_length": 200})
    assert student["test"]["clip_accuracy"] == 1


def test_a_teacher_that_has_met_the_test_clips_is_refused(run, small):
    with pytest.raises(InputError, match=r"trained on \d of this run's test clips"):
        tinyasc.train(**small | {"teacher": run, "split_seed": 1})
    assert not Path("runs").exists()


def test_several_labels_go_through_to_predict(small, tones):
    rows = ["filename,labels"]
    for index in range(10):
        low, high = (soundfile.read(tones / f"{n}/{n}{index}.wav")[0] for n in ("low", "high"))
        soundfile.write(f"both{index}.wav", low + high, 8000)
        rows += [f"{tones}/{n}/{n}{index}.wav,{n}" for n in ("low", "middle", "high")]
        rows.append(f"both{index}.wav,low;high")
    Path("list.csv").write_text("\n".join(rows))
    tinyasc.train(**small | {"data": "list.csv", "epochs": 25})
    exported = tinyasc.export()
    assert exported["exported"]["map"] > 0.95
    assert read_graph(exported["model"]).operators[-1].name == "LOGISTIC"
    chances = tinyasc.predict("both0.wav", model=exported["model"])["results"][0]["probabilities"]
    assert min(chances["low"], chances["high"]) > 0.5 > chances["middle"]


@pytest.mark.parametrize("scale", [1, 40])
def test_arrays_on_any_scale_train_and_refuse_audio(tones, scale):
    random, rows = np.random.default_rng(0), ["filename,label"]
    for index in range(24):
        bands = random.standard_normal((8, 60))
        bands[index % 2 * 4 :][:4] += 3
        np.save(f"{index}.npy", (bands - 5) * scale)
        rows.append(f"{index}.npy,{index % 2}")
    Path("list.csv").write_text("\n".join(rows))
    tinyasc.train("list.csv", model="dcase22", filters=4, epochs=15, batch_size=8)
    exported = tinyasc.export()
    assert exported["exported"]["clip_accuracy"] == 1
    with pytest.raises(InputError, match="arrays"):
        tinyasc.predict(tones, model=exported["model"])
