"""What `train`, `export` and `report` return."""

import builtins
from collections.abc import Mapping
from typing import Literal, TypedDict

from tinyasc.results.check import CheckResult
from tinyasc.results.events import Detection
from tinyasc.results.footprint import Footprint
from tinyasc.results.scores import Interval, Scores


class TrainResult(TypedDict):
    """`run` is the run's folder, and the rest is its result.json. Scores are the float model's.

    `zero_share` is the share of kernel weights that are zero. The counts are those of `check`.
    """

    run: str
    data: str
    synthetic: bool
    model: str
    recipe: str
    task: str
    test_fold: str | None
    epochs: int
    temperature: float
    zero_share: float
    validation: Scores
    test: Scores
    parameters: int
    macs: int
    nessi_parameters: int
    nessi_macs: int
    within_budget: bool
    problems: list[str]
    cpu_seconds: float


class Comparison(TypedDict):
    """Scores on a run's test clips, or None if those are gone or have changed.

    `agreement` is the share of windows with the same top class in both models.
    """

    agreement: builtins.float
    synthetic: bool
    exported: Scores | None
    float: Scores | None


class ExportResult(CheckResult, Comparison):
    """`check`'s result for the file `model`, and its comparison with the float model of `run`."""

    run: str


class LayerError(TypedDict):
    """An operator's RMS error as a share of its RMS output: `alone`, and with all before it."""

    index: int
    name: str
    shape: list[int]
    alone: float
    so_far: float


class RunFigures(TypedDict):
    """One run on its own test clips. Without them `int8` is None, and `float` is from training.

    `device` is the benchmark on a Cortex-M4, or None for the reason `no_device`.
    `detection` is for detectors whose test clips and negatives are still there.
    """

    name: str
    data: str
    test_fold: str | None
    network: str
    recipe: str
    phases: list[str]
    simpf: str | None
    features: Mapping[str, object]
    synthetic: bool
    agreement: builtins.float
    float: Scores
    int8: Scores | None
    layer_errors: list[LayerError]
    check: CheckResult
    device: Footprint | None
    no_device: str | None
    detection: Detection | None


class Standing(TypedDict):
    """A run's scores on `clips` clips in `groups` groups, with their intervals.

    `difference` is its clip accuracy less the first run's, and `outcome` what that supports.
    """

    clips: int
    groups: int
    clip_accuracy: Interval
    window_accuracy: Interval
    log_loss: float
    difference: Interval | None
    outcome: Literal["better", "worse", "unclear"] | None


class ReportResult(TypedDict):
    """`report` is the page's path. `runs` and `standings` have an entry for each run.

    If `compared`, the standings are on the clips that all runs held out. Otherwise each is on its
    run's own, or None for a run of format 1 whose clips are gone.
    """

    report: str
    runs: list[RunFigures]
    compared: bool
    standings: list[Standing | None]
