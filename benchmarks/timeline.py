"""A timeline at a short hop: streamed, against whole windows in LiteRT.

    python benchmarks/timeline.py [--model FILE.tflite] [--hop 0.16] [--minutes 60] [--rounds 3]

The audio is a 16-bit WAV file of noise whose level and colour change. Each side loads its own
`Classifier`, and they take turns. The baseline runs the file's network as it is, with the same
features and decision. Times are medians over the rounds. Features are computed on a second
core, so the clock shows a larger gain than the CPU time of all threads does.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from threadpoolctl import threadpool_limits

import tinyasc
from tinyasc.inference.interpreters import litert_opener
from tinyasc.inference.runtime import Runtime


def write_noise(path, seconds, rate):
    random = np.random.default_rng(0)
    with soundfile.SoundFile(path, "w", rate, 1) as file:
        for _ in range(seconds):
            noise = random.normal(0, random.uniform(0.002, 0.03), rate)
            file.write(np.convolve(noise, random.normal(size=9), "same"))


def from_file(classifier, path):
    return classifier.predict(path, timeline=True)["segments"]


def in_chunks(seconds):
    def follow(classifier, path):
        chunks = soundfile.blocks(path, round(seconds * classifier.sample_rate), dtype="float32")
        return [window["confidence"] for window in classifier.stream().follow(chunks)]

    return follow


def clocks():
    return np.array([time.perf_counter(), time.process_time()])


def timed(task, path, arguments, *, streamed):
    classifier = tinyasc.Classifier(arguments.model, hop=arguments.hop)
    if not streamed:
        network = classifier.runtime.graph
        classifier.runtime = Runtime(network, litert_opener(network, as_it_is=True), is_litert=True)
        classifier.runtime.streams = False
    before = clocks()
    answers = task(classifier, path)
    return clocks() - before, answers


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", help="default: the bundled model")
    parser.add_argument("--hop", type=float, default=0.16)
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    tasks = {
        "predict --timeline": from_file,
        "stream, chunks of 5 s": in_chunks(5),
        "stream, a hop a chunk": in_chunks(arguments.hop),
    }
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        path = Path(folder) / "noise.wav"
        write_noise(path, 60 * arguments.minutes, tinyasc.Classifier(arguments.model).sample_rate)
        for title, task in tasks.items():
            rounds = [
                [timed(task, path, arguments, streamed=streamed) for streamed in (False, True)]
                for _ in range(arguments.rounds)
            ]
            if any(whole[1] != streamed[1] for whole, streamed in rounds):
                raise SystemExit(f"{title}: the two sides' answers differ")
            whole, ours = np.median([[side[0] for side in both] for both in rounds], axis=0)
            print(title)
            for kind, a, b in zip(("clock", "CPU"), whole, ours, strict=True):
                print(
                    f"  {kind:<6}{a:6.2f} s whole, {b:5.2f} s streamed: {a / b:.2f} times as fast"
                )


if __name__ == "__main__":
    main()
