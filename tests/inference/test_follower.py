"""Streaming on the host gives the answers of whole windows."""

import numpy as np
import pytest

from tests.compiler.network.streaming_graphs import detector_file, random_streaming
from tests.graphs import Net
from tinyasc import Classifier
from tinyasc.decision.votes import hear
from tinyasc.inference import hops
from tinyasc.inference.follower import Follower
from tinyasc.inference.interpreters import litert_opener, micro_opener
from tinyasc.inference.runtime import Runtime, load_runtime
from tinyasc.settings.metadata import Metadata
from tinyasc.tflite.streaming import Streaming
from tinyasc.tflite.strides import fold_strides
from tinyasc.tflite.writer import unpack_model


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr(hops, "WHOLE_WINDOWS", 0)


@pytest.mark.parametrize("seed", range(30))
def test_random_graphs_hops_and_batches(seed, monkeypatch):
    monkeypatch.setattr(Streaming, "pays", True)
    graph, (frames, bands, frames_first, hop) = random_streaming(seed)
    features = {"source": "arrays", "bands": bands, "frames": frames, "stride": hop}
    spread = {"mean": [0] * bands, "std": [1] * bands, "frames_first": frames_first}
    metadata = Metadata.parse({"labels": ["a", "b"], "features": features, "normalisation": spread})
    runtime, random = load_runtime(graph, trusted=True), np.random.default_rng(seed)
    starts = np.delete(np.arange(90) * hop, 60)
    recording = random.normal(0, 2, (starts[-1] + frames, bands)).astype(np.float32)
    windows = recording[starts[:, None] + np.arange(frames)]
    expected, follower = hear(windows, runtime.logits, metadata), Follower(runtime, metadata)
    for batch in np.split(np.arange(89), [1, 2, random.integers(3, 50), 50, 51, 60, 88]):
        heard = follower.hear(starts[batch], windows[batch])
        np.testing.assert_array_equal(heard.probabilities, expected.probabilities[batch])
        np.testing.assert_allclose(heard.weights, expected.weights[batch], rtol=1e-5)
    assert all(network.hops(0) for network in runtime.sliding.values())


@pytest.mark.parametrize(
    ("shape", "kernel", "stride", "padding", "folds"),
    [
        ((12, 18, 1), (4, 2), (2, 2), "VALID", True),
        ((12, 18, 1), (3, 6), (3, 3), "VALID", True),
        ((12, 18, 1), (4, 4), (2, 2), "SAME", False),
        ((12, 18, 1), (4, 4), (2, 1), "VALID", False),
        ((12, 17, 1), (4, 4), (2, 2), "VALID", False),
        ((12, 18, 2), (4, 4), (2, 2), "VALID", False),
    ],
)
def test_a_folded_stride_changes_no_output(shape, kernel, stride, padding, folds):
    net = Net((1, *shape))
    graph = net.graph(net.conv(net.input, 5, kernel, stride=stride, padding=padding))
    assert fold_strides(unpack_model(graph.content)) == folds
    inputs = np.random.default_rng(0).integers(-128, 128, (3, *shape), np.int8)
    ours, plain = (load_runtime(graph, whole=whole, trusted=True) for whole in (False, True))
    np.testing.assert_array_equal(ours.outputs(inputs), plain.outputs(inputs))


@pytest.mark.parametrize(("depth", "activation"), [(None, "NONE"), (16, "RELU")])
def test_the_reference_rounds_a_dense_layer_as_tflite_micro_does(depth, activation):
    net = Net((1, 4, 5, 16))
    graph = net.graph(net.dense(net.input, 50, depth=depth, activation=activation, gain=3))
    inputs = np.random.default_rng(0).integers(-60, 60, (200, 4, 5, 16), np.int8)
    reference = Runtime(graph, litert_opener(graph, reference=True))
    micro = Runtime(graph, micro_opener(graph))
    np.testing.assert_array_equal(reference.outputs(inputs), micro.outputs(inputs))


@pytest.mark.parametrize("chunk", [37, 80, 5000])
def test_streams_and_timelines_run_few_whole_windows(chunk, tmp_path, monkeypatch):
    (tmp_path / "model.tflite").write_bytes(detector_file())
    classifier, random = Classifier(tmp_path / "model.tflite"), np.random.default_rng(0)
    sound = random.normal(size=20_000) * np.repeat(random.uniform(0, 0.3, 50), 400)

    def answers():
        chunks = np.split(sound, range(chunk, len(sound), chunk))
        other = classifier.stream()  # fed in between, it must not disturb the first
        stream = classifier.stream()
        found = [w for x in chunks for w in (other.push(x[::-1]), stream.push(x))[1]]
        return found, classifier.predict(sound, timeline=True)["segments"]

    classifier.runtime.streams = False
    expected, whole, logits = answers(), [], classifier.runtime.logits
    classifier.runtime.streams = True
    monkeypatch.setattr(classifier.runtime, "logits", lambda x: whole.append(len(x)) or logits(x))
    assert answers() == expected
    assert len({window["confidence"] for window in expected[0]}) > 100
    assert sum(whole) < 30
