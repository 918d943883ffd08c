"""Charts and spectrograms as `data:` addresses. None of them holds users' text."""

import base64
import io
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tinyasc.results.events import Detection

_MOST_COLUMNS = 500
_STYLE: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "legend.frameon": False,
    "svg.hashsalt": "tinyasc",
}
_BLUE, _ORANGE = "#2563a8", "#d9730d"
_CURVES = (("", "Training", _BLUE), ("validation_", "Validation", _ORANGE))


def learning_curves(history: Sequence[dict[str, Any]]) -> str:
    """Loss and window accuracy by epoch. A dotted line parts the phases of a run."""
    with rc_context(_STYLE):
        figure = Figure((6.4, 2.5), layout="constrained")
        loss, accuracy = figure.subplots(1, 2)
        for axes, measure, title in ((loss, "loss", "Loss"), (accuracy, "accuracy", "Accuracy")):
            for prefix, name, colour in _CURVES:
                points = [(row["epoch"], row[prefix + measure]) for row in history]
                if known := [point for point in points if point[1] is not None]:
                    marker = "o" if len(known) < 15 else ""
                    axes.plot(*zip(*known, strict=True), color=colour, label=name, marker=marker)
            for before, after in pairwise(history):
                if before["phase"] != after["phase"]:
                    axes.axvline(before["epoch"] + 0.5, color="grey", linestyle=":")
            axes.set(title=title, xlabel="Epoch")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        accuracy.set_ylim(0, 1.02)
        accuracy.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        if history:
            loss.legend()
        return _svg(figure)


def detection_curves(detection: Detection) -> str:
    """Misses against false alarms as the thresholds move, and recall by noise level."""
    events, levels = detection["events"], detection["in_noise"]
    with rc_context(_STYLE):
        figure = Figure((6.4, 2.7), layout="constrained")
        trade, noise = figure.subplots(1, 2)
        hours = events["hours"] if events["false_alarms_per_hour"] else None
        points = [
            (each["false_alarms"] / (hours or 1), 1 - each["found"] / max(1, events["events"]))
            for each in (*events["curve"], events)
        ]
        trade.plot(*zip(*points[:-1], strict=True), color=_BLUE, marker=".")
        trade.plot(*points[-1], "o", color=_ORANGE, label="The file's thresholds")
        trade.set_xscale("symlog", linthresh=1)
        trade.xaxis.set_major_formatter("{x:g}")
        trade.set(title="Events missed", xlabel="False alarms" + " an hour" * bool(hours))
        trade.set_xlim(-0.1, 1.5 * max(1, *(rate for rate, _ in points)))
        trade.legend()
        decibels = [each["decibels"] for each in levels]
        recalls = [each["recall"] for each in levels]
        lows, highs = [each["low"] for each in recalls], [each["high"] for each in recalls]
        noise.fill_between(decibels, lows, highs, color=_BLUE, alpha=0.15, linewidth=0)
        noise.plot(decibels, [each["value"] for each in recalls], color=_BLUE, marker=".")
        noise.set(title="Events found in pink noise", xlabel="Loudest quarter second over it, dB")
        for axes in (trade, noise):
            axes.set_ylim(-0.02, 1.02)
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        return _svg(figure)


def _svg(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type")))
    return _address("image/svg+xml", content)


def spectrogram(frames: np.ndarray) -> str:
    """Log-mel (frames, bands), a pixel for each value; a long clip keeps its loudest values."""
    step = math.ceil(len(frames) / _MOST_COLUMNS)
    columns = np.maximum.reduceat(frames, np.arange(0, len(frames), step))
    content = io.BytesIO()
    imsave(content, columns.T, cmap="magma", origin="lower", metadata={"Software": ""})
    return _address("image/png", content)


def _address(kind: str, content: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
