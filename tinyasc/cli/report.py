"""`tinyasc report`"""

from pathlib import Path
from typing import Annotated

import typer

from tinyasc.cli.output import JsonOption, print_json


def register(app: typer.Typer) -> None:
    app.command()(report)


def report(
    runs: Annotated[
        list[Path] | None, typer.Argument(help="Run folders. [default: the latest run]")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o")] = Path("report.html"),
    json: JsonOption = False,
) -> None:
    """Write one HTML page that shows runs side by side."""
    from tinyasc.reports import page

    result = page.report(runs or (), output=output)
    if json:
        print_json(result)
    else:
        print(f"Wrote {result['report']}")
