"""The layers that a graph is lowered to. Each works on a few rows at a time, in steps.

A layer's C is in the template that it names.
"""

from dataclasses import dataclass
from math import gcd
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from tinyasc.graph.ir import Operator

Shape = tuple[int, int, int]
Pair = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Activation:
    """An int8 tensor seen as rows. What lies outside it reads as the zero point."""

    height: int
    width: int
    channels: int
    zero_point: int

    @property
    def shape(self) -> Shape:
        return self.height, self.width, self.channels

    @property
    def row_bytes(self) -> int:
        return self.width * self.channels


class Step(NamedTuple):
    """One call of a layer's function: its argument, the rows of each input, and of the output."""

    argument: int
    reads: tuple[range, ...]
    writes: range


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
class Layer:
    """By default a step makes one row from the same row of each input."""

    template: ClassVar[str]
    croppable: ClassVar[bool] = True  # whether it can leave out its last rows and columns

    operators: tuple[Operator, ...] = ()
    inputs: tuple[Activation, ...]
    output: Activation

    def steps(self) -> list[Step]:
        rows = [range(y, y + 1) for y in range(self.output.height)]
        return [Step(row.start, (row,) * len(self.inputs), row) for row in rows]

    @property
    def step_count(self) -> int:
        """An upper bound, for which no step need be made."""
        return self.output.height

    def columns(self, source: Activation) -> range:
        """The columns of an input that are read, padding included."""
        return range(min(source.width, self.output.width) if self.croppable else source.width)

    @property
    def overhang(self) -> int:
        return 0

    @property
    def scratch_bytes(self) -> int:
        """Memory that lasts for one step."""
        return 0

    @property
    def state_bytes(self) -> int:
        """Memory that lasts from one step to the next."""
        return 0

    @property
    def constant_bytes(self) -> int:
        return 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Input(Layer):
    """Copies the caller's input, which has no padding and no alignment, into the arena."""

    template = "input"
    croppable = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Output(Layer):
    template = "output"
    croppable = False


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


@dataclass(frozen=True, eq=False, kw_only=True)
class Lookup(Layer):
    """output = table[channel, input + 128]. A table with one row serves every channel."""

    template = "lookup"

    table: np.ndarray

    @property
    def constant_bytes(self) -> int:
        return self.table.size


class Arithmetic(NamedTuple):
    """Integer parameters of ADD, SUB or MUL. `scalings` are for the two inputs, then the result."""

    sign: str
    zero_points: tuple[int, int, int]
    scalings: tuple[Pair, Pair, Pair]
    limits: Pair


@dataclass(frozen=True, eq=False, kw_only=True)
class Binary(Layer):
    """Two operands, each of which repeats along its axes of length 1.

    An operand is an int8 array of rows, columns and channels, or None for the next of `inputs`.
    `line` is (p, q, r, s) where (p * a + q * b + r) >> s gives the same results in fewer steps.
    """

    template = "binary"

    operands: tuple[np.ndarray | None, np.ndarray | None]
    arithmetic: Arithmetic
    line: tuple[int, int, int, int] | None = None

    @property
    def operand_shapes(self) -> list[tuple[int, ...]]:
        sources = iter(self.inputs)
        return [(next(sources) if values is None else values).shape for values in self.operands]

    def steps(self) -> list[Step]:
        return [
            step._replace(
                reads=tuple(step.writes if x.height > 1 else range(1) for x in self.inputs)
            )
            for step in super().steps()
        ]

    @property
    def constant_bytes(self) -> int:
        return sum(operand.size for operand in self.operands if operand is not None)


@dataclass(frozen=True, eq=False, kw_only=True)
class Softmax(Layer):
    """Over the channels. `exponentials[d]` is the Q0 weight of a value d below the largest."""

    template = "softmax"

    exponentials: np.ndarray

    @property
    def constant_bytes(self) -> int:
        return 4 * len(self.exponentials)


@dataclass(frozen=True, eq=False, kw_only=True)
class Reshape(Layer):
    """The same bytes in rows of another length. A step copies a chunk that fits both."""

    template = "reshape"
    croppable = False

    @property
    def chunk(self) -> int:
        return gcd(self.inputs[0].row_bytes, self.output.row_bytes)

    @property
    def step_count(self) -> int:
        return self.output.height * self.output.row_bytes // self.chunk

    def steps(self) -> list[Step]:
        source, result = (x.row_bytes // self.chunk for x in (self.inputs[0], self.output))
        return [
            Step(n, (range(n // source, n // source + 1),), range(n // result, n // result + 1))
            for n in range(self.step_count)
        ]


class Piece(NamedTuple):
    """The rows, columns and channels to take from an input, and where the first of them goes."""

    taken: tuple[range, range, range]
    corner: Shape


@dataclass(frozen=True, eq=False, kw_only=True)
class Assemble(Layer):
    """Slicing, padding and concatenation: one piece of each input, on an optional background."""

    template = "assemble"
    croppable = False

    pieces: tuple[Piece, ...]
    background: int | None = None

    def steps(self) -> list[Step]:
        def rows(piece: Piece, y: int) -> range:
            return piece.taken[0][y - piece.corner[0] :][:1] if y >= piece.corner[0] else range(0)

        return [
            Step(y, tuple(rows(piece, y) for piece in self.pieces), range(y, y + 1))
            for y in range(self.output.height)
        ]


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit
