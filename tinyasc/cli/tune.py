"""`tinyasc tune`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import tinyasc
from tinyasc.cli import predict as shared
from tinyasc.cli.options import option
from tinyasc.cli.output import JsonOption, print_json, print_table
from tinyasc.errors import InputError
from tinyasc.results.tune import EventRule


def register(app: typer.Typer) -> None:
    app.command()(tune)


def tune(
    model: Annotated[Path, typer.Argument(help="A detector's .tflite file.")],
    false_alarms: shared.FalseAlarmsOption = None,
    negatives: Annotated[
        list[Path] | None, option("Measure the thresholds on this audio; may be repeated.")
    ] = None,
    threshold: Annotated[
        list[str] | None, option("0.9 for every class, or dog=0.9, which may be repeated.")
    ] = None,
    smoothing: shared.SmoothingOption = None,
    pause: shared.PauseOption = None,
    hop: shared.HopOption = None,
    output: Annotated[Path | None, option("[default: NAME-tuned.tflite]", "--output", "-o")] = None,
    json: JsonOption = False,
) -> None:
    """Make a detector fire more or less readily, without training it again."""
    result = tinyasc.tune(
        model,
        false_alarms=false_alarms,
        negatives=negatives or (),
        threshold=_thresholds(threshold) if threshold else None,
        smoothing=smoothing,
        pause=pause,
        hop=hop,
        output=output,
    )
    if json:
        return print_json(result)
    print_rule(result["after"], result["before"])
    print(f"Wrote {result['model']}")
    print(f"Next: tinyasc predict RECORDING --timeline --model {shlex.quote(result['model'])}")


def _thresholds(words: list[str]) -> float | dict[str, float]:
    pairs = [word.rpartition("=") for word in words]
    try:
        if len(pairs) == 1 and not pairs[0][1]:
            return float(words[0])
        if all(sign for _, sign, _ in pairs):
            return {label: float(number) for label, _, number in pairs}
    except ValueError:
        pass
    raise InputError(f"--threshold: expected one number or LABEL=NUMBER, got {shlex.join(words)}")


def print_rule(rule: EventRule, before: EventRule | None = None) -> None:
    columns = {"Before": before, "Threshold": rule} if before else {"Threshold": rule}
    print_table(
        ("Event", *columns),
        (
            (label, *(f"{each['thresholds'][label]:.7g}" for each in columns.values()))
            for label in rule["thresholds"]
        ),
    )
    print(
        f"A score is the mean of {rule['smoothing']} window{'s' * (rule['smoothing'] > 1)}, one "
        f"every {rule['hop']:g} s. An event ends after {rule['pause']:g} s below its threshold."
    )
    if rule["false_alarms"] is None:
        print("False alarms were not measured for this rule; `tinyasc tune --negatives` does that.")
    else:
        print(
            f"False alarms an hour: set for {rule['false_alarms']:g}, on "
            f"{rule['negative_hours']:.2f} hours of negatives."
        )
    if rule["rates"]:
        print(f"--false-alarms has thresholds for {', '.join(f'{x:g}' for x in rule['rates'])}.")
