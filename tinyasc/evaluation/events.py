"""Event scores on annotated recordings and negatives: recall, precision and false alarms."""

import logging
from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from tinyasc.data.manifest import Manifest, loose_form
from tinyasc.data.negatives import load_negatives
from tinyasc.data.splits import Split
from tinyasc.decision.events import find_events
from tinyasc.errors import InputError
from tinyasc.evaluation import leaks
from tinyasc.evaluation.alarms import Alarms, find_alarms, shifted_thresholds
from tinyasc.evaluation.intervals import rate_interval, share_interval
from tinyasc.evaluation.matching import STRETCH, Matches, Truth, absent_hours, match
from tinyasc.feature_cache.clips import file_id
from tinyasc.inference.classifier import Classifier
from tinyasc.inference.predictions import describe_errors
from tinyasc.results.events import CurvePoint, EventCounts, EventScores, Moment
from tinyasc.settings.metadata import Metadata

_MOST_LISTED = 20
_SHIFTS = np.arange(-12, 13) / 2  # of every threshold, in logits

logger = logging.getLogger(__name__)


def negatives_beside(data: Manifest, rows: np.ndarray, paths: Iterable[str | Path]) -> Manifest:
    """The audio in `paths`, and those of `data`'s own negatives that go with its clips `rows`."""
    others = np.setdiff1d(np.arange(len(data)), rows)
    if not len(others):
        return load_negatives(paths, data)
    folds = set(data.clips["fold"].iloc[rows])
    split = Split(others, others[:0], rows, folds.pop() or None if len(folds) == 1 else None)
    found = load_negatives(paths, data, split)
    is_given = np.arange(len(found)) >= len(data.negatives)
    return found.select(np.flatnonzero(is_given | (found.clips["split"] == "test")))


def score_events(
    classifier: Classifier, data: Manifest | None, rows: np.ndarray, negatives: Manifest
) -> EventScores:
    """Score on the clips `rows` of `data`, each of which is one event, and on `negatives`.

    Every file is heard whole. An alarm on one of `data`'s other clips is neither right nor false.
    """
    metadata = classifier.metadata
    table = _stretches(data, rows, negatives, metadata)
    files = table[table["scored"]].drop_duplicates("path")
    alarms = find_alarms(classifier, files["path"].tolist())
    if alarms.errors:
        raise InputError(describe_errors(alarms.errors))
    table = table.merge(files[["path"]].assign(recording=np.arange(len(files))))
    truths = {
        index: _truth(table, label, alarms.seconds)
        for index, label in enumerate(metadata.labels)
        if label != metadata.background
    }
    matches = _matches(alarms.events, truths)
    # Events, found events, false alarms and hours, for each class and recording.
    tallies = np.array([_tally(truths[index], matches[index]) for index in truths])
    overall = np.vstack([tallies[:, :3].sum(axis=0), tallies[:, 3].mean(axis=0)])
    groups, names = files["group"].to_numpy(), files["filename"].tolist()
    missed = [
        _moment(names, metadata.labels[index], event)
        for index, truth in truths.items()
        for event in truth.events[~matches[index].found][:_MOST_LISTED]
    ]
    false = np.concatenate([each.false for each in matches.values()])
    return {
        **_counts(overall, groups, sum(each.repeats for each in matches.values())),
        "recordings": len(files),
        "by_class": {
            metadata.labels[index]: _counts(tally, groups, matches[index].repeats)
            for index, tally in zip(truths, tallies, strict=True)
        },
        "missed": missed,
        "worst_alarms": [
            _moment(names, metadata.labels[event["label"]], event)
            | {"score": float(event["score"])}
            for event in false[np.argsort(-false["score"], kind="stable")[:_MOST_LISTED]]
        ],
        "curve": _curve(alarms, truths, metadata),
    }


def learnt_negatives(negatives: Manifest, metadata: Metadata) -> list[str]:
    """The names of those that the model is known to have met in training, by their files' bytes."""
    clips = negatives.clips
    provenance = metadata.provenance
    packed = [each for each in (provenance.training_audio, provenance.negative_audio) if each]
    if not (packed and len(clips)):
        return []
    ids = np.array([file_id(path) for path in clips["path"]], np.int64)
    stretches = leaks.stretch_table(ids, clips["start"], clips["end"])
    met = leaks.overlapping(stretches, pd.concat(map(leaks.unpack, packed)))
    return clips["filename"].iloc[met].tolist()


