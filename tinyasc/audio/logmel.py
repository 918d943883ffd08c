"""Samples to log-mel frames, at once or block by block."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
import scipy.fft

from tinyasc.audio.mel import hann_window, mel_bank
from tinyasc.settings.features import FeatureSettings

_SAMPLES_AT_ONCE = 1 << 17  # of FFT input, so that the work stays in the processor's cache
_BANDS_AT_ONCE = 16
_FFT_LANES = 4  # SciPy transforms rows in fours, and a row left over costs as much as four

# Once it has freed a block this large, glibc keeps smaller ones for reuse. Until then it returns
# each clip's work arrays to the kernel, and the page faults double the time.
np.empty(8 << 20, np.uint8)


def log_mel(samples: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """Mono float32 samples in -1..1 to (frames, bands) float32.

    Frame i is centred on sample `i * hop_length`, with zeros beyond the two ends. A recording
    shorter than one window is filled with zeros, or with its last sample if it never reaches zero.
    """
    return np.concatenate(list(log_mel_blocks([samples], settings)))


def log_mel_blocks(
    blocks: Iterable[np.ndarray], settings: FeatureSettings, *, live: bool = False
) -> Iterator[np.ndarray]:
    """The frames of `log_mel` as (n, bands) pieces, from blocks of samples of any sizes.

    With `live`, a frame comes as soon as its samples have; otherwise work is gathered for speed.
    """
    hop, length = settings.hop_length, settings.window_length
    held = [np.zeros((length + 1) // 2, np.float32)]
    # Counted from the start of the next frame, so negative in the gap that a long hop leaves.
    available = len(held[0])
    heard = done = 0
    one_window, beginning = (settings.frames - 1) * hop, []
    for block in blocks:
        held.append(block)
        if heard < one_window:
            beginning.append(block)
        heard += len(block)
        available += len(block)
        if available >= (length if live else length + _SAMPLES_AT_ONCE):
            samples = np.concatenate(held, dtype=np.float32)[-available:]
            count = 1 + (available - length) // hop
            yield _transform(samples, count, settings)
            held = [samples[count * hop :]]
            available -= count * hop
            done += count
    if count := max(settings.frames, 1 + heard // hop) - done:
        needed = (count - 1) * hop + length
        filling = _resting_value(np.concatenate(beginning)) if 0 < heard < one_window else 0
        held.append(np.full(max(0, needed - available), filling, np.float32))
        yield _transform(
            np.concatenate(held, dtype=np.float32)[-max(needed, available) :], count, settings
        )


def _resting_value(samples: np.ndarray) -> float:
    """A step from a DC offset down to zero is a click, which would give silence a label."""
    return float(samples[-1]) if samples.min() > 0 or samples.max() < 0 else 0.0


def _transform(samples: np.ndarray, count: int, settings: FeatureSettings) -> np.ndarray:
    """The first `count` frames of `samples`, the first of which starts at sample 0."""
    window, filters = _tables(settings)
    strides = (settings.hop_length * samples.itemsize, samples.itemsize)
    frames = np.ndarray((count, len(window)), np.float32, samples, strides=strides)
    powers = np.empty((count, settings.bands), np.float32)
    step = max(1, _SAMPLES_AT_ONCE // settings.fft_size)
    for first in range(0, count, step):
        squares = _squared_spectra(frames[first : first + step], window, settings.fft_size)
        for bands, columns, weights in filters:
            np.matmul(squares[:, columns], weights, out=powers[first : first + step, bands])
    powers += np.float32(settings.floor)
    return np.log(powers, out=powers)


def _squared_spectra(frames: np.ndarray, window: np.ndarray, fft_size: int) -> np.ndarray:
    """(frames, 2 * bins): the square of each bin's real part, then of its imaginary part."""
    count, length = frames.shape
    padded = np.zeros((count + -count % _FFT_LANES, fft_size), np.float32)
    np.multiply(frames, window, out=padded[:count, :length])
    parts = scipy.fft.rfft(padded)[:count].view(np.float32)
    return np.square(parts, out=parts)


@cache
def _tables(settings: FeatureSettings) -> tuple[np.ndarray, list[tuple[slice, slice, np.ndarray]]]:
    """The window, and the mel bank cut into the few dense blocks that are not zero."""
    bank = mel_bank(settings).repeat(2, axis=1)
    filters = []
    for first in range(0, settings.bands, _BANDS_AT_ONCE):
        bands = slice(first, first + _BANDS_AT_ONCE)
        used = np.flatnonzero(bank[bands].any(axis=0))
        columns = slice(used[0], used[-1] + 1)
        filters.append((bands, columns, np.ascontiguousarray(bank[bands, columns].T)))
    return hann_window(settings), filters
