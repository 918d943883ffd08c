"""A library wrapped for a build system. Each package maps paths to their content."""

import io
import logging
import re
import zipfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from tinyasc.compiler.ctext import render
from tinyasc.compiler.library import Library
from tinyasc.firmware import TEMPLATES
from tinyasc.firmware.qemu import machine_for
from tinyasc.firmware.selftest import selftest_files, sweep
from tinyasc.firmware.tflm import resolver_methods
from tinyasc.firmware.tflm_arena import arena_sizes
from tinyasc.tflite.graph import Graph

_ARDUINO_RATE = 16000
_NPU_TOLERANCE = 3  # int8 steps, by which the interpreters differ among themselves

_log = logging.getLogger(__name__)

type Files = Mapping[str, str | bytes]


@dataclass(frozen=True)
class Contents:
    """What goes into a package."""

    library: Library
    board: str | None = None
    recording: np.ndarray | None = None  # the microphone's words, for the example to play
    interpreted: Graph | None = None  # the model that TFLite Micro is to run

    def render(self, folder: str, paths: Iterable[str], **values: object) -> dict[str, str]:
        """The templates of these `paths` in `folder`, filled in, by path."""
        features = self.library.audio and self.library.audio.features
        values |= {"audio": self.library.audio, "features": features, "board": self.board}
        values |= {"network": self.library.network, "tflm": bool(self.interpreted)}
        values |= {"mic": self.library.mic, "mic_rate": mic_rate(self.library)}
        name = self.library.name
        return {p: render(TEMPLATES, f"{folder}/{p}", name=name, **values) for p in paths}


def _cmake(contents: Contents) -> Files:
    """A CMake project that boots in QEMU; also a module for Zephyr, ESP-IDF and PlatformIO."""
    library = contents.library
    machine = machine_for(library.network.target)
    example, board = ["main.c"], list(machine.files)
    recording = contents.recording
    if library.audio:
        example += ["microphone.h", "microphone.c", "recording.c"]
        board += ["microphone.c"]
        recording = _sweep_words(library) if recording is None else recording
    return (
        _module(contents, machine=machine)
        | contents.render("cmake", ["README.md", "zephyr/module.yml"], machine=machine)
        | _under("example", contents.render("example", example, recording=recording))
        | _under("qemu", contents.render(f"qemu/{machine.family}", board, machine=machine))
    )


def _tflm(contents: Contents) -> Files:
    """As `_cmake`, with TFLite Micro behind the same calls."""
    return {
        **_cmake(contents),
        **contents.render("tflm", ["idf_component.yml", "zephyr/tflm.conf"]),
    }


def _arduino(contents: Contents) -> Files:
    """One zip file, for the IDE's "Add .ZIP Library"."""
    library, name = contents.library, contents.library.name
    if (rate := mic_rate(library)) and rate != _ARDUINO_RATE:
        _log.warning(
            "The library needs %d Hz audio, so the Microphone sketch will refuse to build for a "
            "common board. Train with --sample-rate %d.",
            rate,
            _ARDUINO_RATE,
        )
    sketches = ("SelfTest", "Microphone") if library.audio else ("SelfTest",)
    paths = ["library.properties", *(f"examples/{sketch}/{sketch}.ino" for sketch in sketches)]
    sources = _sources(contents) | _named(name, contents.render("arduino", ["classifier.h"]))
    files = contents.render("arduino", paths) | contents.render("platformio", ["library.json"])
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in _under(name, files | _under("src", sources)).items():
            entry = zipfile.ZipInfo(path)  # undated, so that builds repeat
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, text, zipfile.ZIP_DEFLATED)
    return {f"{name}.zip": content.getvalue()}


def _pico_sdk(contents: Contents) -> Files:
    return _sdk_project(contents, "pico-sdk", f"{contents.library.name}_classifier")


def _esp_idf(contents: Contents) -> Files:
    component = f"components/{contents.library.name}_classifier"
    return _sdk_project(contents, "esp-idf", component, "main/CMakeLists.txt", "sdkconfig.defaults")


