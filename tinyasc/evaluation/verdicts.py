"""Whether a network is right or wrong on each window and each clip of labelled data."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from tinyasc.data.manifest import Manifest
from tinyasc.decision.answers import named_classes
from tinyasc.decision.votes import ClipVotes, Heard, LogitsOf, among_known, hear
from tinyasc.errors import InputError
from tinyasc.feature_cache.feature_set import FeatureSet
from tinyasc.progress import progress_bar
from tinyasc.settings.metadata import Metadata

NO_LABEL = -1
_SMALLEST_PROBABILITY = 1e-15  # keeps log loss finite
_VALUES_AT_ONCE = 400_000


@dataclass(frozen=True)
class Answers:
    """One entry for each window, or each clip: the index of its clip, the class it was given or
    `NO_LABEL`, whether that is right, its log loss, and whether it was silent."""

    clips: np.ndarray
    tops: np.ndarray
    right: np.ndarray
    losses: np.ndarray
    silent: np.ndarray


@dataclass(frozen=True)
class Verdicts:
    """`targets` (bool) and `probabilities` are (clips, classes), in the model's label order.

    `alarms` (windows,) is True where a window is given a label that is not the background.
    A detector is scored among its known classes, except in `alarms` and in `answered`, which has
    the clips' answers as `predict` gives them: `unknown` is `NO_LABEL`.
    """

    targets: np.ndarray
    probabilities: np.ndarray
    windows: Answers
    clips: Answers
    alarms: np.ndarray
    answered: Answers


def judge_clips(
    logits_of: LogitsOf,
    manifest: Manifest,
    features: FeatureSet,
    metadata: Metadata,
    threads: int = 1,
) -> Verdicts:
    """Run a network over the clips, which `manifest` and `features` hold in one order.

    With one thread, `logits_of` is called in this thread and sees every window once, in order.
    """
    batches = hear_feature_set(logits_of, features, metadata, threads=threads)
    return judge(batches, model_targets(manifest, metadata), metadata)


def model_targets(manifest: Manifest, metadata: Metadata) -> np.ndarray:
    """The manifest's targets as (clips, the model's classes)."""
    used = np.flatnonzero(manifest.targets.any(axis=0))
    names = [manifest.classes[index] for index in used]
    if unknown := [name for name in names if name not in metadata.labels]:
        raise InputError(
            f"{manifest.name}: the model does not know {_listed(unknown)}; "
            f"its labels are {_listed(metadata.labels)}"
        )
    if not metadata.multi_label and (manifest.targets.sum(axis=1) != 1).any():
        raise InputError(f"{manifest.name}: it is multi-label, and the model gives one label")
    targets = np.zeros((len(manifest.targets), len(metadata.labels)), bool)
    targets[:, [metadata.labels.index(name) for name in names]] = manifest.targets[:, used]
    return targets


def _listed(labels: Iterable[str], *, most: int = 12) -> str:
    names = [repr(label) for label in labels]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def hear_feature_set(
    logits_of: LogitsOf, feature_set: FeatureSet, metadata: Metadata, *, threads: int = 1
) -> Iterator[tuple[np.ndarray, Heard]]:
    """Yield batches of all windows in order: the clip index of each, and the network's output."""
    rows, clips = feature_set.windows()
    size = max(1, _VALUES_AT_ONCE // (metadata.features.frames * metadata.features.bands))

    def hear_batch(first: int) -> tuple[np.ndarray, Heard]:
        batch = slice(first, first + size)
        return clips[batch], hear(feature_set.gather(rows[batch]), logits_of, metadata)

    with ThreadPoolExecutor(threads) as pool, progress_bar("Scoring", len(rows)) as advance:
        mapper = pool.map if threads > 1 else map
        for owners, heard in mapper(hear_batch, range(0, len(rows), size)):
            advance(len(owners))
            yield owners, heard


def judge(
    batches: Iterable[tuple[np.ndarray, Heard]], targets: np.ndarray, metadata: Metadata
) -> Verdicts:
    """Set windows, and the clips that they decide, against `targets`."""
    votes, columns = ClipVotes(len(targets), metadata), []
    for clips, heard in batches:
        votes.add(clips, heard)
        marks = _mark(among_known(heard.probabilities, metadata), targets[clips], metadata)
        silent = heard.weights == 0
        named = named_classes(heard.probabilities, silent, metadata, clip=True)
        columns.append((clips, *marks, silent, ~background_only(named, metadata)))
    *windows, alarms = map(np.concatenate, zip(*columns, strict=True))
    known, answered = (
        _clip_answers(rows, votes.silent, targets, metadata)
        for rows in (votes.shares, votes.probabilities)
    )
    return Verdicts(targets, votes.shares, Answers(*windows), known, alarms, answered)


def _mark(
    probabilities: np.ndarray, targets: np.ndarray, metadata: Metadata
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's top class, whether it is a true one, and the row's log loss."""
    tops = probabilities.argmax(axis=1)
    surprise = -np.log(
        np.where(targets, probabilities, 1 - probabilities).clip(_SMALLEST_PROBABILITY)
    )
    losses = surprise.mean(axis=1) if metadata.multi_label else (surprise * targets).sum(axis=1)
    return tops, targets[np.arange(len(tops)), tops], losses


def _clip_answers(
    probabilities: np.ndarray, silent: np.ndarray, targets: np.ndarray, metadata: Metadata
) -> Answers:
    """No label is right only for the background class. Silence costs what a blind guess does."""
    tops, right, losses = _mark(probabilities, targets, metadata)
    nothing_there = background_only(targets, metadata)
    named = named_classes(probabilities, silent, metadata, clip=True)
    # A multi-label clip is marked by its top class, whether or not that reaches the threshold.
    unlabelled = silent if metadata.multi_label else ~named.any(axis=1)
    tops[unlabelled], right[unlabelled] = NO_LABEL, nothing_there[unlabelled]
    blind_guess = np.log(2 if metadata.multi_label else len(metadata.labels))
    losses[silent] = np.where(nothing_there[silent], 0, blind_guess)
    return Answers(np.arange(len(targets)), tops, right, losses, silent)


def background_only(targets: np.ndarray, metadata: Metadata) -> np.ndarray:
    """(n,) True where a row of `targets` (n, classes) has no class but the background."""
    return targets[:, [label != metadata.background for label in metadata.labels]].sum(axis=1) == 0
