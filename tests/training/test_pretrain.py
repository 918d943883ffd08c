from pathlib import Path

import numpy as np
import pytest
import soundfile

import tinyasc
from tests.graphs import Net
from tinyasc.audio.recordings import read_audio
from tinyasc.models.pretrained import UsualSound, read_pretrained
from tinyasc.pretraining import student
from tinyasc.pretraining.teacher import Teacher
from tinyasc.runs import open_run
from tinyasc.settings.metadata import Metadata
from tinyasc.settings.training import TrainSettings
from tinyasc.tflite.metadata import with_metadata
from tinyasc.training.preparation import prepare
from tinyasc.training.sounds import Span, span_stretches


@pytest.fixture(scope="module")
def options(tones, tmp_path_factory):
    net = Net((1, 16, 20, 1))
    content = net.content(net.softmax(net.dense(net.dense(net.input, 12), 4)))
    carried = {
        "labels": list("abcd"),
        "features": {"sample_rate": 16000, "bands": 16, "frames": 20},
        "normalisation": {"mean": [-8] * 16, "std": [4] * 16},
    }
    teacher = tmp_path_factory.mktemp("teacher") / "teacher.tflite"
    teacher.write_bytes(with_metadata(content, Metadata.parse(carried)))
    chosen = {"model": "earnet-s", "epochs": 2, "mixtures": 32}
    return {"audio": [tones / "low", tones / "high"], "teacher": teacher, "words": tones, **chosen}


@pytest.fixture(scope="module")
def pretrained(options, tmp_path_factory):
    return tinyasc.pretrain(output=tmp_path_factory.mktemp("weights") / "own.npz", **options)


def test_an_interrupted_pretraining_ends_on_the_same_weights(
    options, pretrained, tmp_path, monkeypatch
):
    losses = []

    def interrupt(line):
        losses.append(float(line.split()[3].rstrip(",")))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(student.logger, "info", interrupt)
        tinyasc.pretrain(output="again.npz", **options)
    assert len(list(tmp_path.glob("again-checkpoint-*.npz"))) == 1
    again = tinyasc.pretrain(output="again.npz", **options)
    assert again["loss"] == pretrained["loss"] < losses[0]
    ours, theirs = (read_pretrained(tmp_path / each["weights"]) for each in (again, pretrained))
    assert all(map(np.array_equal, ours.weights, theirs.weights, strict=True))
    assert ours.record.words == ("high", "low", "middle")
    assert [path.name for path in tmp_path.iterdir()] == ["again.npz"]


def test_training_starts_from_the_file_and_mixes_in_the_users_noise(pretrained, tones, tmp_path):
    soundfile.write("hum.wav", np.sin(np.arange(8000) / 20) / 4, 8000)
    Path("rooms").mkdir()
    soundfile.write("rooms/hall.wav", [0.9, 0, 0.3, 0, 0.1], 8000)
    start = {"start_from": pretrained["weights"], "task": "classify"}
    start |= {"noise": "hum.wav", "rooms": "rooms"}
    with pytest.raises(
        tinyasc.InputError, match=r"own\.npz: it was trained on . of this run's test"
    ):
        tinyasc.train(tones, **start)
    for path in tones.glob("*/*.wav"):
        (other := tmp_path / "other" / path.parent.name).mkdir(parents=True, exist_ok=True)
        soundfile.write(other / path.name, soundfile.read(path)[0][::-1], 8000)
    result = tinyasc.train("other", epochs=2, batch_size=8, learning_rate=1e-6, **start)
    run, first = open_run(result["run"]), read_pretrained(tmp_path / pretrained["weights"])
    assert (result["model"], run.record.metadata.features) == ("earnet-s", first.record.features)
    np.testing.assert_allclose(run.weights()[0], first.weights[0], atol=1e-4)
    assert {"--from", "--noise", "--rooms"} <= run.record.sources.keys()
    assert result["test"]["clip_accuracy"] > 0.7  # of three classes, by the last layer alone


