"""What `predict` listens to: audio files and arrays, .npy features, folders, and a pipe."""

import math
import os
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from tinyasc.audio.condition import notes
from tinyasc.audio.folders import ARRAY_SUFFIX, AUDIO_SUFFIXES, find_audio
from tinyasc.audio.logmel import log_mel, log_mel_blocks
from tinyasc.audio.recordings import Audio, Recording
from tinyasc.audio.streams import Stream
from tinyasc.audio.windows import window_blocks
from tinyasc.errors import InputError
from tinyasc.settings.base import Settings
from tinyasc.settings.features import FeatureSettings
from tinyasc.settings.microphone import Microphone

STANDARD_INPUT = "-"
WINDOWS_AT_ONCE = 32
_FRAMES_AT_ONCE = 1500
_FIRST = np.zeros(1, int)

type Batch = tuple[np.ndarray, np.ndarray]


class _RawPcm(Settings):
    rate: int | None = Field(ge=1000, le=768_000)
    channels: int = Field(ge=1, le=256)


def find_inputs(audio: Any, settings: FeatureSettings) -> list[Audio]:
    """One input or several as a list: paths as text, and each folder replaced by its files."""
    is_array = isinstance(audio, np.ndarray) and audio.dtype.kind not in "OU"
    is_many = isinstance(audio, Iterable) and not (
        is_array or isinstance(audio, str | bytes) or hasattr(audio, "read")
    )
    items = list(audio) if is_many else [audio]
    if is_many and items and isinstance(items[0], Real):
        return [np.asarray(items)]
    found: list[Audio] = []
    for item in items:
        is_path = isinstance(item, str | os.PathLike)
        found += _files(os.fspath(item), settings) if is_path else [item]
    return found


def _files(path: str, settings: FeatureSettings) -> list[str]:
    if not path:
        raise InputError("the name of an input is empty")
    if path == STANDARD_INPUT or not Path(path).is_dir():
        return [path]
    arrays = settings.source == "arrays"
    if files := find_audio(path, suffixes=(ARRAY_SUFFIX,) if arrays else AUDIO_SUFFIXES):
        return files
    if arrays:
        raise InputError(f"{path}: no .npy files in it, and the model was trained on arrays")
    raise InputError(f"{path}: no audio files in it")


class Source:
    """One input. `seconds` and `notes` are complete once its windows have been read.

    `rate` is that of an array or of raw PCM on standard input, and `channels` that of the latter.
    """

    def __init__(
        self,
        audio: Audio,
        settings: FeatureSettings,
        *,
        rate: int | None = None,
        channels: int = 1,
        mic: Microphone | None = None,
    ) -> None:
        self._settings, self.seconds = settings, 0.0
        self._live = isinstance(audio, str) and audio == STANDARD_INPUT
        ours, fmax = settings.sample_rate, settings.fmax
        if mic and rate is None:
            rate = mic.rate
        self._recording = Recording(
            audio, ours, rate=ours if rate is None else rate, fmax=fmax, mic=mic
        )
        self.name = self._recording.name
        if self._live:
            _RawPcm.parse({"rate": rate, "channels": channels})
            self._recording = Stream(
                sys.stdin.buffer, ours, rate=rate, channels=channels, fmax=fmax, mic=mic
            )

    @property
    def notes(self) -> list[str]:
        """What the user should know before trusting the answer."""
        from_audio = self._settings.source == "audio"
        return notes(self._recording.condition, self._settings) if from_audio else []

    def windows(self) -> Iterable[Batch]:
        """Batches of first frames (n,) and log-mel windows (n, frames, bands).

        They are in a list if the source is a single window.
        """
        is_features = self.name.lower().endswith(ARRAY_SUFFIX)
        if is_features != (self._settings.source == "arrays"):
            raise InputError(
                f"{self.name}: the model was trained on audio, and takes no .npy features"
                if is_features
                else f"{self._recording.name}: the model was trained on .npy arrays, so it cannot "
                "compute its features from audio; give it .npy files of the same kind"
            )
        settings = self._settings
        if self._live:
            return window_blocks(self._audio_frames(self._recording), settings)
        blocks = self._stored_frames() if is_features else iter(self._recording)
        ahead = list(islice(blocks, 2))
        frames: Iterator[np.ndarray] = chain(ahead, blocks)
        if len(ahead) == 1 and not is_features:  # a short clip, which needs no stream
            ahead, self.seconds = [log_mel(ahead[0], settings)], self._recording.seconds
            frames = iter(ahead)
        elif not is_features:
            frames = self._audio_frames(frames)
        if len(ahead) == 1 and len(ahead[0]) == settings.frames:
            return [(_FIRST, ahead[0][None])]
        at_once = min(_FRAMES_AT_ONCE, 6 * WINDOWS_AT_ONCE * settings.stride)
        return window_blocks(_read_ahead(frames, at_once), settings)

    def _audio_frames(self, samples: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        yield from log_mel_blocks(samples, self._settings, live=self._live)
        self.seconds = self._recording.seconds

    def _stored_frames(self) -> Iterator[np.ndarray]:
        from tinyasc.feature_cache import clips

        frames = clips.array_frames(clips.Source(self.name, 0, math.inf), self._settings)
        self.seconds = (len(frames) - 1) * self._settings.hop_seconds
        return clips.array_blocks(frames, self._settings)


def _read_ahead(blocks: Iterator[np.ndarray], frames: int) -> Iterator[np.ndarray]:
    """Blocks of `frames` or more. In a long recording a second core prepares the next one."""

    def gather() -> list[np.ndarray]:
        taken, count = [], 0
        while count < frames and (block := next(blocks, None)) is not None:
            taken.append(block)
            count += len(block)
        return taken

    taken = gather()
    if sum(map(len, taken)) >= frames:
        with ThreadPoolExecutor(1) as pool:
            while taken:
                coming = pool.submit(gather)
                yield np.concatenate(taken)
                taken = coming.result()
    elif taken:
        yield taken[0] if len(taken) == 1 else np.concatenate(taken)
