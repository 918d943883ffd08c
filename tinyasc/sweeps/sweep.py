"""`sweep`: from a sweep file to a table, a plot and the best model that fits."""

import logging
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tinyasc.errors import InputError, naming
from tinyasc.feature_cache import problems
from tinyasc.feature_cache.extraction import extract
from tinyasc.files import is_in_use, locked_if_free
from tinyasc.results.sweeps import SweepResult
from tinyasc.runs import RUNS
from tinyasc.sweeps.jobs import (
    Answer,
    Inputs,
    Job,
    Network,
    costing_job,
    inputs_digest,
    training_job,
)
from tinyasc.sweeps.limits import Limits
from tinyasc.sweeps.points import Point, expand, with_tasks
from tinyasc.sweeps.record import Record, point_key
from tinyasc.sweeps.summary import summarise
from tinyasc.sweeps.sweep_file import Sweep, as_grid, find_sweep, read_sweep
from tinyasc.sweeps.tables import write_tables
from tinyasc.sweeps.workers import Failure, Runner, workplace
from tinyasc.text import printable
from tinyasc.training.preparation import prepare
from tinyasc.training.presets import skip_dropped_frames

_MARK, _LOCK = ".sweep", ".sweep.lock"
PLOT = "pareto.png"
_NO_SAY_IN_DATA = {"filters", "simpf", "seed", "qat", "prune"}

logger = logging.getLogger(__name__)


def sweep(
    file: str | Path,
    *,
    out: str | Path | None = None,
    data: str | Path | None = None,
    scheduler: str | None = None,
    record: str | Path | None = None,
    dry_run: bool = False,
    costs_only: bool = False,
    tables_only: bool = False,
    **options: Any,
) -> SweepResult:
    """Run a sweep file, or one of the papers' by name. The same call resumes it.

    `data` and `options`, which are those of `train`, replace the file's values. A list is an axis.
    `dry_run` only lists the points, `costs_only` trains none, and `tables_only` compares the rows
    that have finished. The file `record` keeps finished points' figures for any other machine.
    """
    path = find_sweep(file)
    plan = read_sweep(path)
    if data is not None and plan.heading.classes:
        raise InputError(f"--data: {path.name} needs no data")
    if costs_only:
        plan = replace(plan, heading=plan.heading.model_copy(update={"costs_only": True}))
    points = expand(plan, as_grid({"data": data, **options}, Path()), tolerate_absent=dry_run)
    listing = summarise(plan, points, {})
    if dry_run:
        return listing
    stated = plan.heading.out and path.parent / Path(plan.heading.out).expanduser()
    kept = None if record is None else Record.open(Path(record))
    with claimed(folder := Path(out or stated or RUNS / f"sweep-{path.stem}")):
        result = run_points(
            plan, points, folder, scheduler=scheduler, train=not tables_only, record=kept
        )
        if any(row["runs"] for row in result["rows"]):
            from tinyasc.sweeps.plot import draw_plot

            draw_plot(result, folder / PLOT)
            result["plot"] = str(folder / PLOT)
    return result


@contextmanager
def claimed(out: Path) -> Iterator[None]:
    """Hold `out`, if it is new, empty or a sweep's. A refused sweep leaves no folder behind."""
    if not (out / _MARK).exists() and is_in_use(out):
        raise InputError(f"--out {out}: it exists and is not a sweep's; choose another folder")
    created, held = not out.exists(), False
    try:
        with locked_if_free(out / _LOCK) as held:
            if not held:
                raise InputError(f"--out {out}: another sweep is running there")
            (out / _MARK).touch()
            yield
    finally:
        if held and not is_in_use(out):
            for name in (_MARK, _LOCK):
                (out / name).unlink(missing_ok=True)
            if created and not any(out.iterdir()):
                out.rmdir()


def run_points(
    plan: Sweep,
    points: Sequence[Point],
    out: Path,
    *,
    scheduler: str | None,
    emulate: bool = True,
    train: bool = True,
    record: Record | None = None,
) -> SweepResult:
    """Check every point, then run those that `out` has no answer for, and update its tables."""
    with workplace(scheduler, out) as (runner, executor):
        points = with_tasks(points, executor)
        outcomes = _screen(plan, points, out, runner)
        inputs = _check_data([point for point in points if point not in outcomes], executor)
        chip = plan.limits.chip if emulate else None
        jobs = {
            training_job(point, digest.here, out, budget=plan.limits.budget, chip=chip): point
            for point, digest in inputs.items()
        }
        keys = {job: point_key(point, inputs[point], plan.limits) for job, point in jobs.items()}
        for job, key in keys.items():
            if record and key in record.answers and not job.stored():
                outcomes[jobs.pop(job)] = _judge(record.answers[key], plan.limits)
        wanted = [job for job in jobs if train or job.stored()]
        for answers in _answers(plan, wanted, runner, f"points to train, in {out}"):
            for job, answer in answers.items():
                outcomes[jobs[job]] = _judge(_with_paths(job, answer, out), plan.limits)
            if record:
                record.add({keys[job]: each for job, each in answers.items() if "clips" in each})
            (out / PLOT).unlink(missing_ok=True)
            final = len(outcomes) == len(points) or not train
            result = summarise(plan, points, outcomes, final=final)
            write_tables(result, out)
    return result


