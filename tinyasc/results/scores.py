"""Scores on labelled data, and what `evaluate` returns. Accuracies and shares run from 0 to 1."""

from typing import NotRequired, TypedDict


class Interval(TypedDict):
    """A measured value and its 95% interval."""

    value: float
    low: float
    high: float


class GroupScores(TypedDict):
    """The scores of some clips, such as a class's or a device's. `log_loss` is by window."""

    clips: int
    windows: int
    window_accuracy: float
    clip_accuracy: float
    log_loss: float
    clip_log_loss: float
    average_precision: NotRequired[float]


class Mistake(TypedDict):
    """A wrong clip. `clip` is its row among those scored, and `label` is None for no answer."""

    clip: int
    file: str
    truth: list[str]
    label: str | None
    confidence: float
    log_loss: float


class OverallScores(GroupScores):
    """`map` is for multi-label models, and the last four for classifiers with a background class.

    A detector is scored among its classes, but for `answered_accuracy`, where unknown is wrong.
    """

    window_macro_accuracy: float
    clip_macro_accuracy: float
    silent_windows: int
    silent_clips: int
    audible_window_accuracy: float | None
    by_class: dict[str, GroupScores]
    map: NotRequired[float]
    answered_accuracy: NotRequired[float]
    background: NotRequired[str]
    background_hours: NotRequired[float]
    false_alarms: NotRequired[int]
    false_alarms_per_hour: NotRequired[float | None]


class Scores(OverallScores):
    """`confusion` has a row for each of `labels`, and one more column for "no label"."""

    data: str
    synthetic: bool
    multi_label: bool
    labels: list[str]
    by_device: dict[str, GroupScores]
    confusion: list[list[int]] | None
    mistakes: list[Mistake]


class MicrophoneScores(TypedDict):
    """Scores through impulse responses, and how far they lie below the clean ones."""

    responses: int
    responses_per_clip: int
    window_accuracy: float
    clip_accuracy: float
    log_loss: float
    clip_log_loss: float
    window_accuracy_lost: float
    clip_accuracy_lost: float
    map: NotRequired[float]


class EvaluateResult(Scores):
    """`includes_training_data` is None where the file does not tell.

    Where only some clips are training audio, `held_out` has the scores of the others.
    `test_audio_changed` says that the clips have the test clips' names, but not their audio.
    """

    model: str
    runtime: str
    rows: str
    fold: str | None
    includes_training_data: bool | None
    test_audio_changed: bool
    held_out: GroupScores | None
    clip_accuracy_interval: Interval
    microphones: NotRequired[MicrophoneScores]
