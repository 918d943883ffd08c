"""Drives a generated library's audio calls from Python, for benchmarks and tests."""

import ctypes
from collections.abc import Callable

import numpy as np

from tinyasc.audio.logmel import log_mel
from tinyasc.audio.windows import window_starts
from tinyasc.settings.metadata import Metadata
from tinyasc.targets.toolchains import load_host_library

_SIZES = """#include "net.h"
int stream_size(void) { return sizeof(net_stream); }
int workspace_size(void) { return sizeof(net_workspace); }
"""


def python_windows(pcm: np.ndarray, metadata: Metadata, hop: int | None = None) -> np.ndarray:
    """The log-mel windows (n, frames, bands) that Python makes of int16 samples."""
    features = metadata.features
    frames = log_mel(pcm.astype(np.float32) / 32768, features)
    starts = window_starts(len(frames), features.changed(stride=hop or features.stride))
    return frames[starts[:, None] + np.arange(features.frames)]


def address(array: np.ndarray) -> ctypes.c_void_p:
    return array.ctypes.data_as(ctypes.c_void_p)


class Listener:
    """The library named `net` in `files`, built for this computer."""

    def __init__(self, files: dict[str, str], metadata: Metadata) -> None:
        self.c = load_host_library(files | {"sizes.c": _SIZES})
        self.c.net_window.restype = ctypes.c_void_p
        self.metadata = metadata
        real = "i4" if "NET_INTEGER 1" in files["net.h"] else "f4"
        fields = [("start", "u8"), ("lost", "u4"), ("level_db", real), ("label", "i4")]
        scores = ("scores", real, (len(metadata.labels),))
        self.result_type = np.dtype([*fields, scores, ("flaws", "u4"), ("power", real)], align=True)
        self.event_type = np.dtype([("start", "u8"), ("label", "i4"), ("score", real)], align=True)
        self.one = 32768 if real == "i4" else 1
        self.stream = address(np.full(self.c.stream_size(), 0xC9, np.uint8))
        self.workspace = address(np.full(self.c.workspace_size(), 0xFF, np.uint8))

    def start(self, *, ring: int | None = None, hop: int | None = None) -> None:
        features = self.metadata.features
        self.ring = np.full(ring or 2 * features.window_length + 1, 12345, np.int16)
        self.inputs: list[np.ndarray] = []
        self.results: list[np.ndarray] = []
        size = ctypes.c_size_t(len(self.ring))
        if not self.c.net_stream_init(
            self.stream, address(self.ring), size, hop or features.stride
        ):
            raise ValueError("the library refuses this ring or hop")

    def push(self, pcm: np.ndarray, *, words: bool = False) -> int:
        push = self.c.net_push_words if words else self.c.net_push
        return push(self.stream, address(pcm), ctypes.c_size_t(len(pcm)))

    def drain(self) -> None:
        """Classify all that has been pushed, into `inputs` and `results`."""
        features = self.metadata.features
        shape = (
            (-1, features.bands)
            if self.metadata.normalisation.frames_first
            else (features.bands, -1)
        )
        while self.c.net_features(self.stream, self.workspace):
            stored = ctypes.string_at(
                self.c.net_window(self.stream), features.bands * features.frames
            )
            self.inputs.append(np.frombuffer(stored, np.int8).reshape(shape))
            result = np.zeros(1, self.result_type)
            self.c.net_classify(self.stream, self.workspace, address(result))
            self.results.append(result)

    def hear(
        self, pcm: np.ndarray, *, chunk: int = 1 << 30, words: bool = False, **start: int | None
    ) -> np.ndarray:
        """The results of a whole recording, as a record array. `words` are the microphone's."""
        self.start(**start)
        self._feed(pcm, self.drain, chunk, words)
        return np.concatenate(self.results)

    def detect(self, pcm: np.ndarray, *, chunk: int = 1 << 30, **start: int | None) -> np.ndarray:
        """A detector's events in a whole recording, as a record array."""
        self.start(**start)
        event, events = np.zeros(1, self.event_type), []

        def take() -> None:
            while self.c.net_detect(self.stream, self.workspace, address(event)):
                events.append(event[0].item())

        self._feed(pcm, take, chunk, False)
        return np.array(events, self.event_type)

    def _feed(self, pcm: np.ndarray, drain: Callable[[], None], chunk: int, words: bool) -> None:
        room = self.c.net_room_words if words else self.c.net_room
        while len(pcm):
            pcm = pcm[self.push(pcm[: min(chunk, room(self.stream))], words=words) :]
            drain()
        self.c.net_finish(self.stream)
        drain()
