"""Verdicts summed up: overall, by class and by device."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from tinyasc.evaluation.verdicts import NO_LABEL, Verdicts, background_only
from tinyasc.settings.metadata import Metadata

WORST_MISTAKES = 10


def overall_scores(verdicts: Verdicts, metadata: Metadata) -> dict[str, Any]:
    """Window scores count every window by the network's top class, as the papers do."""
    windows = verdicts.windows
    by_class = class_scores(verdicts, metadata)
    scores = {
        **_scores(verdicts, np.ones(len(verdicts.targets), bool)),
        "window_macro_accuracy": _mean([row["window_accuracy"] for row in by_class.values()]),
        "clip_macro_accuracy": _mean([row["clip_accuracy"] for row in by_class.values()]),
        "silent_windows": int(windows.silent.sum()),
        "silent_clips": int(verdicts.clips.silent.sum()),
        "audible_window_accuracy": _mean(windows.right[~windows.silent]),
    }
    if metadata.multi_label:
        scores["map"] = _mean([row["average_precision"] for row in by_class.values()])
    if metadata.background is not None:
        scores |= _false_alarms(verdicts, metadata)
    return scores | {"by_class": by_class}


def class_scores(verdicts: Verdicts, metadata: Metadata) -> dict[str, dict[str, Any]]:
    """The scores of each class that the data has."""
    table = {}
    for index in np.flatnonzero(verdicts.targets.any(axis=0)):
        members = verdicts.targets[:, index]
        table[metadata.labels[index]] = row = _scores(verdicts, members)
        if metadata.multi_label:
            from sklearn.metrics import average_precision_score

            ranking = verdicts.probabilities[:, index]
            row["average_precision"] = float(average_precision_score(members, ranking))
    return table


def device_scores(verdicts: Verdicts, devices: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The scores of each device that is named in `devices`, which has an entry for each clip."""
    column = np.asarray(devices, object)
    return {name: _scores(verdicts, column == name) for name in sorted(set(devices) - {""})}


def confusion(verdicts: Verdicts) -> list[list[int]]:
    """Clips by true class (rows) and answer (columns); the extra last column is "no label"."""
    classes = verdicts.targets.shape[1]
    counts = np.zeros((classes, classes + 1), int)
    np.add.at(counts, (verdicts.targets.argmax(axis=1), verdicts.clips.tops), 1)
    return counts.tolist()


def worst_mistakes(
    verdicts: Verdicts, files: Sequence[str], labels: Sequence[str]
) -> list[dict[str, Any]]:
    """The wrong clips with the highest log loss. `clip` is the row among those scored."""
    clips = verdicts.clips
    order = np.argsort(-clips.losses, kind="stable")
    return [
        {
            "clip": clip,
            "file": files[clip],
            "truth": list(compress(labels, verdicts.targets[clip])),
            "label": None if clips.tops[clip] == NO_LABEL else labels[clips.tops[clip]],
            "confidence": float(verdicts.probabilities[clip].max()),
            "log_loss": float(clips.losses[clip]),
        }
        for clip in order[~clips.right[order]][:WORST_MISTAKES].tolist()
    ]


def _scores(verdicts: Verdicts, members: np.ndarray) -> dict[str, Any]:
    windows, clips = verdicts.windows, verdicts.clips
    theirs = members[windows.clips]
    return {
        "clips": int(members.sum()),
        "windows": int(theirs.sum()),
        "window_accuracy": _mean(windows.right[theirs]),
        "clip_accuracy": _mean(clips.right[members]),
        "log_loss": _mean(windows.losses[theirs]),
        "clip_log_loss": _mean(clips.losses[members]),
    }


def _false_alarms(verdicts: Verdicts, metadata: Metadata) -> dict[str, Any]:
    """Every window of background that is given another label is one false alarm."""
    background = background_only(verdicts.targets, metadata)[verdicts.windows.clips]
    alarms = int((background & verdicts.alarms).sum())
    hours = int(background.sum()) * metadata.features.stride * metadata.features.hop_seconds / 3600
    return {
        "background": metadata.background,
        "background_hours": hours,
        "false_alarms": alarms,
        "false_alarms_per_hour": alarms / hours if hours else None,
    }


def _mean(values: Any) -> float | None:
    return float(np.mean(values)) if len(values) else None
