"""`tinyasc scan`"""

from pathlib import Path
from typing import Annotated

import typer

from tinyasc.cli.output import JsonOption, print_json, print_table
from tinyasc.text import printable


def register(app: typer.Typer) -> None:
    app.command()(scan)


def scan(
    model: Annotated[Path, typer.Argument(help="A detector's .tflite file.")],
    audio: Annotated[list[Path], typer.Argument(help="Recordings of any length, or folders.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A new folder, best inside that of your data.")
    ] = Path("review"),
    most: Annotated[int, typer.Option(help="How many moments to take.")] = 50,
    json: JsonOption = False,
) -> None:
    """Cut a detector's alarms and near misses out of recordings, to correct and train on."""
    from tinyasc.data.layouts.reviews import AUDIO, TRACK
    from tinyasc.evaluation import suspects

    result = suspects.scan(model, audio, output=output, most=most)
    if json:
        return print_json(result)
    print(
        f"In {result['hours']:,.2f} hours, alarms: {result['alarms']:,}; near misses: "
        f"{result['near_misses']:,}."
    )
    if not result["clips"]:
        return print("There is nothing new to listen to, so nothing was written.")
    print()
    rows = (
        (
            event["label"],
            event["file"],
            f"{event['start']:.1f}",
            f"{event['start'] - clip['start'] + clip['at']:.1f}",
            f"{event['score']:.3f}",
        )
        for clip in result["clips"]
        for event in clip["events"]
    )
    print_table(("Heard", "In", "At (s)", f"In {AUDIO}", "Score"), rows, left=2)
    if result["left"]:
        print(f"{result['left']:,} more are left for a scan into another folder beside this one.")
    print(
        f"\nOpen {printable(str(output / AUDIO))} in Audacity and import {TRACK} as labels. Delete "
        f"the wrong ones,\nand export the rest over {TRACK}. `train` reads the folder as a part of "
        "the data that it is in."
    )
