"""From a Keras model to the bytes of a .tflite file."""

from contextlib import nullcontext

import numpy as np

from tinyasc.audio.logmel import log_mel
from tinyasc.conversion.balance import channels_balanced
from tinyasc.conversion.biases import with_corrected_biases
from tinyasc.conversion.ranges import inside_chains, with_measured_ranges
from tinyasc.conversion.repairs import tidy_conversion
from tinyasc.conversion.rounding import kernels_rounded
from tinyasc.models.framework import Tensor, keras, quietly, tf
from tinyasc.models.level import RelativeLevel
from tinyasc.models.trained import FrozenNetwork, Network
from tinyasc.settings.metadata import Metadata
from tinyasc.tflite.graph import Graph
from tinyasc.tflite.metadata import with_metadata
from tinyasc.tflite.reader import parse_graph


def convert(
    model: Network,
    metadata: Metadata,
    *,
    calibration: np.ndarray | None,
    name: str,
    qat: bool = False,
) -> Graph:
    """Convert to int8 with the ranges of `calibration` (n, bands, frames, 1), or else to float32.

    The file ends in SOFTMAX, or in LOGISTIC for a detector or a multi-label model. With `qat`,
    the model has learnt to live with the converter's own rounding, and gets no other.
    """
    if isinstance(model, FrozenNetwork):
        stored = model.graph(int8=calibration is not None)
        return parse_graph(with_metadata(stored.content, metadata), name)
    if calibration is not None and any(isinstance(each, RelativeLevel) for each in model.layers):
        calibration = _at_every_gain(calibration, metadata)
    with nullcontext() if calibration is None or qat else channels_balanced(model, calibration):
        return _converted(model, metadata, calibration, name, qat=qat)


def _converted(
    model: keras.Model, metadata: Metadata, calibration: np.ndarray | None, name: str, *, qat: bool
) -> Graph:
    def probabilities(window: Tensor) -> Tensor:
        logits = model(window, training=False)
        return tf.sigmoid(logits) if metadata.ends_in_sigmoid else tf.nn.softmax(logits)

    # With a free batch size the graph would compute shapes, in operators that TFLite Micro lacks.
    one_window = tf.TensorSpec((1, *model.input_shape[1:]))
    with quietly(), nullcontext() if calibration is None or qat else kernels_rounded(model):
        function = tf.function(probabilities, autograph=False).get_concrete_function(one_window)
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
        if calibration is not None:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: ([window[None]] for window in calibration)
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
            converter.inference_input_type = converter.inference_output_type = tf.int8
        content = converter.convert()
    graph = parse_graph(tidy_conversion(content), name)
    content = graph.content
    if calibration is not None and inside_chains(graph):
        reference = convert(model, metadata, calibration=None, name=name)
        graph = parse_graph(with_measured_ranges(graph, reference, calibration), name)
        content = with_corrected_biases(graph, reference, calibration)
    return parse_graph(with_metadata(content, metadata), name)


def _at_every_gain(calibration: np.ndarray, metadata: Metadata) -> np.ndarray:
    """With two more windows, so that the int8 input spans from silence to full scale.

    They are the first one at other gains, which widens no range behind a level-blind layer.
    """
    features, first = metadata.features, calibration[0]
    noise = np.random.default_rng(0).uniform(-1, 1, features.frames * features.hop_length)
    # A tone puts all of its power into one band: 10 dB more than noise at full scale.
    loudest = log_mel(np.sqrt(10, dtype=np.float32) * noise.astype(np.float32), features)
    top = metadata.normalisation.apply(loudest).max()
    bottom = metadata.normalisation.apply(np.full_like(loudest, np.log(features.floor))).min()
    return np.concatenate([calibration, [first - first.max() + top, first - first.min() + bottom]])
