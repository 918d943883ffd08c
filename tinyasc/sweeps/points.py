"""From grids to points, each with all of its settings validated."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

from tinyasc.data.catalogue import DATASETS
from tinyasc.data.layouts.table import load_manifest
from tinyasc.data.manifest import Manifest
from tinyasc.data.splits import given_test_set
from tinyasc.errors import InputError, naming
from tinyasc.feature_cache.extraction import extract
from tinyasc.settings.features import FeatureSettings
from tinyasc.settings.training import TrainSettings
from tinyasc.sweeps.sweep_file import Grid, Sweep
from tinyasc.training.preparation import at_detector_hop, is_task_open, split_and_task
from tinyasc.training.presets import resolve_features
from tinyasc.training.start import choose_start

MAX_POINTS = 10_000
ALL_FOLDS = "all"
# Points that differ only in these are repeats of one experiment, and share a row of the table.
REPEATS = ("fold", "seed", "split_seed")

Loader = Callable[[str], Manifest | None]


@dataclass(frozen=True, eq=False)
class Point:
    """`manifest` is None in a sweep that needs no data, and in a dry run that lacks it."""

    settings: TrainSettings
    manifest: Manifest | None
    features: FeatureSettings

    @cached_property
    def options(self) -> dict[str, Any]:
        """Every option under its name in `train`, with the defaults filled in."""
        return {
            **self.settings.model_dump(mode="json", exclude={"features", "recipe_changes"}),
            **self.features.model_dump(exclude={"source"}),
            **self.settings.full_recipe.model_dump(),
        }

    @property
    def experiment(self) -> str:
        """A key that is equal for points which differ only in `REPEATS`."""
        return repr([item for item in self.options.items() if item[0] not in REPEATS])

    @property
    def label(self) -> str:
        """Such as "convsep-48-48-fold2-seed0"."""
        fold = f"-fold{self.settings.fold}" if self.settings.fold else ""
        return f"{self.settings.network_name}{fold}-seed{self.settings.seed}"


def expand(sweep: Sweep, overrides: Grid, *, tolerate_absent: bool = False) -> list[Point]:
    """The distinct points, in the file's order. `overrides` replace its values.

    With `tolerate_absent`, a known data set need not have been downloaded.
    """
    load = cache(lambda data: _load(data, sweep, tolerate_absent))
    resolved: dict[str, FeatureSettings] = {}
    points: dict[str, Point] = {}
    with naming(sweep.origin):
        for typed in _all_settings(_overridden(sweep.grids, overrides, load)):
            manifest = load(typed.data)
            # The weights to start from may decide the network and its features.
            settings, _ = choose_start(typed, manifest)
            # Finding a recipe's features may read audio, and none of these has a say in them.
            key = settings.model_dump_json(exclude={*REPEATS, "filters", "simpf"})
            if key not in resolved:
                resolved[key] = _features(settings, manifest)
            for placed in _on_folds(settings, manifest):
                point = Point(placed, manifest, resolved[key])
                points.setdefault(repr(point.options), point)
    return list(points.values())


def with_tasks(points: Sequence[Point], executor: Executor | None = None) -> list[Point]:
    """The distinct `points`, with the task decided once for each data set, and a detector's hop."""
    asked = {
        point.manifest: point
        for point in points
        if point.manifest is not None and is_task_open(point.settings, point.manifest)
    }
    detects = {}
    for data, last in asked.items():
        features = extract(data, last.features, executor=executor)
        _, detects[data] = split_and_task(last.settings, data, features)

    def decided(point: Point) -> Point:
        settings, manifest = point.settings, point.manifest
        if manifest is not None and is_task_open(settings, manifest):
            settings = settings.changed(task="detect" if detects[manifest] else "classify")
        if not settings.asks_to_detect:
            return replace(point, settings=settings)
        return Point(settings, manifest, at_detector_hop(point.features, settings))

    return list({repr(point.options): point for point in map(decided, points)}.values())


def _load(data: str, sweep: Sweep, tolerate_absent: bool) -> Manifest | None:
    if sweep.heading.classes:
        return None
    try:
        return load_manifest(data)
    except InputError:
        if tolerate_absent and data in DATASETS:
            return None
        raise


def _overridden(grids: list[Grid], overrides: Grid, load: Loader) -> list[Grid]:
    """A copy of a data set that some grids name runs just those; other data runs them all."""
    if "data" not in overrides:
        return [grid | overrides for grid in grids]
    chosen = []
    for data in map(str, overrides["data"]):
        manifest = load(data)
        name = data if manifest is None else manifest.name
        own = [grid for grid in grids if name in grid.get("data", ())]
        chosen += [grid | overrides | {"data": [data]} for grid in own or grids]
    return chosen


def _all_settings(grids: list[Grid]) -> Iterator[TrainSettings]:
    count = sum(math.prod(map(len, grid.values())) for grid in grids)
    if count > MAX_POINTS:
        raise InputError(f"{count:,} points; a sweep has at most {MAX_POINTS:,}")
    for grid in grids:
        for values in itertools.product(*grid.values()):
            yield TrainSettings.from_options(dict(zip(grid, values, strict=True)))


def _features(settings: TrainSettings, manifest: Manifest | None) -> FeatureSettings:
    if manifest is None:
        return FeatureSettings.parse(settings.features_with(settings.features))
    return resolve_features(settings, manifest)


def _on_folds(settings: TrainSettings, manifest: Manifest | None) -> list[TrainSettings]:
    """With the data and each fold under one name, however they were typed."""
    if manifest is None:
        return [settings]
    every = (settings.fold or "").strip().lower() == ALL_FOLDS
    folds = (manifest.folds or [None]) if every else [settings.fold]
    return [
        settings.changed(data=manifest.source, fold=given_test_set(manifest, fold)[1])
        for fold in folds
    ]
