"""The `compile` verb: from a .tflite file to a C library in a folder."""

import importlib.util
import logging
from pathlib import Path

import numpy as np

from tinyasc.compiler.library import Library, compile_library
from tinyasc.errors import InputError
from tinyasc.firmware.boards import BOARDS, board_name, chosen_target
from tinyasc.firmware.fit import with_hop
from tinyasc.firmware.npu import compile_for_npu
from tinyasc.firmware.output_folder import place_files
from tinyasc.firmware.packages import PACKAGES, Contents, mic_rate
from tinyasc.firmware.tflm import device_graph, with_per_tensor_dense
from tinyasc.firmware.tflm_arena import arena_sizes
from tinyasc.results.firmware import CompileResult, Fit
from tinyasc.settings.microphone import Microphone
from tinyasc.settings.targets import DEFAULT_TARGET
from tinyasc.tflite.graph import Graph
from tinyasc.tflite.metadata import describe_rule, find_metadata
from tinyasc.tflite.reader import read_graph
from tinyasc.tflite.variables import has_state

_MOST_RECORDED_BYTES = 3_000_000  # of the 4 MiB of flash that the QEMU boards have
# `name`.h would hide a header that the library or its examples include.
_TAKEN_NAMES = {"stddef", "stdint", "stdio", "stdlib", "string", "math", "unistd", "features"}
_TAKEN_NAMES |= {"microphone", "arduino", "pdm", "pico", "sdkconfig"}

_log = logging.getLogger(__name__)


def compile(
    model: str | Path,
    out: str | Path,
    *,
    name: str = "net",
    target: str | None = None,
    board: str | None = None,
    npu: str | None = None,
    hop: float | None = None,
    mic: Microphone | dict[str, object] | str | None = None,
    optimize: str = "speed",
    package: str | None = None,
    recording: str | Path | None = None,
    per_tensor_dense: bool = False,
    force: bool = False,
) -> CompileResult:
    """Write `model` into the folder `out` as C, whose files and symbols start with `name`.

    `board` chooses the target, and the result says whether the library fits it. `npu` has Vela
    compile the network, for the tflm package. `hop` is the seconds between windows, and `mic` the
    words that the microphone gives.
    `package` wraps the library for a build system, with a self-test and an example, which plays
    `recording`. `per_tensor_dense` is for copies of TFLite Micro from before 2024-09-27. A file in
    `out` that the user wrote or edited is replaced only with `force`.
    """
    package = package or (npu and "tflm")
    board = board and board_name(board)
    _require_sensible(name, package, board, npu, recording, per_tensor_dense)
    board = _board_for(package, target, board)
    target = chosen_target(target, board, DEFAULT_TARGET)
    graph, files = read_graph(model), dict[str, str | bytes]()
    microphone = _microphone_for(package, Microphone.given(mic), graph)
    if per_tensor_dense:
        graph = with_per_tensor_dense(graph)
        files[f"{name}_per_tensor.tflite"] = graph.content  # for `evaluate`
    if package == "tflm" and has_state(graph):
        raise InputError(f"--package tflm: {graph.name} keeps state; use --package cmake")
    library = compile_library(
        with_hop(graph, hop),
        name=name,
        target=target,
        optimize=optimize,
        mic=microphone,
        streamed=package != "tflm",
    )
    network, metadata = library.network, library.metadata
    if hop and not (metadata or board):
        raise InputError(f"--hop: {graph.name} has no feature settings, and so no windows")

    interpreted, npu_cost = None, None
    if npu:
        interpreted, npu_cost = compile_for_npu(graph, npu)
    elif package == "tflm":
        interpreted = device_graph(graph)
    arena, chip_arenas = arena_sizes(interpreted) if interpreted else (network.arena_size, {})
    pcm = None if recording is None else _read_words(recording, library)
    files |= (
        PACKAGES[package].write(Contents(library, board, pcm, interpreted))
        if package
        else library.files
    )
    fit = _fit(library, board, hop, optimize) if board and not interpreted else None
    place_files(Path(out), files, name=name, force=force)
    return {
        "model": str(model),
        "out": str(out),
        "name": name,
        "target": target,
        "optimize": optimize,
        "package": package,
        "files": sorted(files),
        "input_size": network.input.size,
        "output_size": network.output.size,
        "arena_bytes": arena,
        "state_bytes": network.state_size,
        "streaming": network.streaming,
        "chip_arena_bytes": chip_arenas,
        "events": describe_rule(metadata) if metadata and metadata.is_detector else None,
        "labels": list(metadata.labels) if metadata else None,
        "sample_rate": library.audio.features.sample_rate if library.audio else None,
        "mic": microphone.model_dump() | {"rate": mic_rate(library)} if library.audio else None,
        "fit": fit,
        "npu": npu_cost,
    }


