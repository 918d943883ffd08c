import ctypes
import subprocess
from itertools import product

import numpy as np
import pytest

from benchmarks.listener import address, python_windows
from tests.compiler.network.harness import installed
from tinyasc.decision.timeline import smooth
from tinyasc.decision.votes import ClipVotes, hear

SMALL = {"sample_rate": 2000, "window_length": 64, "hop_length": 20, "bands": 8, "frames": 21}
SILENT, UNSURE, UNKNOWN = -1, -2, -3


def recording():
    """Noise whose level and colour change, with digital silence and faint noise among it."""
    random = np.random.default_rng(1)
    gains = [3000, 40, 900, 0, 0, 0.4, 0.4, 8000, 100, 10, 2000, 300, 30, 5000]
    pieces = [g * np.convolve(random.normal(size=900), random.normal(size=3) / 2) for g in gains]
    return np.concatenate(pieces).round().clip(-32768, 32767).astype(np.int16)


def feed(listener, results, start, add, *settings):
    """The (label, scores) that a clip or a smoother holds after each result."""
    state = np.zeros(16, listener.result_type["power"])
    typed = ctypes.c_float if listener.one == 1 else lambda value: round(value * listener.one)
    start(address(state), *map(typed, settings))
    for index in range(len(results)):
        label = add(address(state), address(results[index:]))
        yield label, state[1 : 1 + len(listener.metadata.labels)] / listener.one


def top_class(probabilities, listener):
    metadata, least = listener.metadata, 0.5 * listener.metadata.multi_label
    if metadata.is_detector and not metadata.multi_label:
        least = 1 - probabilities.sum(axis=-1) - 3e-4
    none = UNKNOWN if metadata.is_detector else UNSURE
    return np.where(probabilities.max(axis=-1) >= least, probabilities.argmax(axis=-1), none)


EVENTS = {"thresholds": [0.9] * 4}
KINDS = [(False, 0.5, None), (True, 0.0, None), (False, 1.0, None)]
KINDS += [(False, 0.5, EVENTS), (True, 0.5, EVENTS)]


@pytest.fixture(params=[*product(KINDS, ["float", "integer"])])
def heard(request, front_end):
    (multi_label, exponent, events), arithmetic = request.param
    decision = {"silence_db": -65, "weight_exponent": exponent, "events": events}
    front = front_end(SMALL, multi_label=multi_label, decision=decision, arithmetic=arithmetic)
    listener = front.listener()
    results = listener.hear(recording())
    windows = python_windows(recording(), front.metadata)
    return listener, results, hear(windows, lambda _: front.logits(listener.inputs), front.metadata)


def test_windows_are_decided_as_in_python(heard):
    listener, results, python = heard
    loud = python.weights > 0
    assert 4 < (~loud).sum() < 16
    np.testing.assert_allclose(
        results["scores"] / listener.one,
        python.probabilities * loud[:, None],
        atol=1e-6 if listener.one == 1 else 2e-4,
    )
    labels = top_class(python.probabilities, listener)
    assert results["label"].tolist() == np.where(loud, labels, SILENT).tolist()


def test_clips_are_decided_as_in_python(heard):
    listener, results, python = heard
    votes = ClipVotes(1, listener.metadata)
    votes.add(0, python)
    *_, (label, scores) = feed(listener, results, listener.c.net_clip_init, listener.c.net_clip_add)
    np.testing.assert_allclose(
        scores, votes.probabilities[0], atol=1e-5 if listener.one == 1 else 1e-3
    )
    assert label == top_class(votes.probabilities[0], listener)
    quiet = results[results["label"] == SILENT]
    *_, (label, scores) = feed(listener, quiet, listener.c.net_clip_init, listener.c.net_clip_add)
    assert (label, scores.any()) == (SILENT, False)


@pytest.mark.parametrize("heard", [*product(KINDS[:3], ["float", "integer"])], indirect=True)
def test_smoothing_equals_python_and_in_floats_to_the_bit(heard):
    listener, results, _ = heard
    calls = listener.c.net_smoother_init, listener.c.net_smooth
    threshold = np.median(results["scores"].max(axis=1)[results["label"] != SILENT]) / listener.one
    expected, seen = None, set()
    steps = feed(listener, results, *calls, 0.3, threshold)
    for result, (label, scores) in zip(results, steps, strict=True):
        latest = None if result["label"] == SILENT else result["scores"] / listener.one
        expected = smooth(expected, latest, alpha=0.3)
        if expected is None:
            assert label == SILENT
        else:
            np.testing.assert_allclose(scores, expected, 0, 0 if listener.one == 1 else 1e-4)
            assert label == (scores.argmax() if scores.max() >= threshold else UNSURE)
        seen.add(label)
    assert seen > {SILENT, UNSURE}


LABELS = ['say "hi"', "a/b\\c", "what??/", "*/ end /*", "café 犬1", "%s {{ x }}\n#error"]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    ("arithmetic", "mic", "detects"),
    [
        ("float", "rate=6000,bits=32,channel=left,dc", "one"),
        ("integer", "rate=3000", None),
        ("integer", None, "many"),
    ],
)
def test_labels_stay_text_in_strict_c(front_end, tmp_path, compiler, arithmetic, mic, detects):
    main = """#include <stdio.h>
#include "net.h"
int main(void) { for (int i = 0; i < NET_CLASSES; i++) printf("%s|", net_label_name(i)); }
"""
    kind = {"labels": LABELS, "background": LABELS[3], "multi_label": detects == "many"}
    decision = {"silence_db": -65, "events": detects and {"thresholds": [0.9] * len(LABELS)}}
    front = front_end(SMALL, **kind, decision=decision, arithmetic=arithmetic, mic=mic)
    for name, text in (front.files | {"main.c": main}).items():
        (tmp_path / name).write_text(text, encoding="ascii")
    strict = "-std=c99 -pedantic -Wall -Wextra -Wconversion -Wshadow -Wdouble-promotion -Werror"
    program = tmp_path / "labels"
    subprocess.run(
        [installed(compiler), *strict.split(), *tmp_path.glob("*.c"), "-o", program], check=True
    )
    assert subprocess.check_output(program).decode().split("|")[:-1] == LABELS