def test_going_on_with_other_words_keeps_the_teachers_outputs(options, pretrained, monkeypatch):
    monkeypatch.setattr(student, "fit", lambda *_, **__: [{"loss": 0, "accuracy": 0}])
    start = {"start_from": pretrained["weights"], "words": None}
    result = tinyasc.pretrain(output="wordless.npz", **options | start)
    ours, theirs = (read_pretrained(Path(each["weights"])) for each in (result, pretrained))
    np.testing.assert_array_equal(ours.weights[-2], theirs.weights[-2][:, :-3])


def test_a_run_goes_on_from_another(run, small):
    result = tinyasc.train(
        small["data"], start_from=run, task="classify", epochs=1, learning_rate=1e-6
    )
    ours, theirs = open_run(result["run"]), open_run(run)
    assert ours.record.metadata.features == theirs.record.metadata.features
    np.testing.assert_allclose(ours.weights()[0], theirs.weights()[0], atol=1e-4)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model": "convsep"}, "its model is dcase22, not convsep"),
        ({"sample_rate": 16000}, "its sample_rate is 8000, not 16000"),
        ({"split_seed": 5}, "--from .*trained on . of this run's test clips"),
    ],
)
def test_a_start_that_does_not_fit_is_refused(run, small, changes, cause):
    with pytest.raises(tinyasc.InputError, match=cause):
        tinyasc.train(small["data"], start_from=run, epochs=1, **changes)


def test_bad_input_to_pretrain_is_refused_by_cause(options, pretrained, tmp_path):
    (tmp_path / "empty").mkdir()
    for changes, cause in [
        ({"output": pretrained["weights"]}, "it exists, and is not replaced"),
        ({"model": "convsep"}, "takes earnet-m or earnet-s"),
        ({"audio": "empty"}, "no audio files in it"),
        ({"start_from": options["teacher"]}, "not a file that `tinyasc pretrain` wrote"),
        ({"start_from": pretrained["weights"], "model": "earnet-m"}, "weights are earnet-s's"),
        ({"epochs": 0}, "epochs"),
    ]:
        with pytest.raises(tinyasc.InputError, match=cause):
            tinyasc.pretrain(**options | {"output": "new.npz"} | changes)


def test_yamnet_as_teacher_hears_speech_at_any_level(shared):
    teacher = Teacher(shared / "models" / "yamnet.tflite", 16000)
    labels = (shared / "models" / "yamnet_labels.txt").read_text().splitlines()
    speech = read_audio(shared / "data" / "speech" / "reader-19.opus", 16000, start=20, end=21.1)
    for gain in (1, 0.003):
        embedding, logits = np.split(teacher.hear(speech * np.float32(gain)), [1024])
        assert (labels[logits.argmax()], len(logits), embedding.min()) == ("Speech", 521, 0)


@pytest.mark.parametrize(("hertz", "model"), [(3000, "earnet-m"), (11000, "ascnet-m")])
def test_the_default_network_hears_every_class(hertz, model, tmp_path):
    for label, pitch in (("hum", 300), ("whine", hertz)):
        (tmp_path / "data" / label).mkdir(parents=True)
        for index, name in enumerate("abcde"):
            tone = np.sin(2 * np.pi * (pitch + index) * np.arange(22050) / 44100) / 4
            soundfile.write(tmp_path / "data" / label / f"{name}.wav", tone, 44100)
    assert tinyasc.check_data("data")["trainable"]
    assert prepare(TrainSettings(data="data")).record.settings.model == model


def test_noise_from_a_class_folder_leaves_out_its_held_out_files(small):
    prepared = prepare(TrainSettings.from_options(small | {"noise": small["data"] / "low"}))
    paths = prepared.manifest.clips["path"]
    training = [path for path in paths.iloc[prepared.split.train] if "/low/" in path]
    assert len(training) < 10
    expected = span_stretches([Span(path) for path in training])["id"]
    assert sorted(prepared.surroundings.learnt["id"]) == sorted(expected)


def test_draws_of_usual_sound_have_its_mean_and_covariance():
    random = np.random.default_rng(0)
    vectors = 3 + random.standard_normal((500, 4)) @ random.standard_normal((4, 6))
    mean, factor = UsualSound.of(vectors)
    np.testing.assert_allclose(mean, vectors.mean(axis=0))
    np.testing.assert_allclose(factor.T @ factor, np.cov(vectors.T), atol=1e-9)
