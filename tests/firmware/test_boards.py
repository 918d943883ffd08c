import re
import sys
from pathlib import Path

import pytest

import tinyasc
from tests.graphs import Net
from tinyasc.firmware.boards import BOARDS
from tinyasc.firmware.footprint import benchmark_target


@pytest.mark.parametrize("board", BOARDS)
def test_a_board_gives_its_core_clock_and_flash(small_model, board):
    result = tinyasc.benchmark(small_model(), board=board)
    assert (result["target"], result["clock_mhz"]) == (
        BOARDS[board].target,
        BOARDS[board].clock_mhz,
    )
    assert 0 < result["stall_cycles"] < result["cycles"]
    fit = result["fit"]
    assert (fit["fits"], fit["lacks"], fit["hop_seconds"]) == (True, [], pytest.approx(0.45))
    assert fit["ram_bytes"] == result["two_tasks_ram_bytes"]
    assert fit["flash_bytes"] == result["total_flash_bytes"]


def test_the_shortest_hop_is_the_first_that_fits(cli, small_model):
    command = ["benchmark", small_model(), "--board", "Nano 33 BLE Sense"]
    cost = cli(*command, "--json").json
    per_second = cost["front_end"]["cycles_per_second"] + cost["cycles"] / 0.125
    slow = [*command, "--clock", per_second / 1e6]
    assert "keeps up from --hop 0.15\n" in cli(*slow).out
    assert cli(*slow, "--hop", 0.15).status == 0
    late = cli(*slow, "--hop", 0.1)
    assert (late.status, "Does not fit" in late.out, "too little time" in late.err) == (
        1,
        True,
        True,
    )
    assert "keeps up" not in cli(*command, "--clock", 0.01).out  # not even the front end does


def test_a_microphones_conversion_is_counted(small_model):
    plain, resampled = (
        tinyasc.benchmark(small_model(), target="cortex-m4", mic=mic)["front_end"]
        for mic in (None, "rate=48000,bits=32,channel=left")
    )
    assert resampled["cycles_per_second"] > plain["cycles_per_second"] + 10 * 48000


def test_a_file_without_features_runs_once_a_hop_and_can_lack_ram():
    net = Net((1, 320, 320, 1))
    result = benchmark_target(
        net.graph(net.pool(net.input, "MAX", (1, 1), stride=(40, 40))), board="stm32l476", hop=0.25
    )
    assert result["cycles_per_second"] == 4 * result["cycles"]
    assert result["fit"]["lacks"] == ["RAM"]


def test_compile_builds_for_the_board_and_the_hop(cli, small_model, tmp_path):
    options = [small_model(), "--board", "pico", "--hop", 0.1, "--json"]
    result = cli("compile", "-o", tmp_path, *options).json
    assert result["target"] == "cortex-m0plus"
    assert result["fit"] == cli("benchmark", *options).json["fit"]
    assert re.search(r"NET_DEFAULT_HOP 2\b", (tmp_path / "net.h").read_text())


@pytest.mark.parametrize("verb", ["benchmark", "compile"])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--board uno", "nano33ble"),
        ("--board pico --target cortex-m4", "cortex-m0plus"),
        ("--board pico --hop 0.001", "shorter than"),
        ("--board pico --hop nan", "--hop"),
        ("--board pico --hop 1e9", "--hop"),
        ("--board pico --npu ethos-u55-128", "--npu"),
        ("--npu ethos-u55", "ethos-u55-128"),
    ],
)
def test_bad_options_are_named(cli, small_model, tmp_path, verb, options, cause):
    out = ["-o", tmp_path / "out"] if verb == "compile" else []
    outcome = cli(verb, small_model(), *out, *options.split())
    assert (outcome.status, cause in outcome.err) == (2, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("npu", ["ethos-u55-128", "ethos-u65-256", "ethos-u85-256"])
def test_the_bundled_model_runs_wholly_on_an_npu(npu):
    pytest.importorskip("ethosu", reason="needs the npu extra")
    model = Path(tinyasc.__file__).parent / "pretrained/esc10.tflite"
    result = tinyasc.benchmark(model, npu=npu)
    assert result["cpu_operators"] == []
    macs_a_cycle = int(npu.rpartition("-")[2])
    assert tinyasc.check(model)["macs"] / macs_a_cycle < result["cycles"] < 500_000
    assert result["milliseconds"] == pytest.approx(result["cycles"] / 500e3)


def test_operators_that_the_npu_lacks_are_named(cli, tmp_path):
    pytest.importorskip("ethosu", reason="needs the npu extra")
    net = Net((1, 40, 40, 2))
    (tmp_path / "m.tflite").write_bytes(
        net.content(net.depthwise(net.conv(net.input, 4), stride=(5, 5)))
    )
    assert (
        "not counted: DEPTHWISE_CONV_2D"
        in cli("benchmark", tmp_path / "m.tflite", "--npu", "ethos-u55-32").out
    )


def test_without_vela_the_extra_is_named(cli, small_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "ethosu", None)
    assert "tinyasc[npu]" in cli("benchmark", small_model(), "--npu", "ethos-u55-128").err
