"""Other microphones, as a gain for each mel band.

A microphone rings for a few milliseconds, far less than a frame, so its effect on a log-mel
window is its frequency response. That costs one product where a convolution would cost an FFT.
"""

import numpy as np

from tinyasc.audio.mel import mel_bank
from tinyasc.errors import InputError
from tinyasc.evaluation.microphones import read_responses
from tinyasc.settings.features import FeatureSettings

GENERATED = 4096


def microphone_gains(folder: str | None, settings: FeatureSettings) -> np.ndarray:
    """Power gains (microphones, bands) of the impulse responses in `folder`, or generated ones."""
    if folder is None:
        return _generated(settings.bands)
    if settings.source == "arrays":
        raise InputError("--microphones needs audio; the frequencies of .npy bands are unknown")
    return np.array(
        [_measured(each, settings) for each in read_responses(folder, settings.sample_rate)]
    )


def _measured(response: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    fineness = -(-len(response) // settings.fft_size)
    power = np.abs(np.fft.rfft(response, fineness * settings.fft_size)) ** 2
    bank = mel_bank(settings)
    per_bin = np.convolve(power, np.ones(fineness), "same")[::fineness]
    gains = bank @ per_bin / bank.sum(axis=1)
    return (gains / gains.max()).clip(1e-12).astype(np.float32)


def _generated(bands: int) -> np.ndarray:
    random = np.random.default_rng(0)
    position, ripples = np.linspace(0, 1, bands), np.arange(1, 13)
    shapes = np.cos(np.pi * ripples[:, None] * position)
    decibels = 4 * (random.normal(size=(GENERATED, 12)) / ripples**0.8) @ shapes
    return (10 ** (decibels / 10)).astype(np.float32)
