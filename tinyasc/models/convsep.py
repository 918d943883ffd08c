"""Conv-Sep (Zaragoza-Paredes et al., 2022), and the frame that it shares with Conv-mixer."""

from collections.abc import Callable

from tinyasc.models.framework import Tensor
from tinyasc.models.layers import Dropout, batch_norm, layers, max_pool


def convsep(x: Tensor, widths: tuple[int, int]) -> Tensor:
    return two_modules(x, _module, widths)


def two_modules(
    x: Tensor, module: Callable[[Tensor, int], Tensor], widths: tuple[int, int]
) -> Tensor:
    x = Dropout(0.3)(max_pool(module(x, widths[0]), (1, 4)))
    x = Dropout(0.3)(max_pool(module(x, widths[1]), (1, 2)))
    return layers.GlobalAveragePooling2D()(x)


def _module(x: Tensor, filters: int) -> Tensor:
    x = layers.ELU()(batch_norm(layers.Conv2D(filters, 3, padding="same")(x)))
    return layers.ELU()(batch_norm(layers.SeparableConv2D(filters, 3, padding="same")(x)))
