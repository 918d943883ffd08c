"""Recordings as samples on disk, from which training cuts stretches at random."""

import hashlib
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tinyasc.audio.folders import find_audio
from tinyasc.audio.parallel import core_count
from tinyasc.audio.recordings import Recording
from tinyasc.errors import InputError
from tinyasc.evaluation.leaks import stretch_table
from tinyasc.feature_cache.clips import file_id
from tinyasc.progress import progress_bar

_PEAK = 32767


class Span(NamedTuple):
    """Seconds `start` to `end` of a file."""

    path: str
    start: float = 0.0
    end: float = np.inf


def spans_under(path: str | Path) -> list[Span]:
    """A recording, or all of those under a folder, whole."""
    if not Path(path).exists():
        raise InputError(f"{path}: no such file or folder")
    found = find_audio(path) if Path(path).is_dir() else [path]
    if not found:
        raise InputError(f"{path}: no audio files in it")
    return [Span(str(each)) for each in found]


def span_stretches(spans: Sequence[Span]) -> pd.DataFrame:
    """`spans` as the leak guards list audio, indexed by their places."""
    ids = np.array([file_id(span.path) for span in spans], np.int64)
    return stretch_table(ids, [span.start for span in spans], [span.end for span in spans])


class Sounds:
    """The mono samples of `spans`, or arrays, at `rate`. `lengths` (sounds,) is in samples.

    Each is kept as 16 bits scaled to its own peak, in a temporary file that the system pages.
    """

    def __init__(self, spans: Sequence[Span | np.ndarray], rate: int) -> None:
        def read(span: Span | np.ndarray) -> tuple[np.ndarray, float]:
            if isinstance(span, Span):
                span = np.concatenate([*Recording(span.path, rate, start=span.start, end=span.end)])
            samples = span - span.mean()
            step = float(np.abs(samples).max()) / _PEAK or 1.0
            return np.rint(samples / step).astype(np.int16), step

        lengths, self._steps = [], []
        with (
            tempfile.TemporaryFile() as store,
            ThreadPoolExecutor(core_count()) as pool,
            progress_bar("Reading", len(spans)) as advance,
        ):
            for some in batched(spans, 64, strict=False):
                for samples, step in pool.map(read, some):
                    store.write(samples.data)
                    lengths.append(len(samples))
                    self._steps.append(step)
                advance(len(some))
            store.flush()
            self._samples = np.asarray(np.memmap(store, np.int16, "r"))
        self.lengths = np.array(lengths)
        self._starts = np.cumsum(self.lengths) - self.lengths

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def digest(self) -> bytes:
        """Stands for all of the samples, in order."""
        return hashlib.sha256(self._samples.data).digest()

    def cut(self, sound: int, first: int, length: int) -> np.ndarray:
        """`length` float32 samples of a sound from its sample `first`, with zeros outside it."""
        low, high = max(first, 0), min(first + length, self.lengths[sound])
        samples, start = np.zeros(length, np.float32), self._starts[sound]
        if low < high:
            samples[low - first : high - first] = self._samples[start + low : start + high]
        return samples * np.float32(self._steps[sound])

    def loop(self, sound: int, length: int, random: np.random.Generator) -> np.ndarray:
        """`length` float32 samples from anywhere in a sound, which is repeated if it is short."""
        taken = min(length, self.lengths[sound])
        first = int(random.integers(self.lengths[sound] - taken + 1))
        return np.resize(self.cut(sound, first, taken), length)
