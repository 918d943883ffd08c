"""The training loop. It saves all its state after each epoch, and resumes to the same weights."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tinyasc.errors import InputError
from tinyasc.models.framework import Tensor, tf
from tinyasc.progress import progress_bar
from tinyasc.runs import read_arrays, write_arrays
from tinyasc.training.batches import Batches
from tinyasc.training.learner import Learner
from tinyasc.training.schedules import Schedule

Epoch = dict[str, Any]
_STEPS_WORTH_A_BAR = 300


@dataclass(frozen=True, eq=False)
class Phase:
    """One schedule over one set of clips. `validate` gives a loss and an accuracy.

    `prepare` is called before each epoch, and may change the variables in `state`.
    """

    name: str
    schedule: Schedule
    batches: Batches
    steps: int
    seed: int
    validate: Callable[[], tuple[float, float]] | None = None
    prepare: Callable[[np.random.Generator], None] | None = None
    state: Sequence[tf.Variable] = ()


def fit(
    learner: Learner,
    phase: Phase,
    *,
    checkpoint: Path,
    on_epoch: Callable[[list[Epoch]], None],
) -> list[Epoch]:
    """Train, leave the epoch to keep in the learner's weights, and return the history."""
    weights, state = learner.weights, [*learner.state, *phase.state]
    learner.optimiser.reset()
    history, kept = _restore(checkpoint, state) if checkpoint.exists() else ([], [])
    while not phase.schedule.finished(_accuracies(history)):
        history.append(_epoch(learner.step, phase, _accuracies(history)))
        if phase.schedule.keeps_latest(_accuracies(history)):
            kept = [weight.numpy() for weight in weights]
        arrays = [np.array(json.dumps(history)), *(variable.numpy() for variable in state), *kept]
        write_arrays(checkpoint, arrays)
        on_epoch(history)
    for weight, value in zip(weights, kept, strict=True):
        weight.assign(value)
    return history


def _accuracies(history: list[Epoch]) -> list[float]:
    return [epoch["validation_accuracy"] for epoch in history]


def _restore(path: Path, state: list[tf.Variable]) -> tuple[list[Epoch], list[np.ndarray]]:
    try:
        history, *arrays = read_arrays(path)
        for variable, value in zip(state, arrays[: len(state)], strict=True):
            variable.assign(value)
        return json.loads(str(history)), arrays[len(state) :]
    except InputError, ValueError, TypeError:
        raise InputError(
            f"{path}: damaged, or not a checkpoint of this run; delete it to repeat its phase"
        ) from None


def _epoch(step: Callable[..., Tensor], phase: Phase, accuracies: list[float]) -> Epoch:
    number = len(accuracies) + 1
    random = np.random.default_rng([phase.seed, number, *phase.name.encode()])
    totals = np.zeros(2)
    if phase.prepare:
        phase.prepare(random)
    with progress_bar(
        f"Epoch {number}", phase.steps, shown=phase.steps > _STEPS_WORTH_A_BAR
    ) as advance:
        for index, (inputs, targets) in enumerate(phase.batches(random)):
            rate = phase.schedule.rate(accuracies, (index + 0.5) / phase.steps)
            totals += step(tf.constant(inputs), tf.constant(targets), tf.constant(rate)).numpy()
            advance(1)
    loss, accuracy = totals / phase.steps
    if not math.isfinite(loss):
        raise InputError(f"the loss is not finite in epoch {number}; lower learning_rate")
    validation_loss, validation_accuracy = phase.validate() if phase.validate else (None, None)
    return {
        "phase": phase.name,
        "learning_rate": rate,
        "loss": loss,
        "accuracy": accuracy,
        "validation_loss": validation_loss,
        "validation_accuracy": validation_accuracy,
    }
