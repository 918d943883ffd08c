"""`attach`: labels and feature settings for a .tflite file that was made elsewhere."""

import logging
import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack, cast

import numpy as np

from tinyasc.audio.logmel import log_mel
from tinyasc.audio.windows import floor_level
from tinyasc.data.tables import read_table, read_text
from tinyasc.errors import InputError
from tinyasc.files import output_path, write_whole
from tinyasc.results.attach import AttachResult
from tinyasc.settings.features import AllFeatureOptions, FeatureSettings
from tinyasc.settings.metadata import Metadata
from tinyasc.tflite.graph import Graph
from tinyasc.tflite.integer_core import cut_edges
from tinyasc.tflite.metadata import find_metadata, long_axes, require_matching_shapes, with_metadata
from tinyasc.tflite.reader import read_graph
from tinyasc.tflite.variables import require_stateless

logger = logging.getLogger(__name__)

_RELABELLING = ("QUANTIZE", "DEQUANTIZE", "RESHAPE", "SQUEEZE", "EXPAND_DIMS")
_LABEL_HEADINGS = {"label": ("displayname", "label", "name", "classname", "class")}


def attach(
    model: str | Path,
    *,
    labels: str | Path | Sequence[str] | None = None,
    like: str | Path | None = None,
    output: str | Path | None = None,
    mean: float | Sequence[float] = 0.0,
    std: float | Sequence[float] = 1.0,
    decibels: bool = False,
    unit_peak: bool = False,
    frames_first: bool | None = None,
    multi_label: bool | None = None,
    background: str | None = None,
    **settings: Unpack[AllFeatureOptions],
) -> AttachResult:
    """Write a copy of `model` that `predict`, `evaluate` and the C front end can use.

    `labels` are the classes in the output's order, or a file of them. The network takes
    `(log_mel - mean) / std`, with one number or one for each band, and with `decibels` the
    logarithm is in dB; `unit_peak` is as in `Normalisation`. `frames`, `frames_first` and
    `multi_label` follow from the graph where it shows them.

    Or `like` names a file whose metadata is copied whole.
    """
    graph = read_graph(model)
    require_stateless(graph)
    network = cut_edges(graph, at_logits=True)
    if like is not None:
        others = (labels, frames_first, multi_label, background)
        scaled = decibels or unit_peak or np.any(mean) or np.any(np.subtract(std, 1))
        if settings or scaled or any(other is not None for other in others):
            raise InputError("--like copies all labels and settings, so it takes no others")
        if not (metadata := find_metadata(read_graph(like), verify_weights=False)):
            raise InputError(f"{like}: has no labels or feature settings to copy")
    elif labels is None or "sample_rate" not in settings:
        raise InputError(
            "give the --labels and the --sample-rate that the network was trained with"
        )
    else:
        features, frames_first = _features(graph, dict(settings), frames_first)
        unit = (10 if features.spectrum == "power" else 20) / math.log(10) if decibels else 1
        metadata = Metadata.parse(
            {
                "labels": _labels(labels),
                "multi_label": _is_multi_label(graph, network, multi_label),
                "background": background,
                "features": features,
                "normalisation": {
                    "mean": _for_each_band("mean", mean, features, unit),
                    "std": _for_each_band("std", std, features, unit),
                    "unit_peak": unit_peak,
                    "frames_first": frames_first,
                },
                "decision": {"silence_db": max(-90, round(floor_level(features)) + 3)},
                "provenance": {"model": Path(model).name},
            }
        )
    require_matching_shapes(graph, metadata)
    path = output_path(output, f"{Path(model).stem}-attached.tflite")
    for note in (notes := _range_notes(network, metadata)):
        logger.warning("warning: %s", note)
    write_whole(path, with_metadata(graph.content, metadata))
    return {
        "model": str(path),
        "labels": list(metadata.labels),
        "multi_label": metadata.multi_label,
        "features": cast(AllFeatureOptions, {k: v for k, v in metadata.features if k != "source"}),
        "frames_first": metadata.normalisation.frames_first,
        "notes": notes,
    }


