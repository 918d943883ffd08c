"""What `sweep` and `cross_validate` return. A score or a cost that is not known is None."""

from typing import Any, Literal, NotRequired, TypedDict

from tinyasc.results.check import BudgetCounts
from tinyasc.results.scores import Interval

type Status = Literal[
    "waiting", "costed", "dropped", "done", "over budget", "over limits", "failed", "incomplete"
]


class Measures(TypedDict):
    """The float model's scores on validation and test clips, and the int8 file's on test clips."""

    validation_clip_accuracy: float | None
    validation_window_accuracy: float | None
    validation_log_loss: float | None
    validation_map: float | None
    float_clip_accuracy: float | None
    float_window_accuracy: float | None
    float_log_loss: float | None
    float_map: float | None
    int8_clip_accuracy: float | None
    int8_window_accuracy: float | None
    int8_log_loss: float | None
    int8_map: float | None


class Spreads(TypedDict):
    """Sample standard deviations over a row's runs."""

    validation_clip_accuracy_sd: float | None
    validation_window_accuracy_sd: float | None
    validation_log_loss_sd: float | None
    validation_map_sd: float | None
    float_clip_accuracy_sd: float | None
    float_window_accuracy_sd: float | None
    float_log_loss_sd: float | None
    float_map_sd: float | None
    int8_clip_accuracy_sd: float | None
    int8_window_accuracy_sd: float | None
    int8_log_loss_sd: float | None
    int8_map_sd: float | None


class NetworkCounts(TypedDict):
    parameters: int | None
    macs: int | None
    nessi_parameters: int | None
    nessi_macs: int | None
    macs_per_second: int | None


class Costs(NetworkCounts):
    """On the sweep's board or a Cortex-M4, front end included. `load` is a share of the core."""

    cycles_per_second: int | None
    load: float | None
    ram_bytes: int | None
    flash_bytes: int | None


class Outcome(Measures):
    status: Status
    note: str


class Fold(Outcome):
    """`run` is the run folder, and `file` the .tflite file. A point from a record has neither."""

    fold: str | None
    run: str | None
    file: str | None


class Experiment(Costs):
    """`row` counts from 1, and `settings` has a value for each of the sweep's `axes`."""

    row: int
    data: str | None
    source: str | None
    synthetic: bool
    network: str
    settings: dict[str, Any]


class SweepPoint(Experiment, Fold):
    seed: int
    split_seed: int
    epochs_trained: int | None


class Difference(Interval):
    """One row's score less another's. `verdict` is what the interval supports."""

    verdict: Literal["better", "worse", "unclear"]


class BaselineDifference(Difference):
    """`measure` is a key of `Measures`, and `row` is the baseline's."""

    measure: str
    row: int


class SweepRow(Experiment, Outcome, Spreads):
    """Mean scores and highest costs of the `runs` that have finished, of those `planned`.

    `intervals` has the keys of `Measures`, but for mAP.
    """

    runs: int
    planned: int
    pareto: bool
    published: dict[str, float]
    intervals: dict[str, Interval]
    against_baseline: BaselineDifference | None


class BestRow(SweepRow):
    """`tied_with` lists the rows that fit, and that it is not shown to beat."""

    run: str | None
    file: str | None
    tied_with: list[int]


class SweepResult(TypedDict):
    """`best` has a row for each data set. The last four are paths, which a dry run lacks."""

    title: str
    metric: str
    limits: dict[str, float]
    board: str | None
    hop_seconds: float | None  # None for each model's own
    clock_mhz: float
    budget: BudgetCounts
    axes: list[str]
    published_in: str | None
    published_left_out: list[str]
    rows: list[SweepRow]
    points: list[SweepPoint]
    best: list[BestRow]
    failed: int
    csv: NotRequired[str]
    points_csv: NotRequired[str]
    markdown: NotRequired[str]
    plot: NotRequired[str | None]


class CrossValidationResult(NetworkCounts):
    """`made_folds` is True where the data had no folds of its own."""

    data: str
    synthetic: bool
    network: str
    status: Status
    folds: list[Fold]
    mean: Measures
    sd: Measures
    intervals: dict[str, Interval]
    failed: int
    points_csv: str
    made_folds: bool
    out: str
