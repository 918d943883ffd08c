"""A kernel for each convolution: the smallest, then faster ones for as long as flash allows."""

import math
from collections.abc import Iterator
from dataclasses import replace

from tinyasc.compiler.network.dsp.depthwise import Columns
from tinyasc.compiler.network.dsp.direct import GROUP, Direct
from tinyasc.compiler.network.dsp.finishing import plan_finish
from tinyasc.compiler.network.dsp.pairs import Pairs
from tinyasc.compiler.network.dsp.toomcook import IDENTITY, POINTS, toom_cook
from tinyasc.compiler.network.dsp.triples import Triples
from tinyasc.compiler.network.dsp.winograd import Winograd
from tinyasc.compiler.network.layers import Convolution, Depthwise, Kernel, Layer

LEAST_UNROLL = 8
LEAST_GAIN = 5  # cycles that a further byte of flash must save
BUSY_LAYER_MACS = 16_000  # below this, a longer loop costs more flash than it is worth


def choose_kernels(layers: list[Layer], *, unroll: int, extra_flash: int) -> list[Layer]:
    """`extra_flash` is how many bytes the weights may grow by, in all."""
    chosen: dict[Layer, Kernel] = {}
    upgrades: list[tuple[float, int, Layer, Triples | Winograd]] = []
    for layer in layers:
        if isinstance(layer, Depthwise):
            finish = plan_finish(layer, group=1)
            if finish and (columns := Columns(layer, finish)).applies:
                chosen[layer] = columns
        elif isinstance(layer, Convolution) and (finish := plan_finish(layer, group=GROUP)):
            is_busy = layer.depth * math.prod(layer.output.shape) >= BUSY_LAYER_MACS
            chosen[layer] = plain = Pairs(layer, finish, unroll if is_busy else LEAST_UNROLL)
            for faster in _alternatives(plain) if extra_flash else ():
                saved, growth = (
                    plain.cycles - faster.cycles,
                    faster.words.nbytes - plain.words.nbytes,
                )
                if saved > LEAST_GAIN * growth:
                    upgrades.append((saved, growth, layer, faster))
    upgraded = set()
    for _, growth, layer, faster in sorted(upgrades, key=lambda upgrade: -upgrade[0]):
        if layer not in upgraded and growth <= extra_flash:
            chosen[layer], extra_flash = faster, extra_flash - growth
            upgraded.add(layer)
    return [
        replace(x, kernel=chosen[x]) if isinstance(x, Convolution) and x in chosen else x
        for x in layers
    ]


def _alternatives(plain: Direct) -> Iterator[Triples | Winograd]:
    layer, down, across = plain.layer, plain.layer.down, plain.layer.across
    candidates: list[Triples | Winograd] = [Triples(layer, plain.finish, plain.unroll)]
    is_dense = (down.stride, down.dilation, across.stride, across.dilation) == (1, 1, 1, 1)
    if is_dense and 3 <= down.size < len(POINTS) and (finish := plan_finish(layer, group=2)):
        candidates += [
            Winograd(layer, finish, plain.unroll, toom_cook(down.size), transform)
            for transform in ([IDENTITY, toom_cook(3)] if across.size == 3 else [IDENTITY])
        ]
    return (kernel for kernel in candidates if kernel.is_exact)
