"""Everything that the report says about one run, measured on the int8 file that export writes."""

from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from tinyasc.conversion.comparison import compare
from tinyasc.conversion.converter import convert
from tinyasc.conversion.export import calibration_inputs
from tinyasc.errors import InputError
from tinyasc.inference.latency import benchmark_on_target
from tinyasc.models.simpf import SimPF
from tinyasc.models.trained import trained_model
from tinyasc.reports import pictures
from tinyasc.reports.detection import detection
from tinyasc.reports.quantisation import layer_errors
from tinyasc.results.footprint import Footprint
from tinyasc.results.runs import RunFigures
from tinyasc.results.scores import Scores
from tinyasc.runs import Run, held_out_clips
from tinyasc.tflite.graph import Graph
from tinyasc.tflite.verdict import check_graph

_PROBED_VALUES = 32 * 64 * 51
_MOST_EMULATED_MACS = 200_000_000


class Measured(NamedTuple):
    """`pictures` holds `data:` addresses, and `clips` is the `clip_table` of the test clips."""

    figures: RunFigures
    pictures: dict[str, object]
    clips: pd.DataFrame | None


def measure(run: Run) -> Measured:
    """Convert `run` as `export` does, then score, check, emulate and draw it."""
    metadata, model, inputs = run.record.metadata, trained_model(run), calibration_inputs(run)
    graph = convert(model, metadata, calibration=inputs, name=run.name, qat=run.record.settings.qat)
    reference = convert(model, metadata, calibration=None, name=run.name)
    verdict, (comparison, clips) = check_graph(graph), compare(run, model, graph)
    device, no_device = _on_device(graph, verdict["macs"])
    probed = inputs[:: max(1, inputs.size // _PROBED_VALUES)]
    history = run.history()
    detected = detection(run, graph) if metadata.is_detector and comparison["exported"] else None
    figures: RunFigures = {
        "name": run.name,
        "data": metadata.provenance.data,
        "test_fold": metadata.provenance.test_fold,
        "network": run.record.settings.network_name,
        "recipe": run.record.settings.recipe,
        "phases": [phase for phase, _ in groupby(row["phase"] for row in history)],
        "simpf": run.record.settings.simpf,
        "features": metadata.features.model_dump(),
        "synthetic": metadata.provenance.synthetic,
        # Without the test clips, the float scores that training stored are all there is.
        "float": comparison["float"] or run.result["test"],
        "int8": comparison["exported"],
        "agreement": comparison["agreement"],
        "layer_errors": layer_errors(reference, graph, probed),
        "check": verdict,
        "device": device,
        "no_device": no_device,
        "detection": detected,
    }
    drawn: dict[str, object] = {
        "curves": pictures.learning_curves(history),
        "mistakes": _mistake_pictures(run, comparison["exported"]),
        "inputs": _input_pictures(run, inputs),
        "detection": detected and pictures.detection_curves(detected),
    }
    return Measured(figures, drawn, run.clip_scores("test") if clips is None else clips)


def _on_device(graph: Graph, macs: int) -> tuple[Footprint | None, str | None]:
    """The benchmark on a Cortex-M4, or the reason that there is none."""
    if macs > _MOST_EMULATED_MACS:
        return None, "the network is far too large for a Cortex-M4"
    try:
        return benchmark_on_target(graph, "cortex-m4"), None
    except InputError as error:
        return None, str(error)


def _mistake_pictures(run: Run, scores: Scores | None) -> list[str]:
    if not scores or not scores["mistakes"]:
        return []
    clips = held_out_clips(run)[1].select([mistake["clip"] for mistake in scores["mistakes"]])
    return [
        pictures.spectrogram(clips.frames[start : start + length])
        for start, length in zip(clips.starts, clips.lengths, strict=True)
    ]


def _input_pictures(run: Run, inputs: np.ndarray) -> list[tuple[str, int]]:
    """The most changeable training window before and after SimPF: its picture, and its frames."""
    window = inputs[np.abs(np.diff(inputs.mean(axis=1), axis=1)).sum(axis=(1, 2)).argmax()]
    views = [window]
    if pooling := run.record.settings.pooling:
        views.append(SimPF(pooling)(window[None]).numpy()[0])
    return [(pictures.spectrogram(view[..., 0].T), view.shape[1]) for view in views]
