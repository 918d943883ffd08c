"""What a run folder holds."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from tinyasc.errors import InputError
from tinyasc.evaluation import leaks
from tinyasc.evaluation.held_out import SPLIT, ClipKey, read_split
from tinyasc.results.runs import TrainResult
from tinyasc.runs.storage import read_arrays, read_json, reading
from tinyasc.settings.base import Settings, require_format
from tinyasc.settings.decision import OperatingPoint
from tinyasc.settings.metadata import Metadata
from tinyasc.settings.recipes import Recipe
from tinyasc.settings.training import TrainSettings

RUN_VERSION = 2
RECORD, RESULT, HISTORY = "run.json", "result.json", "history.csv"
WEIGHTS, CALIBRATION, LEARNT = "weights.npz", "calibration.npz", "training-audio.npz"
OPERATING_POINT, NEGATIVES, SUSPECTS = "operating-point.json", "negatives.csv", "suspects.csv"
TEST_AUDIO = "the test clips"
CLIP_SCORES = "{}-scores.csv"
HISTORY_COLUMNS = (
    "epoch", "phase", "learning_rate", "loss", "accuracy", "validation_loss", "validation_accuracy",
)  # fmt: skip


class RunRecord(Settings):
    """All that is fixed before the first step. Equal records train equal models.

    `sources` has a digest of each input that the settings only name, such as "--teacher".
    """

    format_version: int = RUN_VERSION
    settings: TrainSettings
    recipe: Recipe
    metadata: Metadata
    frames_fingerprint: str
    sources: dict[str, str] = Field(default_factory=dict)

    def at(self, point: OperatingPoint) -> RunRecord:
        """With the operating point that a detector's training ends in."""
        return self.model_copy(update={"metadata": self.metadata.at(point)})


@dataclass(frozen=True)
class Run:
    """A finished run. `result` is what `train` returned."""

    folder: Path
    record: RunRecord
    result: TrainResult

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    def weights(self) -> list[np.ndarray]:
        return read_arrays(self.folder / WEIGHTS)

    def digest(self) -> str:
        """Stands for all that decides the run's answers."""
        return leaks.digest([*self.weights(), read_json(self.folder / RECORD)["metadata"]])

    def calibration_windows(self) -> np.ndarray:
        """Log-mel training windows (n, frames, bands), drawn across all classes."""
        windows = read_arrays(self.folder / CALIBRATION)
        features = self.record.metadata.features
        if len(windows) != 1 or windows[0].shape[1:] != (features.frames, features.bands):
            raise InputError(f"{self.folder / CALIBRATION}: its windows are not the model's shape")
        return windows[0].astype(np.float32)

    def history(self) -> list[dict[str, Any]]:
        """A row for each epoch: `phase` is text, the others are numbers or None."""
        with reading(self.folder / HISTORY) as path, path.open(encoding="utf-8-sig") as stream:
            return [
                {key: float(row[key]) if row[key] else None for key in HISTORY_COLUMNS[2:]}
                | {"epoch": int(row["epoch"]), "phase": row["phase"]}
                for row in csv.DictReader(stream)
            ]

    def clips(self, *splits: str) -> set[ClipKey]:
        """The path, start and end of every clip in one of `splits`."""
        with reading(self.folder / SPLIT) as path:
            return {key for key, row in read_split(path) if row["split"] in splits}

    def clip_scores(self, split: Literal["validation", "test"]) -> pd.DataFrame | None:
        """The float model's `metrics.clip_table` from training, or None for a run of format 1."""
        if self.record.format_version == 1:
            return None
        with reading(self.folder / CLIP_SCORES.format(split)) as path:
            return pd.read_csv(path, dtype={"clip": str, "group": str})


def read_run(folder: Path) -> Run:
    record = read_record(folder)
    if not (folder / RESULT).is_file():
        raise InputError(f"{folder}: training has not finished; repeat its train command to resume")
    result = read_json(folder / RESULT)
    if not all(isinstance(result.get(side), dict) for side in ("validation", "test")):
        raise InputError(f"{folder / RESULT}: damaged: it has no scores")
    if record.metadata.is_detector:
        path = folder / OPERATING_POINT
        with reading(path):
            record = record.at(OperatingPoint.model_validate_json(path.read_bytes()))
    return Run(folder, record, {"task": "classify"} | result | {"run": str(folder)})


def read_record(folder: Path) -> RunRecord:
    path = folder / RECORD
    if not path.is_file():
        cause = f"not a run folder, it has no {RECORD}" if folder.exists() else "no such run folder"
        raise InputError(f"{folder}: {cause}")
    content = read_json(path)
    require_format(content, newest=RUN_VERSION, origin=path)
    return RunRecord.parse(content, origin=path)
