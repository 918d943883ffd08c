"""A model's alarms on whole recordings, as `predict --timeline` gives them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit, logit

from tinyasc.audio.parallel import map_batches
from tinyasc.decision.events import EVENT, Track, find_events, joined_tracks
from tinyasc.errors import InputError
from tinyasc.inference.classifier import Classifier
from tinyasc.progress import progress_bar
from tinyasc.results.predictions import Unreadable
from tinyasc.settings.metadata import Metadata

REPEAT_SECONDS = 5.0
"""An alarm that goes on counts again after this long, or a model that is always on would win."""

type _Outcome = tuple[float, Track | np.ndarray] | Unreadable


@dataclass(frozen=True)
class Alarms:
    """`events` is an array of `EVENT`, whose `recording` indexes `paths` and `seconds`.

    A detector's `track` gives the events at other thresholds too. `errors` has the other files.
    """

    paths: list[str]
    seconds: np.ndarray
    events: np.ndarray
    track: Track | None
    errors: list[Unreadable]


def find_alarms(classifier: Classifier, paths: Sequence[str]) -> Alarms:
    """Listen to each file from start to end, on all cores."""
    read, seconds, heard, errors = [], [], [], []
    with progress_bar("Listening", len(paths)) as advance:
        batches = map_batches(partial(_listen, classifier), paths)
        for path, outcome in zip(paths, (each for batch in batches for each in batch), strict=True):
            if isinstance(outcome, tuple):
                read.append(path)
                seconds.append(outcome[0])
                heard.append(outcome[1])
            else:
                errors.append(outcome)
            advance(1)
    if tracks := [each for each in heard if isinstance(each, Track)]:
        track = joined_tracks(tracks)
        events = find_events(track, classifier.metadata)
        return Alarms(read, np.array(seconds), events, track, errors)
    lists = [each for each in heard if isinstance(each, np.ndarray)]
    events = np.concatenate([np.empty(0, EVENT), *lists])
    events["recording"] = np.repeat(np.arange(len(lists)), np.array([*map(len, lists)], int))
    return Alarms(read, np.array(seconds), events, None, errors)


def _listen(classifier: Classifier, paths: Sequence[str]) -> list[_Outcome]:
    outcomes: list[_Outcome] = []
    for path in paths:
        try:
            if classifier.metadata.is_detector:
                track = classifier.track(path)
                outcomes.append((float(track.ends[-1]), track))
            else:
                outcomes.append(_labelled_segments(classifier, path))
        except InputError as error:
            outcomes.append(Unreadable(file=path, error=str(error)))
    return outcomes


def _labelled_segments(classifier: Classifier, path: str) -> tuple[float, np.ndarray]:
    """A classifier's alarms: the segments of its timeline that name other than the background."""
    result = classifier.predict(path, timeline=True)
    rows = [
        (0, classifier.labels.index(label), 0, 0, each["start"], each["end"], each["confidence"])
        for each in result["segments"]
        for label in each.get("labels", [each["label"]])
        if label is not None and label != classifier.metadata.background
    ]
    return result["seconds"], np.array(rows, EVENT)


def shifted_thresholds(metadata: Metadata, logits: float) -> np.ndarray:
    """A detector's thresholds, each raised by the same number of `logits`."""
    thresholds = np.array(metadata.operating_point.thresholds)
    return expit(logit(thresholds) + logits) if logits else thresholds


def repeated(events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`events` cut into pieces of at most `REPEAT_SECONDS`, and the index of each piece's event."""
    counts = repeats(events["end"] - events["start"])
    owners = np.repeat(np.arange(len(events)), counts)
    pieces = events[owners]
    pieces["start"] += (
        np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
    ) * REPEAT_SECONDS
    pieces["end"] = np.minimum(pieces["end"], pieces["start"] + REPEAT_SECONDS)
    return pieces, owners


def repeats(seconds: np.ndarray) -> np.ndarray:
    """How many times alarms of these lengths count."""
    return np.ceil(np.round(seconds / REPEAT_SECONDS, 6)).clip(1).astype(int)
