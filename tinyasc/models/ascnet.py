"""ASCNet, the default family."""

from tinyasc.models.framework import Tensor
from tinyasc.models.layers import Dropout, average_pool, conv_bn, layers, max_pool


def ascnet(x: Tensor, widths: tuple[int, int]) -> Tensor:
    x = layers.ReLU()(conv_bn(x, widths[0] // 2, 3, 2))
    for filters in widths:
        x = layers.ReLU()(conv_bn(x, filters, 3, 2))
        x = layers.Add()([x, layers.ReLU()(conv_bn(x, filters, 3))])
    x = layers.ReLU()(conv_bn(x, 2 * widths[1], 1))
    whole = (1, x.shape[2])
    x = layers.Concatenate()([average_pool(x, whole), max_pool(x, whole)])
    return Dropout(0.2)(layers.Flatten()(x))
