"""`spectrogram`: one recording's features, to look at."""

from pathlib import Path
from typing import Any

import numpy as np

from tinyasc.audio.logmel import log_mel_blocks
from tinyasc.audio.recordings import Recording
from tinyasc.settings.features import FeatureSettings


def spectrogram(audio: str | Path, **settings: Any) -> np.ndarray:
    """The log-mel features of a file as (bands, frames) float32, before normalisation.

    `settings` are fields of `FeatureSettings`. A file shorter than a window is filled with zeros.
    """
    chosen = FeatureSettings.parse(settings)
    return np.concatenate(list(log_mel_blocks(Recording(audio, chosen.sample_rate), chosen))).T
