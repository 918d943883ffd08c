"""Winograd's minimal filtering in integers, which makes it exact.

Two rows of output take kernel height + 1 products instead of twice the height. A kernel that is
3 wide may be treated so along the row too: 16 products for 2x2 outputs instead of 36.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from tinyasc.compiler.network.dsp.finishing import Finish
from tinyasc.compiler.network.dsp.thumb import (
    MAX_OFFSET,
    SPARE,
    Cursor,
    Function,
    Unrolling,
    as_words,
    batches,
    even_blocks,
    halves,
    padded,
)
from tinyasc.compiler.network.layers import Convolution, round_up

# Where the polynomials are evaluated, as numerator and denominator. More would overflow int16.
POINTS = (0, 1), (1, 0), (1, 1), (-1, 1), (2, 1), (-2, 1), (1, 2), (-1, 2)
MAX_TILES = 4  # in a block, by two channels: eight sums in registers
MAX_TRANSFORMED_BYTES = 5000


class Transform(NamedTuple):
    """outputs = results @ ((weights @ taps) * (inputs @ values)) / divisor"""

    inputs: np.ndarray
    weights: np.ndarray
    results: np.ndarray
    divisor: int


IDENTITY = Transform(*[np.ones((1, 1), np.int64)] * 3, 1)


def toom_cook(taps: int) -> Transform:
    """For two outputs of a filter with `taps` taps."""
    points = POINTS[: taps + 1]

    def powers(count: int) -> np.ndarray:
        return np.array([[a**k * b ** (count - 1 - k) for k in range(count)] for a, b in points])

    lagrange = []
    for point in points:
        polynomial = np.ones(1, np.int64)
        for a, b in (other for other in points if other != point):
            polynomial = np.convolve(polynomial, [-a, b])
        lagrange.append(polynomial * np.sign(np.trim_zeros(polynomial)[-1]))
    norms = (np.array(lagrange) * powers(taps + 1)).sum(1)
    divisor = math.lcm(*norms.tolist())
    return Transform(np.array(lagrange), powers(taps), powers(2).T * (divisor // norms), divisor)


@dataclass(frozen=True, eq=False)
class Winograd:
    """The transformed input is int16 [point][tile][channel], for a strip of tiles.

    With `across` as the identity a tile is one column, and a dot product runs over the kernel's
    width of them.
    """

    template: ClassVar[str] = "winograd"
    helpers: ClassVar[tuple[str, ...]] = ("transform",)

    layer: Convolution
    finish: Finish
    unroll: int
    down: Transform
    across: Transform

    @property
    def tile(self) -> tuple[int, int]:
        return 2, len(self.across.results)

    @property
    def tiles(self) -> int:
        return -(-self.layer.output.width // self.tile[1])

    @property
    def points(self) -> int:
        return len(self.down.inputs) * len(self.across.inputs)

    @property
    def channels(self) -> int:
        return round_up(self.layer.inputs[0].channels, 2)

    @property
    def halo(self) -> int:
        """Further tiles that a dot product reads."""
        return self.layer.across.size - 1 if self.across is IDENTITY else 0

    @property
    def steps(self) -> int:
        return (self.halo + 1) * self.channels // 2

    @property
    def _room(self) -> int:
        return MAX_TRANSFORMED_BYTES // (2 * self.points * self.channels) - self.halo

    @property
    def blocks(self) -> dict[int, int]:
        return even_blocks(self.tiles, min(MAX_TILES, self._room))

    @property
    def strip(self) -> int:
        """Tiles that are transformed together, without their halo."""
        block = max(self.blocks)
        return min(self._room // block * block, self.tiles) if self.halo else block

    @property
    def point_words(self) -> int:
        return (self.strip + self.halo) * self.channels // 2

    @property
    def scratch_bytes(self) -> int:
        return 4 * self.points * (self.point_words + 2 * MAX_TILES)

    @property
    def division(self) -> tuple[int, int]:
        """An exact division, as a product modulo 2**32 and then a right shift."""
        divisor = self.down.divisor * self.across.divisor
        bits = (divisor & -divisor).bit_length() - 1
        return pow(divisor >> bits, -1, 1 << 32), bits

    @property
    def is_exact(self) -> bool:
        """Sums may wrap around on the way; operands and the final sums must not."""
        gain = math.prod(np.abs(axis.inputs).sum(1).max() for axis in (self.down, self.across))
        largest_sum = 128 * np.abs(self.layer.matrix).sum(1).max() << self.division[1]
        fits = max(128 * gain, np.abs(self._transformed).max()) < 2**15 and largest_sum < 2**31
        return fits and self._room >= 2 and 2 * MAX_TILES * self.channels < MAX_OFFSET // 2

    @property
    def cycles(self) -> float:
        """An estimate."""
        output, transformed = self.layer.output, self.tiles * (1 + self.halo / self.strip)
        products = sum(
            count * (self.steps * (3 * tiles + 3 + (tiles > 3)) + 12 + 2 * tiles)
            for tiles, count in self.blocks.items()
        )
        strip = (products / 2 + 5 * self.tiles) * output.channels + 5 * transformed * self.channels
        return -(-output.height // 2) * self.points * strip + 6 * math.prod(output.shape)

    @cached_property
    def _transformed(self) -> np.ndarray:
        """Weights as [channel][point][step * 2]."""
        weights = padded(self.layer.weights, 2, 1, 1, 2)
        weights = np.einsum("ph,ohwc->opwc", self.down.weights, weights)
        if self.across is not IDENTITY:
            weights = np.einsum("qw,opwc->opqc", self.across.weights, weights)
        return weights.reshape(len(weights), self.points, -1)

    @cached_property
    def words(self) -> np.ndarray:
        """For each pair of channels: biases, constants of the finish, then the weights."""
        weights = halves(self._transformed[..., ::2], self._transformed[..., 1::2])
        by_pair = weights.reshape(-1, 2, self.points * self.steps).swapaxes(1, 2)
        bias = padded(self.layer.bias, 2).reshape(-1, 2)
        return as_words(bias, self.finish.constants.reshape(-1, 4), by_pair)

    @property
    def functions(self) -> dict[str, list[str]]:
        return {f"dot{tiles}": self._function(tiles) for tiles in self.blocks}

    def _function(self, tiles: int) -> list[str]:
        """f(input, weights, sums) writes int32 [point][tile][2], with room for MAX_TILES."""
        code, unrolling = Function("out", "last", "stop"), Unrolling(self.steps, self.unroll)
        inputs, weights = Cursor(code, "r0"), Cursor(code, "r1")
        free, sums = SPARE[: -2 * tiles], batches(SPARE[-2 * tiles :], 2)
        looped = 4 * unrolling.turns * unrolling.body

        def emit(count: int, is_first: bool) -> None:
            for step in range(count):
                weights.read(*free[:2])
                for loaded in batches(range(tiles), len(free) - 2):
                    for tile, value in zip(loaded, free[2:], strict=False):
                        inputs.peek(value, 2 * tile * self.channels)
                    for tile, value in zip(loaded, free[2:], strict=False):
                        for total, weight in zip(sums[tile], free, strict=False):
                            if is_first and step == 0:
                                code("smuad", total, value, weight)
                            else:
                                code("smlad", total, value, weight, total)
                inputs.offset += 4

        code.save("r2", "out")
        code.add("r2", "r2", 8 * MAX_TILES * self.points)
        code.save("r2", "last")
        code("1:")
        if looped:
            code.add("r2", "r0", looped)
            code.save("r2", "stop")
        unrolling.write(inputs, weights, emit, "r2")
        code.restore("r2", "out")
        code.restore("r3", "last")
        for position, total in reversed(list(enumerate(SPARE[-2 * tiles :]))):
            code("str", total, f"[r2, #{4 * position}]" if position else f"[r2], #{8 * MAX_TILES}")
        code.save("r2", "out")
        code.add("r0", "r0", 4 * self.point_words - looped)
        weights.catch_up()
        code("cmp", "r2", "r3")
        code("bne", "1b")
        return code.end()
