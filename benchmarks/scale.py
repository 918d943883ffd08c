"""Time and memory at the size of TAU 2022: a tenth of its 169,300 listed clips, then all.

    python benchmarks/scale.py LISTS.zip [--shares 0.1 1] [--model ascnet-s]

LISTS.zip is the data set's `.meta.zip`. The audio is a stand-in: every file is a full second of
24-bit WAV that starts with its own noise and goes on as a hole in the file, so no two are alike
and all of them take 0.7 GB of disk. Each is decoded and transformed whole. The cache takes 2.2 GB.

Memory is the peak of the anonymous memory of a command and its workers, sampled ten times a
second, which leaves out the mapped cache. Linux only.
"""

import argparse
import io
import os
import sys
import tempfile
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import soundfile

RATE = 44100
NOISE_SAMPLES = 1300  # with the header, within one block of the disk
UNTIL_FIRST_BATCH = """
import os
from tinyasc.cli.main import main
from tinyasc.training import loop as fitting

epoch = fitting._epoch

def one_step(step, *arguments):
    epoch(lambda *batch: (step(*batch).numpy(), os._exit(0)), *arguments)

fitting._epoch = one_step
main()
"""


def write_stand_in(lists, folder, share):
    """The official lists thinned to `share`, and a file for every row. Returns their number."""
    names = []
    (folder / "evaluation_setup").mkdir(parents=True)
    with zipfile.ZipFile(lists) as archive:
        for name in ("fold1_train.csv", "fold1_evaluate.csv"):
            member = next(each for each in archive.namelist() if each.endswith(name))
            header, *rows = archive.read(member).decode().splitlines()
            rows = rows[:: round(1 / share)]
            (folder / "evaluation_setup" / name).write_text("\n".join([header, *rows]))
            names += [row.split("\t")[0] for row in rows]
    silence = io.BytesIO()
    soundfile.write(silence, np.zeros(RATE), RATE, "PCM_24", format="WAV")
    header, random = silence.getvalue()[: -3 * RATE], np.random.default_rng(0)
    (folder / "audio").mkdir()
    for name in names:
        with (folder / name).open("wb") as file:
            file.write(header + random.bytes(3 * NOISE_SAMPLES))
            file.truncate(len(header) + 3 * RATE)
    return len(names)


def anonymous_bytes(process):
    total = 0
    with suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            memory = each.memory_info()
            total += memory.rss - memory.shared
    return total


def measure(arguments, folder):
    """Seconds and peak bytes of `python ARGUMENTS`."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output:
        command = [sys.executable, *arguments]
        process = psutil.Popen(command, cwd=folder, stdout=output, stderr=output)
        while process.poll() is None:
            peak = max(peak, anonymous_bytes(process))
            time.sleep(0.1)
        if process.returncode:
            output.seek(0)
            raise SystemExit(output.read())
    return time.perf_counter() - start, peak


def steps(model):
    tinyasc = ["-m", "tinyasc"]
    # A burst and then silence would otherwise make a detector.
    train = ["train", "--data", "tau", "--model", model, "--epochs", "1", "--task", "classify"]
    return {
        "extraction": [*tinyasc, "features", "tau", "--model", model],
        "warm start to first batch": ["-c", UNTIL_FIRST_BATCH, *train, "--out", "stopped"],
        "one epoch, and the refit": [*tinyasc, *train, "--out", "run"],
        "export": [*tinyasc, "export", "run", "--int8", "-o", "model.tflite"],
        "evaluation": [*tinyasc, "evaluate", "model.tflite", "--data", "tau"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("lists", type=Path)
    parser.add_argument("--shares", type=float, nargs="+", default=[0.1, 1])
    parser.add_argument("--model", default="ascnet-s")
    options = parser.parse_args()
    print(f"{'step':28}{'clips':>9}{'seconds':>9}{'peak MB':>9}")
    for share in options.shares:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            os.environ["TINYASC_CACHE"] = str(folder / "cache")
            clips = write_stand_in(options.lists, folder / "tau", share)
            for name, arguments in steps(options.model).items():
                seconds, peak = measure(arguments, folder)
                print(f"{name:28}{clips:9,}{seconds:9.1f}{peak / 1e6:9,.0f}", flush=True)


if __name__ == "__main__":
    main()
