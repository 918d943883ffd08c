import librosa
import numpy as np
import pytest
import soundfile

import tinyasc
from tests.layouts import write_sound

FRAMES = np.random.default_rng(0).normal(size=(3, 9)).astype(np.float32)
PAIRS = FRAMES[:, :8].reshape(3, 4, 2)


def test_a_spectrogram_is_librosas(tmp_path):
    path = write_sound(tmp_path / "tone.wav", 1, seconds=1.5, rate=16000)
    power = librosa.feature.melspectrogram(
        y=soundfile.read(path)[0], sr=16000, n_fft=1024, win_length=640, hop_length=320, n_mels=20
    )
    found = tinyasc.spectrogram(path, sample_rate=16000, bands=20)
    np.testing.assert_allclose(found, np.log(power + 1e-8), atol=1e-3)


@pytest.mark.parametrize(
    ("simpf", "expected"),
    [
        ("none", FRAMES),
        ("max:0.5", PAIRS.max(axis=2)),
        ("avg:0.5", PAIRS.mean(axis=2)),
        ("avgmax:0.5", PAIRS.max(axis=2) + PAIRS.mean(axis=2)),
        ("uniform:0.5", PAIRS[..., 0]),
        ("spectral:1/3", np.fft.irfft(np.fft.rfft(FRAMES)[:, :2], 3) / 3),
    ],
)
def test_pooling_is_along_time(simpf, expected):
    np.testing.assert_allclose(tinyasc.pool(FRAMES, simpf), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: tinyasc.spectrogram("absent.wav"), "absent.wav"),
        (lambda: tinyasc.spectrogram("absent.wav", rate=8000), "unknown setting 'rate'"),
        (lambda: tinyasc.pool(FRAMES[0], "max:0.5"), "bands by frames"),
        (lambda: tinyasc.pool(FRAMES, "median:0.5"), "expected one of"),
        (lambda: tinyasc.pool(FRAMES, "max:0.1"), "leaves none of the 9 frames"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(tinyasc.InputError, match=cause):
        call()
