"""One clip to its frames and to the facts that the data checks need. This runs in the workers."""

import math
import os
import tokenize
import uuid
from collections.abc import Iterator, Sequence
from functools import lru_cache
from io import FileIO
from pathlib import Path
from typing import BinaryIO, NamedTuple, get_type_hints

import numpy as np
import xxhash

from tinyasc.audio.condition import Condition
from tinyasc.audio.decoding import prefetch
from tinyasc.audio.logmel import log_mel_blocks
from tinyasc.audio.recordings import Recording
from tinyasc.audio.windows import frame_powers, window_powers
from tinyasc.errors import InputError
from tinyasc.settings.features import FeatureSettings

PART_PREFIX = "part-"
_ARRAY_FRAMES_AT_ONCE = 1 << 14


class Source(NamedTuple):
    """Seconds `start` to `end` of a file."""

    path: str
    start: float
    end: float


class Facts(NamedTuple):
    """A clip has `length` frames. `digest` is a hash of those, `audio_id` of the decoded samples
    and `file_id` of the whole file. `top_band` is the highest band with any sound, or -1.
    `loudest_power` is the mean square of the loudest window, wherever it starts. For arrays,
    `condition.peak` is the range of the values.
    """

    length: int
    digest: int
    audio_id: int
    file_id: int
    top_band: int
    loudest_power: float
    condition: Condition


FACT_TYPES = {
    name: type_
    for name, type_ in (get_type_hints(Facts) | get_type_hints(Condition)).items()
    if type_ is not Condition
}
"""The columns of `Facts` and its `Condition`, side by side."""


def file_stamp(path: str) -> str:
    """Text that changes when the file does, even if its size and date are put back."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def file_id(path: str) -> int:
    """A hash of the bytes of a file."""
    return _file_id(path, file_stamp(path))


@lru_cache(64)
def _file_id(path: str, _stamp: str) -> int:
    with FileIO(path) as stream:
        hasher = xxhash.xxh3_64()
        while piece := stream.read(1 << 16):
            hasher.update(piece)
        return _int64(hasher.digest())


class _HashedRecording(Recording):
    """Also hashes the mono samples at the file's own rate, which no feature setting changes."""

    def native_blocks(self) -> Iterator[tuple[np.ndarray, int]]:
        hasher = xxhash.xxh3_64()
        for samples, rate in super().native_blocks():
            hasher.update(np.ascontiguousarray(samples).data)
            yield samples, rate
        self.audio_id = _int64(hasher.digest())


def extract_batch(
    sources: Sequence[Source], *, settings: FeatureSettings, folder: Path
) -> tuple[Path, list[Facts | str]]:
    """Write the clips' frames, one after another, into a new file in `folder`.

    Returns that file, and for each clip its facts or the reason that it is unreadable.
    """
    if not folder.is_dir():
        raise InputError(f"{folder}: a worker cannot see it; put TINYASC_CACHE on shared storage")
    write = _write_array if settings.source == "arrays" else _write_audio
    part = folder / f"{PART_PREFIX}{uuid.uuid4().hex}"
    outcomes: list[Facts | str] = []
    size = 0
    prefetch(source.path for source in sources)
    with part.open("wb", buffering=1 << 18) as stream:
        for source in sources:
            try:
                facts = write(source, settings, stream)
            except InputError as error:
                stream.truncate(stream.seek(size))
                outcomes.append(str(error))
            else:
                size += facts.length * settings.bands * 4
                outcomes.append(facts)
    return part, outcomes


