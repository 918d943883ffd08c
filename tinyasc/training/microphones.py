"""Other microphones, as a gain for each mel band.

A microphone rings for a few milliseconds, far less than a frame, so its effect on a log-mel
window is its frequency response. That costs one product where a convolution would cost an FFT.
"""

import numpy as np

from tinyasc.audio.mel import band_edges, mel_bank
from tinyasc.errors import InputError
from tinyasc.evaluation.microphones import read_responses
from tinyasc.settings.features import FeatureSettings

GENERATED = 4096
RIPPLE_DB = 2.0


def microphone_gains(folder: str | None, settings: FeatureSettings) -> np.ndarray:
    """Power gains (microphones, bands) of the impulse responses in `folder`, or generated ones."""
    if folder is None:
        return _generated(settings)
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


def _generated(settings: FeatureSettings) -> np.ndarray:
    """A pass band with a roll-off at each end, two resonances and some ripple."""
    random = np.random.default_rng(0)
    octaves = np.log2(band_edges(settings)[1:-1])

    def between(low: float, high: float) -> np.ndarray:
        return random.uniform(low, high, (GENERATED, 1))

    def roll_off(octaves_past_corner: np.ndarray) -> np.ndarray:
        """The loss in dB of a first-order filter."""
        return 10 * np.log10(1 + 4**octaves_past_corner)

    bass = between(0.5, 2) * roll_off(between(*np.log2([20, 400])) - octaves)
    treble = between(1, 5) * roll_off(2 * (octaves - between(*np.log2([4000, 24000]))))
    decibels = -bass - np.minimum(treble, between(15, 50))
    for _ in range(2):
        distance = (octaves - between(*np.log2([130, 12000]))) / between(0.15, 0.8)
        decibels += random.normal(0, 5, (GENERATED, 1)) * np.exp(-(distance**2))
    ripples = np.arange(1, 13)
    shapes = np.cos(np.pi * ripples[:, None] * np.linspace(0, 1, settings.bands))
    decibels += RIPPLE_DB * random.normal(0, ripples**-0.8, (GENERATED, len(ripples))) @ shapes
    return (10 ** (decibels / 10)).astype(np.float32)
