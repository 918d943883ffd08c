"""The order of all steps: each runs as soon as its rows exist, so few rows exist at a time."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tinyasc.compiler.network.layers.base import Activation, Layer, Step

DURATION = 1 << 40  # of one stage, in the arbitrary unit of the sort key


class Call(NamedTuple):
    layer: int
    step: Step


def schedule(
    layers: Sequence[Layer], steps: Sequence[list[Step]], cuts: Collection[int] = ()
) -> list[Call]:
    """Interleave the `steps` of each layer. A layer in `cuts` ends before any later one starts.

    The cuts divide the layers into stages. Rows from outside a stage count as arriving at an even
    pace, which keeps parallel branches abreast.
    """
    ready: dict[Activation, list[int]] = {}
    timed, stage = [], 0
    for index, layer in enumerate(layers):
        sources = [ready.get(x) or _even_pace(x.height) for x in layer.inputs]
        written = _even_pace(layer.output.height)
        time = 0
        for step in steps[index]:
            arrivals = (_arrival(*pair) for pair in zip(sources, step.reads, strict=True))
            time = max(time + 1, *arrivals) if sources else written[step.writes.start]
            timed.append((stage, time, index, step.argument, step))
            for row in step.writes[: len(written) - step.writes.start]:
                written[row] = time
        ready[layer.output] = written
        if index in cuts:
            ready.clear()
            stage += 1
    return [Call(index, step) for _, _, index, _, step in sorted(timed)]


def _even_pace(height: int) -> list[int]:
    return [(row + 1) * DURATION // height for row in range(height)]


def _arrival(times: list[int], rows: range) -> int:
    """When `rows` are there. Padding below the last row keeps the pace of the rows above it."""
    if not rows or rows[-1] < 0:
        return 0
    beyond = rows[-1] - len(times) + 1
    if beyond <= 0:
        return times[rows[-1]]
    return times[-1] + beyond * (times[-1] - times[0]) // max(len(times) - 1, 1)
