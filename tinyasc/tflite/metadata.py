"""Labels, feature settings and provenance inside a .tflite file."""

import hashlib
import json

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tinyasc.audio.mel import mel_tables
from tinyasc.errors import InputError, naming
from tinyasc.results.tune import EventRule
from tinyasc.settings.base import require_format
from tinyasc.settings.metadata import METADATA_NAME, METADATA_VERSION, Metadata
from tinyasc.tflite.graph import Graph
from tinyasc.tflite.writer import pack_model, unpack_model

_TABLES = f"{METADATA_NAME}_mel"
_CHECKSUMS = f"{METADATA_NAME}_sha256"  # of the two entries above, then of the whole file
_WEIGHTS_CHECKSUM = f"{METADATA_NAME}_weights_sha256"  # format 1 has only this
_BLANK = b"0" * 64  # stands for the file's checksum while that is computed


def with_metadata(content: bytes, metadata: Metadata) -> bytes:
    """The .tflite file `content` with `metadata`, mel filters and checksums in place of any."""
    text = (
        metadata.model_copy(update={"format_version": METADATA_VERSION}).model_dump_json().encode()
    )
    tables = mel_tables(metadata.features).packed if metadata.features.source == "audio" else b""
    own = _sha256(text + tables)
    sealed = _with_entries(
        content, {METADATA_NAME: text, _TABLES: tables, _CHECKSUMS: own + _BLANK}
    )
    return sealed.replace(own + _BLANK, own + _sha256(sealed))


def _with_entries(content: bytes, values: dict[str, bytes]) -> bytes:
    model = unpack_model(content)
    entries: list[schema.MetadataT] = []
    ours = {name.encode() for name in (METADATA_NAME, _TABLES, _CHECKSUMS, _WEIGHTS_CHECKSUM)}
    for entry in reversed(model.metadata or []):
        if entry.name not in ours:
            entries.insert(0, entry)
        elif entry.buffer == len(model.buffers) - 1:
            model.buffers.pop()
        else:
            model.buffers[entry.buffer].data = None
    for name, value in values.items():
        entries.append(schema.MetadataT(name.encode(), len(model.buffers)))
        model.buffers.append(schema.BufferT(value))
    model.metadata = entries
    return pack_model(model)


def find_metadata(graph: Graph, *, verify_weights: bool = True) -> Metadata | None:
    """The file's metadata, checked against its graph, or None for a file made elsewhere.

    Without `verify_weights`, another tool may have changed the network, but not the metadata.
    """
    if METADATA_NAME not in graph.metadata:
        if _CHECKSUMS.encode() in graph.content or _WEIGHTS_CHECKSUM in graph.metadata:
            raise InputError(f"{graph.name}: damaged .tflite file: its metadata is lost")
        return None
    origin = f"{graph.name}: metadata"
    try:
        stored = json.loads(graph.metadata[METADATA_NAME])
    except ValueError, RecursionError:
        raise InputError(f"{origin}: damaged, it is not JSON") from None
    own = _sha256(graph.metadata[METADATA_NAME] + graph.metadata.get(_TABLES, b""))
    checksums = graph.metadata.get(_CHECKSUMS, b"")
    first_format = _WEIGHTS_CHECKSUM in graph.metadata
    if not (first_format or checksums.startswith(own)):
        raise InputError(f"{graph.name}: damaged .tflite file: its metadata changed after export")
    require_format(stored, newest=1 if first_format else METADATA_VERSION, origin=origin)
    metadata = Metadata.parse(stored, origin=origin)
    require_matching_shapes(graph, metadata)
    if verify_weights and not (
        graph.metadata[_WEIGHTS_CHECKSUM] == _weights_checksum(graph)
        if first_format
        else checksums == own + _sha256(graph.content.replace(checksums, own + _BLANK))
    ):
        raise InputError(
            f"{graph.name}: damaged .tflite file: its graph or weights changed after export; if "
            "that was meant, `tinyasc attach FILE --like FILE` accepts them"
        )
    if tables := graph.metadata.get(_TABLES):
        metadata = metadata.model_copy(update={"features": metadata.features.with_tables(tables)})
        with naming(origin):
            mel_tables(metadata.features)
    return metadata


def read_metadata(graph: Graph) -> Metadata:
    """As `find_metadata`, for work that cannot be done without labels and feature settings."""
    metadata = find_metadata(graph)
    if metadata is None:
        raise InputError(
            f"{graph.name}: has no labels or feature settings, as `tinyasc export` did not write "
            "it; `tinyasc attach` adds them, and check, benchmark and compile need none"
        )
    return metadata


def describe_rule(metadata: Metadata) -> EventRule:
    point, features = metadata.operating_point, metadata.features
    return {
        "thresholds": dict(zip(metadata.labels, point.thresholds, strict=True)),
        "hop": features.stride * features.hop_seconds,
        "smoothing": point.smoothing,
        "pause": point.pause,
        "false_alarms": point.false_alarms if point.negative_hours else None,
        "negative_hours": point.negative_hours,
        "rates": [rate for rate, _ in point.curve],
    }


def require_matching_shapes(graph: Graph, metadata: Metadata) -> None:
    """Refuse a network that does not take one window and give a score for each label."""
    bands, frames = metadata.features.bands, metadata.features.frames
    axes = (frames, bands) if metadata.normalisation.frames_first else (bands, frames)
    shapes = [tensor.shape for tensor in graph.inputs]
    if list(map(long_axes, shapes)) not in ([long_axes(axes)], [(bands * frames,)]):
        raise InputError(
            f"{graph.name}: its features are {bands} bands by {frames} frames, but its network "
            f"takes {' and '.join(map(str, shapes)) or 'nothing'}"
        )
    sizes = [tensor.size for tensor in graph.outputs]
    if sizes != [len(metadata.labels)]:
        raise InputError(
            f"{graph.name}: it has {len(metadata.labels)} labels, but its network gives "
            f"{' and '.join(map(str, sizes))} scores"
        )


def long_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """`shape` without its axes of length 1."""
    return tuple(length for length in shape if length != 1)


def _sha256(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _weights_checksum(graph: Graph) -> bytes:
    hasher = hashlib.sha256()
    for operator in graph.operators:
        for tensor in filter(None, (*operator.inputs, *operator.outputs)):
            if tensor.data is not None:
                hasher.update(tensor.data.tobytes())
            if steps := tensor.quantization:
                hasher.update(np.array([steps.scales, steps.zero_points], "<f8").tobytes())
    return hasher.hexdigest().encode()
