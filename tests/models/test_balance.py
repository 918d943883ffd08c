import numpy as np

from tinyasc.conversion.balance import channels_balanced
from tinyasc.models.architectures import build_model
from tinyasc.models.framework import keras
from tinyasc.models.pretrained import read_pretrained
from tinyasc.training.start import SHIPPED


def test_joined_channels_are_evened_out_and_the_float_answer_stays():
    shipped = read_pretrained(SHIPPED / "earnet-s.npz")
    model = build_model(shipped.record.settings, shipped.record.features, len(shipped.weights[-1]))
    model.set_weights(shipped.weights)
    windows = np.random.default_rng(0).normal(size=(8, 64, 51, 1)).astype(np.float32)
    windows[::2, :, :25] -= 4  # silence, and then a sound
    join = next(each for each in model.layers if isinstance(each, keras.layers.Concatenate))
    both = keras.Model(model.input, [model.output, join.output])

    def heard():
        logits, joined = (each.numpy() for each in both(windows))
        peaks = joined.max(axis=(0, 1, 2))
        return logits, peaks.max() / np.median(peaks)

    logits, unevenness = heard()
    with channels_balanced(model, windows):
        balanced_logits, balanced = heard()
    assert balanced < 1.51 and unevenness > 4
    np.testing.assert_allclose(balanced_logits, logits, atol=1e-3)
    for ours, theirs in zip(model.get_weights(), shipped.weights, strict=True):
        np.testing.assert_array_equal(ours, theirs)
