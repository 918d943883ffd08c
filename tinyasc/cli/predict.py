"""`tinyasc predict`"""

import csv
import logging
import sys
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from tinyasc.cli.evaluate import RuntimeOption
from tinyasc.cli.options import MicOption, option
from tinyasc.cli.output import JsonOption, print_json, print_table
from tinyasc.data.cells import safe_cell
from tinyasc.errors import InputError
from tinyasc.results.predictions import Choice, Prediction
from tinyasc.text import printable

logger = logging.getLogger(__name__)

_LONG_SECONDS = 30
TRACK_FORMATS = ("audacity", "raven")
_HEADERS = {
    "table": f"{'Start':>11}  {'End':>11}  Confidence  Label",
    "csv": "file,start,end,label,status,confidence",
    "raven": "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\t"
    "Low Freq (Hz)\tHigh Freq (Hz)\tAnnotation\tScore",
}

ModelOption = Annotated[
    Path | None,
    option("A file, or a bundled model: everyday, esc10. [default: everyday]", "--model", "-m"),
]
TimelineOption = Annotated[bool, option("A detector's events, or smoothed segments.", "--timeline")]
FormatOption = Annotated[
    Literal["table", "csv", "jsonl", "audacity", "raven"],
    typer.Option("--format", help="Audacity labels and Raven tables are always a timeline."),
]
HopOption = Annotated[float | None, option("Seconds between windows. [default: the model's]")]
ThresholdOption = Annotated[
    float | None, option("The probability that a label needs. [default: the model's]")
]
AlphaOption = Annotated[
    float | None, option("A new window's share in the smoothing; 1 is none. [default: the model's]")
]
SmoothingOption = Annotated[
    int | None, option("Windows in a detector's mean score. [default: the model's]")
]
PauseOption = Annotated[
    float | None, option("Seconds below the threshold that end an event. [default: the model's]")
]
FalseAlarmsOption = Annotated[
    float | None, option("A detector's thresholds for so many an hour. [default: the model's]")
]


def register(app: typer.Typer) -> None:
    app.command()(predict)


def predict(
    audio: Annotated[list[str], typer.Argument(help="Files, folders, or - for standard input.")],
    model: ModelOption = None,
    timeline: TimelineOption = False,
    style: FormatOption = "table",
    hop: HopOption = None,
    threshold: ThresholdOption = None,
    alpha: AlphaOption = None,
    smoothing: SmoothingOption = None,
    pause: PauseOption = None,
    false_alarms: FalseAlarmsOption = None,
    rate: Annotated[int | None, option("Hz of raw 16-bit PCM. [default: the model's]")] = None,
    channels: Annotated[int, typer.Option(help="Of raw PCM.")] = 1,
    mic: MicOption = None,
    runtime: RuntimeOption = "litert",
    json: JsonOption = False,
) -> None:
    """Label recordings, or live audio: arecord -f S16_LE -r 44100 | tinyasc predict -"""
    from tinyasc.inference import predictions

    if json and style != "table":
        raise InputError("--json and --format exclude each other")
    if "-" in audio and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("nothing is piped into standard input; try arecord | tinyasc predict -")
    timeline = timeline or style in TRACK_FORMATS
    options: dict[str, Any] = {"model": model, "runtime": runtime, "timeline": timeline, "hop": hop}
    options |= {"threshold": threshold, "alpha": alpha, "rate": rate, "channels": channels}
    options |= {"mic": mic, "smoothing": smoothing, "pause": pause, "false_alarms": false_alarms}
    if audio == ["-"] and not json:
        print_spans(predictions.listen(**options), style, model)
        return
    if style in TRACK_FORMATS and (audio[1:] or Path(audio[0]).is_dir()):
        raise InputError(f"--format {style} writes the labels of one recording; name one file")
    outcome = predictions.predict(audio, **options)
    if json:
        print_json(outcome)
    elif timeline:
        _print_timelines(outcome["results"], style, model)
    else:
        _print_labels(outcome["results"], outcome["labels"], style)
    if outcome["errors"]:
        raise InputError(predictions.describe_errors(outcome["errors"]))


def _print_labels(results: Sequence[Prediction], labels: Sequence[str], style: str) -> None:
    if style == "jsonl":
        for result in results:
            print_json(result)
    elif style == "csv":
        _print_csv_row("file", "seconds", "label", "status", "confidence", *labels)
        for result in results:
            scores = (_rounded(result["probabilities"].get(label)) for label in labels)
            _print_csv_row(result["file"], _rounded(result["seconds"]), *_cells(result), *scores)
    else:
        print_table(
            ("File", "Label", "Confidence", "Seconds"),
            ((r["file"], caption(r), _percent(r), f"{r['seconds']:.1f}") for r in results),
            left=2,
        )
        if any(result["seconds"] > _LONG_SECONDS for result in results):
            logger.info("--timeline shows what happens when in a long recording.")


def _print_timelines(results: Sequence[Prediction], style: str, model: Path | None) -> None:
    if style == "table":
        for result in results:
            print(printable(result["file"]))
            if result["segments"]:
                print_spans(result["segments"], style, model)
            else:
                print("  no events")
    else:
        spans = ({"file": r["file"], **s} for r in results for s in r["segments"])
        print_spans(spans, style, model)


def print_spans(spans: Iterable[Any], style: str, model: Path | None) -> None:
    """Print windows or segments one by one, so that live results are seen at once."""
    header, selections = _HEADERS.get(style), count(1)
    band = _band(model) if style == "raven" else ()
    for span in spans:
        start, end, name = span["start"], span["end"], caption(span)
        if header:  # not sooner, so that an error in the input comes alone
            print(header)
            header = None
        if style == "jsonl":
            print_json(span)
        elif style == "csv":
            _print_csv_row(span.get("file"), start, end, *_cells(span))
        elif style == "table":
            print(f"{clock(start):>11}  {clock(end):>11}  {_percent(span):>10}  {printable(name)}")
        elif style == "audacity" and span["status"] != "silent":
            print(f"{start:.6f}\t{end:.6f}\t{' '.join(name.split())}")
        elif style == "raven" and span["label"]:
            cells = "Spectrogram 1", 1, start, end, *band, " ".join(name.split())
            print(next(selections), *cells, f"{span['confidence']:.4f}", sep="\t")
        sys.stdout.flush()
    if header:
        print(header)


def _band(model: Path | None) -> tuple[float, float]:
    """The lowest and highest frequency in Hz that the model hears."""
    from tinyasc.inference.classifier import Classifier

    features = Classifier(model).metadata.features
    return features.fmin, features.fmax


def _names(entry: Choice) -> str:
    return "; ".join(entry.get("labels") or [entry["label"] or ""])


def caption(entry: Choice) -> str:
    return _names(entry) or f"({entry['status']})"


def _cells(entry: Choice) -> tuple[object, ...]:
    return _names(entry), entry["status"], _rounded(entry["confidence"])


def _print_csv_row(*cells: object) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerow(map(safe_cell, cells))


def _rounded(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.8g}")


def _percent(entry: Choice) -> str:
    return "" if entry["confidence"] is None else f"{entry['confidence']:.0%}"


def clock(seconds: float) -> str:
    minutes, hundredths = divmod(round(seconds * 100), 6000)
    return f"{minutes // 60}:{minutes % 60:02}:{hundredths / 100:05.2f}"
