"""What the compiler returns."""

import math
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Edge:
    """An int8 array that the caller sees: real = scale * (value - zero_point)."""

    shape: tuple[int, ...]
    scale: float
    zero_point: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Layer:
    """Operators that run as one, and the C functions that hold their cycles.

    `output_shape` is the rows, columns and channels that are computed, and `macs` is the graph's
    count. `buffer_bytes` is the layer's part of the arena, which other layers may share.
    """

    name: str
    operators: tuple[str, ...]
    functions: tuple[str, ...]
    output_shape: tuple[int, ...]
    macs: int
    buffer_bytes: int
    constant_bytes: int


@dataclass(frozen=True)
class Network:
    """`files` maps the names of the header and the source to their text."""

    name: str
    target: str
    optimize: str
    files: dict[str, str] = field(repr=False)
    arena_size: int
    input: Edge
    output: Edge
    logits: Edge
    layers: tuple[Layer, ...] = field(repr=False)
