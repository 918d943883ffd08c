from collections import Counter

import numpy as np
import pytest
import scipy.signal
from scipy.stats import norm

from tinyasc.conversion.converter import convert
from tinyasc.conversion.untrained import untrained_graph
from tinyasc.errors import InputError
from tinyasc.inference.runtime import load_runtime
from tinyasc.models.architectures import build_model
from tinyasc.models.convmixer import Gelu
from tinyasc.models.framework import keras
from tinyasc.models.layers import Views
from tinyasc.models.simpf import SimPF
from tinyasc.settings.features import FeatureSettings
from tinyasc.settings.metadata import Metadata, Normalisation
from tinyasc.settings.model import POOLINGS, ModelSettings, Pooling
from tinyasc.tflite.reader import read_graph
from tinyasc.tflite.verdict import check_graph


def metadata(**features):
    settings = FeatureSettings(**features)
    plain = Normalisation(mean=(0,) * settings.bands, std=(1,) * settings.bands)
    return Metadata(labels=tuple("abcdefghij"), features=settings, normalisation=plain)


def verdict(features=None, **settings):
    return check_graph(untrained_graph(ModelSettings(**settings), metadata(**features or {})))


@pytest.mark.parametrize(
    ("filters", "macs", "parameters"),
    [
        ("40-40", 20_306_320, 20_088),
        ("48-48", 28_570_080, 28_320),
        ("32-64", 23_138_944, 26_544),
        ("64-64", 49_300_096, 49_008),
    ],
)
def test_convsep_has_the_figures_of_table_3(filters, macs, parameters):
    result = verdict(model="convsep", filters=filters)
    assert (result["nessi_macs"], result["nessi_parameters"]) == (macs, parameters)
    assert result["int8_only"]
    assert result["passes"] == (filters != "64-64")


@pytest.mark.parametrize(
    ("filters", "macs", "parameters"),
    [
        ("40-40", 17_979_280, 10_515),
        ("48-48", 24_671_712, 14_139),
        ("32-64", 15_895_168, 12_683),
        ("64-64", 41_153_152, 22_923),
    ],
)
def test_convmixer_has_the_figures_of_table_3(filters, macs, parameters):
    result = verdict(model="convmixer", filters=filters)
    gelus = [row for row in result["operators"] if row["name"] == "LOGISTIC"]
    # The report's GELU has one ADD and three one-byte constants; ours has none and one.
    additions = sum(np.prod(row["output_shape"]) for row in gelus)
    assert result["nessi_macs"] + additions == macs
    assert result["nessi_parameters"] + 2 * len(gelus) == parameters
    assert result["passes"] == (filters != "64-64")


def test_dcase22_is_the_organisers_network(shared):
    theirs = check_graph(read_graph(shared / "models/dcase2022_baseline.tflite"))
    ours = verdict({"bands": 40}, model="dcase22")
    assert (ours["parameters"], ours["macs"]) == (theirs["parameters"], theirs["macs"])


@pytest.mark.parametrize(("size", "least", "most"), [("s", 1, 3), ("m", 6, 10), ("l", 22, 30)])
def test_each_size_of_ascnet_is_within_the_budget(size, least, most):
    result = verdict(model=f"ascnet-{size}")
    assert result["passes"]
    assert least * 1e6 < result["macs"] < most * 1e6


@pytest.mark.parametrize("classes", [50, 100])
def test_ascnet_merges_bands_so_that_many_classes_fit(classes):
    carried = metadata().changed(labels=tuple(map(str, range(classes))))
    assert check_graph(untrained_graph(ModelSettings(), carried))["passes"]


def test_views_learn_alone_and_answer_with_their_mean():
    random = np.random.default_rng(0)
    a, b, c = (random.standard_normal((5, size), np.float32) for size in (2, 3, 4))
    kernel = random.standard_normal((9, 6), np.float32)
    alone = np.stack([np.hstack([a, b]) @ kernel[:5], c @ kernel[5:]])
    learning, answering = (Views()([[a, b], [c]], training=t).numpy() for t in (True, False))
    np.testing.assert_allclose(learning @ kernel, alone.reshape(10, 6), atol=1e-5)
    np.testing.assert_allclose(answering @ kernel, alone.mean(axis=0), atol=1e-5)


def reference_pooling(kind, factor, x):
    kept = x.shape[-1] // factor
    groups = x[..., : kept * factor].reshape(*x.shape[:-1], kept, factor)
    if kind == "spectral":
        # The paper's form: centre the DFT, crop it, and transform back.
        spectrum = np.fft.fftshift(np.fft.fft(x), axes=-1)
        first = x.shape[-1] // 2 - kept // 2
        cropped = np.fft.ifftshift(spectrum[..., first : first + kept], axes=-1)
        return np.fft.ifft(cropped).real * kept / x.shape[-1]
    largest, mean = groups.max(-1), groups.mean(-1)
    return {"max": largest, "avg": mean, "avgmax": largest + mean, "uniform": groups[..., 0]}[kind]


