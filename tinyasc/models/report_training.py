"""A cheaper training pass for the report's two networks, with the gradients of their layers.

Most of a plain step goes into batch norms and activations on whole maps. In Conv-Sep the first norm
is folded into its convolution, and a module's last norm and ELU come after the pooling. In
Conv-mixer each bias, GELU and norm share their passes over the map.
"""

from functools import partial

import numpy as np

from tinyasc.models.convmixer import GELU_SLOPE, Gelu
from tinyasc.models.framework import Tensor, keras, tf
from tinyasc.models.layers import layers

_fused = partial(tf.function, jit_compile=True, autograph=False)
# Values in a window's first map. With fewer, a short run would not earn back the compiling.
_WORTH_IT = 20_000


class ReportModel(keras.Model):
    """A chain of layers. Those that pruning or rounding have wrapped are called one by one."""

    def call(self, x: Tensor, training: bool | None = None, mask: None = None) -> Tensor:
        norms = [each for each in self.layers if isinstance(each, layers.BatchNormalization)]
        is_plain = not any(isinstance(each, layers.Wrapper) for each in self.layers)
        learns = training and is_plain and all(norm.trainable for norm in norms)
        if not learns or np.prod(norms[0].input_shape[1:]) < _WORTH_IT:
            return super().call(x, training, mask)
        rest = self.layers[1:]
        while rest:
            match rest:
                case [layers.DepthwiseConv2D() as conv, Gelu(), norm, layers.Add(), *rest]:
                    x += _gelu_normed(_depthwise(x, conv), conv, norm)
                case [layers.Conv2D() as conv, Gelu(), norm, *rest]:
                    x = _gelu_normed(_pointwise(x, conv.kernel), conv, norm)
                case [layers.SeparableConv2D() as conv, norm, _, pool, *rest]:
                    x = _elu(_pooled_first(x, conv, norm, pool))
                case [layers.Conv2D() as conv, norm, _, *rest]:
                    x = _elu((_folded if x.shape[-1] == 1 else _unbiased)(x, conv, norm))
                case [layer, *rest]:
                    x = layer(x, training=True)
        return x


def _unbiased(x: Tensor, conv: layers.Conv2D, norm: layers.BatchNormalization) -> Tensor:
    """A norm cancels the bias, so its gradient is zero and need not be summed."""
    x = tf.nn.conv2d(x, conv.kernel, 1, "SAME")
    return norm(tf.nn.bias_add(x, tf.stop_gradient(conv.bias)), training=True)


def _folded(x: Tensor, conv: layers.Conv2D, norm: layers.BatchNormalization) -> Tensor:
    """The outputs' statistics follow from those of the nine values under the kernel."""
    patches = tf.nn.conv2d(x, np.eye(9, dtype=np.float32).reshape(3, 3, 1, 9), 1, "SAME")
    patches, kernel = tf.reshape(patches, (-1, 9)), tf.reshape(conv.kernel, (9, -1))
    mean, count = tf.reduce_mean(patches, 0, keepdims=True), _positions(x)
    patches -= mean
    covariance = tf.matmul(patches, patches, transpose_a=True) / count
    variance = tf.reduce_sum(kernel * (covariance @ kernel), 0)
    scale = _scale(norm, (mean @ kernel)[0] + conv.bias, variance, count)
    normed = tf.nn.bias_add(patches @ (kernel * scale), norm.beta)
    return tf.reshape(normed, (-1, *conv.output_shape[1:]))


def _pooled_first(
    x: Tensor, conv: layers.SeparableConv2D, norm: layers.BatchNormalization, pool: layers.MaxPool2D
) -> Tensor:
    """A maximum passes through all that rises, so channels whose norm falls are turned over."""
    sign = tf.where(norm.gamma < 0, -1.0, 1.0)
    x, mean, variance = _with_moments(_pointwise(_depthwise(x, conv), conv.pointwise_kernel * sign))
    scale = _scale(norm, mean * sign + conv.bias, variance, _positions(x))
    return (pool(x) - mean) * (scale * sign) + norm.beta


def _depthwise(x: Tensor, conv: layers.Layer) -> Tensor:
    return tf.nn.depthwise_conv2d(x, conv.depthwise_kernel, (1, 1, 1, 1), "SAME")


