"""Audio files to blocks of samples at their own rate: libsndfile where it is right, else FFmpeg."""

import math
import os
import re
import stat
import struct
from collections.abc import Generator, Hashable, Iterable
from contextlib import suppress
from functools import cached_property
from io import FileIO
from typing import IO, Any

import numpy as np
import soundfile

from tinyasc.errors import InputError

BLOCK_FRAMES = 1 << 16
SLACK_SECONDS = 0.1  # a whole compressed file may differ by a frame or two from its stated length
PIPED_SIZE = 0x7FFE0000  # from here up, sizes are what programs write into a pipe

type Block = tuple[np.ndarray, int]
"""Float32 samples (n, channels) and their rate in Hz."""

type Decoder = Generator[Block, None, bool]
"""Yields blocks, then returns whether the file holds less than its header promises."""

_WAV = ("WAV", "WAVEX", "RF64")
_UNCOMPRESSED = ("PCM", "FLOAT", "DOUBLE", "ALAW", "ULAW")
# Where a file that starts with these bytes states its own size.
_SIZE_FIELDS = {b"RIFF": "<4xI", b"RIFX": ">4xI", b"FORM": ">4xI", b".snd": ">8xI"}
_SIZE_FIELDS |= {b"RF64": "<20xQ", b"riff": "<16xQ"}
_OGG_PAGE = struct.Struct("<5xB8xI8xB")  # flags, stream, number of segments
_LONGEST_OGG_PAGE = 1 << 16
_UNKNOWN_FRAMES = 1 << 62
_PREFETCH_BYTES = 1 << 18
_TAG_BYTES = 256  # so much may follow the audio without being taken for more of it
_PADDING_BYTES = 1 << 15  # recorders fill the last cluster of a card with zeros


class _Sound(soundfile.SoundFile):
    # soundfile searches its tables for these at each use, which shows on one-second files.
    format = cached_property(soundfile.SoundFile.format.fget)
    subtype = cached_property(soundfile.SoundFile.subtype.fget)

    def seekable(self) -> bool:
        """Otherwise soundfile seeks after every read, which restarts compressed decoders."""
        return False


