"""Giving a model the weights to start from, and a last layer that suits them."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from tinyasc.errors import InputError
from tinyasc.models.framework import Tensor, keras, tf
from tinyasc.models.pretrained import UsualSound
from tinyasc.models.trained import vectors_function
from tinyasc.training.batches import Batch
from tinyasc.training.start import Start

_BATCHES = 128
_SHRINKAGE = 0.1  # of the features' mean variance
_LOGIT_OF_ONE = 8.0
# With these, `UNMEASURED_LOGIT` lies about four standard deviations above usual sound.
_DRAWS, _DRAWS_WEIGHT, _PENALTY, _EVEN_PENALTY = 8192, 2.0, 1e-3, 0.3


def take_start(
    model: keras.Model, start: Start, labels: tuple[str, ...], batches: Iterable[Batch]
) -> None:
    """Set `model`'s weights. For new `labels`, the last layer is a ridge regression on `batches`.

    The large gradients of a random one would undo part of what the other layers know.
    """
    head = start.weights[-2:] if start.labels == labels else model.get_weights()[-2:]
    try:
        model.set_weights(start.weights[:-2] + head)
    except ValueError:
        raise InputError("--from: its weights do not have this network's shapes") from None
    if start.labels == labels:
        return
    embed = vectors_function(model)
    heard = [(embed(inputs), targets) for inputs, targets in islice(batches, _BATCHES)]
    features, targets = (np.concatenate(each, dtype=float) for each in zip(*heard, strict=True))
    mean = features.mean(axis=0)
    covariance = np.atleast_2d(np.cov(features.T))
    covariance += (_SHRINKAGE * covariance.diagonal().mean() + 1e-9) * np.eye(len(mean))
    wanted = _LOGIT_OF_ONE * (targets[:, : len(labels)] - 0.5)
    kernel = np.linalg.solve(covariance, (features - mean).T @ wanted / len(features))
    model.layers[-1].set_weights([kernel, wanted.mean(axis=0) - mean @ kernel])


def reject_usual_sound(model: keras.Model, usual: UsualSound, weight: float) -> None:
    """Add a loss, times `weight`, for draws of `usual` sound that the last layer gives a class.

    They stand in for a detector's negatives, for as long as the other layers do not change.
    """
    head, random = model.layers[-1], np.random.default_rng(0)
    normal = random.standard_normal((_DRAWS, len(usual.mean)), np.float32)
    draws, variance = usual.mean + normal @ usual.factor, np.square(usual.factor).sum(0).mean()

    def loss() -> Tensor:
        alarms = tf.nn.softplus(tf.reduce_logsumexp(head(tf.constant(draws)), axis=1))
        size = tf.reduce_sum(tf.square(tf.matmul(usual.factor, head.kernel)))
        size += _EVEN_PENALTY * variance * tf.reduce_sum(tf.square(head.kernel))
        return weight * (_DRAWS_WEIGHT * tf.reduce_mean(alarms) + _PENALTY * size)

    model.add_loss(loss)


def fix_statistics(model: keras.Model) -> None:
    """Keep the batch norms' means and variances, which batches of a few classes would move.

    The optimiser goes by each variable and not by its layer, so scales and offsets still learn.
    """
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.trainable = False
