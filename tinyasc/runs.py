"""The run folder. It holds JSON, CSV and plain arrays, so opening one executes nothing."""

import csv
import hashlib
import io
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from tinyasc.data.cells import safe_cell
from tinyasc.data.manifest import Manifest
from tinyasc.errors import InputError
from tinyasc.files import cache_folder, replacing, write_whole
from tinyasc.settings.base import Settings, require_format
from tinyasc.settings.metadata import Metadata
from tinyasc.settings.recipes import Recipe
from tinyasc.settings.training import TrainSettings

RUN_VERSION = 1
RUNS = Path("runs")
RECORD, SPLIT, CALIBRATION = "run.json", "split.csv", "calibration.npz"
HISTORY, WEIGHTS, RESULT = "history.csv", "weights.npz", "result.json"
HISTORY_COLUMNS = (
    "epoch", "phase", "learning_rate", "loss", "accuracy", "validation_loss", "validation_accuracy",
)  # fmt: skip


class RunRecord(Settings):
    """All that is fixed before the first step. Equal records train equal models."""

    format_version: int = RUN_VERSION
    settings: TrainSettings
    recipe: Recipe
    metadata: Metadata
    frames_fingerprint: str


@dataclass(frozen=True)
class Run:
    """A finished run. `result` is what `train` returned."""

    folder: Path
    record: RunRecord
    result: dict[str, Any]

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    def weights(self) -> list[np.ndarray]:
        return read_arrays(self.folder / WEIGHTS)

    def calibration_windows(self) -> np.ndarray:
        """Log-mel training windows (n, frames, bands), drawn across all classes."""
        windows = read_arrays(self.folder / CALIBRATION)
        features = self.record.metadata.features
        if len(windows) != 1 or windows[0].shape[1:] != (features.frames, features.bands):
            raise InputError(f"{self.folder / CALIBRATION}: its windows are not the model's shape")
        return windows[0].astype(np.float32)

    def history(self) -> list[dict[str, Any]]:
        """A row for each epoch: `phase` is text, the others are numbers or None."""
        with _reading(self.folder / HISTORY) as path:
            return [
                {key: float(row[key]) if row[key] else None for key in HISTORY_COLUMNS[2:]}
                | {"epoch": int(row["epoch"]), "phase": row["phase"]}
                for row in _read_table(path)
            ]

    def clips(self, *splits: str) -> set[tuple[str, float, float]]:
        """The path, start and end of every clip in one of `splits`."""
        with _reading(self.folder / SPLIT) as path:
            return {
                (row["filename"], float(row["start"] or 0), float(row["end"] or "inf"))
                for row in _read_table(path)
                if row["split"] in splits
            }


def open_run(folder: str | Path | None = None) -> Run:
    """A finished run; by default the one that was last trained from the working folder."""
    path = _latest() if folder is None else Path(folder)
    if not path.exists() and (RUNS / path).exists():
        path = RUNS / path
    record = read_record(path)
    if not (path / RESULT).is_file():
        raise InputError(f"{path}: training has not finished; repeat its train command to resume")
    result = _read_json(path / RESULT)
    if not all(isinstance(result.get(side), dict) for side in ("validation", "test")):
        raise InputError(f"{path / RESULT}: damaged: it has no scores")
    return Run(path, record, result | {"run": str(path)})


def read_record(folder: Path) -> RunRecord:
    path = folder / RECORD
    if not path.is_file():
        cause = f"not a run folder, it has no {RECORD}" if folder.exists() else "no such run folder"
        raise InputError(f"{folder}: {cause}")
    content = _read_json(path)
    require_format(content, newest=RUN_VERSION, origin=path)
    return RunRecord.parse(content, origin=path)


def mark_latest(folder: Path) -> None:
    write_whole(_latest_pointer(), os.fsencode(folder.resolve()))


def _latest() -> Path:
    pointer = _latest_pointer()
    if pointer.is_file() and (marked := Path(os.fsdecode(pointer.read_bytes()))).is_dir():
        return marked.relative_to(Path.cwd()) if marked.is_relative_to(Path.cwd()) else marked
    results = list(RUNS.glob(f"*/{RESULT}"))
    if not results:
        raise InputError(f"{RUNS}: no finished run here; train one, or name a run folder")
    return max(results, key=lambda path: path.stat().st_mtime_ns).parent


def _latest_pointer() -> Path:
    """`--out` may put a run anywhere, so the latest one of each working folder is noted."""
    return cache_folder() / "latest-run" / hashlib.sha256(os.fsencode(Path.cwd())).hexdigest()[:16]


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_whole(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    """Whatever goes wrong in parsing a run's file is damage: zip alone has six errors for it."""
    if not path.is_file():
        raise InputError(f"{path}: missing from the run")
    try:
        yield path
    except PermissionError:
        raise
    except KeyError as error:
        raise InputError(f"{path}: damaged: it has no {error}") from None
    except Exception as error:
        raise InputError(f"{path}: damaged: {error}") from None


def _read_json(path: Path) -> dict[str, Any]:
    with _reading(path):
        content = json.loads(path.read_bytes())
    if not isinstance(content, dict):
        raise InputError(f"{path}: damaged: not a JSON object")
    return content


def write_arrays(path: Path, arrays: Iterable[np.ndarray]) -> None:
    with replacing(path) as partial:
        np.savez(partial, *arrays)


def read_arrays(path: Path) -> list[np.ndarray]:
    with _reading(path), path.open("rb") as stream:
        archive = np.lib.npyio.NpzFile(stream, allow_pickle=False)
        arrays = [archive[f"arr_{index}"] for index in range(len(archive))]
        if not all(np.isfinite(array).all() for array in arrays if array.dtype.kind == "f"):
            raise ValueError("its values are not all finite")
    return arrays


def write_table(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows(map(safe_cell, row) for row in (header, *rows))
    write_whole(path, text.getvalue().encode(errors="surrogateescape"))


def write_manifest(path: Path, manifest: Manifest, column: str, values: Iterable[object]) -> None:
    """A manifest file that points at the clips where they are, with a `split` or `fold` column."""
    rows = (
        (
            clip.path,
            ";".join(compress(manifest.classes, targets)),
            *(value, clip.group, clip.device, clip.start or None),
            clip.end if math.isfinite(clip.end) else None,
        )
        for clip, targets, value in zip(
            manifest.clips.itertuples(), manifest.targets.tolist(), values, strict=True
        )
    )
    labels = "labels" if manifest.multi_label else "label"
    write_table(path, ("filename", labels, column, "group", "device", "start", "end"), rows)


def _read_table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as stream:
        return list(csv.DictReader(stream))


def clip_keys(manifest: Manifest) -> list[tuple[str, float, float]]:
    """Each clip as `Run.clips` names it."""
    return list(manifest.clips[["path", "start", "end"]].itertuples(index=False, name=None))