@pytest.mark.parametrize("kind", POOLINGS)
@pytest.mark.parametrize(
    ("frames", "factor"), [(51, 2), (51, 3), (51, 4), (51, 10), (48, 4), (7, 7)]
)
def test_each_pooling_equals_numpy(kind, frames, factor):
    x = np.random.default_rng(0).standard_normal((2, 5, frames), np.float32)
    pooled = SimPF(Pooling(kind, factor))(x[..., None]).numpy()[..., 0]
    np.testing.assert_allclose(pooled, reference_pooling(kind, factor, x), atol=1e-5)


def test_spectral_pooling_to_an_odd_length_equals_scipy():
    x = np.random.default_rng(0).standard_normal((1, 3, 51), np.float32)
    pooled = SimPF(Pooling("spectral", 2))(x[..., None]).numpy()[..., 0]
    np.testing.assert_allclose(pooled, scipy.signal.resample(x, 25, axis=-1), atol=1e-5)


def test_gelu_is_close_to_the_exact_one():
    x = np.linspace(-8, 8, 999, dtype=np.float32)
    assert np.abs(Gelu()(x).numpy() - x * norm.cdf(x)).max() < 0.021


@pytest.mark.parametrize(
    ("name", "kind", "k"),
    [*zip(["convsep"] * 5, POOLINGS, (2, 3, 4, 2, 10), strict=True), ("convmixer", "avgmax", 4)],
)
def test_every_pooling_runs_in_tflite_micro_and_compiles_to_the_same(name, kind, k):
    carried = metadata(bands=12)
    settings = ModelSettings(model=name, filters="6", simpf=f"{kind}:1/{k}")
    model = build_model(settings, carried.features, 10)
    windows = np.random.default_rng(0).standard_normal((16, 12, 51, 1), np.float32)
    windows *= np.linspace(0.5, 3, 16, dtype=np.float32)[:, None, None, None]
    graph = convert(model, carried, calibration=windows, name=name)
    assert check_graph(graph)["passes"]
    assert graph.operators[-1].name == "SOFTMAX"
    assert graph.inputs[0].dtype == graph.outputs[0].dtype == "int8"
    expected, micro = model(windows).numpy(), load_runtime(graph, "tflm").logits(windows)
    assert np.abs(micro - expected).max() < 0.1 * np.ptp(expected)
    np.testing.assert_array_equal(load_runtime(graph, "compiled").logits(windows), micro)


@pytest.mark.parametrize(("k", "kind"), [(0.5, "spectral"), (0.25, "max")])
def test_pooling_cuts_the_work_in_proportion(k, kind):
    assert verdict(model="convsep", simpf=f"{kind}:{k}")["macs"] / 28.57e6 == pytest.approx(k, 0.1)


def test_a_gelu_keeps_its_own_range_in_front_of_a_batch_norm():
    carried = metadata(bands=8)
    model = build_model(ModelSettings(model="convmixer", filters="4"), carried.features, 10)
    norm_layer = next(layer for layer in model.layers if hasattr(layer, "gamma"))
    norm_layer.set_weights([np.arange(20, 24), np.ones(4), np.zeros(4), np.ones(4)])
    windows = np.random.default_rng(0).standard_normal((4, 8, 51, 1), np.float32)
    expected = keras.Model(model.input, norm_layer.input)(windows).numpy()
    operators = convert(model, carried, calibration=windows, name="mixer").operators
    gelu = operators[[op.name for op in operators].index("LOGISTIC") + 1].outputs[0]
    assert gelu.quantization.scale * 255 == pytest.approx(np.ptp(expected), rel=0.01)


def test_convmixer_has_the_float_models_mean_logits():
    carried = metadata(bands=8)
    model = build_model(ModelSettings(model="convmixer", filters="4"), carried.features, 10)
    random = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign_add(random.uniform(-0.3, 0.3, weight.shape).astype(np.float32))
    windows = random.standard_normal((32, 8, 51, 1), np.float32)
    runtime = load_runtime(convert(model, carried, calibration=windows, name="mixer"), "tflm")
    error = (runtime.logits(windows) - model(windows).numpy()).mean(axis=0)
    assert np.abs(error).max() < runtime.output.quantization.scale


def test_no_float_operator_is_left_around_elu():
    operators = Counter(row["name"] for row in verdict(model="convsep", filters="4")["operators"])
    assert (operators["ELU"], operators["DEQUANTIZE"], operators["QUANTIZE"]) == (4, 0, 0)


def test_pooling_away_every_frame_is_refused():
    with pytest.raises(InputError, match="leaves none of the 51 frames"):
        build_model(ModelSettings(simpf="max:1/52"), FeatureSettings(), 2)


def test_a_file_does_not_depend_on_what_was_built_before():
    files = set()
    for earlier_layers in (0, 92):  # as text, conv2d_100 sorts before conv2d_99
        keras.backend.clear_session()
        for _ in range(earlier_layers):
            keras.layers.Conv2D(1, 1), keras.layers.BatchNormalization()
        files.add(untrained_graph(ModelSettings(filters="4"), metadata(bands=16)).content)
    assert len(files) == 1
