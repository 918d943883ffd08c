"""The `tinyasc` command."""

import importlib
import io
import logging
import sys

import typer

from tinyasc.errors import TinyascError

COMMAND_MODULES = (
    "data", "features", "train", "export", "check", "evaluate", "predict", "benchmark", "compile",
    "crossvalidate", "sweep", "report", "submit",
)  # fmt: skip

app = typer.Typer(
    help="From labelled recordings to a sound classifier on a microcontroller.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _group() -> None:
    pass


for _name in COMMAND_MODULES:
    importlib.import_module(f"tinyasc.cli.{_name}").register(app)


def run(arguments: list[str]) -> int:
    """Run one command line and return its exit status."""
    try:
        return app(arguments or ["--help"], prog_name="tinyasc", standalone_mode=False) or 0
    except TinyascError as error:
        return _fail(str(error), error.exit_status)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2)
    except typer.Abort:
        return 130
    except typer.TyperException as error:
        return _fail(error.format_message(), 2)


def _fail(message: str, status: int) -> int:
    print(f"error: {message}", file=sys.stderr)
    return status


def main() -> None:
    # A label or a file name that the terminal cannot show must not end the command.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("tinyasc")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    sys.exit(run(sys.argv[1:]))
