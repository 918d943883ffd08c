"""ASCNet, the default family: four small networks that look at a window in different ways.

Each learns the whole task alone, and their logits are averaged. They make different mistakes, so
together they beat one network of their size. All are plain convolutions, which a Cortex-M4 runs at
about a cycle a MAC; depthwise blocks cost more cycles and scored lower.
"""

import numpy as np

from tinyasc.models.framework import Tensor, keras, tf
from tinyasc.models.layers import (
    Pair,
    Views,
    average_pool,
    batch_norm,
    conv_bn,
    fitted,
    layers,
    max_pool,
)

# The budget less a margin. Not imported from there: stored runs depend on the shapes that follow.
_PARAMETERS = 127_000


def ascnet(x: Tensor, widths: Pair, *, classes: int, peaks: bool, time_stride: int = 2) -> Tensor:
    """With `peaks`, each feature's maximum over time joins its mean."""
    window = x
    patches, lines, spectrum, texture = (
        view(window, widths, time_stride) for view in (_patches, _lines, _spectrum, _texture)
    )
    pools = (average_pool, max_pool) if peaks else (average_pool,)
    used = keras.Model(window, [patches, lines, spectrum, texture]).count_params()
    room = (_PARAMETERS - used) // (len(pools) * classes) - spectrum.shape[3] - texture.shape[3] - 4
    merged = _bands_to_merge([patches, lines], room)

    def over_time(x: Tensor, bands: int) -> list[Tensor]:
        return [pool(x, (bands, x.shape[2])) for pool in pools]

    anywhere = [average_pool(x, (x.shape[1], 1)) for x in over_time(texture, 1)]
    views = [over_time(patches, merged), over_time(lines, merged), over_time(spectrum, 1), anywhere]
    return Views()([[layers.Flatten()(x) for x in view] for view in views])


def _patches(x: Tensor, widths: Pair, time_stride: int) -> Tensor:
    """Shapes of half a second and a third of the bands, and where in frequency they lie."""
    first, second = widths
    x = _stem(x, first * 3 // 4, (3, 3), (2, 2), blind_share=1 / 3)
    x = _residual(_conv(x, first, 3, (2, time_stride)), 3)
    return _top(_conv(x, second, 3, (2, 1)), 1)


def _lines(x: Tensor, widths: Pair, time_stride: int) -> Tensor:
    """Smaller shapes, placed twice as finely: the hums and harmonics that mark a scene."""
    first, second = widths
    x = _stem(x, first // 2, (1, 3), (1, 2), blind_share=1 / 4)
    x = _residual(_conv(x, first, 3, (2, time_stride)), 1)
    return _top(_conv(x, second * 4 // 5, 3, (2, 1)), 1)


def _spectrum(x: Tensor, widths: Pair, time_stride: int) -> Tensor:
    """All bands at once, and how they change from moment to moment."""
    first, second = widths
    x = _stem(x, first // 2, (1, 3), (1, time_stride), blind_share=3 / 8)
    x = _conv(x, first // 2, 3, (2, 1))
    x = layers.Conv2D(second * 6 // 5, (x.shape[1], 1), use_bias=False)(x)
    return _top(layers.ReLU()(batch_norm(x)), (1, 3))


def _texture(x: Tensor, widths: Pair, time_stride: int) -> Tensor:
    """Only how the level moves, so it cannot learn a recording's colour by heart."""
    first, second = widths
    x = _stem(x, first * 3 // 4, (3, 3), (2, 2), blind_share=1)
    x = _residual(_conv(x, first, 3, (2, time_stride)), 3)
    return _top(_conv(x, second, 3, (2, time_stride)), 3)


def _stem(x: Tensor, filters: int, kernel: Pair, stride: Pair, *, blind_share: float) -> Tensor:
    """That share of the filters sum to zero over time, so no microphone or gain changes them."""
    filters, kernel = max(1, filters), fitted(x, kernel)
    blind = round(filters * blind_share) if kernel[1] > 1 else 0
    blind_to_level = (np.arange(filters) < blind).astype(np.float32)

    def constrain(weights: Tensor) -> Tensor:
        return weights - blind_to_level * tf.reduce_mean(weights, axis=1, keepdims=True)

    # Padding would show those filters a step of the whole level at both ends.
    conv = layers.Conv2D(filters, kernel, stride, use_bias=False, kernel_constraint=constrain)
    x = conv(x)
    conv.kernel.assign(constrain(conv.kernel))
    return layers.ReLU()(batch_norm(x))


def _conv(x: Tensor, filters: int, kernel: int | Pair, stride: int | Pair = 1) -> Tensor:
    return layers.ReLU()(conv_bn(x, max(1, filters), kernel, stride))


def _residual(x: Tensor, kernel: int | Pair) -> Tensor:
    return layers.Add()([x, _conv(x, x.shape[-1], kernel)])


def _top(x: Tensor, kernel: int | Pair) -> Tensor:
    return _conv(_residual(x, kernel), x.shape[-1] * 3 // 2, 1)


def _bands_to_merge(maps: list[Tensor], room: int) -> int:
    """The fewest neighbouring bands to pool, so that `maps` give at most `room` features."""
    most = max(x.shape[1] for x in maps)
    for merged in range(1, most):
        even = all(x.shape[1] % min(merged, x.shape[1]) == 0 for x in maps)
        if even and sum(max(1, x.shape[1] // merged) * x.shape[3] for x in maps) <= room:
            return merged
    return most
