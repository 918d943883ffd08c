"""One update of the weights: AdamW, or Muon for the kernels of convolutions.

Muon (Jordan and others, 2024) gives every direction of a kernel's momentum the same step, so that
the rare ones are learnt too.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache

from tinyasc.models.framework import Tensor, keras, tf
from tinyasc.settings.recipes import Recipe

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 4
_ADAM_STEP = 0.2  # the usual root mean square of Adam's update, at a learning rate of 1
_LARGEST_KERNEL = 100_000  # values; beyond that, orthogonalising costs more than the gradient


class Optimiser:
    """`state` is what a checkpoint must hold. With `keep_zeros`, weights that are zero stay so."""

    def __init__(self, weights: Sequence[tf.Variable], recipe: Recipe, *, keep_zeros: bool) -> None:
        self.weights, self._recipe = [weight for weight in weights if weight.trainable], recipe
        self._adam = keras.optimizers.legacy.Adam(tf.Variable(0.0))
        self._momenta = {
            index: tf.Variable(tf.zeros_like(weight), trainable=False)
            for index, weight in enumerate(self.weights)
            if recipe.muon and _suits_muon(weight.shape)
        }
        # Left to the first update, these would have TensorFlow trace the whole step twice.
        self._adam.learning_rate.assign(0)
        self.state = [self._adam.iterations, *self._momenta.values()] + [
            self._adam.add_slot(weight, slot)
            for index, weight in enumerate(self.weights)
            if index not in self._momenta
            for slot in ("m", "v")
        ]
        kernels = [weight for weight in self.weights if weight.shape.rank > 1]
        self._decayed = [
            (kernel, tf.cast(kernel != 0, tf.float32) if keep_zeros else 1.0)
            for kernel in (kernels if recipe.weight_decay or keep_zeros else [])
        ]

    def reset(self) -> None:
        for variable in self.state:
            variable.assign(tf.zeros_like(variable))

    def update(self, gradients: Sequence[Tensor], rate: Tensor) -> None:
        pairs = list(zip(gradients, self.weights, strict=True))
        self._adam.learning_rate.assign(rate)
        self._adam.apply_gradients(p for i, p in enumerate(pairs) if i not in self._momenta)
        for index, momentum in self._momenta.items():
            gradient, kernel = pairs[index]
            ahead = gradient + _MOMENTUM * momentum.assign(_MOMENTUM * momentum + gradient)
            size = _ADAM_STEP * math.sqrt(max(kernel.shape[:-1].num_elements(), kernel.shape[-1]))
            kernel.assign_sub(rate * (self._recipe.muon * size) * orthogonalised(ahead))
        for kernel, mask in self._decayed:
            kernel.assign(kernel * (mask * (1 - rate * self._recipe.weight_decay)))


def orthogonalised(kernel: Tensor) -> Tensor:
    """`kernel`, as a matrix of inputs by outputs, with its singular values brought near 1."""
    matrix = tf.reshape(kernel, (-1, kernel.shape[-1]))
    evened = _newton_schulz(tall=matrix.shape[0] > matrix.shape[1])(matrix)
    return tf.reshape(evened, kernel.shape)


@cache
def _newton_schulz(*, tall: bool) -> Callable[[Tensor], Tensor]:
    """Traced once for matrices of all sizes."""
    linear, cubic, quintic = _NEWTON_SCHULZ

    def iterate(x: Tensor) -> Tensor:
        x /= tf.norm(x) + 1e-7
        for _ in range(_ITERATIONS):
            gram = tf.matmul(x, x, transpose_a=tall, transpose_b=not tall)
            factor = cubic * gram + quintic * (gram @ gram)
            x = linear * x + (x @ factor if tall else factor @ x)
        return x

    return tf.function(iterate, input_signature=[tf.TensorSpec((None, None))], autograph=False)


def _suits_muon(shape: tf.TensorShape) -> bool:
    """A convolution that mixes channels: not a first layer, a depthwise one or the logits."""
    return shape.rank == 4 and min(shape[2:]) > 1 and shape.num_elements() <= _LARGEST_KERNEL
