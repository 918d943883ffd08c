"""A detector's rule, from windows' logits to events. The generated C does the same in integers.

Smoothing makes a `Track`, which no threshold affects, so `find_events` can try many on one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache

import numpy as np

from tinyasc.decision.votes import sigmoid
from tinyasc.settings.decision import MOST_SMOOTHING
from tinyasc.settings.metadata import Metadata

BARRED = -1.0
"""The score of a class that cannot fire in a window, whatever the threshold."""

EVENT = np.dtype(
    [(name, int) for name in ("recording", "label", "first", "last")]
    + [(name, float) for name in ("start", "end", "score")]
)
"""`label` is a class's index, `first` and `last` are rows of a track, and `score` is the peak."""

type ExactLogits = Callable[[int], np.ndarray]
"""From a window's number in its recording to the logits (classes,) that a device gets for it."""

_DOUBT = 0.6  # in logits: about four times what LiteRT's rounding moves one by
_APART = 1 << 40  # windows between joined recordings, which no pause bridges


@dataclass(frozen=True)
class Track:
    """A row for each window, and one more for a recording's last window alone.

    `scores` (n, classes) are smoothed. `starts` and `ends` (n,) are the seconds that a row stands
    for: one hop around the middle of the windows in its mean. `ticks` (n,) count the windows.
    """

    scores: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    ticks: np.ndarray


