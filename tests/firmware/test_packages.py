import re
import subprocess
import zipfile
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
import soundfile
import yaml

import tinyasc
from tests.tones import detector, tone, write, write_model
from tinyasc.firmware.tflm import device_graph, with_per_tensor_dense
from tinyasc.firmware.tflm_arena import arena_sizes
from tinyasc.tflite.metadata import read_metadata
from tinyasc.tflite.reader import parse_graph, read_graph

MOCKS = Path(__file__).parent / "mocks"
STRICT = "-Wall -Wextra -Werror"


def c_array(path, name, dtype):
    numbers = re.search(rf"{name}\[\w+\] = {{(.*?)}}", path.read_text(), re.DOTALL)[1]
    return np.array(numbers.split(","), int).astype(dtype)


def test_firmware_in_qemu_classifies_a_recording_as_python_does(run, shared, small_model, tmp_path):
    model, bark = small_model(), shared / "data/esc10/001 - Dog bark/5-203128-A.ogg"
    tinyasc.compile(model, tmp_path, package="cmake", recording=bark)
    build = tmp_path / "build"
    toolchain, tools = tmp_path / "qemu/toolchain.cmake", ["arm-none-eabi-gcc", "qemu-system-arm"]
    run("cmake", "-S", tmp_path, "-B", build, "--toolchain", toolchain, needs=tools)
    printed = run("cmake", "--build", build, "--target", "run")
    assert "warning" not in printed
    assert "self-test: passed\n" in printed
    assert "lost samples: 0\n" in printed
    assert len(re.findall(r"\d ms  ", printed)) == 12
    label, percent = re.search(r"clip:  (.*) (\d+)%", printed).groups()
    (python,) = tinyasc.predict([bark], model=model, runtime="compiled")["results"]
    assert label == python["label"]
    assert int(percent) / 100 == pytest.approx(python["probabilities"][label], abs=0.02)

    run("cmake", build, "-DMICROPHONE_RATE=48000")
    assert "needs audio at 16000 Hz" in run("cmake", "--build", build, fails=True)


def test_a_users_project_links_the_package_and_the_self_test_can_fail(run, small_model, tmp_path):
    tinyasc.compile(small_model({"source": "arrays"}), tmp_path / "net", package="cmake")
    (tmp_path / "CMakeLists.txt").write_text("""cmake_minimum_required(VERSION 3.20)
project(firmware C)
add_subdirectory(net)
add_executable(example net/example/main.c)
target_link_libraries(example net::net)
""")
    build = tmp_path / "build"
    run("cmake", "-S", tmp_path, "-B", build, f"-DCMAKE_C_FLAGS={STRICT}")
    run("cmake", "--build", build)
    assert "self-test: passed" in run(build / "example")
    known = tmp_path / "net/src/net_selftest.c"
    known.write_text(re.sub(r"(known_logits.*\n +-?\d+)", r"\1 ^ 1", known.read_text(), count=1))
    run("cmake", "--build", build)
    assert "the logits differ" in run(build / "example", fails=True)


def build_sketch(run, model, folder, sketch, *, text=None, fails=False):
    """Have Arduino's builder make `folder`/build/sketch.elf of an example, or of `text`."""
    tinyasc.compile(model, folder, package="arduino")
    zipfile.ZipFile(folder / "net.zip").extractall(folder / "libraries")
    (folder / "build").mkdir()
    source = folder / f"libraries/net/examples/{sketch}/{sketch}.ino"
    source.write_text(text or source.read_text())
    return run(
        "arduino-builder",
        *("-hardware", "/usr/share/arduino-builder", "-hardware", MOCKS / "boards"),
        *("-tools", "/usr/share/arduino-builder", "-fqbn", "mock:host:pc"),
        *("-libraries", folder / "libraries", "-build-path", folder / "build"),
        source,
        fails=fails,
        needs=["gcc", "g++"],
    )


def test_the_header_that_the_ide_inserts_brings_in_ours_and_not_the_cores(
    run, small_model, tmp_path
):
    sketch = """#include <net_classifier.h>
#include "net.h"
void setup() { Serial.print(net_labels[1]); }
void loop() {}
"""
    build_sketch(run, small_model(), tmp_path, "SelfTest", text=sketch)
    assert run(tmp_path / "build/sketch.elf").startswith('say "1"')
    properties = (tmp_path / "libraries/net/library.properties").read_text()
    assert "\nincludes=net_classifier.h\n" in properties
    assert "\nurl=https://" in properties


def test_the_arduino_self_test_passes(run, small_model, tmp_path):
    build_sketch(run, small_model(), tmp_path, "SelfTest")
    assert run(tmp_path / "build/sketch.elf") == "self-test: passed\n"


