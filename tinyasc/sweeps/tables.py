"""A sweep's result as a table for people, as Markdown and as CSV."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tinyasc.files import write_whole
from tinyasc.runs import write_table
from tinyasc.sweeps.points import REPEATS
from tinyasc.sweeps.published import FIGURES
from tinyasc.sweeps.summary import DONE, MEASURES, Row
from tinyasc.text import printable

ROWS_CSV, POINTS_CSV, MARKDOWN = "results.csv", "points.csv", "results.md"
METRIC_NAMES = {
    "clip_accuracy": "clip accuracy",
    "window_accuracy": "window accuracy",
    "log_loss": "window log loss",
    "map": "mAP",
}
_COST_COLUMNS = {
    "parameters": ("Parameters", "{:,}"),
    "macs": ("MACs", "{:,}"),
    "nessi_parameters": ("NeSsi parameters", "{:,}"),
    "nessi_macs": ("NeSsi MACs", "{:,}"),
    "cycles_per_second": ("Cycles/s", "{:,}"),
    "load": ("Load", "{:.1%}"),
    "ram_bytes": ("RAM", "{:,}"),
    "flash_bytes": ("Flash", "{:,}"),
}

Column = tuple[str, Callable[[Row], str]]


def table_of(result: Mapping[str, Any]) -> tuple[list[str], list[list[str]], int]:
    """The header, the rows, and how many columns at the left hold names. No column is empty."""
    rows = result["rows"]
    names: list[Column] = [("#", lambda row: str(row["row"]))]
    if len({row["source"] for row in rows}) > 1:
        names.append(_text_column("data"))
    names += [_axis_column(axis) for axis in result["axes"]]
    columns = [*names, ("Runs", _runs)]
    for key, title in _shown(result).items():
        columns.append(_measured_column(key, title))
        columns += _published_columns(key)
    columns.append(("Status", _status))
    return *_filled(columns, rows), len(names)


def listing_of(result: Mapping[str, Any]) -> tuple[list[str], list[list[str]]]:
    """The header and a line for each point, with no scores."""
    columns: list[Column] = [
        ("#", lambda point: str(point["row"])),
        _text_column("data"),
        *map(_axis_column, result["axes"]),
        *map(_text_column, REPEATS),
    ]
    return _filled(columns, result["points"])


def remarks_of(result: Mapping[str, Any]) -> list[str]:
    """What the table's figures are, why rows lack them, and the choice."""
    rows, remarks = result["rows"], []
    data = dict.fromkeys(
        row["data"] + " (synthetic)" * row["synthetic"] for row in rows if row["runs"]
    )
    if data:
        spread = "; mean ± standard deviation" * any(row["runs"] > 1 for row in rows)
        remarks.append(f"Scores are {METRIC_NAMES[result['metric']]} on {', '.join(data)}{spread}.")
    if any(row["cycles_per_second"] for row in rows):
        remarks.append(
            f"Cycles are modelled for a Cortex-M4, load is at {result['clock_mhz']:g} MHz, and "
            "memory is in bytes; all include the front end of a model that takes audio."
        )
    if any(row["published"] for row in rows):
        remarks.append(f"Published figures are copied from {result['published_in']}.")
    remarks += [f"Published figures are left out: {why}." for why in result["published_left_out"]]
    remarks += [f"Row {row['row']}, {row['status']}: {row['note']}." for row in rows if row["note"]]
    remarks += [
        f"Best that fits on {best['data']}, by validation {METRIC_NAMES[result['metric']]}: "
        f"row {best['row']}, {best['network']}, {best['file']}"
        for best in result["best"]
    ]
    return list(map(printable, remarks))


