"""Files, file objects and arrays as mono blocks at the features' rate, in constant memory."""

import io
import math
import os
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np

from tinyasc.audio.condition import Condition, Meter
from tinyasc.audio.decoding import BLOCK_FRAMES, Block, decode, decode_path, float_block
from tinyasc.audio.microphone import Chain, words
from tinyasc.audio.resampling import checked_rate, resampled
from tinyasc.errors import InputError
from tinyasc.settings.microphone import Microphone

type Samples = np.ndarray | Sequence[float]
type Audio = str | os.PathLike[str] | IO[bytes] | Samples


class Recording:
    """Seconds `start` to `end` of a path, a binary file object, or an array at `rate` Hz.

    Iterating gives mono float32 blocks at `sample_rate` and fills in `condition`, or raises
    InputError. `fmax` is the highest frequency that the features hear, by default half their rate.
    With `mic`, the audio is what that microphone gave, and goes through its chain.
    """

    live = False

    def __init__(
        self,
        audio: Audio,
        sample_rate: int,
        *,
        rate: int | None = None,
        start: float = 0.0,
        end: float = math.inf,
        fmax: float | None = None,
        mic: Microphone | None = None,
    ) -> None:
        self._audio: Any = audio
        self.sample_rate, self._rate, self.start, self.end = sample_rate, rate, start, end
        self._fmax, self._mic = fmax or sample_rate / 2, mic
        self._meter, self._cut_short = Meter(self._fmax), False
        name: Any = audio if _is_path(audio) else getattr(audio, "name", None)
        if not _is_path(name):
            name = "file object" if hasattr(audio, "read") else "array"
        self.name = os.fspath(name)

    @property
    def condition(self) -> Condition:
        """Of what has been read so far."""
        found = self._meter.condition
        return found._replace(cut_short=True) if self._cut_short else found

    @property
    def seconds(self) -> float:
        return self._meter.seconds

    def __iter__(self) -> Iterator[np.ndarray]:
        try:
            if self._mic:
                chain = Chain(self._mic, self.sample_rate)
                yield from (chain.resampled(block) for block, _ in self._mono_blocks(chain))
            else:
                yield from resampled(self.native_blocks(), self.sample_rate, live=self.live)
        except (InputError, OSError) as error:
            raise InputError(f"{self.name}: {getattr(error, 'strerror', None) or error}") from None

    def native_blocks(self) -> Iterator[Block]:
        """Mono samples (n,) before resampling, with their rate."""
        return self._mono_blocks(None)

    def _mono_blocks(self, chain: Chain | None) -> Iterator[Block]:
        self._meter = Meter(self._fmax)
        for samples, rate in self._decoded():
            yield self._meter.mono(chain.levelled(samples, rate) if chain else samples, rate), rate
        if not self._meter.count:
            raise InputError(f"no audio after {self.start:g} s" if self.start else "no audio in it")

    def _decoded(self) -> Iterator[Block]:
        audio = self._audio
        if _is_path(audio):
            self._cut_short = yield from decode_path(self.name, self.start, self.end)
        elif hasattr(audio, "read"):
            self._cut_short = yield from decode(_seekable(audio), self.name, self.start, self.end)
        elif self._rate is None:
            raise InputError("its sample rate is not known; give sample_rate")
        else:
            rate, samples = checked_rate(self._rate), sample_array(audio)
            samples = samples.T if has_channels_first(samples) else samples
            samples = samples[round(self.start * rate) : round(min(self.end * rate, len(samples)))]
            for first in range(0, len(samples), BLOCK_FRAMES):
                yield float_block(samples[first : first + BLOCK_FRAMES], copy=False), rate


def read_audio(
    audio: Audio, sample_rate: int, *, start: float = 0.0, end: float = math.inf
) -> np.ndarray:
    """A whole file as one array (n,) of mono float32 samples at `sample_rate` Hz."""
    return np.concatenate(list(Recording(audio, sample_rate, start=start, end=end)))


def read_words(
    path: str | os.PathLike[str], mic: Microphone, sample_rate: int, *, end: float = math.inf
) -> np.ndarray:
    """The int16 or int32 words (n,) that `mic` would give for a file, for a model at `sample_rate`.

    A file that has the microphone's rate and channels is taken as it is. `end` is in seconds.
    """
    rate = mic.rate or sample_rate
    samples = np.repeat(read_audio(path, rate, end=end), mic.channels)
    blocks = list(decode_path(os.fspath(path), 0, end))
    if (blocks[0][0].shape[1], blocks[0][1]) == (mic.channels, rate):
        samples = np.concatenate([block for block, _ in blocks]).ravel()
    return words(samples, mic.bits).astype(np.int16 if mic.bits == 16 else np.int32)


def sample_array(samples: Samples) -> np.ndarray:
    """`samples` as an array of one or two axes, whose type says what full scale is."""
    try:
        array = np.asarray(samples)
    except ValueError:
        raise InputError("its channels differ in length") from None
    if array.dtype.kind != "f" and array.dtype.name not in ("uint8", "int8", "int16", "int32"):
        raise InputError(f"samples are floats in -1..1, int16 or int32; got {array.dtype.name}")
    if array.ndim != 1 and not (array.ndim == 2 and min(array.shape) <= 32):
        raise InputError(f"the shape {array.shape} is neither (samples,) nor (samples, channels)")
    return array


def has_channels_first(samples: np.ndarray) -> bool:
    """Whether an array is (channels, n), as librosa and PyTorch have it."""
    return samples.ndim == 2 and samples.shape[1] > max(len(samples), 16)


def _is_path(value: object) -> bool:
    return isinstance(value, str) or hasattr(value, "__fspath__")


def _seekable(file: Any) -> IO[bytes]:
    if getattr(file, "closed", False) or not isinstance(file.read(0), bytes):
        raise InputError('the file must be open for reading bytes, with mode "rb"')
    direct = hasattr(file, "readinto") and hasattr(file, "seekable") and file.seekable()
    return file if direct else io.BytesIO(file.read())