def _require_sensible(
    name: str,
    package: str | None,
    board: str | None,
    npu: str | None,
    recording: str | Path | None,
    per_tensor_dense: bool,
) -> None:
    if name.lower() in _TAKEN_NAMES:
        raise InputError(f"--name: {name}.h would hide another header; choose another name")
    if package not in (None, *PACKAGES):
        raise InputError(f"--package: expected one of {', '.join(PACKAGES)}, got {package!r}")
    if recording is not None and package not in ("cmake", "tflm"):
        raise InputError("--recording is for the example of --package cmake or tflm")
    if (per_tensor_dense or npu) and package != "tflm":
        raise InputError(f"{'--npu' if npu else '--per-tensor-dense'} is for --package tflm")
    if npu and board:
        raise InputError(f"--board {board} has no NPU; give only one of --board and --npu")


def _board_for(package: str | None, target: str | None, board: str | None) -> str | None:
    """`board`, or else the first of the package's own that has this target."""
    own = PACKAGES[package].boards if package else ()
    if board and own and board not in own:
        raise InputError(f"--package {package} is for --board {' or '.join(own)}")
    return board or next((each for each in own if target in (None, BOARDS[each].target)), None)


def _microphone_for(package: str | None, mic: Microphone, graph: Graph) -> Microphone:
    """`mic` over the package's defaults, if its example can deliver such words."""
    metadata = find_metadata(graph)
    if not (package and metadata and metadata.features.source == "audio"):
        return mic
    mic = Microphone.given({**PACKAGES[package].mic, **mic.model_dump(exclude_unset=True)})
    for setting, values in PACKAGES[package].words.items():
        if getattr(mic, setting) not in values:
            allowed = " or ".join(f"{setting}={value}" for value in values)
            raise InputError(f"--mic: the example of --package {package} needs {allowed}")
    return mic


def _fit(library: Library, board: str, hop: float | None, optimize: str) -> Fit | None:
    if not importlib.util.find_spec("unicorn"):
        _log.warning("Whether it fits the board is not checked: that needs the full install.")
        return None
    from tinyasc.firmware.footprint import benchmark_target

    return benchmark_target(
        library.graph, board=board, hop=hop, mic=library.mic, optimize=optimize
    )["fit"]


def _read_words(path: str | Path, library: Library) -> np.ndarray:
    """The start of an audio file as the words (n,) that the library's microphone would give."""
    from tinyasc.audio.recordings import read_words

    if not (library.audio and (rate := mic_rate(library))):
        raise InputError(f"--recording: {library.graph.name} has no settings for audio features")
    mic = library.mic
    a_second = rate * mic.channels
    longest = max(1, _MOST_RECORDED_BYTES // (2 if mic.bits == 16 else 4) // a_second)
    words = read_words(path, mic, library.audio.features.sample_rate, end=longest + 1)
    if len(words) > longest * a_second:
        _log.warning("The example plays the first %d s of %s.", longest, path)
    return words[: longest * a_second]
