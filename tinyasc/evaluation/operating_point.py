"""Setting a detector's thresholds for a rate of false alarms, on negatives that it did not learn.

An hour of negatives has about one alarm at the usual rate, too few to count. So the curve goes
through the 30 highest peaks, and on from there as an exponential tail.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logit

from tinyasc.decision.events import event_track, find_events
from tinyasc.decision.votes import LogitsOf, hear, sigmoid
from tinyasc.feature_cache.feature_set import FeatureSet
from tinyasc.progress import progress_bar
from tinyasc.settings.decision import OperatingPoint
from tinyasc.settings.metadata import Metadata

RATES = (0.1, 0.2, 0.5, 1.0, 2.0, 3.0, 5.0, 10.0, 20.0, 50.0, 100.0)
UNMEASURED_LOGIT = 4.0
FEWEST_HOURS = 2 / 60
_ENOUGH_HOURS = 0.5
_SMOOTHINGS, _PAUSES = (2, 1, 3), (0.5, 1.0, 2.0)
_PEAKS, _PEAK_SECONDS = 60, 3.0
_LOGITS = (0.0, 30.0)  # under 0, `unknown` is the likelier answer
_AT_ONCE = 256

type Hearing = tuple[np.ndarray, np.ndarray]
"""The logits (n, classes) and silence flags (n,) of windows that are one hop apart."""


@dataclass(frozen=True, eq=False)
class Choice:
    """`alarms` has the `clip`, `seconds`, `label` and `logit` of what fires in the negatives.

    `found` is the share of the positives that fire, if there are any.
    """

    point: OperatingPoint
    alarms: pd.DataFrame
    found: float | None


def unmeasured_point(classes: int, false_alarms: float | None = None) -> OperatingPoint:
    """For a detector without negatives. Another rate only moves the usual thresholds."""
    curve = {
        rate: (float(sigmoid(np.clip(UNMEASURED_LOGIT - np.log(rate), *_LOGITS))),) * classes
        for rate in sorted({*RATES, false_alarms or 1.0})
    }
    return OperatingPoint(thresholds=curve[false_alarms or 1.0], curve=tuple(curve.items()))


def choose_operating_point(
    logits_of: LogitsOf,
    metadata: Metadata,
    negatives: FeatureSet,
    false_alarms: float,
    positives: Sequence[tuple[int, np.ndarray]] = (),
) -> Choice:
    """Thresholds for `false_alarms` an hour on `negatives`, which are heard as one recording.

    `positives` are a class and log-mel frames with one event each. They choose the smoothing and
    the pause, which otherwise stay, and show which alarms are as sure as a real event.
    """
    spans = zip(negatives.starts, negatives.starts + negatives.lengths, strict=True)
    rows, features = np.concatenate([np.arange(*span) for span in spans]), metadata.features
    with progress_bar("Setting thresholds", len(rows)) as advance:
        quiet = _hearing(logits_of, metadata, np.asarray(negatives.frames), rows, advance)
    events = [
        (label, _hearing(logits_of, metadata, frames, np.arange(len(frames))))
        for label, frames in positives
    ]
    hours = len(rows) * features.hop_seconds / 3600
    found: list[tuple[float, int, dict[float, tuple[float, ...]]]] = []
    for smoothing in _SMOOTHINGS if events else [metadata.operating_point.smoothing]:
        tried = _with(metadata, smoothing=smoothing)
        peaks = np.array([_levels(heard, tried)[:, label].max() for label, heard in events])
        curve = _curve(_levels(quiet, tried), tried, hours, sorted({*RATES, false_alarms}), peaks)
        margins = peaks - logit([curve[false_alarms][label] for label, _ in events])
        found.append((sigmoid(margins).sum() * (1.03 if not found else 1), smoothing, curve))
    _, smoothing, curve = max(found, key=lambda each: each[0])
    metadata = _with(
        metadata,
        smoothing=smoothing,
        thresholds=curve[false_alarms],
        false_alarms=false_alarms,
        negative_hours=round(hours, 3),
        curve=tuple(curve.items()),
    )
    share = None
    if events:
        metadata = _with(metadata, pause=_pause(events, metadata))
        fired = (find_events(event_track(*heard, metadata), metadata) for _, heard in events)
        share = float(np.mean([len(each) > 0 for each in fired]))
    alarms = find_events(event_track(*quiet, metadata), metadata)
    frames = (alarms["start"] + alarms["end"]) / 2 / features.hop_seconds
    firsts = np.cumsum(negatives.lengths) - negatives.lengths
    clips = np.searchsorted(firsts, frames, "right") - 1
    table = {"clip": clips, "seconds": (frames - firsts[clips]) * features.hop_seconds}
    table |= {"label": alarms["label"], "logit": logit(alarms["score"])}
    return Choice(metadata.operating_point, pd.DataFrame(table), share)


def _with(metadata: Metadata, **values: object) -> Metadata:
    return metadata.at(metadata.operating_point.changed(**values))


def _hearing(
    logits_of: LogitsOf,
    metadata: Metadata,
    frames: np.ndarray,
    rows: np.ndarray,
    advance: Callable[[int], None] = lambda _: None,
) -> Hearing:
    settings, heard = metadata.features, []
    windows = np.lib.stride_tricks.sliding_window_view(rows, settings.frames)[:: settings.stride]
    for some in np.array_split(windows, -(-len(windows) // _AT_ONCE)):
        heard.append(hear(frames.take(some, axis=0), logits_of, metadata))
        advance(len(some) * settings.stride)
    return np.concatenate([h.logits for h in heard]), np.concatenate([h.silent for h in heard])


def _levels(heard: Hearing, metadata: Metadata) -> np.ndarray:
    """The smoothed logits (n, classes); far down where a class cannot fire."""
    return logit(event_track(*heard, metadata).scores.clip(1e-9, 1 - 1e-14))


def _curve(
    levels: np.ndarray, metadata: Metadata, hours: float, rates: list[float], own: np.ndarray
) -> dict[float, tuple[float, ...]]:
    """Each rate's thresholds. A few peaks that are as high as the classes' `own`, or far beyond
    the tail, are taken for the user's sounds.
    """
    features = metadata.features
    usual_peak, sure = np.quantile(own, [0.5, 0.75]) if len(own) else (np.inf, np.inf)
    block = max(1, round(_PEAK_SECONDS / (features.stride * features.hop_seconds)))
    peaks = np.maximum.reduceat(levels, np.arange(0, len(levels), block))
    count = int(np.clip(len(peaks) // 10, 4, _PEAKS))
    # A class with more near misses goes up by half of its lead, as the rest may be chance.
    leads = np.sort(peaks, axis=0)[-max(3, count // peaks.shape[1]) :][0]
    leads = leads.clip(leads.max() - 6)
    offsets = (leads - leads.mean()) / 2
    ranked = np.sort((peaks - offsets).max(axis=1))[::-1]
    top = count // 6  # where odd sounds would decide the fit
    beyond = min(sure, ranked[top] + _spread(ranked, top, count) * np.log(10 * (top + 1)))
    ranked = ranked[min(count // 3, int((ranked > beyond).sum())) :]
    # Tails grow lighter towards their end, so this fit keeps near it.
    spread, ranks = _spread(ranked, min(1, top), count // 2), np.arange(min(1, top), top + 1)
    highest = np.mean(ranked[ranks] + spread * np.log(ranks + 0.5))
    curve, ceiling = {}, np.inf
    for rate in rates:
        level = highest - spread * np.log(rate * hours)
        if rate * hours > count // 2:
            level = np.interp(rate * hours, 1 + np.arange(len(ranked)), ranked)
        # A few minutes cannot show that less than the usual threshold is safe.
        usual = (UNMEASURED_LOGIT - np.log(rate)) * max(0, 1 - hours / _ENOUGH_HOURS)
        # Beyond all that was heard, a guess must not make the detector deaf.
        ceiling = min(
            ceiling, max(level, usual), max(ranked[0] + 0.5, usual_peak - 1 - np.log(rate) / 2)
        )
        curve[rate] = tuple(sigmoid((ceiling + offsets).clip(*_LOGITS)).tolist())
    return curve


def _spread(ranked: np.ndarray, first: int, last: int) -> float:
    """The scale of the exponential law that is likeliest to give these ranks of falling peaks."""
    spacings = -np.diff(ranked[first : last + 1]) * np.arange(first + 1, last + 1)
    return float(np.clip(spacings.mean(), 0.4, 2.5))


def _pause(events: Sequence[tuple[int, Hearing]], metadata: Metadata) -> float:
    """The shortest with which nine in ten of the `events` fire at most once."""
    tracks = [event_track(*heard, metadata) for _, heard in events]
    for pause in _PAUSES:
        tried = _with(metadata, pause=pause)
        if np.mean([len(find_events(track, tried)) <= 1 for track in tracks]) >= 0.9:
            break
    return pause
