"""Distillation: checking teacher runs, and their probabilities for the training clips.

Each teacher hears each clip once, through its own features, so it may be of any size or rate.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tinyasc.data.manifest import Manifest
from tinyasc.decision.votes import to_probabilities
from tinyasc.errors import InputError
from tinyasc.evaluation import leaks
from tinyasc.feature_cache.extraction import extract
from tinyasc.feature_cache.feature_set import FeatureSet
from tinyasc.models.trained import logits_function, trained_model
from tinyasc.progress import progress_bar
from tinyasc.runs import Run, learnt_audio, open_run
from tinyasc.runs.audio import probably_learnt
from tinyasc.training.examples import Draw
from tinyasc.training.preparation import Prepared

TEMPERATURE = 2.0
TEACHER_SHARE = 0.5
_POINTS_PER_WINDOW = 4


@dataclass(frozen=True, eq=False)
class SoftTargets:
    """Row `firsts[clip] + i` of `probabilities` is for the clip's window at frame `i * spacing`."""

    probabilities: np.ndarray
    firsts: np.ndarray
    counts: np.ndarray
    spacing: int

    def select(self, clips: np.ndarray) -> SoftTargets:
        return replace(self, firsts=self.firsts[clips], counts=self.counts[clips])

    def at(self, draw: Draw) -> np.ndarray:
        starts = draw.frames.mean(axis=1) - (draw.frames.shape[1] - 1) / 2
        nearest = np.rint(starts / self.spacing).astype(int).clip(0, self.counts[draw.clips] - 1)
        return self.probabilities[self.firsts[draw.clips] + nearest]


def open_teachers(folders: Sequence[str], manifest: Manifest) -> list[Run]:
    """The runs in `folders`, if they have the classes and the kind of input of `manifest`."""
    teachers = [open_run(folder) for folder in folders]
    for teacher in teachers:
        metadata = teacher.record.metadata
        if (metadata.labels, metadata.multi_label) != (manifest.classes, manifest.multi_label):
            raise InputError(f"--teacher {teacher.folder}: its classes are not {manifest.name}'s")
        if (metadata.features.source == "arrays") != manifest.has_arrays:
            raise InputError(f"--teacher {teacher.folder}: it takes {metadata.features.source}")
    return teachers


def inherited_audio(option: str, run: Run, prepared: Prepared) -> pd.DataFrame:
    """The stretches that `run`, a teacher or a start, learnt from.

    Refused, under the `option` that named `run`, if they overlap the test clips.
    """
    if (learnt := learnt_audio(run)) is None:
        learnt = probably_learnt(run, prepared.manifest, prepared.features)
    advice = "give both the same --task, --fold and --split-seed"
    return unless_tested(learnt, prepared, origin=f"{option} {run.folder}", advice=advice)


def unless_tested(
    learnt: pd.DataFrame, prepared: Prepared, *, origin: str, advice: str
) -> pd.DataFrame:
    """The stretches that `origin` learnt from, or an error if they overlap the test clips."""
    test = prepared.split.test
    held_out = leaks.stretches(prepared.manifest.select(test), prepared.features.select(test))
    if met := len(leaks.overlapping(held_out, learnt)):
        raise InputError(f"{origin}: it was trained on {met:,} of this run's test clips; {advice}")
    return learnt


def soft_targets(teachers: Sequence[Run], manifest: Manifest, student: FeatureSet) -> SoftTargets:
    """The teachers' mean logits as softened probabilities. Both sets hold the same clips."""
    settings = student.settings
    spacing = max(1, settings.frames // _POINTS_PER_WINDOW)
    counts = 1 + (student.lengths - settings.frames) // spacing
    firsts = np.cumsum(counts) - counts
    clips = np.repeat(np.arange(len(counts)), counts)
    starts = (np.arange(len(clips)) - firsts[clips]) * spacing
    middles = (starts + (settings.frames - 1) / 2) * settings.hop_seconds
    logits = np.mean([_logits_at(run, manifest, clips, middles) for run in teachers], axis=0)
    probabilities = to_probabilities(logits / TEMPERATURE, multi_label=manifest.multi_label)
    return SoftTargets(probabilities, firsts, counts, spacing)


def _logits_at(run: Run, manifest: Manifest, clips: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """The teacher's logits for its windows around `seconds` of `clips`."""
    metadata = run.record.metadata
    settings = metadata.features
    features, logits_of = extract(manifest, settings), logits_function(trained_model(run))
    starts = np.rint(seconds / settings.hop_seconds - (settings.frames - 1) / 2).astype(int)
    starts = starts.clip(0, features.lengths[clips] - settings.frames)
    rows, which = np.unique(features.starts[clips] + starts, return_inverse=True)
    logits = []
    with progress_bar(f"Asking {run.name}", len(rows)) as advance:
        for batch in np.array_split(rows, -(-len(rows) // 64)):
            logits.append(logits_of(metadata.normalisation.apply(features.gather(batch))))
            advance(len(batch))
    return np.concatenate(logits)[which]
