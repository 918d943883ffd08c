"""One step of training: the loss, its gradient and the update."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from tinyasc.models.framework import Tensor, keras, tf
from tinyasc.runs import RunRecord
from tinyasc.settings.recipes import Recipe
from tinyasc.training.optimiser import Optimiser
from tinyasc.training.teachers import TEACHER_SHARE, TEMPERATURE


class Objective(Protocol):
    """From outputs (views, batch, any) and targets (batch, `width`) to a loss and an accuracy."""

    @property
    def width(self) -> int: ...

    def __call__(self, outputs: Tensor, targets: Tensor, /) -> tuple[Tensor, Tensor]: ...


class Learner:
    """Trains `weights` through `model`. Tracing its step takes seconds, so phases share one.

    `step` goes from inputs, targets and a learning rate to the batch's loss and accuracy.
    """

    def __init__(
        self,
        model: keras.Model,
        weights: Sequence[tf.Variable],
        recipe: Recipe,
        objective: Objective,
        *,
        keep_zeros: bool = False,
    ) -> None:
        self.model, self.weights, self._objective = model, weights, objective
        self.optimiser = Optimiser(weights, recipe, keep_zeros=keep_zeros)
        self.step = tf.function(self._step, autograph=False).get_concrete_function(
            tf.TensorSpec(model.input_shape),
            tf.TensorSpec((None, objective.width)),
            tf.TensorSpec(()),
        )

    @property
    def state(self) -> list[tf.Variable]:
        """All that a step changes."""
        variables = (*self.weights, *self.model.variables, *self.optimiser.state)
        return list({id(variable): variable for variable in variables}.values())

    def _step(self, inputs: Tensor, targets: Tensor, rate: Tensor) -> Tensor:
        with tf.GradientTape() as tape:
            # A network of several views answers once for each.
            by_view = (-1, tf.shape(inputs)[0], self.model.output_shape[-1])
            outputs = tf.reshape(self.model(inputs, training=True), by_view)
            loss, accuracy = self._objective(outputs, targets)
            loss = tf.add_n([loss, *self.model.losses])  # a user's regularisers
        self.optimiser.update(tape.gradient(loss, self.optimiser.weights), rate)
        return tf.stack([loss, accuracy])


@dataclass(frozen=True)
class Classification:
    """A run's objective. Targets are the labels, then the teachers' probabilities if it has any."""

    record: RunRecord

    @property
    def width(self) -> int:
        return len(self.record.metadata.labels) * (2 if self.record.settings.teacher else 1)

    def __call__(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        wanted, answers = self._with_unknown(targets[:, : logits.shape[-1]], logits)
        tops = tf.argmax(tf.reduce_mean(answers, axis=0), axis=1)
        credit = tf.gather(wanted, tops, batch_dims=1) >= 0.5
        return self._loss(logits, targets), tf.reduce_mean(tf.cast(credit, tf.float32))

    def _with_unknown(self, wanted: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        """A detector has one more class, with the logit 0 and all that `wanted` leaves."""
        if not self.record.metadata.is_detector:
            return wanted, logits
        rest = 1 - tf.reduce_sum(wanted, axis=1, keepdims=True)
        return tf.concat([wanted, rest], 1), tf.pad(logits, [[0, 0], [0, 0], [0, 1]])

    def _loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        classes = len(self.record.metadata.labels)
        labels, taught = targets[:, :classes], targets[:, classes:]
        even = tf.reduce_mean(labels, axis=1, keepdims=True)
        labels += self.record.recipe.label_smoothing * (even - labels)
        loss = self._cross_entropy(labels, logits)
        if not self.record.settings.teacher:
            return loss
        distance = self._cross_entropy(taught, logits / TEMPERATURE) * TEMPERATURE**2
        return (1 - TEACHER_SHARE) * loss + TEACHER_SHARE * distance

    def _cross_entropy(self, wanted: Tensor, logits: Tensor) -> Tensor:
        """The mean over `logits` (views, batch, classes)."""
        if not self.record.metadata.multi_label:
            wanted, logits = self._with_unknown(wanted, logits)
        wanted = tf.broadcast_to(wanted, tf.shape(logits))
        if self.record.metadata.multi_label:
            each = tf.nn.sigmoid_cross_entropy_with_logits(wanted, logits)
            return tf.reduce_mean(tf.reduce_sum(each, axis=2))
        return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(wanted, logits))
