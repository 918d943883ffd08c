"""One interface to LiteRT, TFLite Micro and the compiled C."""

from functools import cached_property

import numpy as np

from tinyasc.errors import InputError
from tinyasc.inference.hops import SlidingNetwork
from tinyasc.inference.interpreters import Opener, litert_opener, micro_opener
from tinyasc.inference.trial import require_trial
from tinyasc.process import native_noise_hidden
from tinyasc.tflite.costs import activation_bytes
from tinyasc.tflite.graph import Graph, Tensor
from tinyasc.tflite.integer_core import cut_edges
from tinyasc.tflite.streaming import Windows
from tinyasc.tflite.variables import has_state, require_stateless

RUNTIMES = {"litert": "LiteRT", "tflm": "TFLite Micro", "compiled": "Compiled C"}
MAX_ACTIVATION_BYTES = 500_000_000
_INTEGER_EDGES = {"int8": (-128, 127), "uint8": (0, 255), "int16": (-32768, 32767)}


class Runtime:
    """A loaded network. Threads may share it: each call borrows an interpreter of its own."""

    def __init__(self, graph: Graph, opener: Opener, *, is_litert: bool = False) -> None:
        self.graph, self.is_litert, self.streams = graph, is_litert, is_litert
        self.sliding: dict[Windows, SlidingNetwork] = {}  # filled as recordings ask for them
        self.input, self.output = graph.inputs[0], graph.outputs[0]
        with native_noise_hidden():
            self._opener, self._idle = opener, [opener()]

    @cached_property
    def reference(self) -> Runtime:
        """The network in LiteRT's reference kernels."""
        return Runtime(self.graph, litert_opener(self.graph, as_it_is=True, reference=True))

    def invoke(self, tensor: np.ndarray) -> np.ndarray:
        """From the input tensor to the output tensor, both as they are stored."""
        try:
            interpreter = self._idle.pop()
        except IndexError:
            interpreter = self._opener()
        output = interpreter(tensor)
        self._idle.append(interpreter)
        return output

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        """Stored inputs (n, ...) to stored outputs (n, classes)."""
        if len(inputs) == 1:
            return self.invoke(inputs.reshape(self.input.shape)).reshape(1, -1)
        results = np.empty((len(inputs), self.output.size), self.output.dtype)
        for row in range(len(inputs)):
            results[row] = self.invoke(inputs[row].reshape(self.input.shape)).ravel()
        return results

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        """Float inputs (n, ...), laid out as the graph's, to float64 logits (n, classes)."""
        stored = self.outputs(quantise(inputs, self.input))
        if self.output.dtype == "int8":
            return self._meanings.take(stored)
        return dequantise(stored, self.output, np.float64)

    @cached_property
    def _meanings(self) -> np.ndarray:
        """Of each int8 output, at its own value as an index. A look-up is quicker than two sums."""
        return dequantise(np.arange(256).astype(np.int8), self.output, np.float64)


def quantise(values: np.ndarray, tensor: Tensor) -> np.ndarray:
    """Real values as `tensor` stores them, in C order."""
    if tensor.quantization and tensor.dtype != "float32":
        steps = values / tensor.quantization.scale
        np.add(np.rint(steps, out=steps), tensor.quantization.zero_point, out=steps)
        values = steps.clip(*_INTEGER_EDGES[tensor.dtype], out=steps)
    return values.astype(tensor.dtype, order="C")


def dequantise(stored: np.ndarray, tensor: Tensor, dtype: type = np.float32) -> np.ndarray:
    """The values that `tensor` means by `stored`. In float64 they and their sums are exact."""
    values: np.ndarray = stored.astype(dtype)
    if tensor.quantization and tensor.dtype != "float32":
        return (values - tensor.quantization.zero_point) * tensor.quantization.scale
    return values


def load_runtime(
    graph: Graph,
    kind: str = "litert",
    *,
    threads: int = 1,
    whole: bool = False,
    trusted: bool = False,
) -> Runtime:
    """Load `graph` in one of `RUNTIMES`, up to its logits; or `whole`, and as it is.

    Only LiteRT uses `threads`. A file that is not `trusted` is first tried in another process.
    A model with state keeps the types of its edges, and each run continues from the one before.
    """
    if kind not in RUNTIMES:
        raise InputError(f"--runtime: expected one of {', '.join(RUNTIMES)}, got {kind!r}")
    if not whole:
        require_stateless(graph)
    network = graph if has_state(graph) else cut_edges(graph, at_logits=not whole)
    _require_runnable(network)
    if kind == "compiled":
        from tinyasc.targets.host import HostNetwork

        return Runtime(network, lambda: HostNetwork(network).output)
    if kind == "tflm":
        opener = micro_opener(network)
    else:
        opener = litert_opener(network, threads=threads, as_it_is=whole)
    if not trusted:
        require_trial(network, opener, RUNTIMES[kind])
    return Runtime(network, opener, is_litert=kind == "litert")


def _require_runnable(graph: Graph) -> None:
    if len(graph.inputs) != 1 or len(graph.outputs) != 1:
        raise InputError(f"{graph.name}: a classifier has one input and one output")
    for edge in (*graph.inputs, *graph.outputs):
        if edge.dtype not in (*_INTEGER_EDGES, "float32") or not (edge.shape and edge.size):
            raise InputError(
                f"{graph.name}: {edge.dtype} {edge.shape} is not a classifier's input or output"
            )
        steps = edge.quantization
        if edge.dtype != "float32" and not (
            steps and 1e-20 < steps.scale < 1e20 and abs(steps.zero_point) <= 1 << 15
        ):
            raise InputError(f"{graph.name}: damaged .tflite file: {edge.name!r} has no scale")
    if not any(graph.outputs[0] in operator.outputs for operator in graph.operators):
        raise InputError(f"{graph.name}: damaged .tflite file: no operator writes its output")
    if (peak := max(activation_bytes(graph))) > MAX_ACTIVATION_BYTES:
        raise InputError(
            f"{graph.name}: it needs {peak:,} bytes to run; the limit is {MAX_ACTIVATION_BYTES:,}"
        )
