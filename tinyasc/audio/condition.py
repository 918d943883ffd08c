"""What is measured of a recording as it is read, and the flaws that users are told about."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tinyasc.errors import InputError
from tinyasc.settings.features import FeatureSettings

# The generated C has the same limits. 1 is full scale.
FULL_SCALE = 0.98  # the top code of A-law and mu-law
CLIPPED_SHARE = 0.001
QUIET_PEAK = 16 / 32768
OFFSETS = (4 / 32768, 0.05)  # between these, an offset counts if it is larger than the sound

_LOUDEST = 32.0  # 30 dB above full scale: float recorders go over, but not so far
_CANCELLED = 0.01  # of the channels' power that is left in their mean
_ABOVE_SHARE = 0.9
_PIECE = 2048  # samples
_USUAL_RATES = (8000, 16000, 32000, 48000, 96000, 192_000, 256_000, 384_000, 768_000)


class Condition(NamedTuple):
    """A recording before resampling. Amplitudes have 1 for full scale."""

    seconds: float = 0.0
    native_rate: int = 0
    peak: float = 0.0  # half the range of the samples
    spread: float = 0.0  # their root mean square about the mean
    offset: float = 0.0  # their mean
    clipped_share: float = 0.0  # of the samples
    above_share: float = 0.0  # of the power, above `fmax`; 0 unless it is most of a block's
    top_hz: float = 0.0  # how high such sound reaches
    cut_short: bool = False  # the file ends before its stated length
    cancelled: bool = False  # the channels cancel, so one was used


class Flaw(NamedTuple):
    """`test` takes a `Condition`, or a table with its columns. `wording` follows "is" or "are"."""

    test: Callable[[Any], Any]
    wording: str


FLAWS = {
    "clipped": Flaw(lambda c: c.clipped_share > CLIPPED_SHARE, "clipped; lower the gain"),
    "offset": Flaw(
        lambda c: (
            (abs(c.offset) > OFFSETS[0])
            & ((abs(c.offset) > c.spread) | (abs(c.offset) > OFFSETS[1]))
        ),
        "shifted by a DC offset, which reaches the lowest bands",
    ),
    "quiet": Flaw(
        lambda c: (c.peak > 0) & (c.peak < QUIET_PEAK),
        "too quiet to use, under -66 dBFS at the peak, where 16 bits run out; raise the gain",
    ),
    "above_range": Flaw(
        lambda c: c.above_share > _ABOVE_SHARE,
        "out of hearing, as the sound lies above the model's range",
    ),
    "cut_short": Flaw(lambda c: c.cut_short, "cut short, ending before the stated time"),
    "cancelling": Flaw(lambda c: c.cancelled, "read from one channel, since the channels cancel"),
}


def notes(condition: Condition, settings: FeatureSettings) -> list[str]:
    """What a user should know before trusting the answer for a recording."""
    found = [flaw.wording for flaw in FLAWS.values() if flaw.test(condition)]
    # MP3 and phones cut the top of the band as well, so only a large gap is worth a word.
    if 0 < condition.native_rate / 2 < 0.7 * settings.fmax:
        found.append(
            f"recorded at {condition.native_rate} Hz, while the model was trained to hear "
            f"{settings.sample_rate} Hz, which can cost accuracy"
        )
    return found


def fitting_rate(top_hz: float) -> int:
    """The lowest usual sample rate, in Hz, whose resampling keeps sound up to `top_hz`."""
    return next((rate for rate in _USUAL_RATES if 0.45 * rate >= top_hz), _USUAL_RATES[-1])


class Meter:
    """Mixes a recording's blocks down to mono, and measures them. `fmax` is in Hz."""

    def __init__(self, fmax: float) -> None:
        self._fmax, self._cancelled = fmax, False
        self._rate = self.count = self._clipped = 0
        self._peak = self._sum = self._squares = self._above = self._top_hz = self._surplus = 0.0

    @property
    def seconds(self) -> float:
        return self.count / (self._rate or 1)

    @property
    def condition(self) -> Condition:
        if not (count := self.count):
            return Condition()
        offset = self._sum / count
        variance = max(0.0, self._squares / count - offset**2)
        return Condition(
            seconds=self.seconds,
            native_rate=self._rate,
            peak=self._peak,
            spread=math.sqrt(variance),
            offset=offset,
            clipped_share=self._clipped / count,
            above_share=min(1.0, self._above / count / variance) if variance else 0.0,
            top_hz=self._top_hz,
            cancelled=self._cancelled,
        )

    def mono(self, samples: np.ndarray, rate: int) -> np.ndarray:
        """Float32 (n, channels) at `rate` Hz to (n,), n at least 1."""
        low, high = samples.item(samples.argmin()), samples.item(samples.argmax())
        if not math.isfinite(peak := max(high, -low)):
            raise InputError("it has non-finite samples (NaN or infinity)")
        if peak > _LOUDEST:
            raise InputError(
                f"float samples reach {peak:.0f}, as on a 16-bit scale; scale them to -1..1"
            )
        if peak >= FULL_SCALE:  # a clipped sample stays at the peak until the next
            at_peak = np.abs(samples) >= peak * 0.9999
            self._clipped += int(np.count_nonzero(at_peak[1:] & at_peak[:-1]))
        mono = samples[:, 0] if samples.shape[1] == 1 else self._mixed(samples)
        self._rate, self.count = rate, self.count + len(mono)
        self._peak = max(self._peak, (high - low) / 2)
        mean = float(np.add.reduce(mono)) / len(mono)
        # Float32 would lose a faint sound beside a large offset.
        sound, left = (mono - mean, 0) if abs(mean) > (high - low) / 8 else (mono, mean)
        energy = float(sound.dot(sound)) - len(mono) * left**2
        self._sum += len(mono) * mean
        self._squares += energy + len(mono) * mean**2
        if self._fmax < 0.48 * rate and energy > 0:
            # A sine's correlation with its next sample is the cosine of its frequency.
            correlation = (float(sound[1:].dot(sound[:-1])) - len(mono) * left**2) / energy
            if 1 - correlation > 0.85 * (1 - math.cos(2 * math.pi * self._fmax / rate)):
                self._above += energy * self._share_above(sound - left)
        return mono

    def _mixed(self, samples: np.ndarray) -> np.ndarray:
        """The mean of the channels, or the first that sounds where they cancel."""
        channels, flat = samples.shape[1], samples.ravel()
        mean = samples @ np.full(channels, 1 / channels, np.float32)
        self._surplus *= 0.5 ** (len(mean) / _PIECE)  # a short block is judged with those before it
        # Dividing twice keeps one live channel among many silent ones from counting as cancelled.
        self._surplus += float(mean @ mean - _CANCELLED * (flat @ flat) / channels**2)
        if self._surplus >= 0:
            return mean
        self._cancelled = True
        return samples[:, np.argmax(samples.any(axis=0))].copy()

    def _share_above(self, sound: np.ndarray) -> float:
        """The share of the power above `fmax`, around the loudest sample."""
        first = max(0, min(int(sound.argmax()) - _PIECE // 2, len(sound) - _PIECE))
        below = np.cumsum(np.abs(np.fft.rfft(sound[first : first + _PIECE], _PIECE)) ** 2)
        share = float(1 - below[int(self._fmax / self._rate * _PIECE)] / (below[-1] or 1))
        if share > _ABOVE_SHARE:
            top = int(np.searchsorted(below, 0.95 * below[-1])) * self._rate / _PIECE
            self._top_hz = max(self._top_hz, top)
        return share
