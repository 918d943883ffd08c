import numpy as np
import pytest

from tinyasc.models import report_training
from tinyasc.models.architectures import build_model
from tinyasc.models.framework import keras, tf
from tinyasc.settings.features import FeatureSettings
from tinyasc.settings.model import ModelSettings
from tinyasc.training.compression import with_pruning


@pytest.mark.parametrize("name", ["convsep", "convmixer"])
def test_the_cheaper_pass_gives_the_layers_outputs_gradients_and_statistics(name, monkeypatch):
    monkeypatch.setattr(report_training, "_WORTH_IT", 0)
    keras.utils.set_random_seed(0)  # for the dropout
    settings = ModelSettings(model=name, filters="6-5", simpf="avg:0.5")
    model, random = build_model(settings, FeatureSettings(bands=7), 3), np.random.default_rng(0)
    for weight in model.trainable_weights:  # half of the norms fall
        weight.assign(random.normal(0, 0.5, weight.shape))
    start, windows = model.get_weights(), random.normal(2, 1, (4, 7, 51, 1)).astype(np.float32)
    found = []
    for network in (model, keras.Model(model.input, model.output)):
        model.set_weights(start)
        with tf.GradientTape() as tape:
            logits = network(windows, training=True)
            loss = tf.reduce_sum(tf.sin(logits))
        gradients = tape.gradient(loss, model.trainable_weights, unconnected_gradients="zero")
        found.append([logits, *gradients, *model.get_weights()])
    assert any(not np.array_equal(ours, theirs) for ours, theirs in zip(*found, strict=True))
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


def test_a_pruned_network_trains_through_its_wrappers():
    model = build_model(ModelSettings(model="convsep", filters=32), FeatureSettings(bands=16), 3)
    assert with_pruning(model, 0.5, 10)(tf.ones((2, 16, 51, 1)), training=True).shape == (2, 3)
