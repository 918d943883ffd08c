"""Simple pooling front ends (Liu et al., 2022): fewer frames into the network, and no weights."""

import numpy as np

from tinyasc.errors import InputError
from tinyasc.models.framework import Tensor, keras, tf
from tinyasc.settings.model import Pooling


class SimPF(keras.layers.Layer):
    """Pool (batch, bands, frames, 1) to `frames // factor` frames."""

    def __init__(self, pooling: Pooling) -> None:
        super().__init__()
        self.pooling = pooling

    def call(self, inputs: Tensor) -> Tensor:
        kind, factor = self.pooling
        _, bands, frames, _ = inputs.shape
        kept = frames // factor
        if kind == "uniform":
            return inputs[:, :, : kept * factor : factor]
        if kind == "spectral":
            # An inverse FFT does not convert, and a convolution over all frames is the same map.
            kernel = spectral_map(frames, kept)[None, :, None, :]
            return tf.reshape(tf.nn.conv2d(inputs, kernel, 1, "VALID"), (-1, bands, kept, 1))
        window = (1, factor)
        largest = tf.nn.max_pool2d(inputs, window, window, "VALID")
        mean = tf.nn.avg_pool2d(inputs, window, window, "VALID")
        return {"max": largest, "avg": mean, "avgmax": largest + mean}[kind]


def simpf(x: Tensor, pooling: Pooling) -> Tensor:
    if pooling.factor > x.shape[2]:
        raise InputError(f"simpf: k = 1/{pooling.factor} leaves none of the {x.shape[2]} frames")
    return SimPF(pooling)(x)


def spectral_map(frames: int, kept: int) -> np.ndarray:
    """(frames, kept) matrix that crops the spectrum along time and keeps a constant as it is."""
    return (np.fft.irfft(np.fft.rfft(np.eye(frames)), kept) * kept / frames).astype(np.float32)
