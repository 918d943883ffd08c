"""Windows to a timeline in constant memory: smoothed, then merged into segments or events."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from tinyasc.decision.answers import answers, scored_answer
from tinyasc.decision.events import ExactLogits, OpenEvents, Smoother, Track
from tinyasc.decision.votes import Heard
from tinyasc.results.predictions import Answer, Segment, Window
from tinyasc.settings.metadata import Metadata


def smooth(
    smoothed: np.ndarray | None, probabilities: np.ndarray | None, *, alpha: float
) -> np.ndarray | None:
    """The smoothed (classes,) probabilities after one more window, as in the generated C.

    None stands for silence, which starts the smoothing afresh, and for the start of a stream.
    """
    if smoothed is None or probabilities is None:
        return probabilities
    return smoothed + alpha * (probabilities - smoothed)


class Timeline:
    """All that the rule remembers from one window of a stream to the next."""

    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata
        self._smoothed: np.ndarray | None = None

    def add(self, starts: np.ndarray, heard: Heard) -> list[Window]:
        """The answers for the next n windows, whose first frames are `starts` (n,)."""
        rows, silent = heard.probabilities.copy(), heard.silent
        alpha = self._metadata.decision.alpha
        for row, quiet, probabilities in zip(rows, silent, heard.probabilities, strict=True):
            self._smoothed = smooth(self._smoothed, None if quiet else probabilities, alpha=alpha)
            row[:] = 0 if quiet else self._smoothed
        return self._windows(starts, answers(rows, silent, self._metadata, clip=False))

    def finish(self, seconds: float) -> list[Window]:
        """What is left to say when the stream ends after `seconds`."""
        return []

    def _windows(self, starts: np.ndarray, words: list[Answer]) -> list[Window]:
        features = self._metadata.features
        return [
            {"start": round(start, 3), "end": round(start + features.window_seconds, 3), **answer}
            for start, answer in zip((starts * features.hop_seconds).tolist(), words, strict=True)
        ]


class _DetectorTimeline(Timeline):
    """A window has a label while a class reaches its threshold."""

    def __init__(self, metadata: Metadata, exact: ExactLogits | None) -> None:
        super().__init__(metadata)
        self._smoother, self._open = Smoother(metadata, exact), OpenEvents(metadata)
        self._latest = np.empty(0, int)

    def add(self, starts: np.ndarray, heard: Heard) -> list[Window]:
        self._latest = starts[-1:]
        return self._judged(starts, self._smoother.add(starts, heard.logits, heard.silent))

    def finish(self, seconds: float) -> list[Window]:
        """The last window once more, unsmoothed. It ends every event."""
        starts, self._latest = self._latest, self._latest[:0]
        if not len(starts):
            return []
        return self._judged(starts, self._smoother.finish(seconds), last=True)

    def _judged(self, starts: np.ndarray, piece: Track, *, last: bool = False) -> list[Window]:
        metadata = self._metadata
        reached = piece.scores >= metadata.operating_point.thresholds
        rows = zip(self._smoother.scores.tolist(), reached.tolist(), strict=True)
        windows = self._windows(starts, [scored_answer(*row, metadata) for row in rows])
        for window in windows:
            window["fired"], window["ended"] = [], []
        fired, ended = self._open.add(piece, last=last)
        # What is known of an event when it fires, however many windows came at once.
        fired["end"] = piece.ends[fired["first"]]
        fired["score"] = piece.scores[fired["first"], fired["label"]]
        for row, event in zip(fired["first"], event_segments(fired, metadata), strict=True):
            windows[row]["fired"].append(event)
        for row, event in zip(ended["last"], event_segments(ended, metadata), strict=True):
            windows[row]["ended"].append(event)
        return windows


def start_timeline(metadata: Metadata, exact: ExactLogits | None = None) -> Timeline:
    return _DetectorTimeline(metadata, exact) if metadata.is_detector else Timeline(metadata)


def event_segments(events: np.ndarray, metadata: Metadata) -> list[Segment]:
    """An array of `EVENT` in words."""
    segments = []
    for index, start, end, score in events[["label", "start", "end", "score"]].tolist():
        label, start, end = metadata.labels[index], round(start, 3), round(end, 3)
        segment = Segment(start=start, end=end, label=label, status="labelled", confidence=score)
        segments.append(segment | {"labels": [label]} if metadata.multi_label else segment)
    return segments


def merged_segments(windows: Iterable[Window], duration: Callable[[], float]) -> Iterator[Segment]:
    """Join neighbours with the same answer. A segment comes as soon as the next one begins.

    Segments meet halfway between the centres of their windows, and the last ends at
    `duration()`. `confidence` is the mean over a segment's windows. A detector's windows name
    their own segments.
    """
    last, start, total, count = None, 0.0, 0.0, 0
    for window in windows:
        if "ended" in window:
            yield from window["ended"]
            continue
        if last is not None and _meaning(window) != _meaning(last):
            border = round((last["end"] + window["start"]) / 2, 3)
            yield _segment(last, start, border, total / count)
            start, total, count = border, 0.0, 0
        last, total, count = window, total + (window["confidence"] or 0), count + 1
    if last is not None:
        yield _segment(last, start, round(duration(), 3), total / count)


def _meaning(window: Window) -> tuple[str, set[str | None]]:
    return window["status"], set(window.get("labels", [window["label"]]))


def _segment(last: Window, start: float, end: float, confidence: float) -> Segment:
    label, status = last["label"], last["status"]
    mean = None if status == "silent" else confidence
    segment = Segment(start=start, end=end, label=label, status=status, confidence=mean)
    if "labels" in last:
        segment["labels"] = last["labels"]
    return segment
