"""The `tinyasc` command."""

import _thread
import importlib
import io
import logging
import sys
import threading
from typing import Annotated, Any

import typer

from tinyasc.errors import TinyascError, is_out_of_memory
from tinyasc.process import owning_process, tune_process
from tinyasc.text import printable

COMMAND_MODULES = (
    "data", "features", "pretrain", "train", "export", "check", "evaluate", "predict", "listen",
    "scan", "tune", "attach", "benchmark", "compile", "crossvalidate", "sweep", "report", "submit",
)  # fmt: skip

app = typer.Typer(
    help="From labelled recordings to a sound classifier on a microcontroller.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"tinyasc {version('tinyasc')}")
        raise typer.Exit


@app.callback()
def _group(
    _version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_print_version)
    ] = False,
) -> None:
    pass


for _name in COMMAND_MODULES:
    importlib.import_module(f"tinyasc.cli.{_name}").register(app)


def run(arguments: list[str]) -> int:
    """Run one command line and return its exit status."""
    try:
        with owning_process():
            return app(arguments or ["--help"], prog_name="tinyasc", standalone_mode=False) or 0
    except TinyascError as error:
        return _fail(str(error), error.exit_status)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2)
    except ModuleNotFoundError as error:
        return _fail(f"{error.name} is not installed; `pip install .` brings all that is needed", 2)
    except typer.Abort, KeyboardInterrupt:
        return 130
    except typer.TyperException as error:
        return _fail(error.format_message(), 2)
    except Exception as error:
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
            return 130  # a library that is being imported turns Ctrl-C into an error of its own
        if not is_out_of_memory(error):
            raise
        return _fail("out of memory; a smaller network, window or --batch-size needs less", 2)


class _PlainNotes(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(record.getMessage())


def _fail(message: str, status: int) -> int:
    print(*map(printable, f"error: {message}".split("\n")), sep="\n", file=sys.stderr)
    return status


def _repeat_interrupt(unraisable: Any) -> None:
    """Python prints and drops a Ctrl-C that lands in a finaliser, and TensorFlow has many."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(unraisable)


def main() -> None:
    sys.unraisablehook = _repeat_interrupt
    tune_process()
    # A label or a file name that the terminal cannot show must not end the command.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("tinyasc")
    logger.addHandler(handler := logging.StreamHandler())
    handler.setFormatter(_PlainNotes())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    sys.exit(run(sys.argv[1:]))
