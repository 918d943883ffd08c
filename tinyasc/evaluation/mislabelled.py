"""Clips that do not sound like their label, by what the bundled network hears in them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tinyasc.audio.windows import window_levels
from tinyasc.data.manifest import Manifest
from tinyasc.errors import InputError
from tinyasc.feature_cache.extraction import extract
from tinyasc.feature_cache.problems import Finding, clip_names, clips_are
from tinyasc.inference.classifier import BUNDLED_MODEL
from tinyasc.inference.interpreters import litert_opener
from tinyasc.inference.runtime import Runtime
from tinyasc.progress import progress_bar
from tinyasc.tflite.metadata import read_metadata
from tinyasc.tflite.reader import parse_graph, read_graph
from tinyasc.tflite.writer import pack_model, unpack_model

_PARTS = 40
_MARGIN = 0.3  # by which another class must score higher, where 1 is a sure member
_FAR = 2.0  # times the usual distance from the middle of a lone class
_AT_ONCE = 256


def mislabelled_findings(manifest: Manifest) -> Iterator[Finding]:
    """At most one finding, which lists the most doubtful clip first."""
    if manifest.has_arrays:
        raise InputError(f"{manifest.name}: --mislabelled needs audio, and it holds .npy features")
    rows, likelier = doubtful(embeddings(manifest), manifest.targets, manifest.clips["group"])
    hints = [
        f"sounds like {manifest.classes[index]!r}" if index >= 0 else "is unlike the others"
        for index in likelier
    ]
    if items := tuple(map(" ".join, zip(clip_names(manifest, rows), hints, strict=True))):
        yield Finding("mislabelled", f"{clips_are(len(items))} probably mislabelled", items)


def embeddings(manifest: Manifest) -> np.ndarray:
    """(clips, n): what the last layer reads, as a mean over windows that favours loud ones."""
    graph = read_graph(BUNDLED_MODEL)
    metadata, model = read_metadata(graph), unpack_model(graph.content)
    dense = [each for each in graph.operators if each.name == "FULLY_CONNECTED"][-1]
    model.subgraphs[0].outputs = [each.index for each in dense.inputs[:1] if each]
    graph = parse_graph(pack_model(model), graph.name)
    runtime = Runtime(graph, litert_opener(graph))
    features = extract(manifest, metadata.features)
    rows, clips = features.windows()
    sums, totals = np.zeros((len(manifest), runtime.output.size)), np.zeros((len(manifest), 1))
    with progress_bar("Listening", len(rows)) as advance:
        for first in range(0, len(rows), _AT_ONCE):
            windows = features.gather(rows[first : first + _AT_ONCE])
            heard = np.sqrt(runtime.logits(metadata.normalisation.apply(windows)).clip(0))
            weights = 10 ** (window_levels(windows, metadata.features)[:, None] / 20) + 1e-12
            np.add.at(sums, clips[first : first + _AT_ONCE], heard * weights)
            np.add.at(totals, clips[first : first + _AT_ONCE], weights)
            advance(len(windows))
    return sums / totals


def doubtful(
    vectors: np.ndarray, targets: np.ndarray, groups: pd.Series
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that do not fit their `targets`, worst first, and their likelier classes or -1."""
    if targets.shape[1] == 1:
        unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
        distances = 1 - unit @ unit.mean(axis=0)
        doubts, likelier = distances - _FAR * np.median(distances) - 1e-6, np.full(len(unit), -1)
    else:
        scores = _scores_by_others(vectors, targets, pd.factorize(groups)[0] % _PARTS)
        others = np.where(targets | np.isnan(scores), -np.inf, scores)
        own = np.where(targets, scores, np.inf).min(axis=1)
        doubts, likelier = others.max(axis=1) - own - _MARGIN, others.argmax(axis=1)
    rows = np.argsort(-doubts, kind="stable")[: np.count_nonzero(doubts > 0)]
    return rows, likelier[rows]


def _scores_by_others(vectors: np.ndarray, targets: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Each part's scores from a ridge regression on the rest; NaN where that lacks a class."""
    centred = vectors - vectors.mean(axis=0)
    spread = np.sqrt(np.square(centred).sum(axis=1).mean()).clip(1e-9)
    inputs = np.column_stack([centred / spread, np.ones(len(centred))])
    sizes = targets.sum(axis=0).clip(1)
    # Classes weigh alike, or every clip of a small one would be doubted.
    weighted = inputs * (targets / sizes).max(axis=1, keepdims=True) * sizes.mean()
    gram, sums = weighted.T @ inputs + np.eye(inputs.shape[1]), weighted.T @ targets
    scores = np.empty(targets.shape)
    for rows in pd.Series(parts).groupby(parts).indices.values():
        own = weighted[rows].T
        fitted = np.linalg.solve(gram - own @ inputs[rows], sums - own @ targets[rows])
        scores[rows] = np.where(
            sizes - targets[rows].sum(axis=0) > 1, inputs[rows] @ fitted, np.nan
        )
    return scores