def _write_audio(source: Source, settings: FeatureSettings, stream: BinaryIO) -> Facts:
    path, start, end = source
    recording = _HashedRecording(
        path, settings.sample_rate, start=start, end=end, fmax=settings.fmax
    )
    powers = []

    def measured() -> Iterator[np.ndarray]:
        for block in log_mel_blocks(recording, settings):
            powers.append(frame_powers(block, settings))
            yield block

    length, digest, loudest = _write_frames(measured(), stream)
    sounding = np.flatnonzero(loudest > math.log(3 * settings.floor))
    top_band = int(sounding[-1]) if len(sounding) else -1
    power = float(window_powers(np.concatenate(powers), settings).max())
    ids = (digest, recording.audio_id, file_id(path))
    return Facts(length, *ids, top_band, power, _checked_end(source, recording.condition))


def _write_array(source: Source, settings: FeatureSettings, stream: BinaryIO) -> Facts:
    frames = array_frames(source, settings)
    length, digest, _ = _write_frames(array_blocks(frames, settings), stream)
    # Settings change an array's frames only by filling up a short one.
    own = (
        digest
        if length == len(frames)
        else _int64(xxhash.xxh3_64(frames.astype("f4").tobytes()).digest())
    )
    ids = (digest, own, file_id(source.path))
    seconds, spread = (
        (len(frames) - 1) * settings.hop_seconds,
        float(frames.max()) - float(frames.min()),
    )
    condition = _checked_end(source, Condition(seconds=seconds, peak=spread))
    return Facts(length, *ids, settings.bands - 1, 0.0, condition)


def array_frames(source: Source, settings: FeatureSettings) -> np.ndarray:
    """A stretch of a .npy file, checked against `settings`, as a (frames, bands) view."""
    array = open_array(source.path)
    if len(array) != settings.bands:
        raise InputError(
            f"{source.path}: shape {array.shape} is not {settings.bands} bands by frames"
        )
    hop = settings.hop_seconds
    frames = array.T[round(source.start / hop) : round(min(source.end / hop + 1, array.shape[1]))]
    if not len(frames):
        raise InputError(f"{source.path}: no frames after {source.start:g} s")
    if not -1e30 < float(frames.min()) <= float(frames.max()) < 1e30:
        raise InputError(f"{source.path}: it has non-finite values (NaN or infinity)")
    return frames


def _checked_end(source: Source, condition: Condition) -> Condition:
    """`condition`, cut short also where the file ends before the clip does."""
    early = source.start + condition.seconds + 0.1 < source.end < math.inf
    return condition._replace(cut_short=condition.cut_short or early)


def open_array(path: str) -> np.ndarray:
    """Map a .npy file of (bands, frames). Pickled content is never loaded."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValueError, SyntaxError, tokenize.TokenError:
        raise InputError(f"{path}: damaged, or not a .npy array of numbers") from None
    if array.ndim != 2 or array.dtype.kind not in "fiu" or not array.size:
        raise InputError(f"{path}: {array.dtype} of shape {array.shape} is not bands by frames")
    return array


def array_blocks(frames: np.ndarray, settings: FeatureSettings) -> Iterator[np.ndarray]:
    """`frames` in float32 pieces, filled up to one window with their lowest value."""
    for first in range(0, len(frames), _ARRAY_FRAMES_AT_ONCE):
        yield np.ascontiguousarray(frames[first : first + _ARRAY_FRAMES_AT_ONCE], np.float32)
    if len(frames) < settings.frames:
        yield np.full((settings.frames - len(frames), settings.bands), frames.min(), np.float32)


def _write_frames(blocks: Iterator[np.ndarray], stream: BinaryIO) -> tuple[int, int, np.ndarray]:
    """Write (n, bands) blocks. Returns the number of frames, their hash and each band's peak."""
    hasher = xxhash.xxh3_64()
    length, loudest = 0, np.array(-np.inf)
    for block in blocks:
        stream.write(block.data)
        hasher.update(block.data)
        length += len(block)
        # The cut at a clip's two ends splashes into every band.
        loudest = np.maximum(loudest, block[2:-2].max(axis=0, initial=-np.inf))
    return length, _int64(hasher.digest()), loudest


def _int64(digest: bytes) -> int:
    return int.from_bytes(digest[:8], signed=True)
