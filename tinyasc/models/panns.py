"""CNN10, CNN14 and MobileNetV2 as in PANNs (Kong et al., 2020). `widths[0]` scales them.

Their first batch norm, over the mel bands, is the normalisation that every model here has.
"""

from tinyasc.models.framework import Tensor
from tinyasc.models.layers import Dropout, average_pool, batch_norm, conv_bn, layers, max_pool

# Expansion, channels at the published width of 32, blocks, and pooling in the first block.
_MOBILENET_STAGES = (
    (1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 2), (6, 160, 3, 1),
    (6, 320, 1, 1),
)  # fmt: skip


def cnn10(x: Tensor, widths: tuple[int, int]) -> Tensor:
    return _cnn(x, widths[0], pools=(2, 2, 2, 2))


def cnn14(x: Tensor, widths: tuple[int, int]) -> Tensor:
    return _cnn(x, widths[0], pools=(2, 2, 2, 2, 2, 1))


def mobilenetv2(x: Tensor, widths: tuple[int, int]) -> Tensor:
    width = widths[0]
    x = layers.Conv2D(width, 3, padding="same", use_bias=False)(x)
    x = layers.ReLU(6)(batch_norm(_shrink(x, 2)))
    for expansion, channels, blocks, pool in _MOBILENET_STAGES:
        for block in range(blocks):
            filters = max(1, channels * width // 32)
            x = _inverted_residual(x, filters, expansion, 1 if block else pool)
    x = layers.ReLU(6)(conv_bn(x, 40 * width, 1))
    return layers.ReLU()(layers.Dense(32 * width)(_summarise(x)))


def _cnn(x: Tensor, width: int, *, pools: tuple[int, ...]) -> Tensor:
    for stage, pool in enumerate(pools):
        for _ in range(2):
            x = layers.ReLU()(conv_bn(x, width << stage, 3))
        x = Dropout(0.2)(_shrink(x, pool))
    x = layers.Dense(x.shape[-1])(Dropout(0.5)(_summarise(x)))
    return layers.ReLU()(x)


def _inverted_residual(x: Tensor, filters: int, expansion: int, pool: int) -> Tensor:
    y = layers.ReLU(6)(conv_bn(x, x.shape[-1] * expansion, 1)) if expansion > 1 else x
    y = layers.DepthwiseConv2D(3, padding="same", use_bias=False)(y)
    y = conv_bn(layers.ReLU(6)(batch_norm(_shrink(y, pool))), filters, 1)
    return layers.Add()([x, y]) if pool == 1 and x.shape[-1] == filters else y


def _shrink(x: Tensor, pool: int) -> Tensor:
    return average_pool(x, (pool, pool)) if pool > 1 else x


def _summarise(x: Tensor) -> Tensor:
    """The mean over frequency, then the sum of its maximum and its mean over time."""
    x = average_pool(x, (x.shape[1], 1))
    whole = (1, x.shape[2])
    return layers.Flatten()(layers.Add()([max_pool(x, whole), average_pool(x, whole)]))
