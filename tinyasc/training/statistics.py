"""What a run learns from its training clips before the first step."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tinyasc.audio.windows import floor_level
from tinyasc.feature_cache.activity import Activity
from tinyasc.feature_cache.feature_set import FeatureSet
from tinyasc.settings.features import FeatureSettings
from tinyasc.settings.metadata import Normalisation
from tinyasc.settings.model import NATURAL_SPREAD

SILENCE_DB = -90.0  # one step of 16-bit samples
CALIBRATION_WINDOWS = 256
_SAMPLED_VALUES = 8_000_000
_EVENT_SWING = 0.8  # 3.5 dB, as the standard deviation of the frames' mean log power
_EVENT_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class Clips:
    """`targets` is (clips, classes), and `unit` is the features' `log_unit`.

    A detector's clips have their `activities`.
    """

    features: FeatureSet
    targets: np.ndarray
    unit: float = 1.0
    activities: Sequence[Activity] = ()


def normalisation_of(features: FeatureSet, *, relative_level: bool = False) -> Normalisation:
    """Each band's mean, and one spread for all: a nearly empty band must not be blown up.

    With `relative_level` the spread is the fixed one in which that layer measures its range.
    """
    settings = features.settings
    frames = _sampled_windows(features).reshape(-1, settings.bands)
    # Digital silence says nothing of the sounds, and would dominate both figures.
    sounding = frames[np.ptp(frames, axis=1) > 0.01]
    frames = sounding if len(sounding) > 1 else frames
    spread = max(float(np.sqrt(frames.var(axis=0, dtype=float).mean())), 1e-6)
    return Normalisation(
        mean=tuple(map(_rounded, frames.mean(axis=0, dtype=float))),
        std=(NATURAL_SPREAD if relative_level else _rounded(spread),) * settings.bands,
    )


def _sampled_windows(features: FeatureSet) -> np.ndarray:
    rows, _ = features.windows()
    step = 1 + len(rows) * features.settings.frames * features.settings.bands // _SAMPLED_VALUES
    return features.gather(rows[::step])


def eventful(windows: np.ndarray, *, unit: float) -> np.ndarray:
    """Which of `windows` (n, frames, bands) rise and fall in level, as steady sounds do not."""
    return windows.mean(axis=2).std(axis=1) > _EVENT_SWING * unit


def holds_events(features: FeatureSet, *, unit: float) -> bool:
    """Whether the clips are of events, which their peaks tell apart, more than of scenes."""
    windows = _sampled_windows(features)
    sounding = np.ptp(windows, axis=(1, 2)) > 0.01
    return bool(eventful(windows, unit=unit).sum() > _EVENT_SHARE * sounding.sum())


def log_unit(normalisation: Normalisation, settings: FeatureSettings) -> float:
    """How much a feature grows when the power grows e times.

    Users' arrays may be in decibels or standardised, so theirs is judged from their spread.
    """
    return 1.0 if settings.source == "audio" else normalisation.std[0] / NATURAL_SPREAD


def silence_level(clips: Clips, *, background: int | None) -> float | None:
    """The level in dBFS under which a window gets no label: where 16-bit samples run out.

    None for arrays, which have no known scale, and where silence is itself a class.
    """
    if clips.features.settings.source == "arrays":
        return None
    # A window's level includes the features' floor, which a user may have raised.
    level = max(SILENCE_DB, round(floor_level(clips.features.settings) + 3, 1))
    loudest_windows = 10 * np.log10(clips.features.facts["loudest_power"].to_numpy())
    sounds = clips.targets if background is None else np.delete(clips.targets, background, axis=1)
    audible = sounds & (loudest_windows > level)[:, None]
    return None if (sounds.any(axis=0) & ~audible.any(axis=0)).any() else level


def calibration_windows(clips: Clips) -> np.ndarray:
    """Windows (n, frames, bands) from which export takes its ranges, the classes in turn."""
    settings = clips.features.settings
    rows, owners = clips.features.windows()
    order = np.random.default_rng(0).permutation(len(rows))
    rows, owners = rows[order], owners[order]
    count = min(CALIBRATION_WINDOWS, _SAMPLED_VALUES // (settings.frames * settings.bands))
    each = max(1, count // clips.targets.shape[1])
    chosen = [rows[members[owners]][:each] for members in clips.targets.T]
    return clips.features.gather(np.concatenate(chosen))


def _rounded(value: float) -> float:
    return float(f"{value:.5g}")
