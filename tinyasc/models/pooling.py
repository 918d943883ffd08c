"""`pool`: what a SimPF front end leaves of a spectrogram."""

import numpy as np

from tinyasc.errors import InputError
from tinyasc.settings.model import ModelSettings


def pool(spectrogram: np.ndarray, simpf: str) -> np.ndarray:
    """(bands, frames) to (bands, k * frames), by the layer that `train` builds for `simpf`.

    `simpf` is a pooling and k, as in "spectral:0.5". All frames are pooled as one window.
    """
    pooling = ModelSettings.parse({"simpf": simpf}).pooling
    values = np.array(spectrogram, np.float32)
    if values.ndim != 2:
        raise InputError(f"spectrogram: expected bands by frames, got the shape {values.shape}")
    if pooling is None:
        return values
    from tinyasc.models import simpf as front_ends

    return front_ends.simpf(values[None, :, :, None], pooling).numpy()[0, :, :, 0]
