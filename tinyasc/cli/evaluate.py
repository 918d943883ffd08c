"""`tinyasc evaluate`"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, cast

import typer

from tinyasc.cli.options import DataOption, given
from tinyasc.cli.output import JsonOption, print_json, print_table
from tinyasc.results.events import EventResult
from tinyasc.results.scores import EvaluateResult, GroupScores, Interval, MicrophoneScores

ExportedModel = Annotated[Path, typer.Argument(help="A .tflite file that export wrote.")]
RuntimeOption = Annotated[str, typer.Option(help="litert, tflm (TFLite Micro) or compiled.")]


def register(app: typer.Typer) -> None:
    app.command()(evaluate)


def evaluate(
    model: ExportedModel,
    data: DataOption = None,
    events: Annotated[
        bool, typer.Option("--events", help="Score events: recall, precision and false alarms.")
    ] = False,
    negatives: Annotated[
        list[Path] | None,
        typer.Option(help="Recordings that must not fire; may be repeated. Implies --events."),
    ] = None,
    fold: Annotated[
        str | None,
        typer.Option(help="[default: the model's test fold, else the test split, else all rows]"),
    ] = None,
    runtime: RuntimeOption = "litert",
    impulse_responses: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also score the clips through these microphones."),
    ] = None,
    responses_per_clip: Annotated[
        int | None, typer.Option(help="How many each clip goes through. [default: 4]")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Score a model on labelled data, per window and per clip, or by its events."""
    from tinyasc.evaluation import scores

    options = given(
        data=data, events=events, negatives=negatives, responses_per_clip=responses_per_clip
    )
    result: EvaluateResult | EventResult = scores.evaluate(
        model, fold=fold, runtime=runtime, impulse_responses=impulse_responses, **options
    )
    if json:
        print_json(result)
        return
    synthetic = " (synthetic sound)" if result["synthetic"] else ""
    scored = f"{result['data']}{synthetic}: {result['rows']}" if result["data"] else "negatives"
    print(f"{result['model']} on {scored}")
    if "curve" in result:
        _print_events(cast(EventResult, result))
    else:
        _print_clips(cast(EvaluateResult, result))


def _print_events(result: EventResult) -> None:
    from tinyasc.evaluation.intervals import FEWEST_HOURS

    rows = list(result["by_class"].items())
    rows += [("All", result)] * (len(rows) > 1)
    print()
    print_table(
        ("Class", "Found", "Recall", "Precision", "False alarms", "Hours", "An hour"),
        (
            (
                name,
                f"{row['found']:,} of {row['events']:,}",
                _interval(row["recall"], ".0%"),
                _interval(row["precision"], ".0%"),
                f"{row['false_alarms']:,}",
                f"{row['hours']:,.2f}",
                _interval(row["false_alarms_per_hour"], ",.1f"),
            )
            for name, row in rows
        ),
    )
    print("In brackets are 95% intervals. Hours are of audio without the class.")
    if any(row["false_alarms_per_hour"] is None for _, row in rows):
        print(f"An hourly rate needs {FEWEST_HOURS * 60:g} minutes of that; add --negatives.")
    if result["repeats"]:
        print(f"Alarms on an event that had already been found: {result['repeats']:,}.")
    for title, moments in (("Missed", result["missed"]), ("False alarm", result["worst_alarms"])):
        if moments:
            print()
            listed = ((each["label"], each["file"], f"{each['start']:.1f}") for each in moments[:5])
            print_table((title, "In", "At (s)"), listed, left=2)


def _interval(found: Interval | None, form: str) -> str:
    if found is None:
        return "-"
    return f"{found['value']:{form}} ({found['low']:{form}} to {found['high']:{form}})"


def _print_clips(result: EvaluateResult) -> None:
    _print_groups("Class", result["by_class"])
    _print_groups("Device", result["by_device"])
    _print_overall(result)
    if "microphones" in result:
        _print_microphones(result, result["microphones"])


def _print_groups(title: str, groups: Mapping[str, GroupScores]) -> None:
    if not groups:
        return
    columns = {
        "Clips": "{clips:,}",
        "Clip accuracy": "{clip_accuracy:.1%}",
        "Window accuracy": "{window_accuracy:.1%}",
        "Window log loss": "{log_loss:.3f}",
    }
    if "average_precision" in next(iter(groups.values())):
        columns["Average precision"] = "{average_precision:.3f}"
    print()
    print_table(
        (title, *columns),
        (
            (name, *(cell.format(**row) for cell in columns.values()))
            for name, row in groups.items()
        ),
    )


def _print_overall(result: EvaluateResult) -> None:
    rows = (
        (
            "Windows",
            "{windows:,}",
            "{window_accuracy:.1%}",
            "{window_macro_accuracy:.1%}",
            "{log_loss:.3f}",
        ),
        (
            "Clips",
            "{clips:,}",
            "{clip_accuracy:.1%}",
            "{clip_macro_accuracy:.1%}",
            "{clip_log_loss:.3f}",
        ),
    )
    print()
    print_table(
        ("Synthetic data" if result["synthetic"] else "", "Count", "Accuracy", "Macro", "Log loss"),
        ([cell.format(**result) for cell in row] for row in rows),
    )
    if held_out := result["held_out"]:
        print(
            f"These include training audio. On the {held_out['clips']:,} clips that the model has "
            f"not learnt from, {held_out['clip_accuracy']:.1%} of clips and "
            f"{held_out['window_accuracy']:.1%} of windows are right."
        )
    elif not result["includes_training_data"]:
        print(
            "Clip accuracy is {low:.1%} to {high:.1%}, with 95% confidence.".format(
                **result["clip_accuracy_interval"]
            )
        )
    if result.get("map") is not None:
        print(f"mAP {result['map']:.3f}. Accuracy is how often the top class is a true one.")
    if result["silent_windows"]:
        audible = result["audible_window_accuracy"]
        others = "" if audible is None else f"; {audible:.1%} of the other windows are right"
        print(
            f"{result['silent_windows']:,} windows and {result['silent_clips']:,} clips are "
            f"silent{others}."
        )
    if "answered_accuracy" in result:
        print(
            f"That is among the known classes. With unknown as an answer, "
            f"{result['answered_accuracy']:.1%} of clips are right. --events counts its alarms."
        )
    if result.get("background_hours"):
        rate = result["false_alarms_per_hour"]
        print(
            f"False alarms: {result['false_alarms']:,} in {result['background_hours'] * 60:,.1f} "
            f"minutes of {result['background']!r}, "
            + ("too short for an hourly rate." if rate is None else f"{rate:,.1f} an hour.")
        )
    elif "background" in result:
        print(f"False alarms are not measured: no clip is of the class {result['background']!r}.")


def _print_microphones(clean: EvaluateResult, through: MicrophoneScores) -> None:
    print(
        f"\nEach clip through {through['responses_per_clip']} of {through['responses']} responses"
    )
    print_table(
        ("Accuracy", "Clean", "Microphones", "Points lost"),
        (
            (title, f"{before:.1%}", f"{after:.1%}", f"{(before - after) * 100:.1f}")
            for title, before, after in (
                ("Windows", clean["window_accuracy"], through["window_accuracy"]),
                ("Clips", clean["clip_accuracy"], through["clip_accuracy"]),
            )
        ),
    )
