"""Blocks that the architectures share. Maps are (batch, bands, frames, channels)."""

import random

import numpy as np

from tinyasc.models.framework import Tensor, keras, tf

layers = keras.layers
Pair = tuple[int, int]


class Dropout(keras.layers.Layer):
    """Dropout whose random state is a weight, so that a resumed run draws the same masks.

    Drawing is most of its cost, so a value gets one random byte, and `rate` is rounded to 256ths.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        start = tf.constant_initializer([random.getrandbits(31), 0])
        self.state = self.add_weight("state", (2,), tf.int64, start, trainable=False)

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        if not training:
            return inputs
        seed, size = self.state.assign_add([0, 1]), tf.size(inputs)
        words = tf.random.stateless_uniform(
            [size // 4 + 1], seed, None, None, tf.uint32, alg="philox"
        )
        draws = tf.reshape(tf.bitcast(words, tf.uint8), [-1])[:size]
        dropped = round(256 * self.rate)
        factors = tf.cast(draws >= dropped, tf.float32) * (256 / (256 - dropped))
        return inputs * tf.reshape(factors, tf.shape(inputs))


class Views(keras.layers.Layer):
    """Joins the vectors of several views, so that a dense layer gives the mean of their logits.

    In training each view gets rows of its own, (views * batch, features), with zeros for the
    others. It is then scored alone, and cannot lean on them.
    """

    def call(self, views: list[list[Tensor]], training: bool | None = None) -> Tensor:
        joined = tf.concat([vector for view in views for vector in view], axis=1)
        if not training:
            return joined * (1 / len(views))
        sizes = [sum(vector.shape[1] for vector in view) for view in views]
        own = np.eye(len(views), dtype=np.float32).repeat(sizes, axis=1)
        return tf.reshape(own[:, None] * joined, (-1, sum(sizes)))


def batch_norm(x: Tensor) -> Tensor:
    # With Keras's 0.99, the statistics of a small data set lag the weights by dozens of epochs.
    return layers.BatchNormalization(momentum=0.9)(x)


def conv_bn(x: Tensor, filters: int, kernel: int | Pair, stride: int | Pair = 1) -> Tensor:
    return batch_norm(layers.Conv2D(filters, kernel, stride, "same", use_bias=False)(x))


def fitted(x: Tensor, window: Pair) -> Pair:
    """A pooling window that takes no more bands or frames than `x` has left."""
    return min(window[0], x.shape[1]), min(window[1], x.shape[2])


def max_pool(x: Tensor, window: Pair) -> Tensor:
    return layers.MaxPool2D(fitted(x, window))(x)


def average_pool(x: Tensor, window: Pair) -> Tensor:
    return layers.AveragePooling2D(fitted(x, window))(x)
