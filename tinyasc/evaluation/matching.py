"""Alarms against annotations: which events were found, and which alarms are false."""

from dataclasses import dataclass

import numpy as np

from tinyasc.evaluation.alarms import repeated

TOLERANCE = 1.0
"""Seconds around an event in which an alarm is still its own: a window is about this long."""

STRETCH = np.dtype([("recording", int), ("start", float), ("end", float)])


@dataclass(frozen=True)
class Truth:
    """What is known of one class, in arrays of `STRETCH`, in recordings of `seconds`.

    It sounds in `events`, which are to be found, and in `excused`, which are not scored. It does
    not in `absent`. An alarm anywhere else counts for nothing.
    """

    seconds: np.ndarray
    events: np.ndarray
    excused: np.ndarray
    absent: np.ndarray


@dataclass(frozen=True)
class Matches:
    """`found` flags the true events. `false` is an array of `EVENT`, with long alarms in pieces.

    `repeats` counts the alarms on events that an earlier alarm had found.
    """

    found: np.ndarray
    false: np.ndarray
    repeats: int


def match(alarms: np.ndarray, truth: Truth) -> Matches:
    """Judge one class's `EVENT`s, which are in the order of their recordings and times."""
    fired, wanted = _on_one_axis(alarms, truth), _on_one_axis(truth.events, truth, TOLERANCE)
    # One class's alarms do not overlap, so their starts and their ends are both in order.
    firsts = np.searchsorted(fired[1], wanted[0], "right")
    found = firsts < np.searchsorted(fired[0], wanted[1])
    pieces = repeated(alarms)[0]
    spans = _on_one_axis(pieces, truth)
    false = _in_absence(spans.mean(axis=0), truth) & ~_touching(spans, _sounding(truth))
    repeats = _touching(fired, wanted).sum() - len(np.unique(firsts[found]))
    return Matches(found, pieces[false], int(repeats))


def absent_hours(truth: Truth) -> np.ndarray:
    """For each recording, the hours in which an alarm would be false."""
    sounding = _sounding(truth)
    edges = np.unique(np.hstack([sounding, _on_one_axis(truth.absent, truth)]))
    middles = (edges[:-1] + edges[1:]) / 2
    free = _in_absence(middles, truth) & ~_touching(np.stack([middles, middles]), sounding)
    recordings = np.searchsorted(_origins(truth), middles[free]) - 1
    return np.bincount(recordings, np.diff(edges)[free], len(truth.seconds)) / 3600


def _origins(truth: Truth) -> np.ndarray:
    """Where each recording starts if all are laid end to end, too far apart to touch."""
    room = np.ceil(truth.seconds + 3 * TOLERANCE)
    return room.cumsum() - room


def _on_one_axis(stretches: np.ndarray, truth: Truth, margin: float = 0.0) -> np.ndarray:
    """(2, n) starts and ends, cut to their recordings and then widened by `margin`."""
    recordings = stretches["recording"]
    times = np.minimum([stretches["start"], stretches["end"]], truth.seconds[recordings])
    return times + _origins(truth)[recordings] + [[-margin], [margin]]


def _sounding(truth: Truth) -> np.ndarray:
    return _on_one_axis(np.concatenate([truth.events, truth.excused]), truth, TOLERANCE)


def _in_absence(times: np.ndarray, truth: Truth) -> np.ndarray:
    # With a little width, a time on the border of two stretches is in both.
    return _touching(np.stack([times - 1e-6, times + 1e-6]), _on_one_axis(truth.absent, truth))


def _touching(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Which of `these` spans (2, n) overlap one of `those` (2, m)."""
    starts, ends = those[:, np.argsort(those[0])]
    reached = np.concatenate([[-np.inf], np.maximum.accumulate(ends)])
    return reached[np.searchsorted(starts, these[1])] > these[0]
