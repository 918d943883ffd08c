"""A run's model, and its answers."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tinyasc.errors import InputError
from tinyasc.inference.runtime import load_runtime
from tinyasc.models.architectures import build_model
from tinyasc.models.framework import keras, tf
from tinyasc.runs import WEIGHTS, Run, RunRecord
from tinyasc.tflite.graph import Graph
from tinyasc.tflite.metadata import read_metadata
from tinyasc.tflite.reader import read_graph

# Bounds the activations in memory: 64 one-second windows, or two of the SimPF paper's clips.
_VALUES_AT_ONCE = 64 * 64 * 51


@dataclass(frozen=True)
class FrozenNetwork:
    """A user's own network as its run keeps it: converted, so that opening it runs no code."""

    folder: Path

    def path(self, *, int8: bool) -> Path:
        return self.folder / ("int8.tflite" if int8 else "float32.tflite")

    def graph(self, *, int8: bool) -> Graph:
        graph = read_graph(self.path(int8=int8))
        read_metadata(graph)  # refuses a damaged file
        return graph


type Network = keras.Model | FrozenNetwork


def new_model(record: RunRecord, weights: list[np.ndarray] | None = None) -> keras.Model:
    """The record's network, with `weights` or as its seed initialises it."""
    settings, metadata = record.settings, record.metadata
    model = build_model(settings, metadata.features, len(metadata.labels), seed=settings.seed)
    if weights is not None:
        model.set_weights(weights)
    return model


def trained_model(run: Run) -> Network:
    if run.record.settings.architecture is None:
        return FrozenNetwork(run.folder)
    weights = run.weights()
    try:
        return new_model(run.record, weights)
    except ValueError, TypeError:
        name = run.record.settings.network_name
        raise InputError(f"{run.folder / WEIGHTS}: these are not the weights of {name}") from None


def logits_function(model: Network) -> Callable[[np.ndarray], np.ndarray]:
    """From normalised windows (n, bands, frames, 1) to logits (n, classes)."""
    if isinstance(model, FrozenNetwork):
        return load_runtime(model.graph(int8=False)).logits
    forward = tf.function(
        lambda windows: model(windows, training=False),
        input_signature=[tf.TensorSpec(model.input_shape)],
        autograph=False,
    )
    size = max(1, _VALUES_AT_ONCE // int(np.prod(model.input_shape[1:])))

    def logits_of(windows: np.ndarray) -> np.ndarray:
        firsts = range(0, len(windows), size)
        return np.concatenate([forward(windows[first : first + size]).numpy() for first in firsts])

    return logits_of


def vectors_function(model: keras.Model) -> Callable[[np.ndarray], np.ndarray]:
    """From normalised windows to what the last layer reads, (n, any)."""
    return logits_function(keras.Model(model.input, model.layers[-1].input))
