"""LiteRT and TFLite Micro as functions from an input tensor to the output tensor."""

from collections.abc import Callable
from functools import lru_cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from tinyasc.errors import InputError
from tinyasc.tflite.costs import activation_bytes
from tinyasc.tflite.dense import with_dense_as_convolutions
from tinyasc.tflite.graph import Graph
from tinyasc.tflite.micro_support import missing_operators
from tinyasc.tflite.strides import fold_strides
from tinyasc.tflite.variables import needs_reset
from tinyasc.tflite.writer import pack_model, unpack_model

type Invoke = Callable[[np.ndarray], np.ndarray]
type Opener = Callable[[], Invoke]
"""Makes one more interpreter. It pickles, so that another process can try it first."""


def litert_opener(
    graph: Graph, *, threads: int = 1, as_it_is: bool = False, reference: bool = False
) -> Opener:
    """LiteRT with XNNPACK: the fastest here, and within a few steps of TFLite Micro.

    Unless `as_it_is`, the graph is rewritten where that gives the same outputs sooner.
    Its `reference` kernels take ten times as long, and round as TFLite Micro's do.
    """
    edges = graph.inputs[0].index, graph.outputs[0].index
    content = with_dense_as_convolutions(graph.content) if reference else graph.content
    return partial(_open_litert, content, *edges, threads, needs_reset(graph), as_it_is, reference)


def micro_opener(graph: Graph) -> Opener:
    """TFLite Micro's reference kernels: slow, and to the bit what a device computes."""
    if missing := missing_operators(graph):
        raise InputError(f"{graph.name}: TFLite Micro has no {', '.join(missing)} operator")
    if not find_spec("tflite_micro"):
        raise InputError(
            "--runtime tflm: the tflite-micro package is missing; it exists for Linux x86-64 only"
        )
    # Room for a planner that leaves gaps, for scratch buffers and for per-channel scales.
    arena_size = 4 * max(activation_bytes(graph)) + 2 * len(graph.content) + (1 << 20)
    return partial(_open_micro, graph.content, arena_size, needs_reset(graph))


def open_litert(content: bytes, threads: int = 1, reference: bool = False) -> Any:
    """LiteRT's own interpreter, with its tensors allocated."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    load = partial(Interpreter, model_content=content, num_threads=threads)
    if reference:
        load = partial(load, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    try:
        interpreter = load()
        interpreter.allocate_tensors()
    except RuntimeError:
        # XNNPACK refuses scales that are far apart, as beside a branch that training has shut.
        plain_kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        interpreter = load(experimental_op_resolver_type=plain_kernels)
        interpreter.allocate_tensors()
    return interpreter


@lru_cache(maxsize=1)
def _quicker(content: bytes) -> bytes:
    return pack_model(model) if fold_strides(model := unpack_model(content)) else content


def _open_litert(
    content: bytes,
    source: int,
    result: int,
    threads: int,
    afresh: bool,
    as_it_is: bool,
    reference: bool,
) -> Invoke:
    interpreter = open_litert(content if as_it_is else _quicker(content), threads, reference)

    def invoke(tensor: np.ndarray) -> np.ndarray:
        if afresh:
            interpreter.reset_all_variables()
        interpreter.set_tensor(source, tensor)
        interpreter.invoke()
        return interpreter.get_tensor(result)

    return invoke


def _open_micro(content: bytes, arena_size: int, afresh: bool) -> Invoke:
    from tflite_micro import runtime

    interpreter = runtime.Interpreter.from_bytes(content, arena_size=arena_size)

    def invoke(tensor: np.ndarray) -> np.ndarray:
        if afresh:
            interpreter.reset()
        interpreter.set_input(tensor, 0)
        interpreter.invoke()
        return interpreter.get_output(0)

    return invoke
