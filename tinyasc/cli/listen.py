"""`tinyasc listen`"""

import math
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tinyasc.cli import predict as shared
from tinyasc.cli.evaluate import RuntimeOption
from tinyasc.cli.options import option
from tinyasc.cli.output import JsonOption, print_json, print_table
from tinyasc.errors import InputError
from tinyasc.results.predictions import Window
from tinyasc.text import printable

if TYPE_CHECKING:
    from rich.console import Group

    from tinyasc.inference.classifier import Stream
    from tinyasc.inference.microphone import Microphone

_CLASSES_SHOWN = 10
_BAR_WIDTH = 30
_LOWEST_DB = -90


def register(app: typer.Typer) -> None:
    app.command()(listen)


def listen(
    model: shared.ModelOption = None,
    device: Annotated[str, typer.Option(help="A number, or part of a name.")] = "default",
    list_devices: Annotated[bool, option("Show the microphones.", "--list-devices")] = False,
    seconds: Annotated[float | None, option("Stop after so long. [default: at Ctrl-C]")] = None,
    timeline: shared.TimelineOption = False,
    style: shared.FormatOption = "table",
    hop: shared.HopOption = None,
    threshold: shared.ThresholdOption = None,
    alpha: shared.AlphaOption = None,
    smoothing: shared.SmoothingOption = None,
    pause: shared.PauseOption = None,
    false_alarms: shared.FalseAlarmsOption = None,
    runtime: RuntimeOption = "litert",
    json: JsonOption = False,
) -> None:
    """Label what the computer's microphone hears, with a level meter and live scores."""
    from tinyasc.inference import predictions
    from tinyasc.inference.microphone import Microphone, input_devices

    options: dict[str, Any] = {"runtime": runtime, "hop": hop, "threshold": threshold}
    options |= {"alpha": alpha, "smoothing": smoothing, "pause": pause}
    options["false_alarms"] = false_alarms
    if json and style != "table":
        raise InputError("--json and --format exclude each other")
    if list_devices and json:
        print_json({"devices": input_devices()})
    elif list_devices:
        print_table(("Device", "Name"), input_devices().items(), left=2)
    elif style == "table" and not (timeline or json) and sys.stdout.isatty():
        classifier = predictions.open_classifier(model, **options)
        microphone = Microphone(device, classifier.sample_rate, seconds=seconds)
        _show_live(microphone, classifier.stream(microphone.rate))
    else:
        timeline = timeline or style in shared.TRACK_FORMATS
        spans = predictions.listen(
            model=model, timeline=timeline, device=device, seconds=seconds, **options
        )
        if json:
            print_json({"segments" if timeline else "windows": list(spans)})
        else:
            shared.print_spans(spans, style, model)


def _show_live(microphone: Microphone, stream: Stream) -> None:
    """Redraw the meters for each chunk. Each event, or change of the answer, stays above them."""
    from rich.live import Live
    from rich.text import Text

    latest = None
    with Live(auto_refresh=False) as live:
        for chunk in microphone:
            for window in stream.push(chunk):
                changed = not latest or shared.caption(window) != shared.caption(latest)
                for news in window.get("fired", [window] * changed):
                    name = printable(shared.caption(news))
                    live.console.print(Text(f"{shared.clock(news['start'])}  {name}"))
                latest = window
            title = f"{microphone.name}, {microphone.rate} Hz. Ctrl-C stops."
            level = 20 * math.log10(max(float(chunk.std()), 10 ** (_LOWEST_DB / 20)))
            live.update(_meters(title, level, latest, stream.notes), refresh=True)


def _meters(title: str, level: float, window: Window | None, notes: list[str]) -> Group:
    """A bar for `level` in dBFS, one for each of the likeliest classes, and the notes."""
    from rich.bar import Bar
    from rich.console import Group
    from rich.table import Column, Table
    from rich.text import Text

    rows = [("Level", 1 - level / _LOWEST_DB, f"{level:.0f} dBFS", "cyan")]
    if window:
        scores, named = window["probabilities"], window.get("labels", [window["label"]])
        likeliest = sorted(scores, key=scores.__getitem__)[-_CLASSES_SHOWN:]
        rows += [
            (label, score, f"{score:.0%}", "green" if label in named else "default")
            for label, score in scores.items()
            if label in likeliest
        ]
    names, values = Column(no_wrap=True, max_width=30), Column(justify="right", width=8)
    table = Table.grid(names, Column(), values, padding=(0, 2))
    for name, share, value, colour in rows:
        bar = Bar(1, 0, share, width=_BAR_WIDTH, color=colour)
        table.add_row(Text(printable(name)), bar, value, style=colour)
    warnings = (Text(f"warning: {note}", "yellow") for note in notes)
    return Group(Text(), Text(printable(title), "dim"), table, *warnings)
