import numpy as np
import pytest
import scipy.signal
import soundfile

from tinyasc.audio.logmel import log_mel
from tinyasc.audio.windows import window_levels
from tinyasc.settings.features import FeatureSettings
from tinyasc.training.acoustics import MILD, Acoustics
from tinyasc.training.augmentation import turn_down
from tinyasc.training.sounds import Sounds, Span

FEATURES = FeatureSettings(sample_rate=8000, bands=16, frames=21, floor=1e-12)
NOISE = np.random.default_rng(0).standard_normal(24000).astype(np.float32) * 0.02


def sounds_of(*recordings):
    for index, samples in enumerate(recordings):
        soundfile.write(f"{index}.wav", samples, 8000, "FLOAT")
    return Sounds([Span(f"{index}.wav") for index in range(len(recordings))], 8000)


def only(*, room_share=0, noise_share=0, **given):
    conditions = MILD._replace(
        room_share=room_share, noise_share=noise_share, noise_below_db=(0, 0)
    )
    return Acoustics(FEATURES, 21, conditions=conditions, **given)


def heard(made, sounds, speed=1):
    return made.window(made.spectrum(sounds, 0, 12000, speed), np.random.default_rng(0))


def test_a_cut_has_the_sounds_level_and_zeros_outside_it():
    sounds = sounds_of(NOISE, NOISE[:100] * 1e-3)
    expected = np.pad(NOISE[:100] - NOISE[:100].mean(), 10) * 1e-3
    np.testing.assert_allclose(sounds.cut(1, -10, 120), expected, atol=2e-9)
    assert not sounds.cut(0, 24000, 50).any()


def test_without_room_or_noise_a_window_is_the_cached_one():
    found = heard(only(), sounds_of(NOISE))
    np.testing.assert_allclose(found, log_mel(NOISE, FEATURES)[65:86], atol=0.02)


def test_a_room_equals_convolution():
    room = np.r_[1, NOISE[:2000] * np.geomspace(3, 0.01, 2000)].astype(np.float32)
    echoing = scipy.signal.fftconvolve(NOISE, room / np.linalg.norm(room)).astype(np.float32)
    found = heard(only(room_share=1, rooms=[room]), sounds_of(NOISE))
    np.testing.assert_allclose(found, log_mel(echoing, FEATURES)[65:86], atol=0.02)


def test_noise_lies_as_far_below_as_drawn():
    tone = np.sin(np.arange(24000)).astype(np.float32) * 0.1
    found = heard(only(noise_share=1, noise=sounds_of(NOISE[:900])), sounds_of(tone))
    assert window_levels(found, FEATURES) == pytest.approx(-20, abs=0.5)


@pytest.mark.parametrize("speed", [0.8, 1.25])
def test_speed_moves_the_pitch(speed):
    made, tone = Acoustics(FEATURES, 21), np.sin(2 * np.pi * np.arange(24000) / 8)
    samples = made.dry(made.spectrum(sounds_of(tone), 0, 12000, speed))
    hertz = np.abs(np.fft.rfft(samples)).argmax() * 8000 / len(samples)
    assert hertz == pytest.approx(1000 * speed, rel=0.04)


def test_turning_down_leaves_the_noise_of_16_bits():
    tone = np.sin(np.arange(3200) * 0.3).astype(np.float32) * 0.1
    power = np.exp(log_mel(tone, FEATURES))[None].repeat(64, axis=0)
    quiet = turn_down(power, FEATURES, np.random.default_rng(0))
    levels = window_levels(np.log(quiet), FEATURES)
    assert -89 < levels.min() < -80 and -62 < levels.max() < -54
    rounded = np.exp(log_mel(np.rint(tone * 300) / np.float32(32768), FEATURES))
    ratios = quiet[:, 3:-3, -4:].mean(axis=(1, 2)) / rounded[3:-3, -4:].mean()
    assert np.percentile(ratios, [20, 80]) == pytest.approx([1, 3], rel=0.4)
