"""Files and raw streams as mono blocks at the rate that the features need, in constant memory."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tinyasc.audio.blocks import Block
from tinyasc.audio.decoding import decode
from tinyasc.audio.resampling import resampled
from tinyasc.errors import InputError

_LOUDEST = 32.0  # 30 dB above full scale: float recorders go over, but not so far
_FULL_SCALE = 0.98  # the top code of A-law and mu-law
_CANCELLED = 0.01  # of the channels' power that is left in their mean


class Recording:
    """Seconds `start` to `end` of an audio file. Iterating gives mono float32 blocks at
    `sample_rate`, or raises InputError, and leaves what it found in the attributes:

    `seconds`, `native_rate`, `peak` (without any DC offset; 1 is full scale), `clipped_share` (of
    the samples), `cut_short` (the file ends early) and `cancelled` (the channels cancel, so one
    was used).
    """

    live = False

    def __init__(
        self, path: str | Path, sample_rate: int, *, start: float = 0.0, end: float = math.inf
    ) -> None:
        self.path, self.sample_rate, self.start, self.end = os.fspath(path), sample_rate, start, end
        self.seconds = self.peak = self.clipped_share = 0.0
        self.native_rate = 0
        self.cut_short = self.cancelled = False

    def __iter__(self) -> Iterator[np.ndarray]:
        try:
            yield from resampled(self._mono_blocks(), self.sample_rate, live=self.live)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror}") from None

    def _decoded(self) -> Iterator[Block]:
        self.cut_short = yield from decode(self.path, self.start, self.end)

    def _mono_blocks(self) -> Iterator[Block]:
        count = clipped = 0
        for samples, rate in self._decoded():
            self.native_rate = rate
            low, high = _checked_range(samples)
            self.peak = max(self.peak, (high - low) / 2)
            if (peak := max(high, -low)) >= _FULL_SCALE:
                clipped += _flat_tops(samples, peak)
            count += len(samples)
            mono, cancelled = _mix_down(samples)
            self.cancelled |= cancelled
            yield mono, rate
        if not count:
            raise InputError(f"no audio after {self.start:g} s" if self.start else "no audio in it")
        self.seconds, self.clipped_share = count / self.native_rate, clipped / count


def read_audio(
    path: str | Path, sample_rate: int, *, start: float = 0.0, end: float = math.inf
) -> np.ndarray:
    """A whole `Recording` as one array of mono float32 samples."""
    return np.concatenate(list(Recording(path, sample_rate, start=start, end=end)))


def _checked_range(samples: np.ndarray) -> tuple[float, float]:
    low, high = float(samples.min()), float(samples.max())
    peak = max(high, -low)
    if not math.isfinite(peak):
        raise InputError("it has non-finite samples (NaN or infinity)")
    if peak > _LOUDEST:
        raise InputError(
            f"float samples reach {peak:.0f}, as on a 16-bit scale; scale them to -1..1"
        )
    return low, high


def _flat_tops(samples: np.ndarray, peak: float) -> int:
    """How many samples stay at the peak from one to the next."""
    at_peak = np.abs(samples) >= peak * 0.9999
    return int(np.count_nonzero(at_peak[1:] & at_peak[:-1]))


def _mix_down(samples: np.ndarray) -> tuple[np.ndarray, bool]:
    """The mean of the channels, or the first that sounds where they cancel; and which it was."""
    channels = samples.shape[1]
    if channels == 1:
        return samples[:, 0], False
    mean = samples @ np.full(channels, 1 / channels, np.float32)
    flat = samples.ravel()
    # Dividing twice keeps one live channel among many silent ones from counting as cancelled.
    if mean @ mean >= _CANCELLED * (flat @ flat) / channels**2:
        return mean, False
    return samples[:, np.argmax(samples.any(axis=0))].copy(), True