@dataclass(frozen=True)
class Package:
    """`boards` are the only ones that it suits, the default first. `mic` is its example's
    microphone by default, and `words` maps fields of that to the values that it can deliver."""

    write: Callable[[Contents], Files]
    boards: tuple[str, ...] = ()
    mic: Mapping[str, object] = field(default_factory=dict)
    words: Mapping[str, tuple[object, ...]] = field(default_factory=dict)


# The gain keeps two more of the microphone's 24 bits, and clips only at about 108 dB SPL.
_I2S = {"bits": 32, "channel": "left", "gain": 12, "dc": True}
_I2S_WORDS = {"bits": (32,), "channel": ("left", "right")}
PACKAGES = {
    "cmake": Package(_cmake),
    "arduino": Package(_arduino, words={"bits": (16,)}),
    "pico-sdk": Package(_pico_sdk, ("pico", "pico2"), _I2S, _I2S_WORDS),
    "esp-idf": Package(_esp_idf, ("esp32-c3",), _I2S, _I2S_WORDS),
    "tflm": Package(_tflm),
}


def mic_rate(library: Library) -> int | None:
    """Hz of the words that the library takes, or None without a front end."""
    return (library.mic.rate or library.audio.features.sample_rate) if library.audio else None


def _sweep_words(library: Library) -> np.ndarray:
    """The self-test's sound as words of the microphone. At a higher rate, its samples repeat."""
    assert library.audio
    mic, features = library.mic, library.audio.features
    pcm = sweep(features).astype(np.int32) << (mic.bits - 16)
    pcm = pcm[
        np.arange(0, len(pcm), features.sample_rate / (mic.rate or features.sample_rate)).astype(
            int
        )
    ]
    return pcm if mic.channel == "mono" else pcm.repeat(2)


def _sdk_project(contents: Contents, sdk: str, library_folder: str, *more: str) -> Files:
    """The CMake package's example, on a board with an I2S microphone."""
    example = ["main.c", "microphone.h"] if contents.library.audio else ["main.c"]
    return (
        contents.render(sdk, ["CMakeLists.txt", "README.md", "main/board.c", *more])
        | _under("main", contents.render("example", example))
        | _under(library_folder, _module(contents, machine=None))
    )


def _module(contents: Contents, **values: object) -> dict[str, str]:
    """The library and its self-test under src/, with the files that tell build systems of them."""
    sources = _sources(contents)
    compiled = [path for path in sources if not path.endswith(".h")]
    files = contents.render("cmake", ["CMakeLists.txt"], sources=compiled, **values)
    if not contents.interpreted:
        files |= contents.render("platformio", ["library.json"])
    return files | _under("src", sources)


def _sources(contents: Contents) -> dict[str, str]:
    library, graph, name = contents.library, contents.interpreted, contents.library.name
    if graph is None:
        return library.files | selftest_files(library)
    common, chips = arena_sizes(graph)
    methods = resolver_methods(graph)
    files = contents.render(
        "tflm",
        ["tflm.h", "tflm.cc", "model.cc", "arena.h"],
        model=np.frombuffer(graph.content, np.uint8),
        methods=methods,
        logits_output=len(graph.outputs) - 1,
        common=common,
        chips=chips,
    )
    arena_line = rf"#define {name.upper()}_ARENA_SIZE .*\n"
    header = {f"{name}.h": re.sub(arena_line, files.pop("arena.h"), library.files[f"{name}.h"])}
    selftest = selftest_files(library, tolerance=_NPU_TOLERANCE if "AddEthosU" in methods else 0)
    return _named(name, files) | header | library.front_end | selftest


def _under(folder: str, files: Mapping[str, str]) -> dict[str, str]:
    return {f"{folder}/{path}": text for path, text in files.items()}


def _named(name: str, files: Mapping[str, str]) -> dict[str, str]:
    return {f"{name}_{path}": text for path, text in files.items()}
