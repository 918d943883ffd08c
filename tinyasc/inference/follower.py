"""The windows of one recording, without computing again what they share."""

from collections import deque

import numpy as np

from tinyasc.audio.windows import strip_levels
from tinyasc.decision.events import ExactLogits
from tinyasc.decision.votes import ClipVotes, Heard, hear, weigh
from tinyasc.inference.hops import History, Hops, SlidingNetwork
from tinyasc.inference.runtime import Runtime, dequantise, quantise
from tinyasc.settings.decision import MOST_SMOOTHING
from tinyasc.settings.metadata import Metadata
from tinyasc.tflite.streaming import windows_of


class Follower:
    """Hears the windows of one recording, in order, and counts them in `votes`."""

    def __init__(
        self, runtime: Runtime, metadata: Metadata, votes: ClipVotes | None = None
    ) -> None:
        self._runtime, self._metadata, self._votes = runtime, metadata, votes
        self._seen, self._latest = 0, deque[tuple[int, np.ndarray]]()
        self._next: int | None = None
        self._history: History = []

    def hear(self, starts: np.ndarray, windows: np.ndarray) -> Heard:
        """For first frames (n,) and their log-mel windows (n, frames, bands)."""
        while self._latest and self._latest[0][0] < self._seen - MOST_SMOOTHING:
            self._latest.popleft()
        self._seen += len(starts)
        self._latest.append((self._seen - 1, windows))
        heard = self._hear(starts, windows)
        if self._votes:
            self._votes.add(0, heard)
        return heard

    @property
    def exact(self) -> ExactLogits | None:
        """None where the runtime rounds as a device does."""
        return self._exact if self._runtime.is_litert else None

    def _exact(self, number: int) -> np.ndarray:
        """A device's logits for a window of the latest call, or one of the few before it."""
        window = next(each[number - last - 1] for last, each in self._latest if number <= last)
        return self._runtime.reference.logits(self._metadata.normalisation.apply(window[None]))[0]

    def _hear(self, starts: np.ndarray, windows: np.ndarray) -> Heard:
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
