"""The keywords of `train`, for editors and type checkers. docs/training.md describes each one."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from tinyasc.settings.features import FeatureOptions
from tinyasc.settings.recipes import RecipeName
from tinyasc.settings.training import Task


class RecipeOptions(TypedDict, total=False):
    """The fields of `Recipe`."""

    schedule: Literal["cosine", "plateau", "constant"]
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    muon: float
    label_smoothing: float
    validation_share: float
    random_windows: bool
    surroundings_share: float
    negative_ratio: float
    epochs_share: float
    time_stretch: float
    band_shift: float
    gain_db: float
    quiet_share: float
    microphone_share: float
    mixstyle_share: float
    mixup: float
    band_mask: float
    frame_mask: float
    masks: int
    fine_tuning: bool
    head_only: bool
    calibrate: bool
    refit: bool
    weight_exponent: float


class TrainOptions(FeatureOptions, RecipeOptions, total=False):
    """Every setting of a run but `data`. Feature settings may also come together, as `features`."""

    model: str | Callable[..., Any]
    filters: int | str | Sequence[int] | None
    simpf: str | None
    peaks: bool | None
    relative_level: bool | None
    fold: int | str | None
    task: Task | None
    negatives: str | Path | Sequence[str | Path] | None
    false_alarms: float | None
    recipe: RecipeName
    seed: int
    split_seed: int
    background: str | None
    microphones: str | Path | None
    rooms: str | Path | None
    noise: str | Path | None
    start_from: str | Path | None
    teacher: str | Path | Sequence[str | Path]
    allow_leaks: bool
    qat: bool
    prune: float
    features: Mapping[str, Any]
