"""The baseline of DCASE 2022 Task 1 (Martín-Morató et al., 2022)."""

from tinyasc.models.framework import Tensor
from tinyasc.models.layers import Dropout, batch_norm, layers, max_pool


def dcase22(x: Tensor, widths: tuple[int, int]) -> Tensor:
    x = _conv(_conv(x, widths[0]), widths[0])
    x = Dropout(0.3)(max_pool(x, (5, 5)))
    x = Dropout(0.3)(max_pool(_conv(x, widths[1]), (4, 100)))
    x = layers.ReLU()(layers.Dense(100)(layers.Flatten()(x)))
    return Dropout(0.3)(x)


def _conv(x: Tensor, filters: int) -> Tensor:
    return layers.ReLU()(batch_norm(layers.Conv2D(filters, 7, padding="same")(x)))