def _stretches(
    data: Manifest | None, rows: np.ndarray, negatives: Manifest, metadata: Metadata
) -> pd.DataFrame:
    """Clips and negatives, with the labels that each `holds` and `lacks`, and if it is `scored`."""
    known = set(metadata.labels)
    # What lacks all of the data's classes also lacks those that only the model has.
    lacks = [known if each == negatives.classes else {*each} for each in negatives.clips["absent"]]
    table = negatives.clips.assign(holds=[set()] * len(lacks), lacks=lacks, scored=True)
    if data is None:
        return table
    _require_known(data, metadata.labels)
    holds = [set(compress(data.classes, targets)) for targets in data.targets]
    scored = np.isin(np.arange(len(data)), rows)
    clips = data.clips.assign(holds=holds, lacks=[known - each for each in holds], scored=scored)
    return pd.concat([clips, table]).astype({"scored": bool})


def _require_known(data: Manifest, labels: Sequence[str]) -> None:
    """Other classes are negatives, unless they look like the model's own, misspelt."""
    spellings = {loose_form(label): label for label in labels}
    others = [name for name in data.classes if name not in labels]
    if name := next((name for name in others if loose_form(name) in spellings), None):
        raise InputError(f"{data.name}: the model spells {name!r} {spellings[loose_form(name)]!r}")
    if len(others) == len(data.classes):
        raise InputError(
            f"{data.name}: it has none of the model's labels, such as {labels[0]!r}; to count only "
            "false alarms, give it as --negatives"
        )
    if others:
        count, first = len(others), others[0]
        logger.info("%s: %d other classes, such as %r, count as negatives", data.name, count, first)


def _truth(table: pd.DataFrame, label: str, seconds: np.ndarray) -> Truth:
    stretches = table[list(STRETCH.names or ())].to_records(index=False).astype(STRETCH)
    stretches["end"] = np.minimum(stretches["end"], seconds[stretches["recording"]])
    holds, lacks = (np.array([label in each for each in table[key]]) for key in ("holds", "lacks"))
    scored = table["scored"].to_numpy()
    if len(late := table[holds & (stretches["start"] >= stretches["end"])]):
        name, start = late[["filename", "start"]].iloc[0]
        raise InputError(f"{name}: {label!r} is marked at {start:g} s, after the recording's end")
    parts = (holds & scored, holds & ~scored, lacks & scored)
    return Truth(seconds, *(stretches[part] for part in parts))


def _matches(events: np.ndarray, truths: dict[int, Truth]) -> dict[int, Matches]:
    return {index: match(events[events["label"] == index], each) for index, each in truths.items()}


def _tally(truth: Truth, matches: Matches) -> list[np.ndarray]:
    counted = (truth.events, truth.events[matches.found], matches.false)
    counts = [np.bincount(each["recording"], minlength=len(truth.seconds)) for each in counted]
    return [*counts, absent_hours(truth)]


def _counts(tally: np.ndarray, groups: np.ndarray, repeats: int) -> EventCounts:
    events, found, false, hours = tally
    return {
        "events": int(events.sum()),
        "found": int(found.sum()),
        "repeats": repeats,
        "false_alarms": int(false.sum()),
        "hours": float(hours.sum()),
        "recall": share_interval(found, groups, events),
        "precision": share_interval(found, groups, found + false) if events.any() else None,
        "false_alarms_per_hour": rate_interval(false, groups, hours),
    }


def _moment(names: Sequence[str], label: str, event: np.void) -> Moment:
    start, end = (round(float(event[key]), 3) for key in ("start", "end"))
    return Moment(file=names[event["recording"]], start=start, end=end, label=label)


def _curve(alarms: Alarms, truths: dict[int, Truth], metadata: Metadata) -> list[CurvePoint]:
    if alarms.track is None:
        return []
    points: list[CurvePoint] = []
    for shift in _SHIFTS.tolist():
        thresholds = shifted_thresholds(metadata, shift)
        matches = _matches(find_events(alarms.track, metadata, thresholds), truths).values()
        found = sum(int(each.found.sum()) for each in matches)
        false = sum(len(each.false) for each in matches)
        points.append(CurvePoint(shift=shift, found=found, false_alarms=false))
    return points
