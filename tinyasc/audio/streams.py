"""Audio from a pipe, decoded as it arrives."""

import io
import logging
from collections.abc import Iterator
from typing import Any

from tinyasc.audio.decoding import Block
from tinyasc.audio.recordings import Recording, pcm_blocks
from tinyasc.errors import InputError

logger = logging.getLogger(__name__)

# What recorders and `cat` put first, and FFmpeg's name for it. Anything else is raw PCM.
_CONTAINERS = {
    b"RIFF": "wav", b"RF64": "wav", b"riff": "w64", b"fLaC": "flac", b"OggS": "ogg",
    b"FORM": "aiff", b".snd": "au", b"caff": "caf", b"\x1aE\xdf\xa3": "matroska",
    b"ID3\x03": "mp3", b"ID3\x04": "mp3",
}  # fmt: skip
_HEAD_BYTES = 8
# FFmpeg would otherwise hold back seconds of sound to study it.
_NO_PROBING = {"probesize": "32", "analyzeduration": "1"}


class Stream(Recording):
    """A `Recording` that comes through `pipe`, and ends with it or at Ctrl-C.

    A header, such as `arecord` sends, gives the format. Without one, the bytes are little-endian
    16-bit PCM with `channels` channels at `rate`, which defaults to `sample_rate`.
    """

    def __init__(
        self, pipe: Any, sample_rate: int, *, rate: int | None = None, channels: int = 1
    ) -> None:
        super().__init__("standard input", sample_rate)
        self._pipe, self._rate, self._channels = pipe, rate, channels

    def _decoded(self) -> Iterator[Block]:
        head = self._pipe.read(_HEAD_BYTES)
        whole = _Rewound(head, self._pipe)
        if head[4:] == b"ftyp":
            raise InputError("MP4 cannot be read from a pipe; name the file")
        if container := _CONTAINERS.get(head[:4]):
            yield from _container_blocks(whole, container)
            return
        rate = self._rate or self.sample_rate
        if head and self._rate is None:
            logger.info("Reading raw 16-bit PCM at the model's %d Hz; --rate says otherwise.", rate)
        pcm = io.BufferedReader(whole)
        for mono in pcm_blocks(pcm, rate, stream_rate=rate, channels=self._channels):
            yield mono[:, None], rate


class _Rewound(io.RawIOBase):
    """A pipe with the bytes that were taken from it put back. A read gives what has arrived."""

    def __init__(self, head: bytes, pipe: Any) -> None:
        self._head, self._pipe = io.BytesIO(head), pipe

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._head.read(len(buffer)) or self._pipe.read1(len(buffer))
        except KeyboardInterrupt:
            data, self._pipe = b"", io.BytesIO()
        buffer[: len(data)] = data
        return len(data)


def _container_blocks(pipe: _Rewound, container: str) -> Iterator[Block]:
    import av

    try:
        with av.open(
            pipe, "r", format=container, container_options=_NO_PROBING, metadata_errors="ignore"
        ) as media:
            if not media.streams.audio:
                raise InputError("no audio in it")
            converter = av.AudioResampler("flt")
            for decoded in media.decode(audio=0):
                for frame in converter.resample(decoded):
                    yield frame.to_ndarray().reshape(frame.samples, -1), frame.sample_rate
    except (av.FFmpegError, ValueError) as error:
        raise InputError(f"damaged, or not audio ({getattr(error, 'strerror', error)})") from None
