"""Where in a clip its sound is, and whether the classes are events for a detector."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from tinyasc.data.manifest import Manifest
from tinyasc.data.splits import Split
from tinyasc.feature_cache.feature_set import FeatureSet
from tinyasc.settings.features import FeatureSettings

_SMOOTHING_SECONDS = 0.25
_EVENT_RISE_DB = 15.0  # over the clip's floor, in a quarter of the bands or as one loud tone
_ACTIVE_DB, _PAUSE_DB = 12.0, 25.0  # under the clip's loudest moment
_CLIPS_ASKED, _EVENT_CLIPS = 30, 0.7
_SCENE_SECONDS = 8


class Activity(NamedTuple):
    """Frames of a clip: the middles of windows that hold its sound, and of those that do not."""

    is_event: bool
    active: np.ndarray
    pauses: np.ndarray


def activities(features: FeatureSet, targets: np.ndarray) -> list[Activity]:
    """One for each clip. A class of steady sound is all of its clips, whatever bumps they have."""
    of_events = _event_shares(features, targets) >= _EVENT_CLIPS
    return [
        _activity(_frames(features, clip), features.settings, steady=not of_events[row].all())
        for clip, row in enumerate(targets)
    ]


def _event_shares(features: FeatureSet, targets: np.ndarray) -> np.ndarray:
    """Of each class, the share of clips that rise well over their own floor."""

    def share(members: np.ndarray) -> float:
        asked = members[:: 1 + len(members) // _CLIPS_ASKED]
        found = [_activity(_frames(features, clip), features.settings).is_event for clip in asked]
        return sum(found) / max(1, len(found))

    return np.array([share(np.flatnonzero(column)) for column in targets.T])


def split_for_open_task(
    manifest: Manifest, features: FeatureSet, split: Callable[..., Split]
) -> tuple[Split, bool]:
    """The `split(manifest, detector=...)` of the task that suits, and whether that is to detect."""
    if features.settings.source == "arrays":
        return split(manifest, detector=False), False
    detecting = split(manifest, detector=True)
    if detecting.parts_recordings or len(manifest.classes) == 1:
        return detecting, True
    classifying = split(manifest, detector=False)
    asked = np.setdiff1d(detecting.train, classifying.test)  # which neither task would test on
    asked = asked if len(asked) else detecting.train
    detects = suits_detection(features.select(asked), manifest.targets[asked])
    return (detecting if detects else classifying), detects


def suits_detection(features: FeatureSet, targets: np.ndarray) -> bool:
    """Whether the classes are events or words, with perhaps some steady ones, and not scenes."""
    # Something happens in many a long clip of a scene.
    is_long = np.median(features.lengths) * features.settings.hop_seconds > _SCENE_SECONDS
    least = 0.5 if is_long else 0.25
    return targets.shape[1] == 1 or _event_shares(features, targets).mean() >= least


def _frames(features: FeatureSet, clip: int) -> np.ndarray:
    return np.asarray(features.frames)[features.starts[clip] :][: features.lengths[clip]]


def _activity(frames: np.ndarray, settings: FeatureSettings, *, steady: bool = False) -> Activity:
    span = max(1, round(_SMOOTHING_SECONDS / settings.hop_seconds))
    power = uniform_filter1d(np.exp(frames, dtype=float), span, axis=0).clip(settings.floor)
    floor = np.maximum(np.quantile(power, 0.2, axis=0), power.max() * 1e-7)
    level, excess = power.sum(axis=1), np.maximum(power - 2 * floor, 0).sum(axis=1)
    rises = np.quantile(power[excess.argmax()] / floor, 0.75), level.max() / floor.sum()
    if steady or max(rises) < _ratio(_EVENT_RISE_DB):
        active = np.flatnonzero(level >= level.max() / _ratio(_PAUSE_DB))
        return Activity(False, active, active[:0])
    # A pause is far under the event and at the floor: a distant bark is neither one nor the other.
    near = maximum_filter1d(excess, settings.frames)
    is_pause = (near < excess.max() / _ratio(_PAUSE_DB)) & (near < floor.sum())
    active = np.flatnonzero(excess >= excess.max() / _ratio(_ACTIVE_DB))
    return Activity(True, active, np.flatnonzero(is_pause & (frames.max(axis=1) > frames.min())))


def _ratio(decibels: float) -> float:
    return 10 ** (decibels / 10)
