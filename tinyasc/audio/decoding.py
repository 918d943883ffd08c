"""Audio files to blocks of samples at their own rate: libsndfile where it is right, else FFmpeg."""

import os
import re
import stat
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
import soundfile

from tinyasc.errors import InputError

BLOCK_FRAMES = 1 << 16
Block = tuple[np.ndarray, int]
"""Float32 samples (n, channels) and their rate in Hz."""
Decoder = Generator[Block, None, bool]
"""Yields blocks, then returns whether the file holds less than its header promises."""

# Playlists are left out: they would make FFmpeg open other files and addresses.
_CONTAINERS = "aac,ac3,aiff,amr,ape,asf,au,avi,caf,flac,matroska,mov,mp3,mpegts,ogg,w64,wav,wv"
_LOST_ITS_WAY = re.compile(r"(?:Unknown chunk|Have 0) marker.* at position (\w+)")
_PROMISES_MORE = re.compile(r"^ *(?:data|SSND|Data Size) *: (\d+) \(should be (\d+)\)", re.M)
_UNKNOWN_LENGTH = 0x7FFF0000  # from here up, sizes are what programs write into a pipe
_TAG_BYTES = 256  # so much may follow the audio without being taken for more of it
_SEEK_MARGIN_SECONDS = 0.5  # lossy decoders need earlier packets to settle


def decode(path: str, start: float, end: float) -> Decoder:
    """Decode seconds `start` to `end` of a file. Errors give the cause but not the path."""
    status = os.stat(path)  # noqa: PTH116
    if not stat.S_ISREG(status.st_mode):
        raise InputError("not a regular file")
    if not status.st_size:
        raise InputError("no audio, the file is empty")
    if sound := _open_with_libsndfile(path):
        with sound:
            if sound.frames:
                return (yield from _libsndfile_blocks(sound, status.st_size, start, end))
    # A WAV file that was written into a pipe says that it is empty.
    return (yield from _ffmpeg_blocks(path, start, end, ignore_length=sound is not None))


def _open_with_libsndfile(path: str) -> soundfile.SoundFile | None:
    """None for what it cannot open, and for MP3, whose length it guesses."""
    if path.lower().endswith((".mp3", ".raw")):
        return None
    try:
        sound = soundfile.SoundFile(path if os.name == "nt" else os.fsencode(path))
    except soundfile.LibsndfileError:
        return None
    if sound.format == "MP3":
        sound.close()
        return None
    return sound


def _libsndfile_blocks(sound: soundfile.SoundFile, size: int, start: float, end: float) -> Decoder:
    log, rate = sound.extra_info, sound.samplerate
    if (lost := _LOST_ITS_WAY.search(log)) and size - int(lost[1], 0) > _TAG_BYTES:
        raise InputError(
            f"the header's length is wrong, {size - int(lost[1], 0):,} bytes follow the audio "
            "that it declares; `ffmpeg -ignore_length 1 -i FILE fixed.wav` recovers them"
        )
    position = min(round(start * rate), sound.frames)
    stop = round(min(end * rate, sound.frames))
    try:
        if 0 < position < stop:
            sound.seek(position)
        while position < stop:
            block = np.empty((min(BLOCK_FRAMES, stop - position), sound.channels), np.float32)
            if not (count := sound.buffer_read_into(block, "float32")):
                return True
            position += count
            yield block[:count], rate
    except soundfile.LibsndfileError as error:
        raise InputError(f"damaged ({error.error_string.removeprefix('Error : ')})") from None
    promise = _PROMISES_MORE.search(log)
    cut = promise is not None and int(promise[2]) + 1 < int(promise[1]) < _UNKNOWN_LENGTH
    return cut and stop == sound.frames


def _open_with_ffmpeg(path: str, *, ignore_length: bool = False) -> Any:
    import av

    options = {"protocol_whitelist": "file", "format_whitelist": _CONTAINERS}
    if ignore_length:
        options["ignore_length"] = "1"
    return av.open(f"file:{path}", container_options=options, metadata_errors="ignore")


def _ffmpeg_blocks(path: str, start: float, end: float, *, ignore_length: bool) -> Decoder:
    import av

    try:
        with _open_with_ffmpeg(path, ignore_length=ignore_length) as media:
            if not media.streams.audio:
                raise InputError("no audio in it")
            return (yield from _stream_blocks(media, media.streams.audio[0], start, end))
    except OSError:
        raise
    except av.FFmpegError as error:
        raise InputError(f"damaged, or not audio ({error.strerror})") from None


def _stream_blocks(media: Any, stream: Any, start: float, end: float) -> Decoder:
    promised = _promised_seconds(media, stream)
    if "mp4" in media.format.name and promised:
        end = min(end, promised)  # AAC fills up its last frame
    origin = float((stream.start_time or 0) * stream.time_base)
    seeking = start > 2 * _SEEK_MARGIN_SECONDS
    if seeking:
        media.seek(int((origin + start - _SEEK_MARGIN_SECONDS) / stream.time_base), stream=stream)
    position, rate = None, 1
    for frame in _float_frames(media, stream):
        rate = frame.sample_rate
        if position is None:
            position = round((frame.time - origin) * rate) if seeking else 0
        samples = frame.to_ndarray().reshape(frame.samples, -1)
        stop = round(min(end * rate, position + len(samples))) - position
        if len(wanted := samples[max(0, round(start * rate) - position) : max(0, stop)]):
            yield wanted, rate
        position += len(samples)
        if position >= end * rate:
            return False
    return (position or 0) / rate < promised - 0.1


def _promised_seconds(media: Any, stream: Any) -> float:
    """The length that the file states, or 0 where FFmpeg only guesses it from the bit rate."""
    name = media.format.name
    stated = "mp4" in name or (name == "mp3" and stream.start_time)
    return float(stream.duration * stream.time_base) if stated and stream.duration else 0.0


def _float_frames(media: Any, stream: Any) -> Iterator[Any]:
    import av

    converter = av.AudioResampler("flt", frame_size=BLOCK_FRAMES)
    for frame in media.decode(stream):
        try:
            yield from converter.resample(frame)
        except ValueError:
            raise InputError("its sample rate or channels change part of the way in") from None
    yield from converter.resample(None)


def stated_seconds(path: str) -> float:
    """A file's length by its header, without decoding it; 0 if it cannot be told."""
    if sound := _open_with_libsndfile(path):
        with sound:
            return sound.frames / sound.samplerate
    import av

    try:
        with _open_with_ffmpeg(path) as media:
            return (media.duration or 0) / av.time_base
    except av.FFmpegError:
        return 0.0
