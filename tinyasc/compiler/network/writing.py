"""Layers and their plan as C."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tinyasc.compiler.ctext import render
from tinyasc.compiler.network.arena import Plan
from tinyasc.compiler.network.dsp.thumb import padded
from tinyasc.compiler.network.layers import Convolution, Layer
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
        combination=_combination,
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
    return [own, *(f"{own}_{x}" for x in (*layer.kernel.functions, *layer.kernel.helpers))]


def _hexadecimal(words: np.ndarray) -> str:
    text = ", ".join(f"{word:#010x}" for word in words.ravel().tolist())
    return textwrap.fill(text, 100, initial_indent="    ", subsequent_indent="    ")


def _combination(factors: Sequence[int], pattern: str) -> str:
    """The C sum of `pattern.format(i)` times `factors[i]`, with equal factors taken out.

    Even and odd terms are summed apart, so that rows of opposite points share both sums.
    """
    sums = []
    for parity in (0, 1):
        terms: dict[int, list[tuple[bool, str]]] = {}
        for i in range(parity, len(factors), 2):
            if factors[i]:
                terms.setdefault(abs(int(factors[i])), []).append(
                    (factors[i] < 0, pattern.format(i))
                )
        scaled = []
        for factor, signed in terms.items():
            negative, text = _signed_sum(signed)
            scaled.append((negative, text if factor == 1 else f"{factor} * {text}"))
        if scaled:
            sums.append(_signed_sum(scaled))
    negative, text = _signed_sum(sums)
    return f"0 - {text}" if negative else text


def _signed_sum(terms: list[tuple[bool, str]]) -> tuple[bool, str]:
    """Whether the first term is negative, and the sum with that sign taken out."""
    (negative, first), *rest = terms
    tail = "".join(f" {'+' if sign == negative else '-'} {text}" for sign, text in rest)
    return negative, f"({first}{tail})" if rest else first
