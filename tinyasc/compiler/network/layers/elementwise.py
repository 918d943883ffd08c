"""Layers that keep the shape of their input."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tinyasc.compiler.network.layers.base import Layer, Pair, Step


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
