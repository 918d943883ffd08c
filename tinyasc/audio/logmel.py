"""Samples to log-mel frames, at once or block by block."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
import scipy.fftpack

from tinyasc.audio.mel import MelTables, mel_tables
from tinyasc.settings.features import FeatureSettings

_SAMPLES_AT_ONCE = 1 << 17  # of FFT input, so that the work stays in the processor's cache
_ONE_THREAD = 1 << 17  # multiplications; from twice as many, OpenBLAS uses threads of its own
_FFT_LANES = 4  # SciPy transforms rows in fours, and a row left over costs as much as four


def log_mel(samples: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """Mono float32 samples in -1..1 to (frames, bands) float32.

    Frame i is centred on sample `i * hop_length`, with zeros beyond the two ends. A recording
    shorter than one window is filled with zeros, or with its last sample if it never reaches zero.
    """
    count = 1 + len(samples) // settings.hop_length
    if count < settings.frames or len(samples) > _SAMPLES_AT_ONCE // 2:
        return np.concatenate(list(log_mel_blocks([samples], settings)))
    before = (settings.window_length + 1) // 2  # as a stream pads, which takes a fifth longer
    padded = np.zeros(len(samples) + before + settings.window_length, np.float32)
    padded[before : before + len(samples)] = samples
    return _transform(padded, count, settings)


def log_mel_blocks(
    blocks: Iterable[np.ndarray], settings: FeatureSettings, *, live: bool = False
) -> Iterator[np.ndarray]:
    """The frames of `log_mel` as (n, bands) pieces, from blocks of samples of any sizes.

    With `live`, a frame comes as soon as its samples have; otherwise work is gathered for speed.
    """
    stream = FrameStream(settings, live=live)
    yield from filter(len, map(stream.push, blocks))
    if len(frames := stream.finish()):
        yield frames


class FrameStream:
    """`log_mel_blocks` for a caller who pushes. Both calls return (n, bands), where n may be 0."""

    def __init__(self, settings: FeatureSettings, *, live: bool) -> None:
        self._settings = settings
        self._enough = settings.window_length + (0 if live else _SAMPLES_AT_ONCE)
        self._held = [np.zeros((settings.window_length + 1) // 2, np.float32)]
        # Counted from the start of the next frame, so negative in the gap that a long hop leaves.
        self._available = len(self._held[0])
        self._heard = self._done = 0
        self._beginning: list[np.ndarray] = []  # all blocks, while they are less than a window

    @property
    def wanted(self) -> int:
        """How many more samples bring the next frames."""
        return self._enough - self._available

    def push(self, block: np.ndarray) -> np.ndarray:
        """Take mono samples (n,), which the caller must then leave unchanged."""
        settings = self._settings
        self._held.append(block)
        self._heard += len(block)
        self._available += len(block)
        if self._heard >= (settings.frames - 1) * settings.hop_length:
            self._beginning.clear()
        elif len(block):
            self._beginning.append(block)
        spare = self._available - settings.window_length
        return self._frames(0 if self.wanted > 0 else 1 + spare // settings.hop_length)

    def finish(self) -> np.ndarray:
        """The frames that reach beyond the end."""
        settings = self._settings
        count = max(settings.frames, 1 + self._heard // settings.hop_length) - self._done
        missing = max(
            0, (count - 1) * settings.hop_length + settings.window_length - self._available
        )
        self._held.append(np.zeros(missing, np.float32))
        if self._beginning:
            self._held[-1] += self._resting_value()
        self._available += missing
        return self._frames(count)

    def _frames(self, count: int) -> np.ndarray:
        if not count:
            return np.empty((0, self._settings.bands), np.float32)
        samples = np.concatenate(self._held, dtype=np.float32)[-self._available :]
        used = count * self._settings.hop_length
        self._held = [samples[used:]]
        self._available -= used
        self._done += count
        return _transform(samples, count, self._settings)

    def _resting_value(self) -> float:
        """A step from a DC offset down to zero is a click, which would give silence a label."""
        samples = np.concatenate(self._beginning)
        return float(samples[-1]) if samples.min() > 0 or samples.max() < 0 else 0.0


def _transform(samples: np.ndarray, count: int, settings: FeatureSettings) -> np.ndarray:
    """The first `count` frames of `samples`, the first of which starts at sample 0."""
    tables, step = mel_tables(settings), max(1, _SAMPLES_AT_ONCE // settings.fft_size)
    filters = _filter_blocks(tables, min(step, max(64, 1 << count.bit_length())), settings.spectrum)
    strides = (settings.hop_length * samples.itemsize, samples.itemsize)
    frames = np.ndarray((count, settings.window_length), np.float32, samples, strides=strides)
    mels = np.empty((count, settings.bands), np.float32)
    for first in range(0, count, step):
        spectra = _spectra(frames[first : first + step], tables.window, settings)
        for bands, columns, weights in filters:
            np.matmul(spectra[:, columns], weights, out=mels[first : first + step, bands])
    mels += settings.floor
    return np.log(mels, out=mels)


def _spectra(frames: np.ndarray, window: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """Magnitudes (frames, bins), or for power the squares of the bins' real and imaginary parts."""
    count, length = frames.shape
    padded = np.empty((count + -count % _FFT_LANES, settings.fft_size), np.float32)
    padded[count:].fill(0)
    if length < settings.fft_size:
        padded[:, length:] = 0
    np.multiply(frames, window, out=padded[:count, :length])
    # Only this FFT works in place. With a second array for each clip, glibc would return both to
    # the kernel every time. The first and the last bin, which have no weight, are left out.
    parts = scipy.fftpack.rfft(padded, overwrite_x=True)[:count]
    if settings.spectrum == "magnitude":
        return np.hypot(parts[:, 1:-1:2], parts[:, 2:-1:2])
    return np.square(parts, out=parts)[:, 1:-1]


@lru_cache(maxsize=16)
def _filter_blocks(
    tables: MelTables, frames: int, spectrum: str
) -> list[tuple[slice, slice, np.ndarray]]:
    """The filters as (bands, columns of `_spectra`, weights): dense blocks without the zeros."""
    bank = tables.filters[:, 1:-1].repeat(2 if spectrum == "power" else 1, axis=1)
    starts, stops = (bank > 0).argmax(axis=1), bank.shape[1] - (bank[:, ::-1] > 0).argmax(axis=1)
    blocks, first = [], 0
    while first < len(bank):
        products = frames * (stops[first:] - starts[first]) * np.arange(1, len(bank) - first + 1)
        count = max(1, int((products < _ONE_THREAD).sum()))
        bands = slice(first, first + (count // 8 * 8 or count))  # whole vectors, if they fit
        columns = slice(int(starts[bands].min()), int(stops[bands].max()))
        blocks.append((bands, columns, np.ascontiguousarray(bank[bands, columns].T)))
        first = bands.stop
    return blocks