def test_the_microphone_sketch_smooths_as_predict_does(run, small_model, tmp_path):
    model = small_model()
    build_sketch(run, model, tmp_path, "Microphone")
    noise = np.random.default_rng(0).normal(0, 20, 30_000)  # silent if 10 dB lower
    pcm = np.concatenate([noise, np.zeros(20_000)]).astype(np.int16)
    sketch = tmp_path / "build/sketch.elf"
    lines = subprocess.check_output(sketch, input=pcm.tobytes(), timeout=60).decode()
    soundfile.write(tmp_path / "sound.wav", pcm, 16000)
    python = tinyasc.predict(tmp_path / "sound.wav", model=model, runtime="compiled", timeline=True)
    printed = (re.sub(r"( \d+%  )?( \[.*\])?$", "", line) for line in lines.splitlines())
    names = {"unsure": "(unsure)", "silent": "(silence)"}
    segments = [part["label"] or names[part["status"]] for part in python["results"][0]["segments"]]
    assert [label for label, _ in groupby(printed)] == segments
    assert segments[1:] and segments[-1] == "(silence)"


def test_a_detectors_examples_print_each_of_pythons_events_once(run, tmp_path):
    model = write_model(tmp_path / "tones.tflite", **detector(pause=0.3))
    pieces = tone("low", seconds=2), tone(), tone("low"), tone("high", seconds=2)
    sound = write(tmp_path / "sound.wav", *pieces)
    python = tinyasc.Classifier(model, runtime="compiled").predict(sound, timeline=True)
    events = [(str(round(1000 * event["start"])), event["label"]) for event in python["segments"]]
    assert [label for _, label in events] == ["low", "low", "high"]

    tinyasc.compile(model, folder := tmp_path / "cmake", package="cmake", recording=sound)
    sources = [*folder.glob("src/*.c"), *folder.glob("example/*.c")]
    run("cc", *STRICT.split(), f"-I{folder}/src", *sources, "-o", folder / "main")
    assert re.findall(r"(\d+) ms  (\w+)", run(folder / "main")) == events

    build_sketch(run, model, folder := tmp_path / "arduino", "Microphone")
    pcm = soundfile.read(sound, dtype="int16")[0].tobytes()
    printed = subprocess.check_output(folder / "build/sketch.elf", input=pcm, timeout=60).decode()
    assert re.findall(r"(\w+) \d+%", printed) == [label for _, label in events]


def test_the_microphone_sketch_refuses_another_rate(run, small_model, tmp_path, caplog):
    model = small_model({"sample_rate": 22050})
    assert "needs audio at 22050 Hz" in build_sketch(run, model, tmp_path, "Microphone", fails=True)
    assert "--sample-rate 16000" in caplog.text


@pytest.mark.parametrize(("npu", "operators"), [(None, 4), ("ethos-u55-128", 1)])
def test_the_tflm_example_runs_on_a_mock_interpreter(run, small_model, tmp_path, npu, operators):
    if npu:
        pytest.importorskip("ethosu", reason="needs the npu extra")
    model, engine, build = small_model(), tmp_path / "engine", tmp_path / "build"
    tinyasc.compile(model, tmp_path, package="tflm", npu=npu)
    tinyasc.compile(model, engine, name="engine", target="portable")
    run("cc", "-c", engine / "engine.c", "-o", engine / "engine.o")
    copy = [f"-DTFLM_LIBRARY={engine}/engine.o", f"-DTFLM_INCLUDE_DIRS={MOCKS};{engine}"]
    run("cmake", "-S", tmp_path, "-B", build, *copy, f"-DCMAKE_CXX_FLAGS={STRICT}", needs=["g++"])
    assert "self-test: passed" in run("cmake", "--build", build, "--target", "run")
    assert f"MicroMutableOpResolver<{operators}>" in (tmp_path / "src/net_tflm.h").read_text()


@pytest.mark.parametrize("model", ["convsep48_int8", "dcase2022_baseline", "mlperf_kws"])
def test_tflite_micro_gives_the_known_output_in_the_stated_arena(shared, tmp_path, model):
    runtime = pytest.importorskip("tflite_micro").runtime
    result = tinyasc.compile(
        shared / f"models/{model}.tflite", tmp_path, package="tflm", per_tensor_dense=True
    )
    arena = result["arena_bytes"]
    assert f"NET_ARENA_SIZE {arena} " in (tmp_path / "src/net.h").read_text()
    content = c_array(tmp_path / "src/net_model.cc", "net_model", np.uint8).tobytes()
    graph, known = parse_graph(content, model), tmp_path / "src/net_selftest.c"
    interpreter = runtime.Interpreter.from_bytes(content, arena_size=arena - 16)
    interpreter.set_input(c_array(known, "known_input", np.int8).reshape(graph.inputs[0].shape), 0)
    interpreter.invoke()
    for index, name in enumerate(("known_output", "known_logits")):
        assert interpreter.get_output(index).ravel().tolist() == c_array(known, name, int).tolist()


