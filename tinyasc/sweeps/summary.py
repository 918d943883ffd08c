"""From each point's answer to rows with mean and spread, the Pareto front and the best row.

Test scores are reported and choose nothing.
"""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tinyasc.errors import InputError
from tinyasc.sweeps.definition import Sweep
from tinyasc.sweeps.jobs import SCORES
from tinyasc.sweeps.points import REPEATS, Point

DONE, COSTED, WAITING, FAILED = "done", "costed", "waiting", "failed"
OVER_BUDGET, OVER_LIMITS, DROPPED, INCOMPLETE = (
    "over budget",
    "over limits",
    "dropped",
    "incomplete",
)
SIDES = ("validation", "float", "int8")
MEASURES = tuple(f"{side}_{score}" for side in SIDES for score in SCORES)
COSTS = (
    "parameters", "macs", "nessi_parameters", "nessi_macs", "macs_per_second",
    "cycles_per_second", "load", "ram_bytes", "flash_bytes",
)  # fmt: skip

Row = dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    """Where a point stands. `answer` has a job's `cost`, and its scores on each of the `SIDES`."""

    status: str = WAITING
    note: str = ""
    answer: Mapping[str, Any] = field(default_factory=dict)
    run: str | None = None
    model: str | None = None


def choose_metric(sweep: Sweep, points: Sequence[Point]) -> str:
    tagging = all(point.manifest is not None and point.manifest.multi_label for point in points)
    known = all(point.manifest is not None for point in points)
    if sweep.heading.metric == "map" and known and not tagging:
        raise InputError(f"{sweep.origin}: metric: map needs clips with several labels")
    return sweep.heading.metric or ("map" if tagging else "clip_accuracy")


def summarise(
    sweep: Sweep, points: Sequence[Point], outcomes: Mapping[Point, Outcome]
) -> dict[str, Any]:
    metric, axes = choose_metric(sweep, points), _axes(points)
    repeats: dict[str, list[Point]] = defaultdict(list)
    for point in points:
        repeats[point.experiment].append(point)
    rows, records = [], []
    for number, group in enumerate(repeats.values(), 1):
        heading = {"row": number, **_describe(group[0], axes)}
        own = [heading | _record(sweep, point, outcomes.get(point, Outcome())) for point in group]
        rows.append(heading | _pooled(own) | {"published": _published(sweep, group[0])})
        records += own
    for rivals in by_data(rows):
        _mark_front(rivals, metric)
    published = sweep.heading.published
    return {
        "title": sweep.heading.title,
        "metric": metric,
        "limits": dict(sweep.limits.most),
        "clock_mhz": sweep.limits.clock_mhz,
        "budget": sweep.limits.budget.model_dump(),
        "axes": axes,
        "published_in": published and published.source,
        "published_left_out": _left_out(sweep, points),
        "rows": rows,
        "points": records,
        "best": [best for rivals in by_data(rows) if (best := _best(rivals, records, metric))],
        "failed": sum(record["status"] == FAILED for record in records),
    }


def by_data(rows: Sequence[Row]) -> list[list[Row]]:
    """Rows compete only on the same data."""
    groups = defaultdict(list)
    for row in rows:
        groups[row["source"]].append(row)
    return list(groups.values())


def cost_axis(rows: Sequence[Row]) -> str:
    """Cycles, unless no network was small enough to be built."""
    timed = any(row["cycles_per_second"] for row in rows if row["runs"])
    return "cycles_per_second" if timed else "macs_per_second"


def _axes(points: Sequence[Point]) -> list[str]:
    """The model, and the options that were given and tell rows apart."""
    typed = {"model", "filters", "simpf"}
    for settings in (point.settings for point in points):
        typed |= {*settings.model_fields_set, *settings.features, *settings.recipe_changes}
    options = [point.options for point in points]
    return [
        name
        for name in options[0]
        if name in typed.difference(REPEATS, ["data"])
        and (name == "model" or any(each[name] != options[0][name] for each in options))
    ]


def _describe(point: Point, axes: Sequence[str]) -> Row:
    manifest, options = point.manifest, point.options
    # Without data, the default is no more than the field's.
    unread = point.settings.data if "data" in point.settings.model_fields_set else None
    return {
        "data": unread if manifest is None else manifest.name,
        "source": unread if manifest is None else manifest.source,
        "synthetic": manifest is not None and manifest.synthetic,
        "network": point.settings.network_name,
        "settings": {name: options[name] for name in axes},
    }


def _record(sweep: Sweep, point: Point, outcome: Outcome) -> Row:
    answer = outcome.answer
    cost = sweep.limits.with_load(answer.get("cost", {}))
    return {
        **point.settings.model_dump(include=set(REPEATS)),
        "status": outcome.status,
        "note": outcome.note,
        "epochs_trained": answer.get("epochs"),
        **{
            f"{side}_{score}": (answer.get(side) or {}).get(score)
            for side in SIDES
            for score in SCORES
        },
        **{name: cost.get(name) for name in COSTS},
        "run": outcome.run,
        "file": outcome.model,
    }


def _pooled(records: Sequence[Row]) -> Row:
    """Scores as mean and sample standard deviation, and costs at their worst."""
    statuses = {record["status"] for record in records}
    row: Row = {
        "status": statuses.pop() if len(statuses) == 1 else INCOMPLETE,
        "note": "; ".join(dict.fromkeys(record["note"] for record in records if record["note"])),
        "runs": sum(record["run"] is not None for record in records),
        "planned": len(records),
    }
    for name in (*MEASURES, *COSTS):
        values = [record[name] for record in records if record[name] is not None]
        if name in COSTS:
            row[name] = max(values, default=None)
        else:
            row[name] = statistics.fmean(values) if values else None
            row[f"{name}_sd"] = statistics.stdev(values) if len(values) > 1 else None
    return row


def _published(sweep: Sweep, point: Point) -> dict[str, float]:
    published = sweep.heading.published
    return dict(published.figures(point.manifest, point.settings)) if published else {}


def _left_out(sweep: Sweep, points: Sequence[Point]) -> list[str]:
    published = sweep.heading.published
    reasons = (published.obstacle(point.manifest) for point in points) if published else ()
    return [reason for reason in dict.fromkeys(reasons) if reason]


def _merit(row: Row, metric: str) -> float:
    value = row[f"validation_{metric}"]
    return -value if metric == "log_loss" else value


def _mark_front(rows: Sequence[Row], metric: str) -> None:
    """On the front, no other whole row is as cheap and as good, and better in one."""
    axis, record = cost_axis(rows), None
    whole = [row for row in rows if row["runs"] == row["planned"] and row[axis] is not None]
    for row in rows:
        row["pareto"] = False
    for row in sorted(whole, key=lambda row: (row[axis], -_merit(row, metric))):
        place = (_merit(row, metric), row[axis])
        if record is None or place[0] > record[0] or place == record:
            row["pareto"], record = True, place


def _best(rows: Sequence[Row], records: Sequence[Row], metric: str) -> Row | None:
    """A small validation set gives many ties, which its log loss settles."""

    def rank(row: Row) -> tuple[float, float]:
        return _merit(row, metric), _merit(row, "log_loss")

    best = max((row for row in rows if row["status"] == DONE), key=rank, default=None)
    if best is None:
        return None
    repeat = max((record for record in records if record["row"] == best["row"]), key=rank)
    return best | {"run": repeat["run"], "file": repeat["file"]}
