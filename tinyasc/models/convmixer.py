"""Conv-mixer (Zaragoza-Paredes et al., 2022), with a patch size of 1."""

from tinyasc.models.convsep import two_modules
from tinyasc.models.framework import Tensor, tf
from tinyasc.models.layers import batch_norm, layers

GELU_SLOPE = 1.702


class Gelu(layers.Layer):
    """GELU in its sigmoid form, within 0.021 of the exact one, which TFLite Micro lacks."""

    def call(self, inputs: Tensor) -> Tensor:
        return inputs * tf.sigmoid(GELU_SLOPE * inputs)


def convmixer(x: Tensor, widths: tuple[int, int]) -> Tensor:
    return two_modules(_pointwise(x, widths[0]), _module, widths)


def _module(x: Tensor, filters: int) -> Tensor:
    for _ in range(2):
        mixed = batch_norm(Gelu()(layers.DepthwiseConv2D(3, padding="same")(x)))
        x = _pointwise(layers.Add()([x, mixed]), filters)
    return x


def _pointwise(x: Tensor, filters: int) -> Tensor:
    return batch_norm(Gelu()(layers.Conv2D(filters, 1)(x)))
