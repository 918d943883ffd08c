"""Edit a .tflite file through the schema's mutable objects."""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

BUFFER_ALIGNMENT = 16


class _AlignedBuffer(schema.BufferT):
    """The schema asks for aligned weights, and its Python code does not align them."""

    def Pack(self, builder: flatbuffers.Builder) -> int:
        if self.data is not None:
            builder.Prep(BUFFER_ALIGNMENT, len(self.data))
        return super().Pack(builder)


def unpack_model(content: bytes) -> Any:
    """The `schema.ModelT` of a file that `parse_graph` accepts, with every buffer inside it."""
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    model.buffers = model.buffers or [schema.BufferT()]
    for buffer in model.buffers:
        if buffer.offset > 1:
            buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
    return model


def new_operator(
    model: Any, name: str, inputs: list[int], outputs: list[int], options: Any = None
) -> Any:
    """A `schema.OperatorT` on tensors' indices. `model` gets its code, if it lacks it."""
    code = getattr(schema.BuiltinOperator, name)
    if code not in (known := [each.builtinCode for each in model.operatorCodes]):
        model.operatorCodes.append(schema.OperatorCodeT(code, builtinCode=code))
    kind = getattr(schema.BuiltinOptions, type(options).__name__[:-1]) if options else 0
    return schema.OperatorT([*known, code].index(code), inputs, outputs, kind, options)


def pack_model(model: Any) -> bytes:
    """The bytes of a `schema.ModelT`. Its buffers hold bytes or arrays of uint8."""
    for index, buffer in enumerate(model.buffers):
        aligned: Any = _AlignedBuffer()  # the schema says list, and packs arrays far faster
        model.buffers[index] = aligned
        if buffer.data is not None and len(buffer.data):
            aligned.data = np.frombuffer(bytes(buffer.data), np.uint8)
    builder = flatbuffers.Builder(1 << 16)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
