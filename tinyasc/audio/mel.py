"""The tables behind a log-mel frame, shared by Python and the generated C.

They equal librosa's, and are computed here because importing librosa takes seconds.
"""

from functools import cache

import numpy as np

from tinyasc.errors import InputError
from tinyasc.settings.features import FeatureSettings

# Slaney's scale is linear up to a knee at 1 kHz and logarithmic above it.
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000.0, 15.0, np.log(6.4) / 27


def _to_mel(hz: float) -> float:
    if hz < _KNEE_HZ:
        return hz * _KNEE_MEL / _KNEE_HZ
    return _KNEE_MEL + np.log(hz / _KNEE_HZ) / _LOG_STEP


def band_edges(settings: FeatureSettings) -> np.ndarray:
    """(bands + 2,) frequencies in Hz: band i rises from edge i, peaks at i + 1, ends at i + 2."""
    mels = np.linspace(_to_mel(settings.fmin), _to_mel(settings.fmax), settings.bands + 2)
    above_knee = _KNEE_HZ * np.exp(_LOG_STEP * (mels - _KNEE_MEL))
    return np.where(mels < _KNEE_MEL, mels * _KNEE_HZ / _KNEE_MEL, above_knee)


@cache
def hann_window(settings: FeatureSettings) -> np.ndarray:
    """(window_length,) periodic Hann window, float32."""
    return np.hanning(settings.window_length + 1)[:-1].astype(np.float32)


@cache
def mel_bank(settings: FeatureSettings) -> np.ndarray:
    """(bands, fft_size // 2 + 1) triangles of unit area, float32."""
    edges = band_edges(settings)[:, None]
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    bins = np.fft.rfftfreq(settings.fft_size, 1 / settings.sample_rate)
    triangles = np.minimum((bins - low) / (peak - low), (high - bins) / (high - peak)).clip(0)
    if empty := int((triangles.max(axis=1) < 1e-6).sum()):
        raise InputError(
            f"{empty} of {settings.bands} mel bands would be empty with fft_size "
            f"{settings.fft_size}; use fewer bands or a larger FFT"
        )
    return (triangles * 2 / (high - low)).astype(np.float32)


@cache
def level_weights(settings: FeatureSettings) -> np.ndarray:
    """(bands,) weights that turn a frame's mel powers into the mean square of its samples.

    Bands that a converter's DC offset leaks into count for nothing, or silence could seem loud.
    """
    edges = band_edges(settings)
    window_energy = np.square(hann_window(settings), dtype=np.float64).sum()
    weights = (edges[2:] - edges[:-2]) / (settings.fft_size * window_energy)
    clear_of_dc = edges[:-2] >= 1.9 * settings.sample_rate / settings.window_length
    clear_of_dc[-1] = True
    return (weights * clear_of_dc).astype(np.float32)
