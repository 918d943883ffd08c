"""The training loop. It saves all its state after each epoch, and resumes to the same weights."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tinyasc.errors import InputError
from tinyasc.models.framework import Tensor, keras, tf
from tinyasc.progress import progress_bar
from tinyasc.runs import read_arrays, write_arrays
from tinyasc.training.batches import Batches
from tinyasc.training.distillation import TEACHER_SHARE, TEMPERATURE
from tinyasc.training.schedules import Schedule

Epoch = dict[str, Any]
_STEPS_WORTH_A_BAR = 300


@dataclass(frozen=True, eq=False)
class Phase:
    """One schedule over one set of clips. `validate` gives a loss and an accuracy."""

    name: str
    schedule: Schedule
    batches: Batches
    steps: int
    seed: int
    weight_decay: float
    multi_label: bool
    taught: bool = False
    keep_zeros: bool = False
    validate: Callable[[], tuple[float, float]] | None = None


def fit(
    model: keras.Model,
    weights: Sequence[tf.Variable],
    phase: Phase,
    *,
    checkpoint: Path,
    on_epoch: Callable[[list[Epoch]], None],
) -> list[Epoch]:
    """Train `model`, leave the epoch to keep in its `weights`, and return the history."""
    optimizer = keras.optimizers.legacy.Adam(tf.Variable(0.0))
    step = _step_function(model, weights, optimizer, phase)
    state = list({id(v): v for v in (*weights, *model.variables, *optimizer.variables())}.values())
    history, kept = _restore(checkpoint, state) if checkpoint.exists() else ([], [])
    while not phase.schedule.finished(_accuracies(history)):
        history.append(_epoch(step, phase, _accuracies(history)))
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
    except (InputError, ValueError, TypeError):
        raise InputError(
            f"{path}: damaged, or not a checkpoint of this run; delete it to repeat its phase"
        ) from None


def _epoch(step: Callable[..., Tensor], phase: Phase, accuracies: list[float]) -> Epoch:
    number = len(accuracies) + 1
    random = np.random.default_rng([phase.seed, number, *phase.name.encode()])
    totals = np.zeros(2)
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


def _step_function(
    model: keras.Model, weights: Sequence[tf.Variable], optimizer: Any, phase: Phase
) -> Callable[..., Tensor]:
    """From inputs, targets and a learning rate to the batch's loss and accuracy."""
    trainable = [weight for weight in weights if weight.trainable]
    kernels = [weight for weight in trainable if weight.shape.rank > 1]
    masks = [tf.cast(kernel != 0, tf.float32) if phase.keep_zeros else 1.0 for kernel in kernels]
    classes = model.output_shape[-1]

    def step(inputs: Tensor, targets: Tensor, rate: Tensor) -> Tensor:
        with tf.GradientTape() as tape:
            logits = model(inputs, training=True)
            loss = _loss(logits, targets, multi_label=phase.multi_label)
        optimizer.learning_rate.assign(rate)
        optimizer.apply_gradients(zip(tape.gradient(loss, trainable), trainable, strict=True))
        if phase.weight_decay or phase.keep_zeros:
            for kernel, mask in zip(kernels, masks, strict=True):
                kernel.assign(kernel * (mask * (1 - rate * phase.weight_decay)))
        credit = tf.gather(targets, tf.argmax(logits, axis=1), batch_dims=1) >= 0.5
        return tf.stack([loss, tf.reduce_mean(tf.cast(credit, tf.float32))])

    width = tf.TensorSpec((None, 2 * classes if phase.taught else classes))
    function = tf.function(step, autograph=False)
    return function.get_concrete_function(
        tf.TensorSpec(model.input_shape), width, tf.TensorSpec(())
    )


def _loss(logits: Tensor, targets: Tensor, *, multi_label: bool) -> Tensor:
    def cross_entropy(wanted: Tensor, scores: Tensor) -> Tensor:
        if multi_label:
            each = tf.nn.sigmoid_cross_entropy_with_logits(wanted, scores)
            return tf.reduce_mean(tf.reduce_sum(each, axis=1))
        return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(wanted, scores))

    if targets.shape[1] == logits.shape[1]:
        return cross_entropy(targets, logits)
    labels, taught = tf.split(targets, 2, axis=1)
    distance = cross_entropy(taught, logits / TEMPERATURE) * TEMPERATURE**2
    return (1 - TEACHER_SHARE) * cross_entropy(labels, logits) + TEACHER_SHARE * distance
