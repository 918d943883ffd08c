"""Which runs of frames are windows, and how loud they are."""

import threading
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
import soxr

from tinyasc.audio.condition import Condition, Meter
from tinyasc.audio.decoding import float_block
from tinyasc.audio.logmel import FrameStream
from tinyasc.audio.mel import level_weights
from tinyasc.audio.microphone import Chain
from tinyasc.audio.recordings import Samples, has_channels_first, sample_array
from tinyasc.audio.resampling import checked_rate
from tinyasc.errors import InputError
from tinyasc.settings.features import FeatureSettings
from tinyasc.settings.microphone import Microphone

type Windows = tuple[np.ndarray, np.ndarray]
"""The first frames (n,) of some windows, and their log-mel values (n, frames, bands)."""


def shortest_tail(settings: FeatureSettings) -> int:
    """The fewest frames after the last regular window that earn one more, flush with the end."""
    return max(1, settings.frames // 10)


def window_starts(frame_count: int, settings: FeatureSettings) -> np.ndarray:
    """First frames of a recording's windows. `frame_count` is at least `settings.frames`."""
    last = frame_count - settings.frames
    starts = np.arange(0, last + 1, settings.stride)
    return np.append(starts, last) if last - starts[-1] >= shortest_tail(settings) else starts


def window_blocks(
    frame_blocks: Iterable[np.ndarray], settings: FeatureSettings
) -> Iterator[Windows]:
    """The windows of `window_starts`, one or more at a time, as soon as their frames have come."""
    cutter = _Cutter(settings)
    for block in frame_blocks:
        if len((windows := cutter.push(block))[0]):
            yield windows
    if len((windows := cutter.push(cutter.held[:0], last=True))[0]):
        yield windows


class _Cutter:
    def __init__(self, settings: FeatureSettings) -> None:
        self.held = np.empty((0, settings.bands), np.float32)
        self._settings, self._seen, self._upcoming = settings, 0, 0

    def push(self, frames: np.ndarray, *, last: bool = False) -> Windows:
        length, stride = self._settings.frames, self._settings.stride
        self.held = np.concatenate([self.held[-length:], frames])
        self._seen += len(frames)
        starts = np.arange(self._upcoming, self._seen - length + 1, stride)
        self._upcoming += len(starts) * stride
        tail = self._seen - length - (self._upcoming - stride)
        if last and self._upcoming and tail >= shortest_tail(self._settings):
            starts = np.append(starts, self._seen - length)
        rows = starts - (self._seen - len(self.held))
        if stride < length and len(starts) > 8 and not last:  # a view, as they share most frames
            every = np.lib.stride_tricks.sliding_window_view(self.held, length, 0)
            return starts, every[rows[0] :: stride].swapaxes(1, 2)
        return starts, self.held[rows[:, None] + np.arange(length)]


class WindowStream:
    """Chunks of samples at `rate` Hz, of any sizes, to the windows that the whole recording has.

    Chunks and `mic` are as `Recording` takes them. Each call returns the windows that are new,
    which may be none. Any thread may call.
    """

    def __init__(
        self, settings: FeatureSettings, *, rate: int | None = None, mic: Microphone | None = None
    ) -> None:
        self._chain = mic and Chain(mic, settings.sample_rate)
        usual = (mic and mic.rate) or settings.sample_rate
        self.rate = checked_rate(usual if rate is None else rate)
        self._ratio = self.rate / settings.sample_rate
        self._resampler = soxr.ResampleStream(self.rate, settings.sample_rate, 1)
        self._meter, self._cutter = Meter(settings.fmax), _Cutter(settings)
        self._frames = FrameStream(settings, live=True)
        self._none = self._cutter.push(self._cutter.held)
        self._waiting: list[np.ndarray] = []
        self._waiting_samples = self._channels = 0
        self._channels_first = self._finished = False
        self._lock = threading.Lock()

    @property
    def condition(self) -> Condition:
        """Of the samples so far; until `finish`, without those since the last frame."""
        return self._meter.condition

    def push(self, chunk: Samples) -> Windows:
        samples = sample_array(chunk)
        with self._lock:
            if self._finished:
                raise InputError("the stream is finished; start another")
            if samples.size:
                self._waiting.append(self._block(samples))
                self._waiting_samples += len(self._waiting[-1])
            if self._waiting_samples < self._frames.wanted * self._ratio:
                return self._none
            return self._cutter.push(self._new_frames(last=False))

    def finish(self) -> Windows:
        """End the recording, and return its last windows. Without a sample it has none."""
        with self._lock:
            finished, self._finished = self._finished, True
            if finished or not self._channels:
                return self._none
            frames = [self._new_frames(last=True), self._frames.finish()]
            return self._cutter.push(np.concatenate(frames), last=True)

    def _block(self, samples: np.ndarray) -> np.ndarray:
        if not self._channels:  # a later chunk may be too short to tell
            self._channels_first = has_channels_first(samples)
        block = float_block(samples.T if self._channels_first else samples)
        self._channels = self._channels or block.shape[1]
        if block.shape[1] != self._channels:
            raise InputError(f"a chunk has {block.shape[1]} channels, the first {self._channels}")
        return block

    def _new_frames(self, *, last: bool) -> np.ndarray:
        blocks, self._waiting, self._waiting_samples = self._waiting, [], 0
        mono, chain = np.empty(0, np.float32), self._chain
        if blocks:
            block = np.concatenate(blocks)
            mono = self._meter.mono(chain.levelled(block, self.rate) if chain else block, self.rate)
        if chain:
            mono = chain.resampled(mono)
        elif self._ratio != 1:
            mono = self._resampler.resample_chunk(mono, last=last)
        return self._frames.push(mono)


def frame_powers(frames: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """Mean square of the samples behind log-mel frames (..., bands); relative, for arrays."""
    if settings.source == "arrays":
        return np.exp(frames, dtype=np.float64).mean(axis=-1)
    powers = np.exp(2 * frames if settings.spectrum == "magnitude" else frames)
    return powers @ level_weights(settings)


def window_powers(powers: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """From `frame_powers` (n,), the mean of the window at each frame where one fits."""
    return np.convolve(powers, np.full(settings.frames, 1 / settings.frames), "valid")


def floor_level(settings: FeatureSettings) -> float:
    """The level in dBFS of digital silence, which `floor` sets. A silence level lies above it."""
    silence = np.full((settings.frames, settings.bands), np.log(settings.floor))
    return float(window_levels(silence, settings))


def edge_frames(settings: FeatureSettings) -> int:
    """The frames at each end of a window that its level leaves out.

    They may reach into the zeros around a recording, where a DC offset is a step and sounds.
    """
    reaching = -(-settings.window_length // (2 * settings.hop_length))
    return min(reaching, settings.frames // 4) if settings.source == "audio" else 0


def window_levels(windows: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """Level in dBFS of log-mel windows (..., frames, bands). A full-scale sine has -3."""
    if settings.source == "arrays" or settings.spectrum == "magnitude":
        return _levels(frame_powers(windows, settings), settings)
    powers = np.exp(windows).reshape(*windows.shape[:-2], settings.frames * settings.bands)
    return 10 * np.log10(powers.dot(_cell_shares(settings, settings.tables)))


def strip_levels(frames: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """`window_levels` of the windows that are a stride apart in log-mel `frames` (n, bands)."""
    every = np.lib.stride_tricks.sliding_window_view(
        frame_powers(frames, settings), settings.frames
    )
    return _levels(every[:: settings.stride], settings)


def _levels(powers: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    return 10 * np.log10(powers @ _frame_shares(settings.frames, edge_frames(settings)))


@lru_cache(maxsize=16)
def _cell_shares(settings: FeatureSettings, _tables: bytes | None) -> np.ndarray:
    """Both of a level's sums as one, which is quicker for a single window."""
    shares = _frame_shares(settings.frames, edge_frames(settings))
    return np.outer(shares, level_weights(settings)).ravel()


@lru_cache(maxsize=16)
def _frame_shares(frames: int, edge: int) -> np.ndarray:
    return np.pad(np.full(frames - 2 * edge, 1 / (frames - 2 * edge), np.float32), edge)
