"""A hand-made int8 classifier of three tones, whose right answers are known without training."""

import numpy as np
import soundfile

from tests.graphs import Net
from tinyasc.audio.mel import band_edges
from tinyasc.settings.features import FeatureSettings
from tinyasc.settings.metadata import Metadata
from tinyasc.tflite.metadata import with_metadata

RATE = 16000
FEATURES = FeatureSettings(sample_rate=RATE, bands=16)
# Not in alphabetical order, unlike a manifest's classes.
BANDS = {"low": 2, "mid": 6, "high": 10}
MEAN, STD = -9.0, 4.0


def tone(*labels, seconds=1.0, amplitude=0.3, rate=RATE):
    """The sum of the labels' tones, over faint noise. No label gives digital silence."""
    times = np.arange(round(seconds * rate)) / rate
    peaks = band_edges(FEATURES)[1:]
    waves = [np.sin(2 * np.pi * peaks[BANDS[label]] * times) for label in labels]
    noise = np.random.default_rng(0).normal(0, 0.01 * bool(labels), len(times))
    return (amplitude * sum(waves, noise)).astype(np.float32)


def write(path, *pieces, rate=RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.concatenate(pieces), rate)
    return path


def tone_network(*, last="SOFTMAX", gain=1.0, frames=FEATURES.frames):
    """Each logit is `gain` times the window's mean log power in one band, less that of all."""
    net = Net((1, FEATURES.bands, frames, 1), scale=0.03, zero_point=5)
    means = net.tensor((1, FEATURES.bands, 1), 0.03, 5)
    net.operator("MEAN", [net.input, net.integers([2])], means, "Reducer")
    weights = 96 * np.eye(FEATURES.bands)[list(BANDS.values())] - 6
    offset = -2 if last == "LOGISTIC" else 0
    scale = gain * STD / 96
    inputs = [
        means,
        net.tensor(weights.shape, scale, data=weights),
        net.tensor((3,), scale * 0.03, dtype="int32", data=[offset / scale / 0.03] * 3),
    ]
    logits = net.operator("FULLY_CONNECTED", inputs, net.tensor((1, 3), 0.15, 0), "FullyConnected")
    return net.content(net.softmax(logits) if last == "SOFTMAX" else net.unary(last, logits))


def tone_metadata(**changes):
    given = {
        "labels": tuple(BANDS),
        "features": FEATURES,
        "normalisation": {"mean": [MEAN] * FEATURES.bands, "std": [STD] * FEATURES.bands},
        "decision": {"silence_db": -70, "weight_exponent": 0.5},
    }
    return Metadata.parse(given | changes)


def detector(**events):
    """The metadata's fields that make a detector with a hop of 160 ms."""
    point = {"thresholds": [0.9] * len(BANDS)} | events
    decision = {"silence_db": -70, "weight_exponent": 0.5, "events": point}
    return {"features": FEATURES.changed(stride=8), "decision": decision}


def write_model(path, *, gain=1.0, **changes):
    metadata = tone_metadata(**changes)
    last = "LOGISTIC" if metadata.ends_in_sigmoid else "SOFTMAX"
    content = tone_network(last=last, gain=gain, frames=metadata.features.frames)
    path.write_bytes(with_metadata(content, metadata))
    return path
