import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.listener import python_windows
from tinyasc.audio.windows import window_starts

SMALL = {"sample_rate": 2000, "window_length": 63, "hop_length": 20, "bands": 8, "frames": 21}
SPARSE = SMALL | {"hop_length": 100}
NOISE = np.random.default_rng(0).normal(0, 3000, 20_000).astype(np.int16)


def assert_windows(front, inputs, pcm, hop=None):
    expected = front.quantise(python_windows(pcm, front.metadata, hop))
    assert np.shape(inputs) == expected.shape
    assert np.abs(inputs - expected).max() <= 1


@pytest.mark.parametrize("settings", [SMALL, SPARSE])
@given(
    length=st.integers(0, 5000),
    chunk=st.integers(7, 500),
    ring=st.integers(63, 700),
    hop=st.integers(1, 30),
)
def test_any_length_chunk_ring_and_hop(front_end, settings, length, chunk, ring, hop):
    front = front_end(settings)
    listener, features = front.listener(), front.metadata.features
    results = listener.hear(NOISE[:length], chunk=chunk, ring=ring, hop=hop)
    assert_windows(front, listener.inputs, NOISE[:length], hop)
    frames = max(features.frames, 1 + length // features.hop_length)
    starts = window_starts(frames, features.changed(stride=hop)) * features.hop_length
    assert results["start"].tolist() == starts.tolist()
    assert listener.c.net_lost(listener.stream) == 0


def test_an_overrun_is_reported_and_no_window_spans_it(front_end):
    front = front_end(SMALL)
    listener = front.listener()
    listener.start(ring=1000)
    assert listener.push(NOISE[:1200]) == 1000
    assert listener.push(NOISE[1200:1300]) == listener.c.net_room(listener.stream) == 0
    assert listener.c.net_lost(listener.stream) == 300
    listener.drain()
    assert listener.push(NOISE[1300:2100]) == 800
    listener.c.net_finish(listener.stream)
    listener.drain()
    results = np.concatenate(listener.results)
    assert results["start"].tolist() == [0, 400, 1300, 1700]
    assert results["lost"].tolist() == [0, 0, 300, 0]
    assert_windows(front, listener.inputs[:2], NOISE[: 800 + 39])
    assert_windows(front, listener.inputs[2:], NOISE[1300:2100])


def test_useless_rings_and_hops_are_refused(front_end):
    listener = front_end(SMALL).listener()
    with pytest.raises(ValueError, match="refuses"):
        listener.start(ring=62)
    assert not listener.c.net_stream_init(listener.stream, listener.workspace, 100, 0)


THREADS = r"""
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include "net.h"
enum { TOTAL = 60000 };
static net_stream stream;
static int16_t ring[NET_RING_TWO_TASKS], pcm[TOTAL];
static int stop;

static void *push(void *careful) {
    for (size_t at = 0, count; at < TOTAL; at += count, sched_yield()) {
        count = 1 + at % 37;
        if (careful && count > net_room(&stream)) count = net_room(&stream);
        if (count > TOTAL - at) count = TOTAL - at;
        net_push(&stream, pcm + at, count);
    }
    net_finish(&stream);
    __atomic_store_n(&stop, 1, __ATOMIC_SEQ_CST);
    return NULL;
}
static void *features(void *unused) {
    static net_scratch scratch;
    for (int last = 0, busy = 1; busy || !last; sched_yield()) {
        last = __atomic_load_n(&stop, __ATOMIC_SEQ_CST);
        busy = net_features(&stream, &scratch);
    }
    __atomic_store_n(&stop, 2, __ATOMIC_SEQ_CST);
    return unused;
}
int main(int count, char **words) {
    pthread_t first, second;
    net_result result;
    if (fread(pcm, 2, TOTAL, stdin) != TOTAL) return 1;
    net_stream_init(&stream, ring, NET_RING_TWO_TASKS, NET_DEFAULT_HOP);
    pthread_create(&first, NULL, push, count > 1 ? words : NULL);
    pthread_create(&second, NULL, features, NULL);
    for (int last = 0; !last; sched_yield()) {
        last = __atomic_load_n(&stop, __ATOMIC_SEQ_CST) == 2;
        if (!net_window(&stream)) continue;
        fwrite(net_window(&stream), 1, NET_INPUT_SIZE, stdout);
        net_classify(&stream, NULL, &result);
    }
    return pthread_join(first, NULL) || pthread_join(second, NULL);
}
"""


@pytest.mark.parametrize("sanitiser", ["thread", "address,undefined"])
def test_three_threads_neither_race_nor_lose_samples(front_end, tmp_path, sanitiser):
    front = front_end(SMALL)
    for name, text in (front.files | {"main.c": THREADS}).items():
        (tmp_path / name).write_text(text)
    checks = [f"-fsanitize={sanitiser}", "-fno-sanitize-recover=all"]
    subprocess.run(["gcc", "-O1", *checks, *tmp_path.glob("*.c"), "-o", tmp_path / "a"], check=True)
    pcm = np.resize(NOISE, 60_000)
    stored = subprocess.check_output([tmp_path / "a", "careful"], input=pcm.tobytes())
    assert_windows(front, np.frombuffer(stored, np.int8).reshape(-1, 8, 21), pcm)
    subprocess.check_output([tmp_path / "a"], input=pcm.tobytes())  # with overruns
