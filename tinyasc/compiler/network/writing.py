"""Layers and their plan as C."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tinyasc.compiler.ctext import render
from tinyasc.compiler.network.arena import Plan
from tinyasc.compiler.network.dsp.thumb import padded
from tinyasc.compiler.network.layers.base import Layer
from tinyasc.compiler.network.layers.windows import Convolution
from tinyasc.compiler.network.records import Edge

TEMPLATES = Path(__file__).parent / "templates"


def write_files(
    layers: Sequence[Layer],
    scoring: Sequence[Layer],
    plan: Plan,
    edges: Mapping[str, Edge],
    *,
    name: str,
    dsp: bool,
    extra: str,
) -> dict[str, str]:
    header = render(TEMPLATES, "network.h", name=name, edges=edges, plan=plan, extra=extra)
    source = render(
        TEMPLATES,
        "network.c",
        name=name,
        layers=layers,
        scoring=scoring,
        plan=plan,
        dsp=dsp,
        title=title,
        padded=padded,
        hexadecimal=_hexadecimal,
    )
    return {f"{name}.h": header, f"{name}.c": source}


def title(layer: Layer) -> str:
    """The first operator's place in the graph, and all their names."""
    if not layer.operators:
        return layer.template
    first, *rest = layer.operators
    is_window = isinstance(layer, Convolution) and first.name != "FULLY_CONNECTED"
    size = " {}x{}".format(*first.inputs[1].shape[1:3]) if is_window and first.inputs[1] else ""
    return " + ".join([f"{first.index} {first.name}{size}", *(later.name for later in rest)])


def function_names(layer: Layer, own: str) -> list[str]:
    if not isinstance(layer, Convolution) or layer.kernel is None:
        return [own]
    return [own, *(f"{own}_{x}" for x in layer.kernel.functions)]


def _hexadecimal(words: np.ndarray) -> str:
    text = ", ".join(f"{word:#010x}" for word in words.ravel().tolist())
    return textwrap.fill(text, 100, initial_indent="    ", subsequent_indent="    ")
