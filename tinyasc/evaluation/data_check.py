"""Checking a data set for the user."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np

from tinyasc.data.layouts.table import load_manifest
from tinyasc.data.splits import SIDES, given_test_set, split_clips
from tinyasc.errors import InputError
from tinyasc.evaluation.mislabelled import mislabelled_findings
from tinyasc.feature_cache.activity import split_for_open_task
from tinyasc.feature_cache.extraction import extract_readable, feature_settings
from tinyasc.feature_cache.problems import (
    Finding,
    clip_findings,
    fold_findings,
    needs_general_model,
    range_findings,
    split_findings,
)
from tinyasc.results.data import Amount, DataCheck, Problem
from tinyasc.settings.features import FeatureOptions
from tinyasc.settings.model import GENERAL_MODEL, ModelSettings
from tinyasc.settings.recipes import RECIPES


def check_data(
    data: str | Path = "demo",
    *,
    model: str | None = None,
    fold: str | int | None = None,
    seed: int = 0,
    mislabelled: bool = False,
    **settings: Unpack[FeatureOptions],
) -> DataCheck:
    """Counts and hours by class, split, fold and device, and the `problems` found.

    `trainable` is false if one of them stops training. The features stay in the cache.
    They and the split are those of `train` for `model`; `settings` are `FeatureSettings`' fields.
    With `mislabelled`, a pretrained network also listens for clips that do not fit their label.
    """
    typed = {"model": model} if model else {}
    network = ModelSettings.parse(typed).or_pretrained(settings)
    listed = load_manifest(data)
    given_test_set(listed, fold)  # refuses a wrong fold before the slow part
    feature_set, readable, unreadable, _ = extract_readable(
        listed, feature_settings(listed, settings, model=network)
    )
    manifest = listed.select(readable)
    if needs_general_model(network, typed | settings, manifest, feature_set):
        return check_data(
            data, model=GENERAL_MODEL, fold=fold, seed=seed, mislabelled=mislabelled, **settings
        )
    findings = [Finding("unreadable", "unreadable", tuple(unreadable), True)] if unreadable else []
    findings += range_findings(manifest, feature_set)
    split = None
    share = RECIPES["default"].validation_share
    draw = partial(
        split_clips, fold=fold, seed=seed, validation_share=share, copies=feature_set.copies
    )
    try:
        split, detects = split_for_open_task(manifest, feature_set, draw)
    except InputError as error:
        findings.append(Finding("no_split", str(error), stops_training=True))
    else:
        findings += split_findings(manifest, split, feature_set, detector=detects)
    findings += [*fold_findings(manifest), *clip_findings(manifest, feature_set)]
    if mislabelled and len(manifest):
        findings += mislabelled_findings(manifest)
    negatives = listed.negatives
    readable = np.isfinite(negatives["end"])
    if lost := tuple(negatives["filename"][~readable].unique()):
        findings.append(Finding("unreadable_negatives", "unreadable, so not counted", lost))
    negatives = negatives[readable]
    hours = feature_set.facts["seconds"].to_numpy() / 3600
    folds, devices = (manifest.clips[column].to_numpy() for column in ("fold", "device"))
    sides = SIDES if split else ()
    lacking = negatives.reset_index()["absent"].explode()
    return {
        "data": manifest.name,
        "synthetic": manifest.synthetic,
        "multi_label": manifest.multi_label,
        "test_fold": split.test_fold if split else None,
        "clips": len(manifest),
        "hours": float(hours.sum()),
        "classes": _amounts(hours, dict(zip(manifest.classes, manifest.targets.T, strict=True))),
        "splits": _amounts(hours, {side: getattr(split, side) for side in sides}),
        "folds": _amounts(hours, {fold: folds == fold for fold in manifest.folds}),
        "devices": _amounts(hours, {each: devices == each for each in sorted(set(devices) - {""})}),
        "negatives": _amounts(
            (negatives["end"] - negatives["start"]).to_numpy() / 3600,
            lacking.groupby(lacking).groups,
        ),
        "problems": [
            Problem(
                kind=f.kind, message=f.message, items=[*f.items], stops_training=f.stops_training
            )
            for f in findings
        ],
        "trainable": not any(finding.stops_training for finding in findings),
    }


def _amounts(hours: np.ndarray, parts: Mapping[str, np.ndarray]) -> dict[str, Amount]:
    """The clips and hours of each part, which is a mask or indices."""
    return {
        name: {"clips": len(hours[part]), "hours": float(hours[part].sum())}
        for name, part in parts.items()
    }
