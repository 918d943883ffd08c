"""A sweep's result as a table for people, as Markdown and as CSV."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import compress, product
from pathlib import Path
from typing import Any

from tinyasc.files import write_whole
from tinyasc.firmware.boards import BOARDS
from tinyasc.results.scores import Interval
from tinyasc.results.sweeps import BaselineDifference, SweepResult
from tinyasc.runs import write_table
from tinyasc.sweeps.comparison import LEAST_RUNS
from tinyasc.sweeps.points import REPEATS
from tinyasc.sweeps.published import FIGURES
from tinyasc.sweeps.summary import MEASURES, Row
from tinyasc.text import printable

METRIC_NAMES = {
    "clip_accuracy": "clip accuracy",
    "window_accuracy": "window accuracy",
    "log_loss": "window log loss",
    "map": "mAP",
}
_SIDE_TITLES = {"validation": "Validation", "float": "Test, float", "int8": "Test, int8"}
_COST_TITLES = {
    "parameters": "Parameters",
    "macs": "MACs",
    "nessi_parameters": "NeSsi parameters",
    "nessi_macs": "NeSsi MACs",
    "cycles_per_second": "Cycles/s",
    "load": "Load",
    "ram_bytes": "RAM",
    "flash_bytes": "Flash",
}

type Cells = Iterator[tuple[str, str]]
"""A line of a table: each cell's text under its column's title."""


def table_of(result: Mapping[str, Any]) -> tuple[list[str], list[list[str]], int]:
    """The header, the rows, and how many columns at the left hold names. No column is empty."""
    rows, shown = result["rows"], _shown(result)
    several = len({row["source"] for row in rows}) > 1
    header, *lines = _tabulated([*_names(row, several), *_figures(row, shown)] for row in rows)
    return header, lines, 1 + several + len(result["axes"])


def listing_of(result: Mapping[str, Any]) -> list[list[str]]:
    """The header, then a line for each point, with no scores."""
    return _tabulated(
        [*_names(point, True), *((name, _plain(point[name])) for name in REPEATS)]
        for point in result["points"]
    )


def remarks_of(result: SweepResult) -> list[str]:
    """What the table's figures are, why rows lack them, and the choice."""
    rows, metric, remarks = result["rows"], METRIC_NAMES[result["metric"]], []
    if data := {f"{r['data']}{' (synthetic)' * r['synthetic']}": None for r in rows if r["runs"]}:
        remarks.append(f"Scores are {metric} on {', '.join(data)}, as the mean of a row's runs.")
    if any(row["intervals"] for row in rows):
        remarks.append("Brackets hold 95% intervals, over the recordings and over a row's runs.")
    if gaps := [gap for row in rows if (gap := row["against_baseline"])]:
        remarks.append(
            f"Against baseline: test {METRIC_NAMES[gaps[0]['measure'].partition('_')[2]]} less "
            f"that of row {' or '.join(dict.fromkeys(str(gap['row']) for gap in gaps))}, paired "
            f"by clip. Better or worse needs {LEAST_RUNS} runs a row and an interval without zero."
        )
    if any(row["cycles_per_second"] for row in rows):
        chip = f"the {BOARDS[board].title}" if (board := result["board"]) else "a Cortex-M4"
        chip += f" at a hop of {hop:g} s" if (hop := result["hop_seconds"]) else ""
        remarks.append(
            f"Cycles are modelled for {chip}, load is at {result['clock_mhz']:g} MHz, and "
            "memory is in bytes; all include the front end of a model that takes audio."
        )
    if any(row["published"] for row in rows):
        remarks.append(f"Published figures are copied from {result['published_in']}.")
    remarks += [f"Published figures are left out: {why}." for why in result["published_left_out"]]
    remarks += [f"Row {row['row']}, {row['status']}: {row['note']}." for row in rows if row["note"]]
    for best in result["best"]:
        rivals = (row for row in rows if row["source"] == best["source"] and row["intervals"])
        by_loss = result["metric"] == "map" and any(row["validation_map"] is None for row in rivals)
        by = METRIC_NAMES["log_loss"] if by_loss else metric
        file = best["file"] or "whose figures are from the record, without a file"
        choice = f"by validation {by}: row {best['row']}, {best['network']}, {file}"
        if tied := ", ".join(map(str, best["tied_with"])):
            remarks.append(f"No clear winner on {best['data']}, as row {tied} may be as good.")
        remarks.append(f"{'Chosen' if tied else 'Best that fits'} on {best['data']}, {choice}")
    return list(map(printable, remarks))