@pytest.mark.parametrize(
    ("model", "used"),  # by TFLite Micro with CMSIS-NN on a Cortex-M4
    [("convsep48_int8", 318_836), ("dcase2022_baseline", 70_496), ("mlperf_kws", 22_820)],
)
def test_the_arena_holds_cmsis_nn_and_wastes_little(shared, model, used):
    graph = device_graph(read_graph(shared / f"models/{model}.tflite"))
    assert used < arena_sizes(graph)[0] < used + 20_000


def test_the_arena_grows_for_esp_nn_only_where_it_is_used(run, shared, tmp_path):
    def arena(*options):
        (tmp_path / "sdkconfig.h").write_text("".join(f"#define CONFIG_{o} 1\n" for o in options))
        platform = ["-DESP_PLATFORM", f"-I{tmp_path}"] if options else []
        macros = run("cc", "-E", "-dM", *platform, tmp_path / "src/net.h")
        return int(re.search(r"define NET_ARENA_SIZE (\d+)", macros)[1])

    result = tinyasc.compile(shared / "models/dcase2022_baseline.tflite", tmp_path, package="tflm")
    assert 174_400 + 6000 < arena("IDF_TARGET_ESP32S3") < 190_000  # its buffers, and bookkeeping
    assert arena("IDF_TARGET_ESP32S3") == result["chip_arena_bytes"]["ESP32-S3"]
    others = {arena(), arena("IDF_TARGET_ESP32C3"), arena("IDF_TARGET_ESP32S3", "NN_ANSI_C")}
    assert others == {result["arena_bytes"]}


def test_the_tflm_package_tells_esp_idf_and_zephyr_what_it_needs(run, small_model, tmp_path):
    tinyasc.compile(small_model(), tmp_path, package="tflm")
    manifest = yaml.safe_load((tmp_path / "idf_component.yml").read_text())
    assert list(manifest["dependencies"]) == ["espressif/esp-tflite-micro"]
    options = dict(
        re.findall(r"(?m)^CONFIG_(\w+)=(.*)", (tmp_path / "zephyr/tflm.conf").read_text())
    )
    assert int(options.pop("MAIN_STACK_SIZE")) >= 2048
    assert options == dict.fromkeys(["CPP", "STD_CPP17", "TENSORFLOW_LITE_MICRO"], "y")
    zephyr = ["cmake", f"-DMODULE={tmp_path}", "-P", MOCKS / "zephyr.cmake"]
    assert "zephyr/tflm.conf" in run(*zephyr, fails=True)
    assert "src/net_tflm.cc" in run("cmake", "-DCONFIG_TENSORFLOW_LITE_MICRO=y", *zephyr[1:])


def test_per_tensor_dense_layers_keep_their_values(shared):
    def dense_constants(graph):
        return next(op for op in graph.operators if op.name == "FULLY_CONNECTED").inputs[1:]

    graph = read_graph(shared / "models/convsep48_int8.tflite")
    rewritten = dense_constants(with_per_tensor_dense(graph))
    for old, new in zip(dense_constants(graph), rewritten, strict=True):
        assert (len(old.quantization.scales), len(new.quantization.scales)) == (10, 1)
        step = new.quantization.scale
        assert np.abs(old.data.T * old.quantization.scales - new.data.T * step).max() <= step / 2


def test_the_per_tensor_model_can_be_evaluated(small_model, tmp_path):
    tinyasc.compile(small_model(), tmp_path, package="tflm", per_tensor_dense=True)
    assert len(read_metadata(read_graph(tmp_path / "net_per_tensor.tflite")).labels) == 12


def test_the_npu_package_holds_velas_model_with_its_memory_plan(shared, tmp_path):
    pytest.importorskip("ethosu", reason="needs the npu extra")
    model = shared / "models/mlperf_kws.tflite"
    result = tinyasc.compile(model, tmp_path, npu="ethos-u55-128")
    graph = parse_graph(c_array(tmp_path / "src/net_model.cc", "net_model", np.uint8).tobytes(), "")
    assert [operator.name for operator in graph.operators] == ["ethos-u"]
    assert "OfflineMemoryAllocation" in graph.metadata
    wanted = device_graph(read_graph(model)).outputs
    assert [t.quantization for t in graph.outputs] == [t.quantization for t in wanted]
    assert 2000 < result["arena_bytes"] - result["npu"]["ram_bytes"] < 5000


def test_tflite_micro_lacks_gelu(cli, shared, tmp_path):
    model = shared / "models/convmixer48_stock.tflite"
    assert "GELU" in cli("compile", model, "-o", tmp_path, "--package", "tflm").err
