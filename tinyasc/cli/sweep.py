"""`tinyasc sweep`"""

from pathlib import Path
from typing import Annotated

import typer

import tinyasc
from tinyasc.cli.options import SchedulerOption, option
from tinyasc.cli.output import JsonOption, print_json, print_table
from tinyasc.cli.train import WithTrainSettings
from tinyasc.errors import CheckFailed
from tinyasc.results.sweeps import SweepResult

_FILE_HELP = "A sweep file, or one of docs/papers.md, such as dcase22-table3 or simpf-claims."


def register(app: typer.Typer) -> None:
    app.command(cls=WithTrainSettings)(sweep)


def sweep(
    context: typer.Context,
    file: Annotated[str, typer.Argument(help=_FILE_HELP, show_default=False)],
    out: Annotated[Path | None, option("The sweep's folder. [default: runs/sweep-FILE]")] = None,
    record: Annotated[Path | None, option("A small file that keeps finished points.")] = None,
    dry_run: Annotated[bool, option("Check the file and list its points.", "--dry-run")] = False,
    costs_only: Annotated[bool, option("Cost each network; train none.", "--costs-only")] = False,
    tables_only: Annotated[bool, option("Compare the finished rows.", "--tables-only")] = False,
    scheduler: SchedulerOption = None,
    json: JsonOption = False,
) -> None:
    """Train, score and cost every point of a grid, and name the best that fits.

    The same command resumes. An option of `train` replaces the file's values for it.
    """
    if "negatives" in context.obj:  # all of them for each point, where a plain list is an axis
        context.obj["negatives"] = [context.obj["negatives"]]
    modes = {"dry_run": dry_run, "costs_only": costs_only, "tables_only": tables_only}
    result = tinyasc.sweep(
        file, out=out, scheduler=scheduler, record=record, **(modes | context.obj)
    )
    if json:
        print_json(result)
    else:
        (_print_points if dry_run else _print_result)(result)
    require_no_failure(result["failed"], len(result["points"]), "points")
    fitting = any(row["status"] in ("done", "costed", "waiting") for row in result["rows"])
    if result["limits"] and not fitting:
        raise CheckFailed("no point is within both the limits and the budget")


def require_no_failure(failed: int, total: int, what: str) -> None:
    if failed:
        raise CheckFailed(f"{failed} of {total} {what} failed; the same command tries them again")


def _print_points(result: SweepResult) -> None:
    from tinyasc.sweeps.tables import listing_of

    header, *lines = listing_of(result)
    print_table(header, lines, left=len(header))
    print(f"\nPoints: {len(lines):,}. Rows: {len(result['rows']):,}.")


def _print_result(result: SweepResult) -> None:
    from tinyasc.sweeps.tables import remarks_of, table_of

    header, lines, left = table_of(result)
    print_table(header, lines, left=left)
    written = filter(
        None, (result["csv"], result["points_csv"], result["markdown"], result["plot"])
    )
    print("", *remarks_of(result), f"Written: {', '.join(written)}", sep="\n")