def write_tables(result: SweepResult, out: Path) -> None:
    """Write the three tables into `out`, and note their paths in `result`."""
    result["csv"], result["points_csv"] = str(out / "results.csv"), str(out / "points.csv")
    result["markdown"], result["plot"] = str(out / "results.md"), None
    for path, rows in ((result["csv"], result["rows"]), (result["points_csv"], result["points"])):
        flat = list(map(_flat, rows))
        header = [key for key in flat[0] if any(row[key] is not None for row in flat)]
        write_table(Path(path), header, ([row[key] for key in header] for row in flat))
    header, lines, left = table_of(result)
    rule = [":--" if column < left else "--:" for column in range(len(header))]
    table = [f"| {' | '.join(map(_markdown, line))} |" for line in (header, rule, *lines)]
    title = [f"# {_markdown(printable(result['title']))}"] if result["title"] else []
    blocks = [*title, "\n".join(table), *map(_markdown, remarks_of(result))]
    write_whole(Path(result["markdown"]), "\n\n".join(blocks) + "\n")


def figure_text(key: str, value: float | None, spread: float | None = None) -> str:
    """A score or a cost, such as "81.5% ± 2.1"."""
    if value is None:
        return ""
    if key.endswith("accuracy") or key == "load":
        return f"{value:.1%}" + ("" if spread is None else f" ± {100 * spread:.1f}")
    if key in MEASURES:
        return f"{value:.3f}" + ("" if spread is None else f" ± {spread:.3f}")
    return f"{round(value):,}"


def range_text(key: str, interval: Interval | None, sign: str = "") -> str:
    """Such as "[78.2, 84.0]", in percent for an accuracy."""
    scale, form = (100, f"{sign}.1f") if key.endswith("accuracy") else (1, f"{sign}.3f")
    if interval is None:
        return ""
    return f"[{scale * interval['low']:{form}}, {scale * interval['high']:{form}}]"


def _shown(result: Mapping[str, Any]) -> dict[str, str]:
    """The titles of the metric, the costs, and whatever else has a published figure beside it."""
    published = {key for row in result["rows"] for key in row["published"]}
    shown = {f"{side}_{result['metric']}": title for side, title in _SIDE_TITLES.items()}
    for key in filter(published.__contains__, MEASURES):
        shown.setdefault(key, f"{METRIC_NAMES[key.removeprefix('float_')]}, float")
    hidden = {n if f"nessi_{n}" in published else f"nessi_{n}" for n in ("parameters", "macs")}
    return shown | {key: _COST_TITLES[key] for key in _COST_TITLES if key not in hidden - published}


def _names(row: Row, with_data: bool) -> Cells:
    yield "#", str(row["row"])
    yield "data", _plain(row["data"]) * with_data
    for axis, value in row["settings"].items():
        unset = "none" if axis in ("simpf", "teacher", "background") else "default"
        yield axis, _plain(value) or unset


def _figures(row: Row, shown: Mapping[str, str]) -> Cells:
    runs, planned = row["runs"], row["planned"]
    yield "Runs", f"{runs} of {planned}" if 0 < runs < planned else str(runs or "")
    for key, title in shown.items():
        ours, theirs = row[key], row["published"].get(key)
        yield (
            title,
            f"{figure_text(key, ours)} {range_text(key, row['intervals'].get(key))}".strip(),
        )
        yield "Published", figure_text(key, theirs)
        yield "Difference", f"{ours / theirs - 1:+.1%}" if key == "macs" and theirs and ours else ""
    yield "Against baseline", _gap_text(gap) if (gap := row["against_baseline"]) else ""
    marks = (row["status"] != "done" and row["status"], row["pareto"] and "Pareto")
    yield "Status", ", ".join(filter(None, marks))


def _gap_text(gap: BaselineDifference) -> str:
    """Such as "+3.1 [+0.4, +5.9] better"."""
    key, value = gap["measure"], gap["value"]
    change = f"{100 * value:+.1f}" if key.endswith("accuracy") else f"{value:+.3f}"
    return f"{change} {range_text(key, gap, '+')} {gap['verdict']}"


def _tabulated(lines: Iterable[list[tuple[str, str]]]) -> list[list[str]]:
    """The titles and then each line's texts, less the columns that are empty."""
    cells = list(lines)
    texts = [[printable(text) for _, text in line] for line in cells]
    filled = list(map(any, zip(*texts, strict=True)))
    return [list(compress(line, filled)) for line in ([title for title, _ in cells[0]], *texts)]


def _plain(value: object) -> str:
    return " ".join(value) if isinstance(value, list) else "" if value is None else str(value)


def _flat(row: Mapping[str, Any]) -> Row:
    flat: Row = {}
    for key, value in row.items():
        if key == "settings":
            flat |= {name: _plain(v) if isinstance(v, list) else v for name, v in value.items()}
        elif key == "published":
            flat |= {f"published_{name}": value.get(name) for name in FIGURES}
        elif key == "intervals":
            ends = product(MEASURES, ("low", "high"))
            flat |= {f"{name}_{end}": value.get(name, {}).get(end) for name, end in ends}
        elif key == "against_baseline":
            parts = BaselineDifference.__annotations__
            flat |= {f"{key}_{part}": value and value[part] for part in parts}
        else:
            flat[key] = value
    return flat


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#@]|:(?=//)", r"\\\g<0>", text)