def decode_path(path: str, start: float, end: float) -> Decoder:
    """Decode seconds `start` to `end` of a file. Errors give the cause but not the path."""
    status = os.stat(path)  # noqa: PTH116
    if not stat.S_ISREG(status.st_mode):
        raise InputError("not a regular file")
    key = (path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    with FileIO(path) as file:
        return (yield from decode(file, path, start, end, key=key))


def decode(
    file: IO[bytes], name: str, start: float, end: float, *, key: Hashable = None
) -> Decoder:
    """As `decode_path`, from the first byte of an open file that can seek."""
    if not (size := file.seek(0, os.SEEK_END)):
        raise InputError("no audio, the file is empty")
    lacks_end, joined = _ending(file, size)
    if sound := _open(file, name):
        with sound:
            if 0 < sound.frames < _UNKNOWN_FRAMES and not joined:
                _require_true_length(sound, file, size)
                short = yield from _blocks(sound, file, start, end)
                return short or (lacks_end and end * sound.samplerate >= sound.frames)
    from tinyasc.audio import ffmpeg

    # A WAV file that was written into a pipe says that it is empty.
    piped = sound is not None and sound.format in _WAV
    short = yield from ffmpeg.decode(file, name, start, end, key=key, ignore_length=piped)
    return short or (lacks_end and end == math.inf)


def float_block(samples: np.ndarray, *, copy: bool = True) -> np.ndarray:
    """Samples (n,) or (n, channels) as float32 (n, channels), with 1 for full scale."""
    block = samples.reshape(len(samples), -1).astype(np.float32, order="C", copy=copy)
    if samples.dtype.kind == "u":
        block -= 128
    if samples.dtype.kind != "f":
        block *= np.float32(2 / 256**samples.itemsize)
    return block


def prefetch(paths: Iterable[str]) -> None:
    """Have the disk read the start of each file while the ones before it are worked on."""
    for path in paths if hasattr(os, "posix_fadvise") else ():
        with suppress(OSError, ValueError):  # `decode` names the cause
            if stat.S_ISREG(os.stat(path).st_mode):  # noqa: PTH116
                with FileIO(path) as file:
                    os.posix_fadvise(file.fileno(), 0, _PREFETCH_BYTES, os.POSIX_FADV_WILLNEED)


def stated_seconds(path: str) -> float:
    """A file's length by its header, without decoding it; 0 if it cannot be told."""
    with suppress(OSError), FileIO(path) as file:
        _, joined = _ending(file, file.seek(0, os.SEEK_END))
        if sound := _open(file, path):
            with sound:
                if 0 < sound.frames < _UNKNOWN_FRAMES and not joined:
                    return sound.frames / sound.samplerate
        from tinyasc.audio import ffmpeg

        return ffmpeg.stated_seconds(file, path)
    return 0.0


def _ending(file: IO[bytes], size: int) -> tuple[bool, bool]:
    """Whether a file lacks its end, and whether it is several Ogg streams joined.

    No decoder has a call for either: they give the audio of the first stream as if it were all.
    """
    file.seek(0)
    head = file.read(_OGG_PAGE.size + 1).ljust(_OGG_PAGE.size + 1)
    if field := _SIZE_FIELDS.get(head[:4]):
        return size + _TAG_BYTES < struct.unpack_from(field, head)[0] < PIPED_SIZE, False
    if head[:4] != b"OggS":
        return False, False
    file.seek(max(0, size - _LONGEST_OGG_PAGE))
    tail = file.read()
    page = tail[max(0, tail.rfind(b"OggS\0")) :]
    if len(page) <= _OGG_PAGE.size:
        return True, False
    flags, stream, segments = _OGG_PAGE.unpack_from(page)
    body = _OGG_PAGE.size + segments
    whole = flags & 4 and len(page) >= body + sum(page[_OGG_PAGE.size : body])
    return not whole, stream != _OGG_PAGE.unpack_from(head)[1]


def _open(file: IO[bytes], name: str) -> _Sound | None:
    """None for what libsndfile cannot open, and for MP3, whose length it guesses.

    The sound shares its position with `file`.
    """
    if name.lower().endswith((".mp3", ".raw")):
        return None
    file.seek(0)
    try:
        # libsndfile closes the descriptor that it is given, and can take none on Windows.
        sound = _Sound(os.dup(file.fileno()) if type(file) is FileIO and os.name != "nt" else file)
    except soundfile.LibsndfileError:
        return None
    if sound.format == "MP3":
        sound.close()
        return None
    return sound


def _is_uncompressed(sound: _Sound) -> bool:
    return sound.format in (*_WAV, "AIFF") and sound.subtype.startswith(_UNCOMPRESSED)


def _require_true_length(sound: _Sound, file: IO[bytes], size: int) -> None:
    """A recorder that loses power leaves a stale length, and every decoder stops there unawares.

    So what follows the declared audio must be a tag, another chunk or padding.
    """
    if not _is_uncompressed(sound):
        return
    sound.seek(sound.frames)
    if (left := size - file.tell()) <= _TAG_BYTES:
        return
    tail = file.read(_PADDING_BYTES)
    chunk = re.match(rb"\0?[\w ]{4}(.{4})", tail, re.S)
    is_chunk = chunk and min(int.from_bytes(chunk[1]), int.from_bytes(chunk[1], "little")) < left
    is_padding = tail.count(0) == left
    if not (is_chunk or is_padding or re.match(rb"\0?(ID3|TAG|APETAGEX)", tail)):
        raise InputError(
            f"the header's length is wrong, {left:,} bytes follow the audio that it declares; "
            "for WAV, `ffmpeg -ignore_length 1 -i FILE fixed.wav` recovers them"
        )


def _blocks(sound: _Sound, file: IO[bytes], start: float, end: float) -> Decoder:
    rate, plain = sound.samplerate, _is_uncompressed(sound)
    packed = sound.subtype == "PCM_24" and sound.format in _WAV and sound.endian != "BIG"
    position, stop = (round(min(seconds * rate, sound.frames)) for seconds in (start, end))
    try:
        if position < stop and (position or plain):
            sound.seek(position)
        while position < stop:
            shape = (min(BLOCK_FRAMES, stop - position), sound.channels)
            block = _read_packed(file, shape) if packed else _read(sound, shape)
            if not len(block):
                break
            position += len(block)
            yield block, rate
    except soundfile.LibsndfileError as error:
        raise InputError(f"damaged ({error.error_string.removeprefix('Error : ')})") from None
    if position < stop and sound.format == "FLAC":
        raise InputError("damaged (it ends before its stated length)")
    # Ogg states its length by a clock, which skips a little where a file was joined or edited.
    slack = SLACK_SECONDS * rate if sound.format == "OGG" else 0
    return position + slack < stop


def _read(sound: _Sound, shape: tuple[int, int]) -> np.ndarray:
    if sound.subtype == "PCM_16":  # NumPy converts them in a third of libsndfile's time
        words = np.empty(shape, np.int16)
        return words[: sound.buffer_read_into(words, "int16")] * np.float32(2**-15)
    block = np.empty(shape, np.float32)
    return block[: sound.buffer_read_into(block, "float32")]


def _read_packed(file: Any, shape: tuple[int, int]) -> np.ndarray:
    """24-bit samples from where libsndfile has put the file. Its own loop over them takes as long
    as all of the log-mel.
    """
    frames, channels = shape
    raw = np.empty(1 + 3 * frames * channels, np.uint8)
    frames = (file.readinto(raw[1:].data) or 0) // (3 * channels)
    words = np.ndarray(frames * channels, "<i4", raw, strides=(3,)).copy()
    words >>= 8
    samples = words.astype(np.float32)
    samples *= np.float32(2**-23)
    return samples.reshape(frames, channels)
