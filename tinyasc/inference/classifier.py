"""`Classifier`: a .tflite file, loaded once, for recordings and streams."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from tinyasc.audio.condition import notes
from tinyasc.audio.recordings import Audio, Samples
from tinyasc.audio.windows import Windows, WindowStream
from tinyasc.decision.answers import answers
from tinyasc.decision.events import Smoother, Track, chained, find_events
from tinyasc.decision.timeline import event_segments, merged_segments, start_timeline
from tinyasc.decision.votes import ClipVotes, Heard, hear
from tinyasc.errors import InputError
from tinyasc.inference.follower import Follower
from tinyasc.inference.runtime import Runtime, load_runtime
from tinyasc.inference.sources import WINDOWS_AT_ONCE, Source
from tinyasc.results.predictions import Prediction, Unreadable, Window
from tinyasc.settings.metadata import Metadata
from tinyasc.settings.microphone import Microphone
from tinyasc.settings.overrides import Overrides
from tinyasc.tflite.graph import Graph
from tinyasc.tflite.metadata import read_metadata
from tinyasc.tflite.reader import BUNDLED, parse_graph, read_graph

BUNDLED_MODEL = BUNDLED / "everyday.tflite"


class Classifier:
    """A .tflite file with labels, by default the bundled model of everyday sounds.

    Threads may share it. `runtime` is "litert", "tflm" or "compiled". `hop` (seconds between
    windows), `threshold` (the probability that a label needs) and `alpha` (a new window's share in
    the smoothing) override the file's. So do a detector's `smoothing` (windows), `pause` (seconds)
    and `false_alarms` (an hour). With `mic`, as `compile` takes it, audio goes through that board's
    microphone chain.
    """

    def __init__(
        self,
        model: str | Path | None = None,
        *,
        runtime: str = "litert",
        hop: float | None = None,
        threshold: float | None = None,
        alpha: float | None = None,
        smoothing: int | None = None,
        pause: float | None = None,
        false_alarms: float | None = None,
        mic: Microphone | str | None = None,
    ) -> None:
        self.mic = None if mic is None else Microphone.given(mic)
        overrides = Overrides.parse(
            {"hop": hop, "threshold": threshold, "alpha": alpha}
            | {"smoothing": smoothing, "pause": pause, "false_alarms": false_alarms}
        )
        self.graph = read_graph(BUNDLED_MODEL if model is None else model)
        self.metadata = overrides.applied(read_metadata(self.graph))
        self.runtime = load_runtime(self.graph, runtime, trusted=model is None)
        self._runtime_name = runtime

    @property
    def labels(self) -> list[str]:
        return list(self.metadata.labels)

    @property
    def sample_rate(self) -> int:
        """The model's rate in Hz. Audio at another is resampled."""
        return self.metadata.features.sample_rate

    def predict(
        self, audio: Audio, sample_rate: int | None = None, *, timeline: bool = False
    ) -> Prediction:
        """Label a path, a binary file object, or an array at `sample_rate` (default: the model's).

        An array is (n,), (n, channels) or (channels, n): floats in -1..1, or integers that use
        their type's whole range. `timeline` adds `segments`, which are a detector's events.
        """
        return self._predict(
            Source(audio, self.metadata.features, rate=sample_rate, mic=self.mic), timeline
        )

    def stream(self, sample_rate: int | None = None) -> Stream:
        """Start a stream of audio at `sample_rate` (default: the model's)."""
        return Stream(self, sample_rate)

    def hear(self, windows: np.ndarray) -> Heard:
        """Classify and weigh log-mel windows (n, frames, bands)."""
        return hear(windows, self.runtime.logits, self.metadata)

    def track(self, audio: Audio, sample_rate: int | None = None) -> Track:
        """A detector's scores for `audio`, as `predict` takes it. The last row ends with it."""
        return self._track(Source(audio, self.metadata.features, rate=sample_rate, mic=self.mic))

    def _track(self, source: Source, votes: ClipVotes | None = None) -> Track:
        follower = Follower(self.runtime, self.metadata, votes)
        smoother, pieces = Smoother(self.metadata, follower.exact), []
        for starts, windows in source.windows():
            heard = follower.hear(starts, windows)
            pieces.append(smoother.add(starts, heard.logits, heard.silent))
        return chained([*pieces, smoother.finish(source.seconds)])

    def changed(self, **metadata: Any) -> Self:
        """The same network with other fields of its metadata, such as `decision`."""
        other = copy.copy(self)
        other.metadata = self.metadata.changed(**metadata)
        return other

    def predict_sources(
        self, sources: Sequence[Source], *, timeline: bool = False
    ) -> list[Prediction | Unreadable]:
        """For each source, its answer or why it has none."""
        votes = ClipVotes(len(sources), self.metadata)
        done: dict[int, Prediction | Unreadable] = {}
        owners: list[int] = []
        waiting: list[np.ndarray] = []

        def count_waiting() -> None:
            if waiting:
                votes.add(np.array(owners), self.hear(np.concatenate(waiting)))
            owners.clear()
            waiting.clear()

        # Short files are classified several at a time, as a call costs more than a window.
        for index, source in enumerate(sources):
            try:
                if timeline:
                    done[index] = self._predict(source, timeline)
                    continue
                for _, windows in source.windows():
                    owners += [index] * len(windows)
                    waiting.append(windows)
                    if len(owners) >= WINDOWS_AT_ONCE:
                        count_waiting()
            except InputError as error:
                done[index] = Unreadable(file=source.name, error=str(error))
        count_waiting()
        return [done.get(i, result) for i, result in enumerate(self._results(sources, votes))]

    def follow(self, source: Source, votes: ClipVotes | None = None) -> Iterator[Window]:
        """The smoothed answers of a source's windows, which are also counted in `votes`."""
        follower = Follower(self.runtime, self.metadata, votes)
        timeline = start_timeline(self.metadata, follower.exact)
        for starts, windows in source.windows():
            yield from timeline.add(starts, follower.hear(starts, windows))
        yield from timeline.finish(source.seconds)

    def _predict(self, source: Source, timeline: bool) -> Prediction:
        if not timeline:
            return self._results([source], self._whole(source.windows()))[0]
        votes = ClipVotes(1, metadata := self.metadata)
        if metadata.is_detector:
            segments = event_segments(find_events(self._track(source, votes), metadata), metadata)
        else:
            segments = list(merged_segments(self.follow(source, votes), lambda: source.seconds))
        return self._results([source], votes)[0] | {"segments": segments}

    def _whole(self, batches: Iterable[Windows]) -> ClipVotes | Heard:
        if isinstance(batches, list):  # a clip of one window, which needs no vote
            return self.hear(batches[0][1])
        follower = Follower(self.runtime, self.metadata, votes := ClipVotes(1, self.metadata))
        for batch in batches:
            follower.hear(*batch)
        return votes

    def _results(self, sources: Sequence[Source], votes: ClipVotes | Heard) -> list[Prediction]:
        words = answers(votes.probabilities, votes.silent, self.metadata, clip=True)
        return [
            {"file": source.name, "seconds": source.seconds, "notes": source.notes, **answer}
            for source, answer in zip(sources, words, strict=True)
        ]

    def __getstate__(self) -> tuple[bytes, str, str, Metadata, Microphone | None]:
        return self.graph.content, self.graph.name, self._runtime_name, self.metadata, self.mic

    def __setstate__(self, state: tuple[bytes, str, str, Metadata, Microphone | None]) -> None:
        content, name, self._runtime_name, self.metadata, self.mic = state
        self.graph, self.runtime = _reopened(content, name, self._runtime_name)


