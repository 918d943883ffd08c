"""Printing results, as text or as JSON."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated

import typer

from tinyasc.results.scores import Scores
from tinyasc.text import printable

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def print_json(result: object) -> None:
    print(json.dumps(result, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, left: int = 1) -> None:
    """Print aligned columns: the first `left` flush left, the others flush right."""
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            cell.ljust(width) if column < left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        print("  ".join(cells).rstrip())


def print_scores(columns: Mapping[str, Scores]) -> None:
    """Several sets of scores on one data set, side by side."""
    first = next(iter(columns.values()))
    rows = {
        "Clips": "{clips:,}",
        "Clip accuracy": "{clip_accuracy:.1%}",
        "Window accuracy": "{window_accuracy:.1%}",
        "Window log loss": "{log_loss:.3f}",
    }
    if len(first["labels"]) == 1:  # among one class, every answer is right
        rows = {"Clips": rows["Clips"]}
    if first["multi_label"]:
        rows["mAP"] = "{map:.3f}"
    if "answered_accuracy" in first:
        rows["Right, and not unknown"] = "{answered_accuracy:.1%}"
    print_table(
        (first["data"] + (" (synthetic)" if first["synthetic"] else ""), *columns),
        ((row, *(cell.format(**s) for s in columns.values())) for row, cell in rows.items()),
    )
