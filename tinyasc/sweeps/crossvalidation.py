"""`cross-validate`: one run for each fold, as a sweep of one row."""

import logging
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack, cast

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from tinyasc.data.manifest import Manifest
from tinyasc.data.negatives import load_negatives
from tinyasc.data.splits import REVIEWED, Split, connected
from tinyasc.errors import InputError
from tinyasc.feature_cache.extraction import extract
from tinyasc.results.sweeps import CrossValidationResult
from tinyasc.runs import RUNS, write_manifest
from tinyasc.settings.options import TrainOptions
from tinyasc.sweeps.jobs import digest
from tinyasc.sweeps.limits import Limits
from tinyasc.sweeps.points import ALL_FOLDS, Point, expand, with_tasks
from tinyasc.sweeps.summary import COSTS, MEASURES
from tinyasc.sweeps.sweep import claimed, run_points
from tinyasc.sweeps.sweep_file import Grid, Sweep
from tinyasc.text import file_safe
from tinyasc.tflite.budget import Budget
from tinyasc.training.train import gather_options

DEFAULT_FOLDS = 5

logger = logging.getLogger(__name__)


def cross_validate(
    data: str | Path | None = None,
    *,
    folds: int | None = None,
    out: str | Path | None = None,
    config: str | Path | None = None,
    budget: str | Budget | None = None,
    scheduler: str | None = None,
    **options: Unpack[TrainOptions],
) -> CrossValidationResult:
    """Train, export and score with each fold as the test set. The same call resumes it.

    `options` and `config` are those of `train`. Data without folds is parted into `folds` of them,
    by group and by `split_seed`.
    """
    chosen, _ = gather_options(config, {"data": data, **options})
    if options.get("fold") is not None:
        raise InputError("fold: cross-validation tests on every fold; `train` takes just one")
    grid: Grid = {name: [value] for name, value in chosen.items()} | {"fold": [ALL_FOLDS]}
    plan = Sweep("", [grid], limits=Limits(budget=Budget.parse_option(budget)))
    points = expand(plan, {})
    first, manifest = points[0], cast(Manifest, points[0].manifest)
    if manifest.folds and folds not in (None, len(points)):
        raise InputError(f"--folds {folds}: {manifest.name} has {len(points)} folds of its own")
    if len(manifest.folds) == 1 or (folds is not None and folds < 2):
        raise InputError("cross-validation needs two or more folds")
    made = None if manifest.folds else _made_folds(manifest, first, folds or DEFAULT_FOLDS)
    name = f"{file_safe(manifest.name, 40)}-{first.settings.network_name}"
    with claimed(folder := Path(out or RUNS / f"cv-{name}-{digest(first.options, folds)[:6]}")):
        if made is not None:
            # A data folder of the same name, whose manifest points at the user's files.
            folded = folder.resolve() / "folds" / (manifest.name.strip(".") or "data")
            settings = with_tasks(points)[0].settings  # as `train` would decide
            _write_folds(folded / "manifest.csv", manifest, made, detector=settings.asks_to_detect)
            points = expand(plan, {"data": [folded], "task": [settings.task]})
        result: Any = run_points(plan, points, folder, scheduler=scheduler, emulate=False)
    (row,) = result["rows"]
    kept = ("fold", "status", "note", *MEASURES, "run", "file")
    by_fold = {
        **{key: row[key] for key in ("data", "synthetic", "network", "status", *COSTS[:5])},
        "folds": [{key: point[key] for key in kept} for point in result["points"]],
        "mean": {name: row[name] for name in MEASURES},
        "sd": {name: row[f"{name}_sd"] for name in MEASURES},
        "intervals": row["intervals"],
        **{key: result[key] for key in ("failed", "points_csv")},
    }
    by_fold |= {"made_folds": made is not None, "out": str(folder)}
    return cast(CrossValidationResult, by_fold)


def _write_folds(path: Path, whole: Manifest, folds: np.ndarray, *, detector: bool) -> None:
    """List the clips in `folds`, the corrections and a `detector`'s negatives, as `-class` rows."""
    kept = np.flatnonzero(whole.clips["split"] != "test")
    listed = whole.select(kept)
    clips = listed.clips.assign(fold=[str(fold or "") for fold in folds[kept]])
    if detector:
        split = Split(kept, kept[:0], np.flatnonzero(whole.clips["split"] == "test"))
        gaps = load_negatives((), whole, split).clips.query("split != 'test'")
        gaps = gaps if whole.multi_label else gaps.explode("absent")  # one label a row
        absent = [np.isin(whole.classes, each) for each in gaps["absent"]]
        clips = pd.concat([clips, gaps.assign(fold="")])
        listed = replace(
            listed,
            classes=(*whole.classes, *(f"-{name}" for name in whole.classes)),
            targets=block_diag(listed.targets, np.reshape(absent, (-1, len(whole.classes)))),
        )
    # A negative goes with its recording or group, and trains if that is in no fold.
    splits = np.select([clips["fold"] != "", clips["split"] == REVIEWED], ["", REVIEWED], "train")
    write_manifest(path, replace(listed, clips=clips), "fold", clips["fold"], split=splits)


def _made_folds(whole: Manifest, point: Point, count: int) -> np.ndarray:
    """The fold of each clip, or 0. A group, a file and its copies each stay in one fold."""
    from sklearn.model_selection import StratifiedGroupKFold

    pool = np.flatnonzero(~whole.clips["split"].isin(("test", REVIEWED)))
    if tests := (whole.clips["split"] == "test").sum():
        logger.info(f"{whole.name}: its {tests:,} test clips stay out of the folds")
    manifest, copies = whole.select(pool), extract(whole, point.features).copies[pool]
    ties = [manifest.clips["group"].to_numpy(), copies]
    # As in any split, a user's groups part the segments of one file only if nothing else will do.
    choices = map(
        connected, ([*ties, manifest.clips["path"].to_numpy()], ties) if len(pool) else ()
    )
    units = next((each for each in choices if len(set(each)) >= count), None)
    rarest = (manifest.targets / manifest.targets.sum(axis=0).clip(1)).argmax(axis=1)
    folds = np.zeros(len(whole), int)
    if units is not None and np.bincount(rarest).max() >= count:
        parts = StratifiedGroupKFold(count, shuffle=True, random_state=point.settings.split_seed)
        with warnings.catch_warnings(action="ignore"):  # of a class with fewer clips than folds
            for fold, (_, members) in enumerate(parts.split(rarest, rarest, units), 1):
                folds[pool[members]] = fold
    if len(set(folds) - {0}) < count:
        raise InputError(f"{whole.name}: too few separate recordings for {count} folds")
    return folds