def _pointwise(x: Tensor, kernel: Tensor) -> Tensor:
    """As a product of matrices, it needs no change of layout."""
    mixed = tf.reshape(x, (-1, x.shape[-1])) @ kernel[0, 0]
    return tf.reshape(mixed, (-1, *x.shape[1:-1], kernel.shape[-1]))


def _gelu_normed(x: Tensor, conv: layers.Layer, norm: layers.BatchNormalization) -> Tensor:
    """All that follows the sums `x` of `conv`: its bias, GELU and `norm`."""
    y, count = _gelu(tf.stop_gradient(x), tf.stop_gradient(conv.bias)), _positions(x)
    mean, variance = _moments(y)
    scale, spread = _scale(norm, mean, variance, count), tf.sqrt(variance + norm.epsilon)

    @tf.custom_gradient
    def normed(x: Tensor, bias: Tensor, _gamma: Tensor, beta: Tensor) -> Tensor:
        def gradient(of_output: Tensor) -> tuple[Tensor, ...]:
            of_beta, moment = _sums(of_output, y, mean)
            slope = -scale * moment / (count * spread**2)
            offset = -scale * of_beta / count - slope * mean
            of_x = _gelu_gradient(of_output, x, bias, scale, slope, offset)
            return of_x, tf.raw_ops.BiasAddGrad(out_backprop=of_x), moment / spread, of_beta

        return _line(y, scale, beta - mean * scale), gradient

    return normed(*map(tf.convert_to_tensor, (x, conv.bias, norm.gamma, norm.beta)))


def _scale(norm: layers.BatchNormalization, mean: Tensor, var: Tensor, count: Tensor) -> Tensor:
    """The factor of a norm for a batch with these statistics, which move the stored ones."""
    for stored, now in ((norm.moving_mean, mean), (norm.moving_variance, var / (1 - 1 / count))):
        stored.assign_add((1 - norm.momentum) * (now - stored))
    return norm.gamma * tf.math.rsqrt(var + norm.epsilon)


def _positions(x: Tensor) -> Tensor:
    return tf.cast(tf.size(x) // x.shape[-1], tf.float32)


@tf.custom_gradient
def _with_moments(x: Tensor) -> Tensor:
    """`x` and each channel's mean and variance, whose three gradients are added in one pass."""
    (mean, variance), count = _moments(x), _positions(x)

    def gradient(of_x: Tensor, of_mean: Tensor, of_variance: Tensor) -> Tensor:
        slope = 2 * of_variance / count
        return _plus_line(of_x, x, slope, of_mean / count - slope * mean)

    return (tf.identity(x), mean, variance), gradient


@tf.custom_gradient
def _elu(x: Tensor) -> Tensor:
    """TensorFlow's own gradient takes the exponential again."""
    y = tf.nn.elu(x)
    return y, lambda of_y: tf.raw_ops.EluGrad(gradients=of_y, outputs=y)


@_fused
def _moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """In one pass, around a value of the map so that no digits cancel."""
    return tf.nn.normalize_moments(*tf.nn.sufficient_statistics(x, (0, 1, 2), x[0, 0, 0]))


@_fused
def _sums(weights: Tensor, y: Tensor, mean: Tensor) -> tuple[Tensor, Tensor]:
    return tf.reduce_sum(weights, (0, 1, 2)), tf.reduce_sum(weights * (y - mean), (0, 1, 2))


@_fused
def _gelu_gradient(
    of_output: Tensor, x: Tensor, bias: Tensor, scale: Tensor, slope: Tensor, offset: Tensor
) -> Tensor:
    """GELU's output `y` has the gradient `of_output * scale + y * slope + offset`."""
    gate = tf.sigmoid(GELU_SLOPE * (x + bias))
    y = (x + bias) * gate
    return (of_output * scale + y * slope + offset) * (gate + GELU_SLOPE * y * (1 - gate))


_gelu = _fused(lambda x, bias: (x + bias) * tf.sigmoid(GELU_SLOPE * (x + bias)))
_line = _fused(lambda x, slope, offset: x * slope + offset)
_plus_line = _fused(lambda base, x, slope, offset: base + x * slope + offset)
