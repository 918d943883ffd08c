"""Scores of a model on labelled data."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, overload

import numpy as np
import pandas as pd

from tinyasc.audio.parallel import core_count
from tinyasc.data.layouts.table import load_manifest
from tinyasc.data.manifest import Manifest
from tinyasc.data.negatives import load_negatives
from tinyasc.decision.votes import LogitsOf
from tinyasc.errors import InputError
from tinyasc.evaluation import held_out, metrics
from tinyasc.evaluation.events import learnt_negatives, negatives_beside, score_events
from tinyasc.evaluation.intervals import accuracy_interval
from tinyasc.evaluation.microphones import RESPONSES_PER_CLIP, microphone_scores, read_responses
from tinyasc.evaluation.verdicts import judge_clips, model_targets
from tinyasc.feature_cache.extraction import extract
from tinyasc.feature_cache.feature_set import FeatureSet
from tinyasc.inference.classifier import Classifier
from tinyasc.results.events import EventResult
from tinyasc.results.scores import EvaluateResult, Scores
from tinyasc.settings.metadata import Metadata

logger = logging.getLogger(__name__)


@overload
def evaluate(
    model: str | Path,
    data: str | Path | None = ...,
    *,
    fold: str | int | None = ...,
    runtime: str = ...,
    impulse_responses: str | Path | None = ...,
    responses_per_clip: int = ...,
) -> EvaluateResult: ...
@overload
def evaluate(
    model: str | Path,
    data: str | Path | None = ...,
    *,
    events: Literal[True] = ...,
    negatives: str | Path | Iterable[str | Path] = ...,
    fold: str | int | None = ...,
    runtime: str = ...,
) -> EventResult: ...
def evaluate(
    model: str | Path,
    data: str | Path | None = None,
    *,
    events: bool = False,
    negatives: str | Path | Iterable[str | Path] = (),
    fold: str | int | None = None,
    runtime: str = "litert",
    impulse_responses: str | Path | None = None,
    responses_per_clip: int = RESPONSES_PER_CLIP,
) -> EvaluateResult | EventResult:
    """Score a .tflite file on `data`, by default the demo set. Accuracies run from 0 to 1.

    Without `fold` it scores the model's own test fold, else the test split, else every row.
    With a folder of `impulse_responses`, `microphones` holds the scores through them.
    With `events` or `negatives`, which need no `data`, it scores events and not windows and clips.
    """
    classifier = Classifier(model, runtime=runtime)
    metadata, fold = classifier.metadata, None if fold is None else str(fold)
    paths = [negatives] if isinstance(negatives, str | os.PathLike) else list(negatives)
    data = "demo" if data is None and not paths else data
    if events or paths or data is None:
        if impulse_responses is not None:
            raise InputError("--impulse-responses scores clips, so it cannot go with events")
        return _evaluate_events(classifier, str(model), runtime, data, paths, fold)
    responses = _responses(impulse_responses, responses_per_clip, metadata)
    whole = load_manifest(data)
    selection = held_out.select_rows(whole, metadata.provenance, fold=fold)
    manifest = whole.select(selection.rows)
    model_targets(manifest, metadata)  # refuses unknown labels before any audio is read
    features = extract(manifest, metadata.features)
    selection = held_out.checked_by_audio(selection, manifest, features, metadata.provenance)
    held_out.warn_unless_held_out(selection, manifest, metadata.provenance)
    verdicts = judge_clips(classifier.runtime.logits, manifest, features, metadata, core_count())
    unseen = selection.unseen
    result: EvaluateResult = {
        "model": str(model),
        "runtime": runtime,
        "rows": selection.description,
        "fold": selection.fold,
        "includes_training_data": selection.includes_training_data,
        "test_audio_changed": selection.test_audio_changed,
        "held_out": metrics.group_scores(verdicts, unseen) if len(unseen) else None,
        "clip_accuracy_interval": accuracy_interval(verdicts.clips.right, manifest.clips["group"]),
        **metrics.all_scores(verdicts, manifest, metadata),
    }
    if responses:
        result["microphones"] = microphone_scores(
            classifier, manifest, responses, result, per_clip=responses_per_clip
        )
    return result


def _evaluate_events(
    classifier: Classifier,
    model: str,
    runtime: str,
    data: str | Path | None,
    paths: list[str | Path],
    fold: str | None,
) -> EventResult:
    provenance = classifier.metadata.provenance
    if data is None:
        if fold is not None:
            raise InputError("--fold picks a part of --data, and none is given")
        whole, negatives = None, load_negatives(paths)
        selection = held_out.Selection(np.empty(0, int), "", None, None)
    else:
        whole = load_manifest(data)
        selection = held_out.select_rows(whole, provenance, fold=fold)
        negatives = negatives_beside(whole, selection.rows, paths)
    scores = score_events(classifier, whole, selection.rows, negatives)
    if whole:
        manifest = whole.select(selection.rows)
        features = extract(manifest, classifier.metadata.features)
        selection = held_out.checked_by_audio(selection, manifest, features, provenance)
        held_out.warn_unless_held_out(selection, manifest, provenance)
    if learnt := learnt_negatives(negatives, classifier.metadata):
        logger.warning(
            f"warning: the model or its thresholds were fitted to some of the negatives, such as "
            f"{learnt[0]}, so it has too few false alarms here"
        )
    return {
        "model": model,
        "runtime": runtime,
        "data": whole.name if whole else None,
        "rows": selection.description or None,
        "synthetic": bool(whole and whole.synthetic),
        "includes_training_data": bool(learnt) or selection.includes_training_data,
        **scores,
    }


def score_logits(
    logits_of: LogitsOf, manifest: Manifest, features: FeatureSet, metadata: Metadata
) -> Scores:
    """Score any function from network inputs (n, bands, frames, 1) to logits (n, classes)."""
    return metrics.all_scores(
        judge_clips(logits_of, manifest, features, metadata), manifest, metadata
    )


def score_clips(
    logits_of: LogitsOf, manifest: Manifest, features: FeatureSet, metadata: Metadata
) -> tuple[Scores, pd.DataFrame]:
    """As `score_logits`, with the `metrics.clip_table`."""
    verdicts = judge_clips(logits_of, manifest, features, metadata)
    table = metrics.clip_table(verdicts, manifest, features)
    return metrics.all_scores(verdicts, manifest, metadata), table


def _responses(folder: str | Path | None, per_clip: int, metadata: Metadata) -> list[np.ndarray]:
    if folder is None:
        return []
    if metadata.features.source == "arrays":
        raise InputError("--impulse-responses needs audio, and the model was trained on arrays")
    if per_clip < 1:
        raise InputError(f"--responses-per-clip must be at least 1, got {per_clip}")
    return read_responses(folder, metadata.features.sample_rate)
