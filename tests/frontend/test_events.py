"""A detector's events in C against Python's, on this computer and on each emulated core."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinyasc
from benchmarks.listener import Listener, address
from tests.frontend.test_decision import SMALL
from tests.tones import RATE, detector, tone, write_model
from tinyasc.compiler.library import compile_library
from tinyasc.compiler.target import find_target
from tinyasc.decision.timeline import start_timeline
from tinyasc.decision.votes import Heard
from tinyasc.settings.features import FeatureSettings
from tinyasc.targets.emulator import Core
from tinyasc.targets.toolchains import build_image
from tinyasc.tflite.reader import read_graph

RULES = [
    ("float", {"smoothing": 1, "pause": 0}, {}),
    ("integer", {"smoothing": 3, "pause": 0.1}, {"background": "b"}),
    ("float", {"smoothing": 16, "pause": 0.04}, {"multi_label": True}),
    ("integer", {"smoothing": 2, "pause": 0.25}, {"multi_label": True}),
]


def assert_same(events, windows, listener, *, tolerance):
    fired, metadata = [event for window in windows for event in window["fired"]], listener.metadata
    assert [metadata.labels[i] for i in events["label"]] == [event["label"] for event in fired]
    starts, scores = ([event[key] for event in fired] for key in ("start", "confidence"))
    np.testing.assert_allclose(events["start"] / metadata.features.sample_rate, starts, atol=6e-4)
    np.testing.assert_allclose(events["score"] / listener.one, scores, atol=tolerance)


@pytest.mark.parametrize(("arithmetic", "point", "kind"), RULES)
def test_the_same_logits_give_the_same_events(front_end, arithmetic, point, kind):
    events = {"thresholds": [0.5, 0.2, 0.7, 0.35]} | point  # a sum of 0 is exactly on the first
    decision = {"silence_db": -65, "events": events}
    front = front_end(SMALL, arithmetic=arithmetic, decision=decision, **kind)
    listener, counts = front.listener(), []

    @given(st.integers(0, 999), st.integers(1, 6000), st.integers(7, 999), st.integers(1, 30))
    def check(seed, length, chunk, hop):
        random = np.random.default_rng(seed)
        gains = random.choice([0, 0, 300, 3000, 9000], 20).repeat(300)[:length]
        pcm = (random.normal(size=length) * gains).clip(-32768, 32767).astype(np.int16)
        results = listener.hear(pcm, hop=hop)
        logits = front.logits(listener.inputs)
        features = front.metadata.features.changed(stride=hop)
        timeline = start_timeline(front.metadata.changed(features=features))
        heard = Heard(logits, logits, results["label"] != -1)
        windows = timeline.add(results["start"].astype(int) // 20, heard) + timeline.finish(9)
        events = listener.detect(pcm, chunk=chunk, hop=hop)
        assert_same(events, windows, listener, tolerance=2e-4)
        counts.append(len(events))

    check()
    assert sum(counts) > 40


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    """A detector; samples in which its last event needs the last window alone; Python's windows."""
    path = tmp_path_factory.mktemp("tones") / "tones.tflite"
    few = {"window_length": 256, "hop_length": 1280, "frames": 13, "stride": 2}  # quick to emulate
    features = FeatureSettings(sample_rate=RATE, bands=16, **few)
    write_model(path, **detector(smoothing=3, pause=0.3) | {"features": features})
    pieces = [tone("low"), tone(seconds=0.5), tone("mid"), tone(seconds=1.2)]
    pieces += [tone("high", seconds=0.6), tone("mid", seconds=0.5)]
    pcm = (np.concatenate(pieces) * 32767).astype(np.int16)
    windows = list(tinyasc.Classifier(path, runtime="compiled").stream().follow([pcm]))
    assert [event["label"] for w in windows for event in w["fired"]] == [
        "low",
        "mid",
        "high",
        "mid",
    ]
    assert windows[-1]["fired"]
    return path, pcm, windows


@cache
def library_of(path, target):
    library = compile_library(read_graph(path), target=target)
    return library, Listener(library.files, library.metadata)


HARNESS = """#include "net.h"
static net_stream stream;
static net_workspace workspace;
static int16_t ring[NET_RING_TWO_TASKS];
int detect(const int16_t *pcm, size_t left, net_event *events) {
    int count = 0;
    net_stream_init(&stream, ring, NET_RING_TWO_TASKS, NET_DEFAULT_HOP);
    for (size_t chunk = 1; left; chunk = (chunk * 7 + 3) & 511) {
        left -= chunk = net_push(&stream, pcm, chunk < left ? chunk : left), pcm += chunk;
        if (!left) net_finish(&stream);
        while (net_detect(&stream, &workspace, events + count)) count++;
    }
    return count;
}
"""


@pytest.mark.parametrize("name", ["cortex-m4", "cortex-m0plus", "rv32imc"])
def test_each_core_fires_pythons_events_from_the_same_samples(tones, name):
    (path, pcm, windows), target = tones, find_target(name)
    library, listener = library_of(path, name)
    core = Core(build_image(library.files | {"main.c": HARNESS}, target, keep=["detect"]), target)
    events = core.allocate(99 * listener.event_type.itemsize)
    count = core.call("detect", core.allocate(pcm.tobytes()), len(pcm), events)
    found = np.frombuffer(core.read(events, count * 16), listener.event_type)
    assert_same(found, windows, listener, tolerance=0.01)


@pytest.mark.parametrize(("lost", "count"), [(100, 1), (RATE, 2)])
def test_lost_samples_count_towards_the_pause_and_the_time(tones, lost, count):
    _, listener = library_of(tones[0], "cortex-m4")
    listener.start(ring=2 * RATE)
    pcm = (tone("low", seconds=3) * 32767).astype(np.int16)
    event, starts = np.zeros(1, listener.event_type), []
    for chunk in (pcm[: 2 * RATE + lost], pcm[: 2 * RATE]):
        listener.push(chunk)
        while listener.c.net_detect(listener.stream, listener.workspace, address(event)):
            starts.append(event["start"][0] / RATE)
    assert starts == pytest.approx([0, 3.4][:count])
