"""TFLite Micro's fixed-point arithmetic on int64 arrays, for use at compile time.

A Qi number is an int32 with i integer bits and 31 - i fraction bits.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

INT8_VALUES = np.arange(-128, 128, dtype=np.int64)
ONE = (1 << 31) - 1  # in Q0


def round_away(value: ArrayLike) -> np.ndarray:
    """C's round(): halves go away from zero. Saturates far outside int32."""
    real = np.clip(np.asarray(value, np.float64), -(2.0**40), 2.0**40)
    return np.trunc(real + np.copysign(0.5, real)).astype(np.int64)


def split_multiplier(real: float) -> tuple[int, int]:
    """A Q0 multiplier from 0.5 to 1 and a left shift, whose product is `real`."""
    fraction, shift = math.frexp(real)
    multiplier = int(round_away(fraction * 2**31))
    if multiplier == 1 << 31:
        multiplier, shift = multiplier // 2, shift + 1
    return (0, 0) if shift < -31 else (multiplier, shift)


def multiply(a: ArrayLike, b: ArrayLike, bits: int = 31) -> np.ndarray:
    """a * b / 2**bits, with halves rounded up."""
    return (np.multiply(a, b, dtype=np.int64) + (1 << (bits - 1))) >> bits


def shift_right(value: np.ndarray, bits: ArrayLike) -> np.ndarray:
    """value / 2**bits, with halves rounded away from zero."""
    return np.sign(value) * ((np.abs(value) + (np.left_shift(1, bits) >> 1)) >> bits)


def rescale(value: ArrayLike, multiplier: ArrayLike, shift: ArrayLike) -> np.ndarray:
    """Apply the result of `split_multiplier`. It rounds twice, as TFLite Micro does."""
    widened = np.left_shift(value, np.maximum(shift, 0), dtype=np.int64).astype(np.int32)
    return shift_right(multiply(widened, multiplier), np.maximum(np.negative(shift), 0))


def exp_negative(value: np.ndarray, integer_bits: int) -> np.ndarray:
    """The Q0 exponential of fixed-point values that are at most 0."""
    fraction_bits = 31 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    last_quarter = (value & (quarter - 1)) - quarter
    result = _exp_last_quarter(last_quarter << integer_bits)
    for power in range(-2, integer_bits):
        factor = round(math.exp(-(2.0**power)) * 2**31)
        is_set = (last_quarter - value) >> (fraction_bits + power) & 1
        result = np.where(is_set, multiply(result, factor), result)
    return np.where(value == 0, ONE, result)


def _exp_last_quarter(value: np.ndarray) -> np.ndarray:
    """Four terms of the Taylor series around -1/8."""
    x = value + (1 << 28)
    square = multiply(x, x)
    higher = shift_right(multiply(square, square), 2) + multiply(square, x)
    series = x + shift_right(multiply(higher, 715827883) + square, 1)
    return 1895147668 + multiply(1895147668, series)


def two_over_one_plus(value: np.ndarray) -> np.ndarray:
    """2 / (1 + value) in Q2 for Q0 values from 0 to 1, by three Newton steps."""
    half = (value + ONE + 1) >> 1
    x = 1515870810 + multiply(half, -1010580540)
    for _ in range(3):
        x = x + 4 * multiply(x, (1 << 29) - multiply(half, x))
    return x
