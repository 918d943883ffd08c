"""How many of a detector's events the C library and Python share, from the same 16-bit samples.

    python -m benchmarks.agreement MODEL.tflite AUDIO... [--false-alarms N]

The C is built for this computer, with each front end, and fed chunks of 333 samples.
"""

import argparse
from collections import defaultdict

import numpy as np

import tinyasc
from benchmarks.listener import Listener
from tinyasc.audio.recordings import read_audio
from tinyasc.compiler.library import compile_library
from tinyasc.inference.sources import find_inputs
from tinyasc.tflite.metadata import with_metadata
from tinyasc.tflite.reader import parse_graph

TARGETS, RUNTIMES = ("cortex-m4", "cortex-m0plus"), ("compiled", "litert")


def near(events, others, seconds):
    """How many `events` have one of their file and label among `others`, within `seconds`."""
    return sum(any(a[:2] == b[:2] and abs(a[2] - b[2]) < seconds for b in others) for a in events)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("audio", nargs="+")
    parser.add_argument("--false-alarms", type=float)
    arguments = parser.parse_args()
    pythons = {
        runtime: tinyasc.Classifier(
            arguments.model, runtime=runtime, false_alarms=arguments.false_alarms
        )
        for runtime in RUNTIMES
    }
    metadata, rate = pythons["litert"].metadata, pythons["litert"].sample_rate
    graph = parse_graph(with_metadata(pythons["litert"].graph.content, metadata))
    libraries = {t: Listener(compile_library(graph, target=t).files, metadata) for t in TARGETS}
    events, samples = defaultdict(list), 0
    for path in find_inputs(arguments.audio, metadata.features):
        pcm = np.rint(read_audio(path, rate) * 32768).clip(-32768, 32767).astype(np.int16)
        samples += len(pcm)
        for name, classifier in pythons.items():
            found = classifier.predict(pcm, timeline=True)["segments"]
            events[name] += [(path, each["label"], each["start"]) for each in found]
        for name, library in libraries.items():
            found = library.detect(pcm, chunk=333).tolist()
            events[name] += [(path, metadata.labels[i], start / rate) for start, i, _ in found]
    print(f"{samples / rate / 60:.1f} minutes")
    print("C              Python    Events: C  Python  Same time  Within 1 s")
    for target in TARGETS:
        for runtime in RUNTIMES:
            c, python = events[target], events[runtime]
            counts = len(c), len(python), near(c, python, 0.001), near(c, python, 1)
            print(f"{target:15}{runtime:10}" + "{:9}{:8}{:11}{:12}".format(*counts))


if __name__ == "__main__":
    main()
