"""ASCNet, the default family: few plain convolutions, which a Cortex-M4 runs at a cycle a MAC.

It strides early, sees about a third of a second and a quarter of the bands at a time, and keeps
the position in frequency up to the logits. Depthwise blocks cost more cycles and scored lower.
"""

import numpy as np

from tinyasc.models.framework import Tensor, keras, tf
from tinyasc.models.layers import (
    Dropout,
    average_pool,
    batch_norm,
    conv_bn,
    fitted,
    layers,
    max_pool,
)

# The budget less a margin. Not imported from there: stored runs depend on the shapes that follow.
_PARAMETERS = 127_000


def ascnet(
    x: Tensor, widths: tuple[int, int], *, classes: int, peaks: bool, time_stride: int = 2
) -> Tensor:
    """With `peaks`, each feature's maximum over time joins its mean."""
    window, (first, second) = x, widths
    x = _stem(x, max(1, first * 3 // 4))
    x = _residual(_conv(x, first, 3, (2, time_stride)), 3)
    x = _residual(_conv(x, second, 3, (2, 1)), 1)
    x = _conv(x, second * 3 // 2, 1)
    pools = (average_pool, max_pool) if peaks else (average_pool,)
    whole = (_bands_to_merge(window, x, len(pools) * classes), x.shape[2])
    pooled = [pool(x, whole) for pool in pools]
    x = layers.Concatenate()(pooled) if peaks else pooled[0]
    return Dropout(0.2)(layers.Flatten()(x))


def _stem(x: Tensor, filters: int) -> Tensor:
    """A third of the filters sum to zero over time, so no microphone or gain changes them."""
    blind_to_level = (np.arange(filters) < filters // 3).astype(np.float32)

    def constrain(kernel: Tensor) -> Tensor:
        return kernel - blind_to_level * tf.reduce_mean(kernel, axis=1, keepdims=True)

    # Padding would show those filters a step of the whole level at both ends.
    conv = layers.Conv2D(filters, fitted(x, (3, 3)), 2, use_bias=False, kernel_constraint=constrain)
    x = conv(x)
    conv.kernel.assign(constrain(conv.kernel))
    return layers.ReLU()(batch_norm(x))


def _conv(x: Tensor, filters: int, kernel: int, stride: int | tuple[int, int] = 1) -> Tensor:
    return layers.ReLU()(conv_bn(x, filters, kernel, stride))


def _residual(x: Tensor, kernel: int) -> Tensor:
    return layers.Add()([x, _conv(x, x.shape[-1], kernel)])


def _bands_to_merge(window: Tensor, x: Tensor, weights_per_feature: int) -> int:
    """The fewest neighbouring bands to pool so that many classes still fit the budget."""
    _, bands, _, channels = x.shape
    room = _PARAMETERS - keras.Model(window, x).count_params() - 4 * weights_per_feature
    even = (merged for merged in range(1, bands) if bands % merged == 0)
    return next((m for m in even if bands // m * channels * weights_per_feature <= room), bands)
