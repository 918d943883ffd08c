"""A strided convolution of one channel, as LiteRT runs it fastest, with the same sums.

XNNPACK takes eight channels at a time, so a network's first layer can be a third of its time.
Moving each stride's square of pixels into the channels leaves a quarter of the taps, or fewer.
"""

import copy
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tinyasc.tflite.writer import new_operator


def fold_strides(model: Any) -> bool:
    """Rewrite such layers in a `schema.ModelT`; True if it had one. Tensors keep their indices."""
    main, operators = model.subgraphs[0], []
    for operator in main.operators:
        operators += _folded(operator, model) or [operator]
    changed, main.operators = len(operators) > len(main.operators), operators
    return changed


def _folded(operator: Any, model: Any) -> list[Any]:
    options, tensors = copy.copy(operator.builtinOptions), model.subgraphs[0].tensors
    if not isinstance(options, schema.Conv2DOptionsT) or options.padding != schema.Padding.VALID:
        return []
    source, kernel = (copy.copy(tensors[index]) for index in operator.inputs[:2])
    size, data = options.strideH, model.buffers[kernel.buffer].data
    steps = options.strideW, options.dilationHFactor, options.dilationWFactor
    if not (
        size > 1
        and steps == (size, 1, 1)
        and source.type == kernel.type == schema.TensorType.INT8
        and source.shape[3] == 1
        and data is not None
        and not any(length % size for length in (*source.shape[1:3], *kernel.shape[1:3]))
    ):
        return []
    squares = np.frombuffer(data, np.int8).reshape(-1, size, kernel.shape[2] // size, size)
    kernel.buffer, options.strideH, options.strideW = len(model.buffers), 1, 1
    model.buffers.append(schema.BufferT(squares.swapaxes(1, 2).tobytes()))
    for tensor in (source, kernel):
        count, height, width, _ = tensor.shape
        tensor.shape, tensor.shapeSignature = [count, height // size, width // size, size**2], None
    first, convolution = len(tensors), copy.copy(operator)
    tensors += [source, kernel]
    convolution.inputs = [first, first + 1, *operator.inputs[2:]]
    convolution.builtinOptions = options
    block = schema.SpaceToDepthOptionsT(size)
    return [
        new_operator(model, "SPACE_TO_DEPTH", [operator.inputs[0]], [first], block),
        convolution,
    ]