def write_tables(result: Mapping[str, Any], out: Path) -> None:
    for name, rows in ((ROWS_CSV, result["rows"]), (POINTS_CSV, result["points"])):
        flat = [_flat(row) for row in rows]
        header = [key for key in flat[0] if any(row[key] is not None for row in flat)]
        write_table(out / name, header, ([row[key] for key in header] for row in flat))
    header, lines, left = table_of(result)
    rule = [":--" if column < left else "--:" for column in range(len(header))]
    escaped = [list(map(_markdown, line)) for line in (header, *lines)]
    table = "\n".join(f"| {' | '.join(line)} |" for line in (escaped[0], rule, *escaped[1:]))
    title = [f"# {_markdown(printable(result['title']))}"] if result["title"] else []
    blocks = [*title, table, *map(_markdown, remarks_of(result))]
    write_whole(out / MARKDOWN, "\n\n".join(blocks) + "\n")


def score_text(row: Row, key: str) -> str:
    """Such as "81.5% ± 2.1"."""
    if (mean := row[key]) is None:
        return ""
    spread = row.get(f"{key}_sd")
    if key.endswith("accuracy"):
        return f"{mean:.1%}" + ("" if spread is None else f" ± {100 * spread:.1f}")
    return f"{mean:.3f}" + ("" if spread is None else f" ± {spread:.3f}")


def _shown(result: Mapping[str, Any]) -> dict[str, str]:
    """The metric and the costs, and whatever else has a published figure to stand beside."""
    metric = result["metric"]
    published = {key for row in result["rows"] for key in row["published"]}
    scores = {
        f"validation_{metric}": "Validation",
        f"float_{metric}": "Test, float",
        f"int8_{metric}": "Test, int8",
    }
    for key in MEASURES:
        if key in published:
            scores.setdefault(key, f"{METRIC_NAMES[key.removeprefix('float_')]}, float")
    hidden = {
        count if f"nessi_{count}" in published else f"nessi_{count}"
        for count in ("parameters", "macs")
    }
    costs = {key: title for key, (title, _) in _COST_COLUMNS.items()}
    return scores | {key: costs[key] for key in costs if key in published or key not in hidden}


def _filled(columns: Sequence[Column], rows: Sequence[Row]) -> tuple[list[str], list[list[str]]]:
    filled = [(title, cells) for title, cell in columns if any(cells := list(map(cell, rows)))]
    lines = [list(line) for line in zip(*(cells for _, cells in filled), strict=True)]
    return [title for title, _ in filled], lines


def _text_column(key: str) -> Column:
    return key, lambda row: printable(_plain(row[key]))


def _axis_column(axis: str) -> Column:
    unset = "none" if axis in ("simpf", "teacher", "background") else "default"
    return axis, lambda row: printable(_plain(row["settings"][axis]) or unset)


def _measured_column(key: str, title: str) -> Column:
    return title, lambda row: _figure(row, key)


def _published_columns(key: str) -> list[Column]:
    def figure(row: Row) -> str:
        return _figure({key: row["published"].get(key)}, key)

    def difference(row: Row) -> str:
        theirs = row["published"].get(key)
        return f"{row[key] / theirs - 1:+.1%}" if theirs and row[key] else ""

    return [("Published", figure), *([("Difference", difference)] if key == "macs" else [])]


def _figure(row: Row, key: str) -> str:
    if key in MEASURES or row[key] is None:
        return score_text(row, key)
    return _COST_COLUMNS[key][1].format(row[key] if key == "load" else round(row[key]))


def _runs(row: Row) -> str:
    if row["runs"] == row["planned"] or not row["runs"]:
        return str(row["runs"] or "")
    return f"{row['runs']} of {row['planned']}"


def _status(row: Row) -> str:
    marks = ["" if row["status"] == DONE else row["status"], "Pareto" * row["pareto"]]
    return ", ".join(filter(None, marks))


def _plain(value: Any) -> str:
    if isinstance(value, Sequence) and not isinstance(value, str):
        return " ".join(value)
    return "" if value is None else str(value)


def _flat(row: Row) -> Row:
    flat: Row = {}
    for key, value in row.items():
        if key == "settings":
            flat |= {
                name: _plain(each) if type(each) is list else each for name, each in value.items()
            }
        elif key == "published":
            flat |= {f"published_{name}": value.get(name) for name in FIGURES}
        else:
            flat[key] = value
    return flat


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#@]|:(?=//)", r"\\\g<0>", text)
