"""What `tune` returns."""

from typing import TypedDict


class EventRule(TypedDict):
    """A detector's operating point. `hop` and `pause` are seconds, and `smoothing` is windows.

    `false_alarms` (an hour) is what the `thresholds` were set for on `negative_hours` of audio,
    or None if that was not measured. The file has thresholds for each of `rates`.
    """

    thresholds: dict[str, float]
    hop: float
    smoothing: int
    pause: float
    false_alarms: float | None
    negative_hours: float
    rates: list[float]


class TuneResult(TypedDict):
    """`model` is the file that was written."""

    model: str
    before: EventRule
    after: EventRule