def _answers(
    plan: Sweep, jobs: Collection[Job], runner: Runner, what: str
) -> Iterator[dict[Job, Answer]]:
    """Yield the stored answers, once all other networks are known to build; then each new one."""
    stored = {job: answer for job in jobs if (answer := job.stored())}
    waiting = [job for job in jobs if job not in stored]
    with naming(plan.origin):
        for _, built in runner([each.build for each in {job.network: None for job in waiting}]):
            if isinstance(built, Failure) and built.refused:
                raise InputError(built.message)
    if jobs:
        logger.info(f"{len(waiting):,} of {len(jobs):,} {what}")
    yield stored
    for count, (index, answer) in enumerate(runner(waiting), 1):
        failed = isinstance(answer, Failure)
        news = f"failed: {answer.message}" if failed else "done"
        logger.info(printable(f"[{count}/{len(waiting)}] {waiting[index].label} {news}"))
        yield {waiting[index]: {"status": "failed", "note": answer.message} if failed else answer}


def _screen(plan: Sweep, points: Sequence[Point], out: Path, runner: Runner) -> dict[Point, Answer]:
    """The outcomes of the points that need no training, from their untrained networks."""
    limits, costs_only = plan.limits, plan.heading.costs_only
    if not (limits.most or costs_only):
        return {}
    networks = {point: Network.of(point, plan.heading.classes) for point in points}
    chip = limits.chip if costs_only or limits.need_emulation else None
    jobs = [costing_job(each, out, chip=chip) for each in dict.fromkeys(networks.values())]
    batches = _answers(plan, jobs, runner, "networks to cost")
    costs = {job.network: cost for batch in batches for job, cost in batch.items()}
    outcomes = {}
    for point, network in networks.items():
        if "status" in (cost := costs[network]):
            outcomes[point] = cost
        elif (excess := limits.excess(cost)) or costs_only:
            outcomes[point] = cost | {"status": "dropped" if excess else "costed", "note": excess}
    return outcomes


def _check_data(points: Sequence[Point], executor: Executor | None) -> dict[Point, Inputs]:
    """Extract features, refuse data that cannot be trained on, and give each `inputs_digest`."""
    by_use, digests, said = {}, {}, set()

    def is_new(note: logging.LogRecord) -> bool:  # every fold would say the same of the clips
        new = note.getMessage() not in said
        said.add(note.getMessage())
        return new

    problems.log.addFilter(is_new)
    try:
        for point in points:
            if point.manifest is not None and len(point.manifest.classes) == 1:
                raise InputError(
                    f"{point.manifest.name}: among one class every answer is right, so there is "
                    "nothing to compare; train a detector, and score it with `evaluate --events`"
                )
            settings, features = skip_dropped_frames(point.settings, point.features)
            use = settings.model_dump_json(exclude=_NO_SAY_IN_DATA)
            if use not in by_use:
                if executor and point.manifest is not None:
                    extract(point.manifest, features, executor=executor)
                by_use[use] = inputs_digest(prepare(point.settings))
            digests[point] = by_use[use]
    finally:
        problems.log.removeFilter(is_new)
    return digests


def _with_paths(job: Job, answer: Answer, out: Path) -> Answer:
    """A training's answer with its run and its file, as the user would type them."""
    if "clips" not in answer:
        return answer
    name = job.outputs[0].parent.name
    file = str(out / "models" / f"{name}.tflite") if "int8" in answer["clips"] else None
    return answer | {"run": str(out / "runs" / name), "file": file}


def _judge(answer: Answer, limits: Limits) -> Answer:
    """A training's answer with its status."""
    if "status" in answer:
        return answer
    if "int8" not in answer["clips"]:
        return answer | {"status": "over budget"}
    excess = limits.excess(answer)  # trained weights can cost a little more than random ones did
    return answer | {"status": "over limits" if excess else "done", "note": excess}