def _features(
    graph: Graph, given: dict[str, Any], frames_first: bool | None
) -> tuple[FeatureSettings, bool]:
    """The settings with the frames of the network's input, and whether those are its first axis."""
    (source,), bands = graph.inputs, FeatureSettings.parse(given).bands
    axes = long_axes(source.shape)
    if len(axes) > 2 or source.size % bands or (len(axes) == 2 and bands not in axes):
        raise InputError(
            f"{graph.name}: its input {source.shape} is not a spectrogram of {bands} bands; give "
            "--bands. Raw samples, MFCCs and several channels are not supported"
        )
    frames = source.size // bands
    if frames_first is None:
        if frames > 1 and len(set(axes)) == 1:
            raise InputError(
                f"{graph.name}: the shape {source.shape} does not show the order of its input; if "
                "that is a spectrogram, give --frames-first or --bands-first"
            )
        frames_first = frames > 1 and axes[1] == bands
    return FeatureSettings.parse({"frames": frames} | given), frames_first


def _is_multi_label(graph: Graph, network: Graph, asked: bool | None) -> bool:
    last = next((op for op in reversed(graph.operators) if op.name not in _RELABELLING), None)
    if not last or last.name not in ("SOFTMAX", "LOGISTIC"):
        return bool(asked)  # the outputs are logits
    if last.outputs[0].index in {t.index for op in network.operators for t in op.outputs}:
        raise InputError(f"{graph.name}: its {last.name} must be its last operator")
    if asked is not None and asked != (last.name == "LOGISTIC"):
        raise InputError(f"{graph.name}: its last {last.name} decides whether it is multi-label")
    return last.name == "LOGISTIC"


def _labels(labels: str | Path | Sequence[str]) -> list[str]:
    if isinstance(labels, str) and "," in labels and not os.path.exists(labels):  # noqa: PTH110
        labels = labels.split(",")
    elif isinstance(labels, str | os.PathLike):
        labels = _read_labels(Path(labels))
    names = [str(name).strip() for name in labels]
    for name, count in Counter(names).items():
        if count > 1 or not name:
            raise InputError(f"the label {name!r} is given twice" if name else "a label is empty")
    return names


def _read_labels(path: Path) -> list[str]:
    """One on each line, perhaps after its number; or a table's column."""
    if path.suffix.lower() in (".csv", ".tsv"):
        return [cells["label"] for _, cells in read_table(path, _LABEL_HEADINGS, ["label"]).rows]
    lines = [line.strip() for line in read_text(path).splitlines() if line.strip()]
    numbered = [re.fullmatch(rf"{n}[\s:,]+(.+)", line) for n, line in enumerate(lines)]
    return [match[1] for match in numbered if match] if all(numbered) else lines


def _for_each_band(
    name: str, values: float | Sequence[float], features: FeatureSettings, unit: float
) -> list[float]:
    if np.size(values) not in (1, features.bands):
        raise InputError(f"--{name} has {np.size(values)} numbers for {features.bands} bands")
    return (np.resize(values, features.bands) / unit).tolist()


def _range_notes(network: Graph, metadata: Metadata) -> list[str]:
    """The range of a quantised input is all that a file remembers of its features."""
    (source,), features = network.inputs, metadata.features
    if not (steps := source.quantization) or "int" not in source.dtype:
        return []
    noise = np.random.default_rng(0).normal(0, 0.01, 4 * features.window_length)
    frames = log_mel(noise.astype(np.float32), features.changed(frames=1))
    usual, limits = float(np.median(metadata.normalisation.apply(frames))), np.iinfo(source.dtype)
    low, high = (steps.scale * (limit - steps.zero_point) for limit in (limits.min, limits.max))
    if low < usual < high:
        return []
    return [
        f"noise at -40 dBFS gives features near {usual:.3g}, and the network takes {low:.3g} to "
        f"{high:.3g}; check --spectrum, --mel-norm, --decibels, --mean, --std and --unit-peak"
    ]
