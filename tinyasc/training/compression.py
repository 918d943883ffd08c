"""Pruning and quantisation-aware training: tensorflow-model-optimization's wrappers on a model.

The wrappers share the model's variables, so the trained weights fit the plain model again, and
export needs to know of neither.
"""

from typing import Any

import numpy as np

from tinyasc.models.framework import Tensor, keras, optimization_toolkit, tf
from tinyasc.models.layers import Dropout, Views, layers

# Pruning a layer smaller than this costs accuracy and saves next to nothing.
SMALLEST_PRUNED = 1000
_KERNELS = {
    layers.Conv2D: ("kernel",),
    layers.Dense: ("kernel",),
    layers.DepthwiseConv2D: ("depthwise_kernel",),
    layers.SeparableConv2D: ("depthwise_kernel", "pointwise_kernel"),
}


def with_pruning(model: keras.Model, sparsity: float, steps: int) -> keras.Model:
    """A view of `model` that zeroes its smallest weights over the first half of `steps`."""
    toolkit = optimization_toolkit().sparsity.keras
    frequency = max(1, steps // 40)
    end = frequency * max(1, steps // 2 // frequency)
    schedule = toolkit.PolynomialDecay(0, sparsity, 0, end, frequency=frequency)

    def wrap(layer: Any) -> Any:
        if type(layer) in _KERNELS and layer.count_params() >= SMALLEST_PRUNED:
            return toolkit.prune_low_magnitude(layer, schedule)
        return layer

    wrapped = keras.models.clone_model(model, clone_function=wrap)
    _pruning_callback(wrapped).on_train_begin()
    return wrapped


def apply_pruning_masks(wrapped: keras.Model) -> None:
    """The optimiser's last step has moved the pruned weights off zero again."""
    _pruning_callback(wrapped).on_epoch_end(0)


def _pruning_callback(wrapped: keras.Model) -> Any:
    callback = optimization_toolkit().sparsity.keras.UpdatePruningStep()
    callback.set_model(wrapped)
    callback.prunable_layers = [layer for layer in wrapped.layers if hasattr(layer, "pruning_step")]
    return callback


def with_fake_quantisation(model: keras.Model, calibration: np.ndarray) -> keras.Model:
    """A view of `model` that rounds as its int8 file will. It leaves `model` unfit to be called.

    The toolkit's ranges start at -6..6 and move slowly, so these are fixed from `calibration`.
    Batch norms are frozen: rounding a kernel by channel then equals rounding the folded one.
    """
    toolkit = optimization_toolkit().quantization.keras
    ranges = _output_ranges(model, calibration)

    def wrap(layer: Any) -> Any:
        if isinstance(layer, layers.BatchNormalization):
            layer.trainable = False
        if type(layer) not in _KERNELS and layer.name not in ranges:
            return layer
        return toolkit.QuantizeWrapperV2(layer, _rounding(toolkit, ranges.get(layer.name)))

    return keras.models.clone_model(model, clone_function=wrap)


def _output_ranges(model: keras.Model, calibration: np.ndarray) -> dict[str, tuple[float, float]]:
    stored = [layer for layer in model.layers[1:] if _output_is_stored(layer)]
    probe = keras.Model(model.input, [layer.output for layer in stored])
    extremes = tf.function(
        lambda window: [(tf.reduce_min(x), tf.reduce_max(x)) for x in probe(window)],
        autograph=False,
    )
    found = np.array([extremes(window[None]) for window in calibration])
    return {
        layer.name: (min(float(low), 0.0), max(float(high), 1e-3))
        for layer, low, high in zip(stored, found[..., 0].min(0), found[..., 1].max(0), strict=True)
    }


def _output_is_stored(layer: Any) -> bool:
    """Whether the file rounds here: not where the converter fuses, or values only pass through."""
    if isinstance(layer, Dropout | Views | layers.Flatten | layers.MaxPool2D):
        return False
    fused = (layers.ReLU, layers.BatchNormalization) if type(layer) in _KERNELS else (layers.ReLU,)
    return not any(isinstance(node.outbound_layer, fused) for node in layer.outbound_nodes)


def _rounding(toolkit: Any, output_range: tuple[float, float] | None) -> Any:
    quantizers = toolkit.quantizers

    class ByChannel(quantizers.LastValueQuantizer):  # type: ignore[name-defined]
        """The toolkit's own takes the last axis, which in a depthwise kernel is the multiplier."""

        def __init__(self, channels: int) -> None:
            super().__init__(num_bits=8, per_axis=True, symmetric=True, narrow_range=True)
            self.channels = channels

        def build(self, shape: Any, name: str, layer: Any) -> Any:
            return super().build(tf.TensorShape([1, self.channels]), name, layer)

        def __call__(self, kernel: Tensor, training: bool, weights: Any, **options: Any) -> Tensor:
            flat = tf.reshape(kernel, (-1, self.channels))
            return tf.reshape(super().__call__(flat, True, weights, **options), kernel.shape)

    class Rounding(toolkit.QuantizeConfig):
        def get_weights_and_quantizers(self, layer: Any) -> list[tuple[Tensor, Any]]:
            kernels = {name: getattr(layer, name) for name in _KERNELS.get(type(layer), ())}
            return [
                (kernel, ByChannel(kernel.shape[-2 if name == "depthwise_kernel" else -1]))
                for name, kernel in kernels.items()
            ]

        def set_quantize_weights(self, layer: Any, rounded: list[Tensor]) -> None:
            for name, kernel in zip(_KERNELS.get(type(layer), ()), rounded, strict=True):
                setattr(layer, name, kernel)

        def get_output_quantizers(self, layer: Any) -> list[Any]:
            return [quantizers.FixedQuantizer(8, *output_range, False)] if output_range else []

        def get_activations_and_quantizers(self, layer: Any) -> list[Any]:
            return []

        def set_quantize_activations(self, layer: Any, activations: list[Any]) -> None:
            """Every activation here is a layer of its own."""

        def get_config(self) -> dict[str, Any]:
            return {}

    return Rounding()
