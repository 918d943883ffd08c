"""The windows of one recording, without computing again what they share."""

import numpy as np

from tinyasc.audio.windows import strip_levels
from tinyasc.decision.votes import Heard, hear, weigh
from tinyasc.inference.hops import History, Hops, SlidingNetwork
from tinyasc.inference.runtime import Runtime, dequantise, quantise
from tinyasc.settings.metadata import Metadata
from tinyasc.tflite.streaming import windows_of


class Follower:
    """Hears the windows of one recording, in order."""

    def __init__(self, runtime: Runtime, metadata: Metadata) -> None:
        self._runtime, self._metadata = runtime, metadata
        self._next: int | None = None
        self._history: History = []

    def hear(self, starts: np.ndarray, windows: np.ndarray) -> Heard:
        """For first frames (n,) and their log-mel windows (n, frames, bands)."""
        metadata, hop = self._metadata, self._metadata.features.stride
        first, last, (count, length, bands) = int(starts[0]), int(starts[-1]), windows.shape
        is_regular = last - first == (count - 1) * hop  # a last window may not be
        if not (is_regular and last >= length and (hops := self._hops(count))):
            return hear(windows, self._runtime.logits, metadata)
        frames = np.concatenate([windows[0], windows[1:, -hop:].reshape(-1, bands)])
        logits = self._logits(hops, frames, count, continues=first == self._next)
        self._next = last + hop
        return weigh(logits, strip_levels(frames, metadata.features), metadata)

    def _hops(self, coming: int) -> list[Hops]:
        runtime, windows = self._runtime, windows_of(self._metadata)
        if not (runtime.streams and windows):
            return []
        if windows not in runtime.sliding:
            runtime.sliding[windows] = SlidingNetwork(runtime.graph, windows)
        return runtime.sliding[windows].hops(coming)

    def _logits(
        self, graphs: list[Hops], frames: np.ndarray, count: int, *, continues: bool
    ) -> np.ndarray:
        features, first = self._metadata.features, graphs[0]
        stored = quantise(self._metadata.normalisation.apply(frames[None]), first.input)
        strip = stored.reshape(first.input.shape[0], len(frames), -1)
        earlier = 0
        if not continues:  # hops before the first window fill the history
            self._history, earlier = first.empty, (features.frames - 1) // features.stride
            strip = np.pad(strip, [(0, 0), (earlier * features.stride, 0), (0, 0)])
        results, done = [], 0
        for hops in graphs:
            while earlier + count - done >= hops.count:
                part = strip[:, done * features.stride :][:, : hops.input.shape[1]]
                result, self._history = hops.run(part, self._history)
                results.append(result)
                done += hops.count
        return dequantise(np.concatenate(results)[earlier:], first.output, np.float64)
