import json
import sys

import numpy as np
import pytest

import tinyasc
from tinyasc.models.architectures import build_model
from tinyasc.models.framework import keras
from tinyasc.models.own import structure_digest
from tinyasc.runs import open_run
from tinyasc.settings.features import FeatureSettings
from tinyasc.settings.model import ModelSettings

SOURCE = """
import pathlib
import tf_keras as keras

pathlib.Path("imported").touch()

class Doubled(keras.layers.Layer):
    def call(self, x):
        return x + x

def build(input_shape, classes):
    return keras.Sequential([
        keras.Input(input_shape),
        keras.layers.Conv2D(8, 3, activation="relu"),
        Doubled(),
        keras.layers.Flatten(),
        keras.layers.Dense(classes, activation="softmax"),
    ])
"""
FEATURES = FeatureSettings(sample_rate=8000, bands=8, frames=6)


def ending_in(*makers, rate=0.1):
    def build(input_shape, classes):
        last = [make(classes) for make in makers]
        start = [keras.Input(input_shape), keras.layers.Flatten(), keras.layers.Dropout(rate)]
        return keras.Sequential([*start, *last])

    return build


def built(function):
    return build_model(ModelSettings.parse({"model": function}), FEATURES, 3)


def test_an_own_network_trains_and_its_run_opens_without_its_code(small, tmp_path, cli):
    (tmp_path / "my_nets.py").write_text(SOURCE)
    run = tinyasc.train(**small | {"model": "my_nets:build", "filters": None, "simpf": "avg:0.5"})
    assert run["test"]["clip_accuracy"] == 1
    del sys.modules["my_nets"]
    (tmp_path / "imported").unlink()

    exported = cli("export", run["run"], "--json").json
    assert exported["passes"]
    assert "AVERAGE_POOL_2D" in json.dumps(exported["operators"])
    heard = tinyasc.predict(small["data"] / "high" / "high0.wav", model=exported["model"])
    assert heard["results"][0]["label"] == "high"
    assert tinyasc.compile(exported["model"], "c")["labels"] == ["high", "low", "middle"]
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize(
    "makers",
    [
        [lambda n: keras.layers.Dense(n, "softmax")],
        [lambda n: keras.layers.Dense(n, "sigmoid")],
        [keras.layers.Dense, lambda _: keras.layers.Softmax()],
        [keras.layers.Dense, lambda _: keras.layers.Activation("softmax")],
        [lambda n: keras.layers.Dense(n, use_bias=False)],
    ],
)
def test_however_a_network_ends_it_gives_logits_from_a_kernel_and_a_bias(makers):
    model = built(ending_in(*makers))
    windows = np.random.default_rng(0).standard_normal((4, 8, 6, 1), np.float32)
    weights = model.get_weights()
    np.testing.assert_allclose(model(windows), windows.reshape(4, -1) @ weights[0], atol=1e-5)
    assert [weight.shape[-1:] * weight.ndim for weight in weights[-2:]] == [(3, 3), (3,)]


def test_changed_code_is_another_network():
    rates = (0.1, 0.1, 0.2)
    a, b, c = (structure_digest(built(ending_in(keras.layers.Dense, rate=r))) for r in rates)
    assert a == b != c


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("no_such_module:build", "cannot be imported: No module named 'no_such_module'"),
        ("json:no_such_function", "cannot be imported"),
        ("resnet", "expected one of .*convsep.* or package.module:function"),
        (lambda shape, classes: None, "must return a Keras 2 model"),
        (ending_in(lambda n: keras.layers.Dense(n + 1)), "must give one output of 3 scores"),
    ],
)
def test_a_wrong_network_is_refused_by_cause(model, cause):
    with pytest.raises(tinyasc.InputError, match=cause):
        built(model)


def test_other_weights_or_slopes_are_another_network():
    def digest_of(slope=0.1, start="ones"):
        last = lambda n: keras.layers.Dense(n, kernel_initializer=start)  # noqa: E731
        return structure_digest(built(ending_in(lambda _: keras.layers.LeakyReLU(slope), last)))

    assert len({digest_of(), digest_of(), digest_of(slope=0.3), digest_of(start="zeros")}) == 3


def test_frozen_layers_stay_and_regularisers_count(small):
    def build(input_shape, classes):
        frozen = keras.layers.Dense(4, kernel_initializer="ones", trainable=False)
        last = keras.layers.Dense(classes, kernel_regularizer=keras.regularizers.L2(1000))
        return keras.Sequential([keras.Input(input_shape), keras.layers.Flatten(), frozen, last])

    options = small | {"filters": None, "model": build, "epochs": 1}
    run = open_run(tinyasc.train(**options)["run"])
    assert (run.weights()[0] == 1).all()
    assert run.history()[0]["loss"] > 1000
