"""What `check` and `submit` return."""

from typing import TypedDict

from tinyasc.results.streaming import StreamingReport
from tinyasc.results.tune import EventRule


class Counts(TypedDict):
    """For one window: counted exactly, and by the rules of the organisers' NeSsi."""

    parameters: int
    macs: int
    nessi_parameters: int
    nessi_macs: int


class OperatorCounts(Counts):
    """`activation_bytes` are those alive while the operator runs."""

    index: int
    name: str
    type: str
    output_shape: list[int]
    activation_bytes: int


class BudgetCounts(TypedDict):
    """`macs` is for a second of audio."""

    parameters: int
    macs: int


class TensorType(TypedDict):
    name: str
    type: str


class CheckResult(Counts):
    """`passes` is the verdict and `problems` its reasons. `within_budget` only sets `counted`,
    the larger of the two counts, against `budget`. A window starts every `stride_seconds`.
    """

    model: str
    file_bytes: int
    window_seconds: float
    stride_seconds: float
    streaming: StreamingReport | None  # None for a file without windows that overlap exactly
    streamed_macs: int  # a second, as `compile` runs it
    state_bytes: int  # of the variables of a model with state
    events: EventRule | None  # a detector's operating point
    counted: BudgetCounts
    budget: BudgetCounts
    within_budget: bool
    int8_only: bool
    non_int8_tensors: list[TensorType]
    missing_operators: list[str]
    peak_activation_bytes: int
    passes: bool
    problems: list[str]
    operators: list[OperatorCounts]


class SubmitResult(TypedDict):
    """`output` and `meta` are the paths of the two files."""

    label: str
    output: str
    meta: str
    clips: int
