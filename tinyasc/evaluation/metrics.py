"""Verdicts summed up: overall, by class and by device."""

from collections.abc import Sequence
from itertools import compress
from statistics import fmean

import numpy as np
import pandas as pd

from tinyasc.data.manifest import Manifest
from tinyasc.evaluation.alarms import repeats
from tinyasc.evaluation.intervals import FEWEST_HOURS
from tinyasc.evaluation.leaks import digest
from tinyasc.evaluation.verdicts import NO_LABEL, Verdicts, background_only
from tinyasc.feature_cache.feature_set import FeatureSet
from tinyasc.results.scores import GroupScores, Mistake, OverallScores, Scores
from tinyasc.settings.metadata import Metadata

WORST_MISTAKES = 10


def all_scores(verdicts: Verdicts, manifest: Manifest, metadata: Metadata) -> Scores:
    """Everything that is reported of `verdicts` on the clips of `manifest`."""
    devices = manifest.clips["device"].to_numpy()
    return {
        "data": manifest.name,
        "synthetic": manifest.synthetic,
        "multi_label": metadata.multi_label,
        "labels": list(metadata.labels),
        **overall_scores(verdicts, metadata),
        "by_device": {
            name: group_scores(verdicts, devices == name) for name in sorted(set(devices) - {""})
        },
        "confusion": None if metadata.multi_label else confusion(verdicts),
        "mistakes": worst_mistakes(verdicts, manifest.clips["filename"].tolist(), metadata.labels),
    }


def overall_scores(verdicts: Verdicts, metadata: Metadata) -> OverallScores:
    """Window scores count every window by the network's top class, as the papers do."""
    windows, by_class = verdicts.windows, class_scores(verdicts, metadata)
    audible = windows.right[~windows.silent]
    scores: OverallScores = {
        **group_scores(verdicts, slice(None)),
        "window_macro_accuracy": fmean(row["window_accuracy"] for row in by_class.values()),
        "clip_macro_accuracy": fmean(row["clip_accuracy"] for row in by_class.values()),
        "silent_windows": int(windows.silent.sum()),
        "silent_clips": int(verdicts.clips.silent.sum()),
        "audible_window_accuracy": float(audible.mean()) if len(audible) else None,
        "by_class": by_class,
    }
    if metadata.multi_label:
        scores["map"] = fmean(row["average_precision"] for row in by_class.values())
    if metadata.is_detector:
        scores["answered_accuracy"] = float(verdicts.answered.right.mean())
    elif metadata.background is not None:
        alarms, hours = _background_alarms(verdicts, metadata)
        scores["background"], scores["background_hours"] = metadata.background, hours
        scores["false_alarms"] = alarms
        scores["false_alarms_per_hour"] = alarms / hours if hours >= FEWEST_HOURS else None
    return scores


def _background_alarms(verdicts: Verdicts, metadata: Metadata) -> tuple[int, float]:
    """The runs of background windows that are given another label, and the hours of background."""
    clips, hop = verdicts.windows.clips, metadata.features.stride * metadata.features.hop_seconds
    quiet = background_only(verdicts.targets, metadata)[clips]
    wrong = quiet & verdicts.alarms
    runs = np.cumsum(~wrong | (np.diff(clips, prepend=0) != 0))
    lengths = np.unique_counts(runs[wrong]).counts
    return int(repeats(lengths * hop).sum()), int(quiet.sum()) * hop / 3600


def class_scores(verdicts: Verdicts, metadata: Metadata) -> dict[str, GroupScores]:
    """The scores of each class that the data has."""
    table = {}
    for index in np.flatnonzero(verdicts.targets.any(axis=0)):
        members = verdicts.targets[:, index]
        table[metadata.labels[index]] = row = group_scores(verdicts, members)
        if metadata.multi_label:
            from sklearn.metrics import average_precision_score

            ranking = verdicts.probabilities[:, index]
            row["average_precision"] = float(average_precision_score(members, ranking))
    return table


def confusion(verdicts: Verdicts) -> list[list[int]]:
    """Clips by true class (rows) and answer (columns); the extra last column is "no label"."""
    classes = verdicts.targets.shape[1]
    counts = np.zeros((classes, classes + 1), int)
    np.add.at(counts, (verdicts.targets.argmax(axis=1), verdicts.clips.tops), 1)
    return counts.tolist()


def worst_mistakes(
    verdicts: Verdicts, files: Sequence[str], labels: Sequence[str]
) -> list[Mistake]:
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


def group_scores(verdicts: Verdicts, members: np.ndarray | slice) -> GroupScores:
    """The scores of the clips that `members` indexes; there is at least one."""
    windows, clips = verdicts.windows, verdicts.clips
    theirs = np.isin(windows.clips, clips.clips[members], kind="table")
    return {
        "clips": len(clips.clips[members]),
        "windows": int(theirs.sum()),
        "window_accuracy": float(windows.right[theirs].mean()),
        "clip_accuracy": float(clips.right[members].mean()),
        "log_loss": float(windows.losses[theirs].mean()),
        "clip_log_loss": float(clips.losses[members].mean()),
    }


def clip_table(verdicts: Verdicts, manifest: Manifest, features: FeatureSet) -> pd.DataFrame:
    """A row for each clip: its `group`, whether it is `right`, and sums over its `windows`.

    `clip` names it by audio, labels and a count of equal clips, so it is alike in every run.
    """
    names = pd.Series(
        digest([audio, *compress(manifest.classes, targets)])
        for audio, targets in zip(features.audio_ids.tolist(), manifest.targets, strict=True)
    )
    windows = verdicts.windows
    return pd.DataFrame(
        {
            "clip": names + "-" + names.groupby(names).cumcount().astype(str),
            "group": [digest([group]) for group in manifest.clips["group"]],
            "right": verdicts.clips.right.astype(int),
            "windows": np.bincount(windows.clips),
            "windows_right": np.bincount(windows.clips, windows.right).astype(int),
            "window_loss": np.bincount(windows.clips, windows.losses),
        }
    )
