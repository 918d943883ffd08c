"""What `evaluate` returns for events, and what `scan` returns. Times are in seconds."""

from typing import NotRequired, TypedDict

from tinyasc.results.predictions import Unreadable
from tinyasc.results.scores import Interval


class Moment(TypedDict):
    """An event in a file. An alarm has its peak `score`."""

    file: str
    start: float
    end: float
    label: str
    score: NotRequired[float]


class EventCounts(TypedDict):
    """`found` of the true `events`, and the `false_alarms` in `hours` of audio without them.

    `repeats` are further alarms on a found event. A score with nothing behind it is None.
    """

    events: int
    found: int
    repeats: int
    false_alarms: int
    hours: float
    recall: Interval | None
    precision: Interval | None
    false_alarms_per_hour: Interval | None


class CurvePoint(TypedDict):
    """The counts if every threshold is moved by `shift` logits."""

    shift: float
    found: int
    false_alarms: int


class EventScores(EventCounts):
    """Over all classes; `hours` is their mean. `missed` and `worst_alarms` list only the first."""

    recordings: int
    by_class: dict[str, EventCounts]
    missed: list[Moment]
    worst_alarms: list[Moment]
    curve: list[CurvePoint]


class EventResult(EventScores):
    """`data` and `rows` are None for negatives alone. See also `EvaluateResult`."""

    model: str
    runtime: str
    data: str | None
    rows: str | None
    synthetic: bool
    includes_training_data: bool | None


class NoiseLevel(TypedDict):
    """The recall of events whose loudest quarter second is `decibels` above pink noise."""

    decibels: int
    recall: Interval


class Detection(TypedDict):
    """A detector's part of the report."""

    events: EventScores
    in_noise: list[NoiseLevel]


class ScanClip(TypedDict):
    """Seconds `start` to `end` of `file`, which begin `at` this second of the folder's audio."""

    file: str
    start: float
    end: float
    at: float
    events: list[Moment]


class ScanResult(TypedDict):
    """`left` of the `alarms` and `near_misses` are in no clip yet. With no clip, no `folder`."""

    model: str
    folder: str | None
    recordings: int
    hours: float
    alarms: int
    near_misses: int
    left: int
    clips: list[ScanClip]
    errors: list[Unreadable]
