"""Evening out joined channels, which share one int8 scale, without changing the float answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tinyasc.models.framework import keras
from tinyasc.models.trained import logits_function

_HEADROOM = 1.5  # times the median channel's peak


@contextmanager
def channels_balanced(model: keras.Model, calibration: np.ndarray) -> Iterator[None]:
    """For this block, turn down the loudest channels that are joined before a depthwise layer.

    That layer has a scale for each channel, so it turns them up again at no cost. In EarNet, a few
    channels would otherwise leave the others a tenth of the steps.
    """
    weights = model.get_weights()
    try:
        for layer in model.layers:
            if norms := _joined_norms(layer):
                values = logits_function(keras.Model(model.input, layer.input))(calibration)
                peaks = values.max(axis=(0, 1, 2))
                limit = _HEADROOM * np.median(peaks) or np.inf
                excess = np.maximum(peaks / limit, 1, dtype=np.float32)
                layer.depthwise_kernel.assign(layer.depthwise_kernel * excess[:, None])
                ends = np.cumsum([norm.gamma.shape[0] for norm in norms])
                for norm, part in zip(norms, np.split(excess, ends[:-1]), strict=True):
                    norm.gamma.assign(norm.gamma / part)
                    norm.beta.assign(norm.beta / part)
        yield
    finally:
        model.set_weights(weights)


def _joined_norms(layer: keras.layers.Layer) -> list[keras.layers.Layer]:
    """The batch norms of a depthwise `layer` that alone reads their joined, plain ReLUs."""
    kinds = keras.layers
    if not isinstance(layer, kinds.DepthwiseConv2D):
        return []
    joins = _only_sources([layer], kinds.Concatenate)
    relus = _only_sources([each for each in joins if each.axis == -1], kinds.ReLU)
    if any(each.max_value is not None or each.threshold for each in relus):
        return []
    norms = _only_sources(relus, kinds.BatchNormalization)
    return norms if all(each.scale and each.center for each in norms) else []


def _only_sources(layers: list[keras.layers.Layer], kind: Any) -> list[keras.layers.Layer]:
    """What `layers` read, if all of it is of this `kind` and is read by nothing else."""
    nodes = [node for layer in layers for node in layer.inbound_nodes]
    sources = [parent.layer for node in nodes for parent in node.parent_nodes]
    fits = all(isinstance(each, kind) and len(each.outbound_nodes) == 1 for each in sources)
    return sources if fits and len(nodes) == len(layers) else []
