"""`tinyasc compile`"""

from pathlib import Path
from typing import Annotated

import typer

from tinyasc.cli.chips import (
    BoardOption,
    HopOption,
    NpuOption,
    print_fit,
    print_npu_cost,
    require_fit,
)
from tinyasc.cli.options import MicOption, option
from tinyasc.cli.output import JsonOption, print_json
from tinyasc.cli.streaming import print_streaming
from tinyasc.results.firmware import CompileResult
from tinyasc.settings.targets import DEFAULT_TARGET, TARGETS


def register(app: typer.Typer) -> None:
    app.command()(compile)


def compile(
    model: Annotated[Path, typer.Argument(help="An int8 .tflite file.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder to write into.")],
    name: Annotated[str, typer.Option(help="Starts the names of files and symbols.")] = "net",
    target: Annotated[
        str | None, option(f"{', '.join(TARGETS)}. [default: {DEFAULT_TARGET}]")
    ] = None,
    board: BoardOption = None,
    npu: NpuOption = None,
    hop: HopOption = None,
    mic: MicOption = None,
    optimize: Annotated[str, typer.Option(help="speed, or size for less flash.")] = "speed",
    package: Annotated[
        str | None, typer.Option(help="cmake (also Zephyr), arduino, pico-sdk, esp-idf or tflm.")
    ] = None,
    recording: Annotated[
        Path | None, typer.Option(help="An audio file for the package's example to classify.")
    ] = None,
    per_tensor_dense: Annotated[
        bool, typer.Option("--per-tensor-dense", help="For TFLite Micro before 2024-09-27.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Replace files that you wrote or edited.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """Turn a model into a C library that goes from microphone samples to labels."""
    from tinyasc.firmware import library

    result = library.compile(
        model,
        out,
        name=name,
        target=target,
        board=board,
        npu=npu,
        hop=hop,
        mic=mic,
        optimize=optimize,
        package=package,
        recording=recording,
        per_tensor_dense=per_tensor_dense,
        force=force,
    )
    if json:
        print_json(result)
    else:
        _print_summary(result)
    require_fit(result["fit"])


def _print_summary(result: CompileResult) -> None:
    entries = sorted({"".join(path.partition("/")[:2]) for path in result["files"]})
    print(f"Wrote into {result['out']}: {', '.join(entries)}")
    print(
        f"Network: {result['input_size']:,} values in, {result['output_size']:,} out, "
        f"an arena of {result['arena_bytes']:,} bytes."
    )
    if result["state_bytes"]:
        name = result["name"]
        print(f"State: {result['state_bytes']:,} bytes. Call {name}_reset, then {name}_step.")
    print_streaming(result["streaming"])
    for chip, size in result["chip_arena_bytes"].items():
        print(f"On an {chip}, ESP-NN's kernels make that {size:,} bytes.")
    if mic := result["mic"]:
        channel = "mono" if mic["channel"] == "mono" else f"the {mic['channel']} of two channels"
        print(
            f"Front end: {mic['bits']}-bit PCM at {mic['rate']} Hz, {channel}"
            f"{f', {mic["gain"]:+g} dB' * bool(mic['gain'])}{', less its DC' * bool(mic['dc'])}."
        )
        if result["events"]:
            print(f"Events: {result['name']}_detect returns each once, by the file's thresholds.")
    elif result["labels"]:
        print("No front end: the model was trained on arrays of features.")
    else:
        print("No front end: the file has no feature settings.")
    if result["package"] == "arduino":
        print("In the Arduino IDE: Sketch, Include Library, Add .ZIP Library.")
    elif result["package"]:
        print("README.md there says how to run the example and how to add it to your firmware.")
    if result["npu"]:
        print_npu_cost(result["npu"])
    if result["fit"]:
        print_fit(result["fit"])
