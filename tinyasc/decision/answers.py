"""Which classes a row of probabilities names. Every threshold comes from the file."""

import math

import numpy as np

from tinyasc.results.predictions import Answer
from tinyasc.settings.metadata import Metadata

TIE = 3e-4
"""By how much unknown must be likelier than a class, so that rounding decides no tie."""


def thresholds(metadata: Metadata, *, clip: bool) -> list[float]:
    """The probability that each class needs: for a whole `clip`, or in a timeline."""
    decision = metadata.decision
    single = decision.clip_threshold if clip else decision.threshold
    least = decision.multi_label_threshold if metadata.multi_label else single
    return [least] * len(metadata.labels)


def named_classes(
    probabilities: np.ndarray, silent: np.ndarray, metadata: Metadata, *, clip: bool
) -> np.ndarray:
    """(n, classes) True for each class that a row names. `silent` (n,) rows name none."""
    named, least = np.zeros(probabilities.shape, bool), thresholds(metadata, clip=clip)
    for row in np.flatnonzero(~silent):
        named[row, _named(probabilities[row].tolist(), least, metadata)] = True
    return named


def answers(
    probabilities: np.ndarray, silent: np.ndarray, metadata: Metadata, *, clip: bool
) -> list[Answer]:
    """`named_classes` in words, one answer for each row."""
    least = thresholds(metadata, clip=clip)
    rows = zip(probabilities.tolist(), silent.tolist(), strict=True)
    return [_answer([] if quiet else row, least, metadata) for row, quiet in rows]


def scored_answer(scores: list[float], reached: list[bool], metadata: Metadata) -> Answer:
    """A window in a detector's timeline, from each class's score, which is NaN for silence."""
    scores = [] if math.isnan(scores[0]) else scores
    named = sorted((i for i, hit in enumerate(reached) if hit), key=lambda i: -scores[i])
    answer = _in_words(scores, named, metadata)
    if named:
        answer["confidence"] = scores[named[0]]
    elif scores:
        answer["status"], answer["confidence"] = "unknown", 1 - max(scores)
    return answer


def _named(probabilities: list[float], least: list[float], metadata: Metadata) -> list[int]:
    """The likeliest class, or with `multi_label` all in falling order, if they reach `least`."""
    if not metadata.multi_label and probabilities:
        if _is_unknown(probabilities, metadata):
            return []
        top = probabilities.index(max(probabilities))
        return [top] if probabilities[top] >= least[top] else []
    reached = (i for i, value in enumerate(probabilities) if value >= least[i])
    return sorted(reached, key=probabilities.__getitem__, reverse=True)


def _is_unknown(probabilities: list[float], metadata: Metadata) -> bool:
    """Whether a row that names no class is none of them, rather than unsure."""
    return metadata.is_detector and (
        metadata.multi_label or 1 - sum(probabilities) > max(probabilities) + TIE
    )


def _answer(probabilities: list[float], least: list[float], metadata: Metadata) -> Answer:
    answer = _in_words(probabilities, _named(probabilities, least, metadata), metadata)
    if answer["status"] == "unsure" and _is_unknown(probabilities, metadata):
        known = max(probabilities) if metadata.multi_label else sum(probabilities)
        answer["status"], answer["confidence"] = "unknown", 1 - known
    return answer


def _in_words(probabilities: list[float], named: list[int], metadata: Metadata) -> Answer:
    labels = [metadata.labels[i] for i in named]
    answer = Answer(
        label=labels[0] if labels else None,
        status="labelled" if labels else "unsure" if probabilities else "silent",
        confidence=max(probabilities, default=None),
        probabilities=dict(zip(metadata.labels, probabilities, strict=False)),
    )
    if metadata.multi_label:
        answer["labels"] = labels
    return answer
