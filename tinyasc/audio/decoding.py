"""Audio files to blocks of samples at their own rate: libsndfile where it is right, else FFmpeg."""

import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from io import FileIO

import numpy as np
import soundfile

from tinyasc.audio.blocks import BLOCK_FRAMES, SLACK_SECONDS, Decoder
from tinyasc.errors import InputError

_WAV = ("WAV", "WAVEX", "RF64")
_UNCOMPRESSED = ("PCM", "FLOAT", "DOUBLE", "ALAW", "ULAW")
_PROMISES_MORE = re.compile(r"(?:data|SSND|riff|Riff size|Data Size) *: (\d+) \(should be (\d+)\)")
_PIPED_SIZE = 0x7FFE0000  # from here up, sizes are what programs write into a pipe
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


def decode(path: str, start: float, end: float) -> Decoder:
    """Decode seconds `start` to `end` of a file. Errors give the cause but not the path."""
    status = os.stat(path)  # noqa: PTH116
    if not stat.S_ISREG(status.st_mode):
        raise InputError("not a regular file")
    if not status.st_size:
        raise InputError("no audio, the file is empty")
    with FileIO(path) as file:
        if sound := _open(file, path):
            with sound:
                if _knows_length(sound):
                    _require_true_length(sound, file, status.st_size)
                    return (yield from _blocks(sound, file, start, end))
    from tinyasc.audio import ffmpeg

    # A WAV file that was written into a pipe says that it is empty.
    piped = sound is not None and sound.format in _WAV
    # What libsndfile took for junk in an Ogg file is either a further stream or half a page.
    more_than = sound.frames / sound.samplerate if sound and sound.format == "OGG" else 0.0
    return (yield from ffmpeg.decode(path, start, end, ignore_length=piped, more_than=more_than))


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
        if sound := _open(file, path):
            with sound:
                if _knows_length(sound):
                    return sound.frames / sound.samplerate
    from tinyasc.audio import ffmpeg

    return ffmpeg.stated_seconds(path)


def _open(file: FileIO, path: str) -> _Sound | None:
    """None for what libsndfile cannot open, and for MP3, whose length it guesses.

    The sound shares its position with `file`.
    """
    if path.lower().endswith((".mp3", ".raw")):
        return None
    try:
        # libsndfile closes the descriptor that it is given, and can take none on Windows.
        sound = _Sound(file if os.name == "nt" else os.dup(file.fileno()))
    except soundfile.LibsndfileError:
        return None
    if sound.format == "MP3":
        sound.close()
        return None
    return sound


def _knows_length(sound: _Sound) -> bool:
    """Not so for a file that was written into a pipe, or for Ogg streams joined end to end."""
    joined = sound.format == "OGG" and "Junk after" in sound.extra_info
    return 0 < sound.frames < _UNKNOWN_FRAMES and not joined


def _is_uncompressed(sound: _Sound) -> bool:
    return sound.format in (*_WAV, "AIFF") and sound.subtype.startswith(_UNCOMPRESSED)


def _require_true_length(sound: _Sound, file: FileIO, size: int) -> None:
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


def _blocks(sound: _Sound, file: FileIO, start: float, end: float) -> Decoder:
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
    return position + slack < stop or (stop == sound.frames and _promises_more(sound.extra_info))


def _promises_more(log: str) -> bool:
    """Whether libsndfile's log of the header shows that the file's end is missing."""
    if sizes := _PROMISES_MORE.search(log):
        return int(sizes[2]) + 1 < int(sizes[1]) < _PIPED_SIZE
    return "lacks an end-of-stream" in log


def _read(sound: _Sound, shape: tuple[int, int]) -> np.ndarray:
    block = np.empty(shape, np.float32)
    return block[: sound.buffer_read_into(block, "float32")]


def _read_packed(file: FileIO, shape: tuple[int, int]) -> np.ndarray:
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
