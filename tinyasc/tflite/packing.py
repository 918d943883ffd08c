"""A rewritten graph as a .tflite file again, for an interpreter."""

import copy
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tinyasc.tflite.canonical import RESHAPES
from tinyasc.tflite.graph import Graph, Operator, Tensor
from tinyasc.tflite.operands import operand, require
from tinyasc.tflite.strides import fold_strides
from tinyasc.tflite.writer import new_operator, pack_model, unpack_model


def pack_graph(graph: Graph) -> bytes:
    """`graph` is canonical. Operators take their options from its `content`, by their index.

    Reshapes, slices and concatenations may be new. Raises `Unsupported`.
    """
    packer = _Packer(unpack_model(graph.content))
    for operator in graph.operators:
        packer.add(operator)
    packer.main.inputs, packer.main.outputs = map(packer.indices, (graph.inputs, graph.outputs))
    fold_strides(packer.model)
    return pack_model(packer.model)


class _Packer:
    def __init__(self, model: Any) -> None:
        self.model, self._originals = model, model.subgraphs[0].operators
        self.main: Any = schema.SubGraphT(tensors=[], operators=[])
        model.subgraphs[0], model.signatureDefs, model.metadata = self.main, None, None
        self._places: dict[Tensor | None, int] = {None: -1}

    def add(self, operator: Operator) -> None:
        inputs, outputs = self.indices(operator.inputs), self.indices(operator.outputs)
        if operator.name in RESHAPES:
            self._new("RESHAPE", [inputs[0], self._integers(operator.outputs[0].shape)], outputs)
        elif "taken" in operator.options:
            self._slice(operator, inputs, outputs)
        elif operator.name == "CONCATENATION" and operator.index < 0:
            options = schema.ConcatenationOptionsT(operator.options["axis"])
            self._new("CONCATENATION", inputs, outputs, options)
        else:
            raw = copy.copy(self._originals[operator.index])
            raw.inputs, raw.outputs = inputs, outputs
            self.main.operators.append(raw)

    def indices(self, tensors: tuple[Tensor | None, ...]) -> list[int]:
        for tensor in tensors:
            if tensor and tensor not in self._places:
                self._places[tensor] = self._tensor(tensor)
        return [self._places[tensor] for tensor in tensors]

    def _slice(self, operator: Operator, inputs: list[int], outputs: list[int]) -> None:
        taken, shape = operator.options["taken"], operator.outputs[0].shape
        lengths = tuple(map(len, taken))
        piece = outputs if lengths == shape else [self._tensor(operand(operator), lengths)]
        bounds = zip(
            *((axis[0], axis[-1] + np.sign(axis.step), axis.step) for axis in taken), strict=True
        )
        to_start = sum(1 << i for i, axis in enumerate(taken) if axis.step < 0 and axis[-1] == 0)
        options = schema.StridedSliceOptionsT(endMask=to_start)
        self._new("STRIDED_SLICE", [*inputs, *map(self._integers, bounds)], piece, options)
        if lengths != shape:
            self._new("RESHAPE", [*piece, self._integers(shape)], outputs)

    def _new(self, name: str, inputs: list[int], outputs: list[int], options: Any = None) -> None:
        self.main.operators.append(new_operator(self.model, name, inputs, outputs, options))

    def _integers(self, values: tuple[int, ...]) -> int:
        data = np.array(values, np.int32)
        return self._tensor(Tensor(-1, "", data.shape, "int32", data=data, nbytes=data.nbytes))

    def _tensor(self, tensor: Tensor, shape: tuple[int, ...] | None = None) -> int:
        require(tensor.data is not None or not tensor.is_constant, "a constant is compressed")
        require(not tensor.is_variable, "an operator has a state of its own")
        kind = getattr(schema.TensorType, tensor.dtype.upper())
        raw = schema.TensorT(list(shape or tensor.shape), kind)
        if tensor.data is not None:
            raw.buffer = tensor.buffer or len(self.model.buffers)
            if not tensor.buffer:
                self.model.buffers.append(schema.BufferT(tensor.data.tobytes()))
        if steps := tensor.quantization:
            raw.quantization = schema.QuantizationParametersT(
                scale=np.array(steps.scales, np.float32),
                zeroPoint=np.array(steps.zero_points, np.int64),
                quantizedDimension=steps.axis,
            )
        self.main.tensors.append(raw)
        return len(self.main.tensors) - 1
