import numpy as np
import pytest
import soundfile

import tinyasc
from benchmarks.gain import accuracies
from tinyasc.audio.logmel import log_mel
from tinyasc.audio.recordings import read_audio
from tinyasc.models.architectures import build_model
from tinyasc.models.framework import keras
from tinyasc.models.level import RelativeLevel
from tinyasc.settings.features import FeatureSettings
from tinyasc.settings.model import NATURAL_SPREAD
from tinyasc.settings.training import TrainSettings

FEATURES = FeatureSettings(sample_rate=16000, floor=1e-30)
SIXTY_DB = np.log(1e6) / NATURAL_SPREAD


def default_model(name, features=FEATURES):
    return build_model(TrainSettings(model=name).for_features(features), features, 5)


@pytest.mark.parametrize("span", [None, 1, 4])
def test_relative_level_equals_numpy(span):
    x = np.random.default_rng(0).normal(0, 3, (2, 5, 9, 1)).astype(np.float32)
    if span is None:
        expected = x - x.max(axis=(1, 2), keepdims=True)
    else:
        peaks = [x[:, :, at : at + span].max(axis=(1, 2)) for at in range(10 - span)]
        expected = x[:, :, span // 2 :][:, :, : 10 - span] - np.stack(peaks, axis=1)[:, None]
    np.testing.assert_allclose(RelativeLevel(span)(x), (expected + SIXTY_DB).clip(0), atol=1e-5)


@pytest.mark.parametrize("name", ["earnet-s", "ascnet-s", "convsep", "dcase22"])
def test_no_gain_changes_a_default_networks_logits(name):
    random = np.random.default_rng(0)
    sound = (random.standard_normal(16000) * np.geomspace(0.3, 0.003, 16000)).astype(np.float32)
    sounds = (sound, sound * np.float32(0.003), sound[::-1].copy())
    windows = np.stack([log_mel(each, FEATURES).T[..., None] for each in sounds]) / NATURAL_SPREAD
    loud, quiet, other = default_model(name)(windows).numpy()
    assert np.abs(quiet - loud).max() < 0.01 * np.abs(other - loud).max()


def test_earnet_gives_shifted_values_for_a_shifted_window():
    model = default_model("earnet-s")
    last_pooling = [each for each in model.layers if isinstance(each, keras.layers.MaxPool2D)][-1]
    sequence = keras.Model(model.input, last_pooling.input)
    frames = np.random.default_rng(0).standard_normal((1, 64, 59, 1), np.float32)
    early, late = (sequence(frames[:, :, at : at + 51]).numpy() for at in (0, 8))
    assert early.any()
    np.testing.assert_allclose(early[:, :, 2:], late[:, :, :-2], atol=1e-6)


def test_the_esc10_model_keeps_its_accuracy_40_db_down(shared):
    loud, *quieter = accuracies("esc10", shared / "data" / "esc10", "5", (0, -20, -40))
    assert loud > 0.85
    assert min(quieter) >= loud - 0.03


def test_a_trained_ascnet_keeps_its_level_blind_filters_and_hears_a_quiet_microphone(tmp_path):
    random, time = np.random.default_rng(0), np.arange(4000) / 8000

    def tone(hertz, decibels):
        sound = np.sin(2 * np.pi * hertz * time) + 0.05 * random.standard_normal(len(time))
        return np.rint(sound * 32767 * 10 ** (decibels / 20)).astype(np.int16)

    for hertz in (500, 2000):
        (folder := tmp_path / "data" / str(hertz)).mkdir(parents=True)
        for index in range(10):
            soundfile.write(folder / f"{'abcdefghij'[index]}.wav", tone(hertz, -10), 8000)
    small = {"sample_rate": 8000, "bands": 16, "frames": 12, "filters": 8, "batch_size": 8}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        run = tinyasc.train("data", epochs=8, **small)
        classifier = tinyasc.Classifier(tinyasc.export(run["run"])["model"])
    convolutions = [op for op in classifier.graph.operators if op.name == "CONV_2D"]
    stems = [op.inputs[1].data for op in convolutions if op.inputs[0].shape == (1, 16, 12, 1)]
    assert sum((stem.sum(axis=(1, 2, 3)) == 0).sum() for stem in stems) >= 2 + 1 + 2 + 6
    for hertz in (500, 2000):
        heard = [classifier.predict(tone(hertz, db), 8000) for db in (-2, -30, -55, -70)]
        assert [each["label"] for each in heard] == [str(hertz)] * 4
        assert np.ptp([each["confidence"] for each in heard[:3]]) < 0.05
    assert classifier.predict(np.zeros(4000, np.int16), 8000)["status"] == "silent"


def test_the_everyday_model_names_an_unheard_reader_and_dog_at_any_gain(shared):
    classifier, data = tinyasc.Classifier("everyday"), shared / "data"
    speech = read_audio(data / "speech" / "reader-669.opus", 16000, start=30, end=40)
    dog = read_audio(min(data.glob("esc10/001*/5-*.ogg")), 16000)
    for gain in (1, 0.01):
        heard = [classifier.predict(np.int16(each * gain * 30000)) for each in (speech, dog)]
        assert [each["label"] for each in heard] == ["Speech", "Dog"]
