"""What `predict`, `listen` and `Classifier` return. Times are in seconds."""

from typing import Literal, NotRequired, TypedDict, final


class Choice(TypedDict):
    """`label` is None unless `status` is "labelled"; `confidence` is None for silence.

    Only a detector says "unknown": the sound is none of its classes.
    A multi-label model adds `labels`: all that reach their threshold, the likeliest first.
    """

    label: str | None
    status: Literal["labelled", "unsure", "unknown", "silent"]
    confidence: float | None
    labels: NotRequired[list[str]]


class Answer(Choice):
    probabilities: dict[str, float]


class Segment(Choice):
    """Neighbouring windows with the same answer, and their mean confidence.

    A detector's segments are its events, each with its highest score, and may overlap.
    """

    start: float
    end: float


class Window(Segment, Answer):
    """One window's answer, after smoothing.

    A detector adds the events that have `fired` here, as far as they are known, and those that
    have `ended`. Each event is once in each.
    """

    fired: NotRequired[list[Segment]]
    ended: NotRequired[list[Segment]]


@final
class Prediction(Answer):
    """The answer for one recording. `notes` are doubts about its sound."""

    file: str
    seconds: float
    notes: list[str]
    segments: NotRequired[list[Segment]]


@final
class Unreadable(TypedDict):
    file: str
    error: str


class Predictions(TypedDict):
    model: str
    synthetic: bool
    labels: list[str]
    results: list[Prediction]
    errors: list[Unreadable]
