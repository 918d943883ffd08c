import numpy as np
import pytest

from tests.graphs import Net
from tinyasc.reports.quantisation import layer_errors


def chain(scales):
    """Three dense layers that pass values on unchanged: in float, or int8 with these scales."""
    exact = scales is None
    dtype = "float32" if exact else "int8"
    net = Net((1, 32), scale=None if exact else 0.01, zero_point=0, dtype=dtype)
    value = net.input
    for scale in scales or [None] * 3:
        weights = net.tensor((32, 32), None if exact else 1.0, dtype=dtype, data=np.eye(32))
        output = net.tensor((1, 32), scale, dtype=dtype)
        value = net.operator("FULLY_CONNECTED", [value, weights, None], output, "FullyConnected")
    return net.graph(value)


def test_the_coarse_layer_is_the_one_blamed():
    inputs = np.random.default_rng(0).uniform(-1, 1, (50, 32)).astype(np.float32)
    rows = layer_errors(chain(None), chain([0.01, 0.25, 0.01]), inputs)
    # Rounding to steps of s leaves s / sqrt(12), of values whose RMS is 1 / sqrt(3).
    fine, coarse = 0.01 / 2, 0.25 / 2
    assert [row["so_far"] for row in rows] == pytest.approx([fine, coarse, coarse], rel=0.1)
    assert [row["alone"] for row in rows] == pytest.approx([0, coarse, 0], abs=0.01)
