"""Rounding kernels to int8 so that their sums stay.

The converter rounds each weight alone. Neighbouring values of a spectrogram are much alike, so
what matters most is the sum of a kernel's taps: ASCNet's level-blind filters need it to be zero.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tinyasc.models.framework import keras


@contextmanager
def kernels_rounded(model: keras.Model) -> Iterator[None]:
    """Meanwhile, `model`'s kernels lie on the steps that the converter will choose."""
    kinds = (keras.layers.Conv2D, keras.layers.Dense)
    exact = [(layer.kernel, layer.kernel.numpy()) for layer in model.layers if type(layer) in kinds]
    for kernel, values in exact:
        kernel.assign(rounded_kernel(values))
    try:
        yield
    finally:
        for kernel, values in exact:
            kernel.assign(values)


def rounded_kernel(kernel: np.ndarray) -> np.ndarray:
    """`kernel` (..., inputs, outputs) in 255 steps for each output.

    The sum that stays is over the taps of each input or, with a single tap, over the inputs.
    """
    largest = np.abs(kernel).reshape(-1, kernel.shape[-1]).max(axis=0)
    step = np.where(largest > 0, largest, 1).astype(float) / 127
    taps = int(np.prod(kernel.shape[:-2]))
    wanted = (kernel / step).reshape(taps if taps > 1 else kernel.shape[-2], -1)
    whole = np.rint(wanted)
    missing = np.rint((wanted - whole).sum(axis=0))
    # Those that were closest to rounding the other way make up for what is missing.
    turn = ((whole - wanted) * np.sign(missing)).argsort(axis=0).argsort(axis=0)
    whole += np.sign(missing) * (turn < np.abs(missing))
    return (whole.reshape(kernel.shape) * step).astype(np.float32)
