"""Samples to log-mel frames."""

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from tinyasc.audio.mel import hann_window, mel_bank
from tinyasc.settings.features import FeatureSettings


def log_mel(samples: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """Mono float32 samples in -1..1 to (frames, bands) float32.

    Frame i is centred on sample `i * hop_length`, with zeros beyond the two ends. A recording
    shorter than one window is filled with zeros.
    """
    count = max(settings.frames, 1 + len(samples) // settings.hop_length)
    lead = (settings.window_length + 1) // 2
    padded = np.zeros((count - 1) * settings.hop_length + settings.window_length, np.float32)
    kept = samples[: len(padded) - lead]
    padded[lead : lead + len(kept)] = kept
    frames = sliding_window_view(padded, settings.window_length)[:: settings.hop_length]
    spectrum = scipy.fft.rfft(frames * hann_window(settings), settings.fft_size)
    power = spectrum.real**2 + spectrum.imag**2
    return np.log(power @ mel_bank(settings).T + np.float32(settings.floor))
