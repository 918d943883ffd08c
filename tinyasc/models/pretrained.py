"""Files of pretrained weights: a record as JSON text, then plain arrays."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from tinyasc.errors import InputError
from tinyasc.runs import read_arrays, write_arrays
from tinyasc.settings.base import require_format
from tinyasc.settings.pretraining import WEIGHTS_VERSION, WeightsRecord


class UsualSound(NamedTuple):
    """The normal law of what the last layer reads, over the sound that the weights learnt from.

    A draw is `mean` (n,) plus n standard normal values times `factor` (n, n).
    """

    mean: np.ndarray
    factor: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray) -> Self:
        variances, axes = np.linalg.eigh(np.cov(vectors.T))
        return cls(vectors.mean(axis=0), (axes * np.sqrt(variances.clip(0))).T)


@dataclass(frozen=True, eq=False)
class Pretrained:
    """`weights` are in Keras's order; the last two are the kernel and bias of the outputs."""

    record: WeightsRecord
    weights: list[np.ndarray]
    usual: UsualSound


def write_pretrained(path: Path, pretrained: Pretrained) -> None:
    *body, kernel, bias = pretrained.weights
    text = np.array(pretrained.record.model_dump_json().encode())
    # These are four fifths of the file, and need no more precision.
    kernel, mean, factor = (each.astype(np.float16) for each in (kernel, *pretrained.usual))
    write_arrays(path, [text, mean, factor, *body, kernel, bias])


def read_pretrained(path: Path) -> Pretrained:
    try:
        text, *arrays = read_arrays(path)
        mean, factor, *weights = (array.astype(np.float32) for array in arrays)
        content = json.loads(text.item())
    except InputError, ValueError, TypeError:
        raise InputError(f"{path}: damaged, or not a file that `tinyasc pretrain` wrote") from None
    require_format(content, newest=WEIGHTS_VERSION, origin=path)
    record = WeightsRecord.parse(content, origin=path)
    return Pretrained(record, weights, UsualSound(mean, factor))