class Smoother:
    """Makes the track of one recording, piece by piece.

    `scores` are those of the latest piece with no class barred, and NaN for silence. A score near
    its threshold is taken from the `exact` logits, so that the events are those of a device.
    """

    def __init__(self, metadata: Metadata, exact: ExactLogits | None = None) -> None:
        self._exact = exact and lru_cache(maxsize=MOST_SMOOTHING)(exact)
        self._metadata, self._length = metadata, metadata.operating_point.smoothing
        self._recent = np.zeros((self._length, len(metadata.labels)))
        self._seen, self._last_silent, self._last_start = 0, -1, 0

    def add(self, starts: np.ndarray, logits: np.ndarray, silent: np.ndarray) -> Track:
        """For the next n > 0 windows: first frames (n,), logits (n, classes) and flags (n,)."""
        ticks = self._seen + np.arange(len(starts))
        last_silent = np.maximum.accumulate(np.where(silent, ticks, self._last_silent))
        counts = np.minimum(ticks - last_silent, self._length)  # silence starts the mean afresh
        held, sums = np.concatenate([self._recent, logits]), np.zeros(logits.shape)
        for age in range(self._length):
            sums += np.where(age < counts[:, None], held[self._length - age : len(held) - age], 0)
        self._recent, self._seen = held[-self._length :], self._seen + len(starts)
        self._last_silent, self._last_start = last_silent[-1], starts[-1]
        return self._track(starts, sums, counts, ticks)

    def finish(self, seconds: float) -> Track:
        """The last window alone, as a sound at the very end is in no other."""
        sounds = np.array([self._last_silent < self._seen - 1], int)
        start, tick = np.array([self._last_start]), np.array([self._seen])
        track = self._track(start, self._recent[-1:].copy(), sounds, tick)
        track.ends[:] = seconds
        return track

    def _track(
        self, starts: np.ndarray, sums: np.ndarray, counts: np.ndarray, ticks: np.ndarray
    ) -> Track:
        metadata, features = self._metadata, self._metadata.features
        if self._exact:
            for row in self._doubtful(sums, counts):
                end = min(int(ticks[row]) + 1, self._seen)
                sums[row] = sum(map(self._exact, range(end - counts[row], end)))
        self.scores = mean_score(sums, np.where(counts, counts, np.nan)[:, None])
        scores = self.scores.copy()
        if not metadata.multi_label:
            scores[np.arange(sums.shape[1]) != sums.argmax(axis=1)[:, None]] = BARRED
        if metadata.background is not None:
            scores[:, metadata.labels.index(metadata.background)] = BARRED
        scores[counts == 0] = BARRED
        first = starts + (features.frames - 1 - counts * features.stride) / 2
        begins = np.where(ticks == 0, 0, np.maximum(first, 0) * features.hop_seconds)
        ends = np.maximum(first + features.stride, 1) * features.hop_seconds
        return Track(scores, begins, ends, ticks)

    def _doubtful(self, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The rows in which another rounding could change what fires."""
        means = sums / np.maximum(counts, 1)[:, None]
        least = self._metadata.operating_point.thresholds
        could, must = (sigmoid(means + side) >= least for side in (_DOUBT, -_DOUBT))
        if not self._metadata.multi_label:
            leading = means >= means.max(axis=1, keepdims=True) - _DOUBT
            could, must = could & leading, must & (leading.sum(axis=1, keepdims=True) == 1)
        return np.flatnonzero((could & ~must).any(axis=1) & (counts > 0))


def mean_score(sums: np.ndarray, counts: np.ndarray | int) -> np.ndarray:
    """The score of `counts` logits that add up to `sums`. Sums of int8 logits are exact."""
    with np.errstate(invalid="ignore"):
        return sigmoid(sums / counts)


def least_sums(metadata: Metadata, scale: float) -> np.ndarray:
    """The thresholds for C, (classes, smoothing): the least sum of 1, 2, ... int8 logits that
    reaches each, in steps of `scale`. No sum reaches that of the background class."""
    point = metadata.operating_point
    sums = np.arange(-255 * point.smoothing, 255 * point.smoothing + 1)
    least = np.array(point.thresholds)
    least[[label == metadata.background for label in metadata.labels]] = np.inf
    counts = range(1, point.smoothing + 1)
    return sums[0] + np.array([mean_score(sums * scale, n).searchsorted(least) for n in counts]).T


def event_track(logits: np.ndarray, silent: np.ndarray, metadata: Metadata) -> Track:
    """The track of a recording's logits (n, classes) and silence flags (n,), one hop apart."""
    features, smoother = metadata.features, Smoother(metadata)
    starts = np.arange(len(logits)) * features.stride
    seconds = float(starts[-1]) * features.hop_seconds + features.window_seconds
    return chained([smoother.add(starts, logits, silent), smoother.finish(seconds)])


def joined_tracks(tracks: Sequence[Track]) -> Track:
    """Many recordings' tracks as one, in which an event's `recording` is the index in `tracks`."""
    return chained(
        [Track(t.scores, t.starts, t.ends, t.ticks + i * _APART) for i, t in enumerate(tracks)]
    )


def chained(tracks: Sequence[Track]) -> Track:
    """The pieces of one recording's track as one."""
    return Track(*(np.concatenate([getattr(t, f.name) for t in tracks]) for f in fields(Track)))


def pause_samples(metadata: Metadata) -> int:
    """For how many samples a class must stay below its threshold to end its event."""
    return max(1, round(metadata.operating_point.pause * metadata.features.sample_rate))


def _pause_windows(metadata: Metadata) -> int:
    return -(-pause_samples(metadata) // (metadata.features.stride * metadata.features.hop_length))


def find_events(
    track: Track,
    metadata: Metadata,
    thresholds: Sequence[float] | np.ndarray | float | None = None,
) -> np.ndarray:
    """An array of `EVENT` in the order of firing, for the file's thresholds or for these."""
    least = metadata.operating_point.thresholds if thresholds is None else thresholds
    labels, rows = np.nonzero((track.scores >= least).T)
    ticks, begins = track.ticks[rows], np.ones(len(rows) + 1, bool)
    begins[1:-1] = (labels[1:] != labels[:-1]) | (ticks[1:] - ticks[:-1] > _pause_windows(metadata))
    firsts, lasts = np.flatnonzero(begins[:-1]), np.flatnonzero(begins[1:])
    events = np.empty(len(firsts), EVENT)
    events["recording"], events["label"] = ticks[firsts] // _APART, labels[firsts]
    events["first"], events["last"] = rows[firsts], rows[lasts]
    events["start"], events["end"] = track.starts[rows[firsts]], track.ends[rows[lasts]]
    events["score"] = np.maximum.reduceat(track.scores[rows, labels], firsts)
    return events[np.argsort(events["first"], kind="stable")]


class OpenEvents:
    """`find_events` for a track that comes in pieces. Each open event is kept as one row."""

    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata
        none = np.empty(0, int)
        self.rows = Track(np.empty((0, len(metadata.labels))), none, none, none)

    def add(self, piece: Track, *, last: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The events that fire in `piece`, at its row `first`, and those that end, at `last`."""
        kept, track = len(self.rows.ticks), chained([self.rows, piece])
        events = find_events(track, self._metadata)
        ticks = track.ticks[events["last"]]
        ends = ticks + _pause_windows(self._metadata) - piece.ticks[0]
        over = (ends < len(piece.ticks)) | last
        events["first"] -= kept
        events["last"] = np.minimum(ends, len(piece.ticks) - 1)
        still = events[~over]
        scores = np.full((len(still), track.scores.shape[1]), BARRED)
        scores[np.arange(len(still)), still["label"]] = still["score"]
        self.rows = Track(scores, still["start"], still["end"], ticks[~over])
        return events[events["first"] >= 0], events[over]
