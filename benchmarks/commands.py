"""Every command and API function, on a small and a large input.

    python benchmarks/commands.py [--files 1000] [--minutes 20] [--sizes small large]

A command is a new process, so its time includes start-up. A function is called in this process,
after a warm-up; `sweep` and `cross_validate` start a process of their own even then. Each is timed
once. Training lasts one epoch on one-second files of noise, whose features are in the cache;
`cross-validate` makes two folds, and `sweep` costs one network.
"""

import argparse
import io
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from features import RATE, write_files

import tinyasc

LABEL = "Lastname_Institute_task1_1"
DATA, LONG = "../data", "../long.wav"


@dataclass(frozen=True)
class Case:
    """`command` and `call` do the same, each in its own folder. `cold` is for an empty cache."""

    name: str
    command: str | None
    call: Callable[[], object] | None
    cold: bool = False


WITHOUT_INPUT = [
    Case("--help", "--help", None),
    Case("data list", "data list", tinyasc.list_datasets),
    Case("data download", "data download demo", lambda: tinyasc.download("demo"), cold=True),
]


def cases(network):
    """In an order in which each finds the files that it needs."""
    model, short = "model.tflite", {"model": network, "epochs": 1}
    training = f"--data {DATA} --model {network} --epochs 1"
    return [
        Case("data check", f"data check {DATA}", lambda: tinyasc.check_data(DATA), cold=True),
        Case("features", f"features {DATA}", lambda: tinyasc.features(DATA), cold=True),
        Case("train", f"train {training}", lambda: tinyasc.train(DATA, **short)),
        Case("export", f"export -o {model}", lambda: tinyasc.export(output=model)),
        Case("report", "report", tinyasc.report),
        Case("check", f"check {model}", lambda: tinyasc.check(model)),
        Case("evaluate", f"evaluate {model} --data {DATA}", lambda: tinyasc.evaluate(model, DATA)),
        Case("predict", f"predict {DATA} -m {model}", lambda: tinyasc.predict(DATA, model=model)),
        Case(
            "predict --timeline",
            f"predict {LONG} -m {model} --timeline",
            lambda: tinyasc.predict(LONG, model=model, timeline=True),
        ),
        Case("predict -", f"predict - -m {model}", lambda: list(tinyasc.listen(model=model))),
        Case(
            "benchmark", f"benchmark {model} --runs 10", lambda: tinyasc.benchmark(model, runs=10)
        ),
        Case(
            "benchmark --target",
            f"benchmark {model} --target cortex-m4",
            lambda: tinyasc.benchmark(model, target="cortex-m4"),
        ),
        Case("compile", f"compile {model} -o c", lambda: tinyasc.compile(model, "c")),
        Case(
            "submit",
            f"submit {model} {DATA} --label {LABEL}",
            lambda: tinyasc.submit(model, DATA, label=LABEL),
        ),
        Case(
            "cross-validate",
            f"cross-validate {training} --folds 2",
            lambda: tinyasc.cross_validate(DATA, folds=2, **short),
        ),
        Case("sweep", "sweep ../sweep.toml", lambda: tinyasc.sweep("../sweep.toml")),
        Case("spectrogram", None, lambda: tinyasc.spectrogram(LONG)),
        Case("pool", None, lambda: tinyasc.pool(np.load("../frames.npy"), "avgmax:0.5")),
    ]


def write_inputs(folder, files, seconds, network):
    write_files(folder / "data", files)
    noise = np.random.default_rng(0).integers(-2000, 2000, round(seconds * RATE), np.int16)
    soundfile.write(folder / "long.wav", noise, RATE)
    np.save(folder / "frames.npy", tinyasc.spectrogram(folder / "long.wav"))
    (folder / "sweep.toml").write_text(f'data = "data"\nmodel = "{network}"\ncosts_only = true\n')
    tinyasc.features(folder / "data", model=network)


def run_command(case, audio):
    command = [sys.executable, "-m", "tinyasc", *case.command.split()]
    done = subprocess.run(command, stdin=audio, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"tinyasc {case.command}: {done.stderr}")


def run_function(case, audio):
    sys.stdin = io.TextIOWrapper(audio)
    result = case.call()
    if isinstance(result, dict) and (result.get("failed") or result.get("errors")):
        raise SystemExit(f"{case.name} failed in part")


def seconds_for(case, run, folder, cache):
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as empty, chdir(folder), Path(LONG).open("rb") as audio:
        os.environ["TINYASC_CACHE"] = empty if case.cold else str(cache)
        start = time.perf_counter()
        run(case, audio)
        seconds = time.perf_counter() - start
    os.environ["TINYASC_CACHE"] = str(cache)
    return seconds


def warm_up(folder):
    """Imports, TensorFlow's first graphs and the C compiler's own libraries."""
    for name in tinyasc.__all__:
        getattr(tinyasc, name)
    write_files(folder / "data", 50)
    with chdir(folder):
        tinyasc.train("data", filters=4, epochs=1)
        tinyasc.benchmark(tinyasc.export()["model"], target="cortex-m4")


def print_table(times, sizes):
    columns = [(size, side) for size in sizes for side in ("command", "function")]
    print(f"\n| Seconds | {' | '.join(f'{size} {side}'.capitalize() for size, side in columns)} |")
    print("|---" + "|--:" * len(columns) + "|")
    for name, row in times.items():
        cells = (f"{row[column]:.2f}" if column in row else "" for column in columns)
        print(f"| `{name}` | {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--files", type=int, default=1000, help="of the large input")
    parser.add_argument("--minutes", type=float, default=20, help="of its long recording")
    parser.add_argument(
        "--sizes", nargs="+", choices=("small", "large"), default=["small", "large"]
    )
    options = parser.parse_args()
    inputs = {
        "small": (50, 6, "ascnet-s"),
        "large": (options.files, options.minutes * 60, "ascnet-m"),
    }
    logging.getLogger("tinyasc").setLevel(logging.ERROR)
    times = {}
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        os.environ["TINYASC_CACHE"] = str(cache := root / "cache")
        warm_up(root / "warm-up")
        for size in options.sizes:
            files, seconds, network = inputs[size]
            print(
                f"{size}: {files:,} files, a recording of {seconds:,.0f} s, {network}", flush=True
            )
            write_inputs(root / size, files, seconds, network)
            for case in (WITHOUT_INPUT if size == "small" else []) + cases(network):
                row = times.setdefault(case.name, {})
                if case.command:
                    row[size, "command"] = seconds_for(
                        case, run_command, root / size / "cli", cache
                    )
                if case.call:
                    row[size, "function"] = seconds_for(
                        case, run_function, root / size / "api", cache
                    )
    print_table(times, options.sizes)


if __name__ == "__main__":
    main()