class Stream:
    """Audio that arrives in chunks. Each stream has a state of its own, and one thread feeds it."""

    def __init__(self, classifier: Classifier, sample_rate: int | None) -> None:
        if classifier.metadata.features.source == "arrays":
            raise InputError("the model was trained on .npy arrays, so it cannot listen to audio")
        self._classifier = classifier
        self._follower = Follower(classifier.runtime, classifier.metadata)
        self._timeline = start_timeline(classifier.metadata, self._follower.exact)
        self._windows = WindowStream(
            classifier.metadata.features, rate=sample_rate, mic=classifier.mic
        )

    def push(self, chunk: Samples) -> list[Window]:
        """Add an array of any length; returns the smoothed answer of each window that it ends."""
        return self._answers(*self._windows.push(chunk))

    def finish(self) -> list[Window]:
        """End the stream; returns the windows that were waiting for more sound."""
        return self._answers(*self._windows.finish()) + self._timeline.finish(self.seconds)

    def follow(self, chunks: Iterable[Samples]) -> Iterator[Window]:
        """`push` each of `chunks`, then `finish`; yields each window as soon as it is known."""
        for chunk in chunks:
            yield from self.push(chunk)
        yield from self.finish()

    @property
    def seconds(self) -> float:
        return self._windows.condition.seconds

    @property
    def notes(self) -> list[str]:
        """Doubts about the sound so far, such as clipping."""
        return notes(self._windows.condition, self._classifier.metadata.features)

    def _answers(self, starts: np.ndarray, windows: np.ndarray) -> list[Window]:
        if not len(starts):
            return []
        return self._timeline.add(starts, self._follower.hear(starts, windows))


@lru_cache(maxsize=1)
def _reopened(content: bytes, name: str, runtime: str) -> tuple[Graph, Runtime]:
    """An interpreter cannot be pickled, so a worker process opens its own, once."""
    graph = parse_graph(content, name)
    return graph, load_runtime(graph, runtime, trusted=True)
