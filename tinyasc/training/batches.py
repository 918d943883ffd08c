"""Training batches, made one step ahead of the network."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tinyasc.training.augmentation import Augmentation
from tinyasc.training.examples import sampler
from tinyasc.training.preparation import Prepared
from tinyasc.training.teachers import SoftTargets

Batch = tuple[np.ndarray, np.ndarray]
Batches = Callable[[np.random.Generator], Iterator[Batch]]


def batches_of(
    prepared: Prepared,
    indices: np.ndarray,
    augmentation: Augmentation,
    soft_targets: SoftTargets | None,
    negatives: Callable[[np.random.Generator], np.ndarray] | None,
) -> Batches:
    """A function that gives one epoch of inputs (n, bands, frames, 1) and targets.

    Targets are (n, classes), with the teachers' probabilities as further columns if there are any.
    The examples are of the clips at `indices`, and then the windows of `negatives`, with zeros.
    """
    clips, recipe = prepared.clips(indices), augmentation.recipe
    draws, normalisation = sampler(clips, recipe), prepared.record.metadata.normalisation

    def epoch(random: np.random.Generator) -> Iterator[Batch]:
        for draw in draws(random):
            windows, share = draw.windows(clips.features), recipe.surroundings_share
            if surroundings := prepared.surroundings:
                owners = indices[draw.clips]
                surroundings.remake(windows, owners, draw, share, random, prepared.sounds)
            targets = clips.targets[draw.clips].astype(np.float32)
            if soft_targets:
                targets = np.hstack([targets, soft_targets.at(draw)])
            if negatives:
                windows = np.concatenate([windows, negatives(random)])
                targets = np.pad(targets, ((0, len(windows) - len(targets)), (0, 0)))
            windows, targets = augmentation.apply(windows, targets, random)
            yield np.ascontiguousarray(normalisation.apply(windows)), targets

    return lambda random: ahead(epoch(random))


def ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """The same batches, each made by another thread while the one before it is used."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch
