"""`tinyasc train`"""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import tinyasc
from tinyasc.cli import options as shared
from tinyasc.cli.options import option
from tinyasc.cli.output import JsonOption, print_json, print_scores
from tinyasc.settings.architectures import ARCHITECTURES

_MODELS = ", ".join(ARCHITECTURES)
_POOLINGS = "max, avg, avgmax, spectral or uniform"

ConfigOption = Annotated[Path | None, option("A TOML file with any of the settings below.")]


def register(app: typer.Typer) -> None:
    app.command()(train)


def train(
    context: typer.Context,
    config: ConfigOption = None,
    out: Annotated[Path | None, option("The run folder. [default: a new one in runs/]")] = None,
    json: JsonOption = False,
    data: shared.DataOption = None,
    task: Annotated[str | None, option("detect or classify. [default: by the data]")] = None,
    negatives: Annotated[
        list[Path] | None, option("Audio that must not fire, or none; may be repeated.")
    ] = None,
    false_alarms: Annotated[
        float | None, option("An hour, that a detector's thresholds are set for. [default: 1]")
    ] = None,
    model: Annotated[
        str | None, option(f"{_MODELS}; or package.module:function. [default: by the data]")
    ] = None,
    start_from: Annotated[
        str | None, option("A run, a file of pretrain, or none. [default: shipped]", "--from")
    ] = None,
    filters: Annotated[str | None, option("One width, or two: 48 or 32-64.")] = None,
    simpf: Annotated[str | None, option(f"{_POOLINGS}, and k: spectral:0.5.")] = None,
    recipe: Annotated[str | None, option("default, paper or simpf.")] = None,
    fold: Annotated[str | None, option("The test fold. [default: the last]")] = None,
    epochs: Annotated[int | None, option("[default: by the recipe and the data's size]")] = None,
    batch_size: Annotated[int | None, option("[default: 32]")] = None,
    learning_rate: Annotated[float | None, option("[default: the recipe's]")] = None,
    seed: Annotated[int | None, option("Of the weights and the batches. [default: 0]")] = None,
    split_seed: Annotated[int | None, option("Of the held-out clips. [default: 0]")] = None,
    background: Annotated[str | None, option("The class that means nothing happens.")] = None,
    microphones: Annotated[
        Path | None, option("A folder of impulse responses to simulate. [default: generated ones]")
    ] = None,
    rooms: Annotated[Path | None, option("A folder of rooms' impulse responses.")] = None,
    noise: Annotated[Path | None, option("A folder of backgrounds to mix in.")] = None,
    teacher: Annotated[list[Path] | None, option("A run to distil from; may be repeated.")] = None,
    qat: Annotated[bool | None, option("End with quantisation-aware training.", "--qat")] = None,
    prune: Annotated[float | None, option("The share of weights to set to zero: 0.5.")] = None,
    allow_leaks: Annotated[
        bool | None, option("For timing on stand-in audio; scores mean nothing.", "--allow-leaks")
    ] = None,
    sample_rate: shared.SampleRate = None,
    window_length: shared.WindowLength = None,
    hop_length: shared.HopLength = None,
    fft_size: shared.FftSize = None,
    bands: shared.Bands = None,
    fmin: shared.Fmin = None,
    fmax: shared.Fmax = None,
    floor: shared.Floor = None,
    frames: shared.Frames = None,
    stride: shared.Stride = None,
) -> None:
    """Train a network into a run folder. The same command resumes an interrupted run."""
    result = tinyasc.train(**shared.given(**context.params | {"json": None}))
    if json:
        print_json(result)
    else:
        print_scores({"Validation": result["validation"], "Test": result["test"]})
        print(f"\nNext: tinyasc export {shlex.quote(result['run'])} --int8")


class WithTrainSettings(TyperCommand):
    """A command that also takes the options of `train`, as typer has no groups of options.

    Its function finds those that the user typed in `context.obj`, by name.
    """

    left_out: tuple[str, ...] = ("config", "out", "json")

    def __init__(self, name: str | None, **arguments: Any) -> None:
        super().__init__(name, **arguments)
        register(app := typer.Typer(add_completion=False))
        options = typer.main.get_command(app).params
        self._settings = {each.name: each for each in options if each.name not in self.left_out}
        self.params += self._settings.values()

    def invoke(self, ctx: Any) -> Any:
        ctx.obj = shared.given(**{str(name): ctx.params.pop(name) for name in self._settings})
        return super().invoke(ctx)
