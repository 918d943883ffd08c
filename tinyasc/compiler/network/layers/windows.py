"""Layers that slide a window over their input."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from tinyasc.compiler.network.layers.base import Activation, Layer, Pair, Step, round_up


class Slide(NamedTuple):
    """A window's movement along one axis. `before` is the padding ahead of the first position."""

    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0

    def covered(self, first: int, count: int = 1) -> range:
        """The input positions of `count` outputs from `first` on."""
        start = first * self.stride - self.before
        reach = (count - 1) * self.stride + (self.size - 1) * self.dilation
        return range(start, start + reach + 1, self.dilation if count == 1 else 1)


class Kernel(Protocol):
    """A way to run a convolution with the DSP instructions."""

    template: ClassVar[str]

    @property
    def tile(self) -> Pair:
        """The rows and columns of output that are computed together."""

    @property
    def overhang(self) -> int:
        """Bytes of rubbish that it may write past the end of a row."""

    @property
    def scratch_bytes(self) -> int: ...

    @property
    def functions(self) -> dict[str, list[str]]:
        """The assembly of each inner loop, by the suffix of its name."""

    @property
    def words(self) -> np.ndarray:
        """The constants, as uint32."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Convolution(Layer):
    """output = table[clamp(rescale(weights . window + bias) + zero point)]

    `weights` is (output channels, rows, columns, input channels). `bias` includes the input's zero
    point. `multipliers` and `shifts` are per channel. `table` is as in `Lookup`.
    """

    template = "convolution"

    weights: np.ndarray
    bias: np.ndarray
    multipliers: np.ndarray
    shifts: np.ndarray
    zero_point: int
    limits: Pair
    down: Slide
    across: Slide
    table: np.ndarray | None = None
    kernel: Kernel | None = None

    @property
    def tile(self) -> Pair:
        return self.kernel.tile if self.kernel else (1, 1)

    @property
    def overhang(self) -> int:
        return self.kernel.overhang if self.kernel else 0

    @property
    def matrix(self) -> np.ndarray:
        return self.weights.reshape(len(self.weights), -1).astype(np.int64)

    @property
    def depth(self) -> int:
        """Products in one output."""
        return self.weights[0].size

    @property
    def sum_range(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest sum of each channel, bias included, over all inputs."""
        ends = -128 * self.matrix, 127 * self.matrix
        low, high = self.bias + np.minimum(*ends).sum(1), self.bias + np.maximum(*ends).sum(1)
        wraps = (low < -(2**31)) | (high >= 2**31)  # old converters saturate dead channels' biases
        return np.where(wraps, -(2**31), low), np.where(wraps, 2**31 - 1, high)

    def steps(self) -> list[Step]:
        count = self.tile[0]
        return [
            Step(y, (self.down.covered(y, count),), range(y, y + count))
            for y in range(0, self.output.height, count)
        ]

    def columns(self, source: Activation) -> range:
        return self.across.covered(0, round_up(self.output.width, self.tile[1]))

    @property
    def scratch_bytes(self) -> int:
        return max(2 * self.depth, self.kernel.scratch_bytes if self.kernel else 0)

    @property
    def constant_bytes(self) -> int:
        own = self.kernel.words.nbytes if self.kernel else self.weights.size + 9 * len(self.bias)
        return own + (0 if self.table is None else self.table.size)


@dataclass(frozen=True, eq=False, kw_only=True)
class Depthwise(Convolution):
    """Each output channel reads one input channel, so the last axis of `weights` is 1."""

    template = "depthwise"

    @property
    def scratch_bytes(self) -> int:
        return 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Pool(Layer):
    """Takes one input row a step, so that a tall window is never stored. It reads no padding."""

    down: Slide
    across: Slide

    @property
    def step_count(self) -> int:
        return self.output.height * self.down.size

    def steps(self) -> list[Step]:
        return [
            Step(y * self.down.size + i, (range(row, row + 1),), range(y, y + 1))
            for y in range(self.output.height)
            for i, row in enumerate(self.down.covered(y))
            if 0 <= row < self.inputs[0].height
        ]

    def columns(self, source: Activation) -> range:
        return range(min(source.width, self.across.covered(0, self.output.width).stop))

    @property
    def is_clipped(self) -> bool:
        """Whether some window reaches over the left or right edge."""
        covered = self.across.covered(0, self.output.width)
        return covered.start < 0 or covered.stop > self.inputs[0].width


@dataclass(frozen=True, eq=False, kw_only=True)
class MaxPool(Pool):
    template = "max_pool"


@dataclass(frozen=True, eq=False, kw_only=True)
class SumPool(Pool):
    """Divides each sum by its count, or applies the multiplier and shift of `scaling` to it."""

    template = "sum_pool"

    scaling: Pair | None = None

    @property
    def scratch_bytes(self) -> int:
        return 0 if self.down.size > 1 else 4 * self.output.channels

    @property
    def state_bytes(self) -> int:
        return 4 * self.output.row_bytes if self.down.size > 1 else 0
