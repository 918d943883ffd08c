"""Dense layers as 1x1 convolutions, which LiteRT's reference kernels round as TFLite Micro does.

Its own dense kernel is one step off for about one output in 500.
"""

import copy
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tinyasc.tflite.writer import new_operator, pack_model, unpack_model


def with_dense_as_convolutions(content: bytes) -> bytes:
    """The file with each int8 dense layer that has a bias rewritten. Tensors keep their indices."""
    model = unpack_model(content)
    main = model.subgraphs[0]
    main.operators = [new for old in main.operators for new in _convolution(old, model) or [old]]
    return pack_model(model)


def _convolution(operator: Any, model: Any) -> list[Any]:
    options, tensors = operator.builtinOptions, model.subgraphs[0].tensors
    if not isinstance(options, schema.FullyConnectedOptionsT) or [*operator.inputs, -1][2] < 0:
        return []
    (first, second, bias), (last,) = operator.inputs, operator.outputs
    source, kernel, result = (copy.copy(tensors[index]) for index in (first, second, last))
    if not source.type == kernel.type == result.type == schema.TensorType.INT8:
        return []
    units, depth = kernel.shape
    for tensor, channels in ((source, depth), (kernel, depth), (result, units)):
        rows = int(np.prod(tensor.shape)) // channels
        tensor.shape, tensor.shapeSignature = [rows, 1, 1, channels], None
    at = len(tensors)
    tensors += [source, kernel, result]

    def reshape(start: int, end: int) -> Any:
        shape = schema.ReshapeOptionsT(tensors[end].shape)
        return new_operator(model, "RESHAPE", [start], [end], shape)

    plain = schema.Conv2DOptionsT(
        strideW=1, strideH=1, fusedActivationFunction=options.fusedActivationFunction
    )
    convolution = new_operator(model, "CONV_2D", [at, at + 1, bias], [at + 2], plain)
    return [reshape(first, at), convolution, reshape(at + 2, last)]
