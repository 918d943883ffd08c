"""From each point's outcome to rows with means and intervals, the Pareto front and the best row.

Test scores are reported and choose nothing.
"""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast

from tinyasc.errors import InputError
from tinyasc.results.sweeps import Costs, Measures, SweepResult
from tinyasc.sweeps.comparison import RATIOS, HeldOut, difference, score_interval
from tinyasc.sweeps.jobs import SCORES, Answer
from tinyasc.sweeps.points import REPEATS, Point
from tinyasc.sweeps.sweep_file import Sweep

MEASURES, COSTS = tuple(Measures.__annotations__), tuple(Costs.__annotations__)
_WAITING = {"status": "waiting", "note": ""} | dict.fromkeys(
    ("epochs_trained", *MEASURES, *COSTS, "run", "file")
)

type Row = dict[str, Any]
type Sides = dict[str, HeldOut]
"""The clips on which a row is compared, by "validation", "float" and "int8"."""


def summarise(
    sweep: Sweep, points: Sequence[Point], outcomes: Mapping[Point, Answer], *, final: bool = True
) -> SweepResult:
    """A point without an outcome is waiting. Resampling is slow, so it waits until `final`."""
    metric, axes, published = _metric(sweep, points), _axes(points), sweep.heading.published
    rows, records, tables, best = [], [], {}, []
    for number, repeats in enumerate(_grouped(points, lambda point: point.experiment), 1):
        first = repeats[0]
        heading = {"row": number, **_describe(first, axes)}
        own = [heading | _record(sweep, point, outcomes.get(point, {})) for point in repeats]
        figures = published.figures(first.manifest, first.settings) if published else {}
        rows.append(heading | _pooled(own) | {"published": figures})
        records += own
        if rows[-1]["runs"] == len(repeats):
            tables[number] = [outcomes[point]["clips"] for point in repeats]
    for rivals in by_data(rows):
        whole = [row for row in rivals if row["row"] in tables]
        sides = _score_on_shared_clips(whole, tables)
        ranked = [row for row in whole if "validation" in sides[row["row"]]]
        # mAP is not known for a part of a run's clips.
        by = metric if all(row[f"validation_{metric}"] is not None for row in whole) else "log_loss"
        _mark_front(ranked, by)
        if final:
            _add_intervals(whole, sides, metric)
            best += _best(ranked, records, sides, by)
    left_out = [published.obstacle(point.manifest) for point in points] if published else []
    return {
        "title": sweep.heading.title,
        "metric": metric,
        "limits": dict(sweep.limits.most),
        "board": sweep.limits.board,
        "hop_seconds": sweep.limits.hop,
        "clock_mhz": sweep.limits.clock_mhz,
        "budget": cast(Any, sweep.limits.budget.model_dump()),
        "axes": axes,
        "published_in": published.source if published else None,
        "published_left_out": [reason for reason in dict.fromkeys(left_out) if reason],
        "rows": cast(Any, rows),
        "points": cast(Any, records),
        "best": best,
        "failed": sum(record["status"] == "failed" for record in records),
    }


def by_data(rows: Iterable[Row]) -> list[list[Row]]:
    """Rows compete only on the same data."""
    return _grouped(rows, lambda row: row["source"])


def cost_axis(rows: Sequence[Row]) -> str:
    """Cycles, unless no network was small enough to be built."""
    timed = any(row["cycles_per_second"] for row in rows if row["runs"])
    return "cycles_per_second" if timed else "macs_per_second"


def _grouped[Item](items: Iterable[Item], key: Callable[[Item], object]) -> list[list[Item]]:
    groups: dict[object, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _metric(sweep: Sweep, points: Sequence[Point]) -> str:
    tagging = {None if point.manifest is None else point.manifest.multi_label for point in points}
    if sweep.heading.metric == "map" and False in tagging:
        raise InputError(f"{sweep.origin}: metric: map needs clips with several labels")
    return sweep.heading.metric or ("map" if tagging == {True} else "clip_accuracy")


def _axes(points: Sequence[Point]) -> list[str]:
    """The model, and the options that were given and tell rows apart."""
    typed = {"model", "filters", "simpf"}
    for settings in (point.settings for point in points):
        typed |= {*settings.model_fields_set, *settings.features, *settings.recipe_changes}
    return [
        name
        for name, first in points[0].options.items()
        if name in typed.difference(REPEATS, ["data"])
        and (name == "model" or any(point.options[name] != first for point in points))
    ]


def _describe(point: Point, axes: Sequence[str]) -> Row:
    manifest = point.manifest
    # Without data, the default is no more than the field's.
    unread = point.settings.data if "data" in point.settings.model_fields_set else None
    return {
        "data": unread if manifest is None else manifest.name,
        "source": unread if manifest is None else manifest.source,
        "synthetic": manifest is not None and manifest.synthetic,
        "network": point.settings.network_name,
        "settings": {name: point.options[name] for name in axes},
    }


def _record(sweep: Sweep, point: Point, outcome: Answer) -> Row:
    known = {name: outcome.get(name, unknown) for name, unknown in _WAITING.items()}
    repeat = {name: point.options[name] for name in REPEATS}
    return repeat | known | {"load": sweep.limits.load(outcome)}


def _pooled(records: Sequence[Row]) -> Row:
    """Scores as mean and sample standard deviation, and costs at their worst."""
    statuses = {record["status"] for record in records}
    row: Row = {
        "status": statuses.pop() if len(statuses) == 1 else "incomplete",
        "note": "; ".join(dict.fromkeys(record["note"] for record in records if record["note"])),
        "runs": sum(record["validation_log_loss"] is not None for record in records),
        "planned": len(records),
        "pareto": False,
        "intervals": {},
        "against_baseline": None,
    }
    for name in COSTS:
        row[name] = max((each[name] for each in records if each[name] is not None), default=None)
    for name in MEASURES:
        row |= _mean_and_spread(name, [each[name] for each in records if each[name] is not None])
    return row


def _mean_and_spread(name: str, values: Sequence[float]) -> Row:
    spread = statistics.stdev(values) if len(values) > 1 else None
    return {name: statistics.fmean(values) if values else None, f"{name}_sd": spread}


def _score_on_shared_clips(rows: Sequence[Row], tables: Mapping[int, list]) -> dict[int, Sides]:
    """Each row's sides, cut to the clips that all held out; a row that loses clips gets new means.

    A side on which the rows share no clip is left out.
    """
    sides: dict[int, Sides] = {row["row"]: {} for row in rows}
    for kind, names in (("validation", ["validation"]), ("test", ["float", "int8"])):
        own = [{clip for run in tables[n] for clip in run[names[0]]["clip"]} for n in sides]
        shared = set.intersection(*own) if own else set()
        for row, clips in zip(rows, own, strict=True):
            runs = tables[row["row"]]
            if shared != clips:
                note = f"{len(shared):,} of its {len(clips):,} {kind} clips were held out by all"
                note += " rows, so only those count" if shared else " rows, so it is not compared"
                row["note"] = "; ".join(filter(None, (row["note"], note)))
            for side in (name for name in names if shared and all(name in run for run in runs)):
                sides[row["row"]][side] = cut = HeldOut.of([run[side] for run in runs], shared)
                for score in SCORES if shared != clips else ():
                    values = cut.by_run(score).tolist() if score in RATIOS else []
                    row |= _mean_and_spread(f"{side}_{score}", values)
    return sides


def _add_intervals(rows: Sequence[Row], sides: Mapping[int, Sides], metric: str) -> None:
    """The baseline is the first row. Test scores are compared in int8 where both rows have them."""
    score = metric if metric in RATIOS else "log_loss"
    for row in rows:
        ours, theirs = sides[row["row"]], sides[rows[0]["row"]]
        row["intervals"] = {
            f"{side}_{name}": score_interval(ours[side], name) for side in ours for name in RATIOS
        }
        both = [side for side in ("int8", "float") if side in ours and side in theirs]
        if both and row is not rows[0]:
            gap = difference(ours[both[0]], theirs[both[0]], score, len(rows) - 1)
            row["against_baseline"] = gap | {"measure": f"{both[0]}_{score}", "row": rows[0]["row"]}


def _merit(row: Row, metric: str) -> float:
    value = row[f"validation_{metric}"]
    return -value if metric == "log_loss" else value


def _mark_front(rows: Sequence[Row], metric: str) -> None:
    """Mark each row unless another is as cheap and as good, and better in one of the two."""
    axis, record = cost_axis(rows), None
    whole = [row for row in rows if row[axis] is not None]
    for row in sorted(whole, key=lambda row: (row[axis], -_merit(row, metric))):
        place = (_merit(row, metric), row[axis])
        if record is None or place[0] > record[0] or place == record:
            row["pareto"], record = True, place


def _best(
    rows: Sequence[Row], records: Sequence[Row], sides: Mapping[int, Sides], metric: str
) -> list[Any]:
    """The best row that is done, if any, with its best run. Log loss settles ties."""

    def rank(row: Row) -> tuple[float, float]:
        return _merit(row, metric), _merit(row, "log_loss")

    if not (done := [row for row in rows if row["status"] == "done"]):
        return []
    best, score = max(done, key=rank), metric if metric in RATIOS else "log_loss"
    repeat = max((record for record in records if record["row"] == best["row"]), key=rank)
    others = {row["row"]: sides[row["row"]]["validation"] for row in done if row is not best}
    own = sides[best["row"]]["validation"]
    leads = {n: difference(own, other, score, len(others)) for n, other in others.items()}
    tied = [number for number, lead in leads.items() if lead["verdict"] != "better"]
    return [best | {"run": repeat["run"], "file": repeat["file"], "tied_with": tied}]
