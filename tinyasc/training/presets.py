"""Feature settings that come with a model or a recipe."""

import statistics
from typing import Any

from tinyasc.audio.recordings import Recording
from tinyasc.data.manifest import Manifest
from tinyasc.feature_cache.extraction import feature_settings
from tinyasc.settings.features import FeatureSettings
from tinyasc.settings.training import NO_START, TrainSettings

_PROBED_CLIPS = 32
_SIMPF_FRAME = {"window_length": 1024, "hop_length": 320}
_LONGEST_WHOLE_CLIP_SECONDS = 30


def resolve_features(settings: TrainSettings, manifest: Manifest) -> FeatureSettings:
    """The user's feature settings, over those of the recipe, over those of the model."""
    whole = settings.recipe == "simpf" and not manifest.has_arrays
    preset = _whole_clips(settings, manifest) if whole else {}
    return feature_settings(manifest, preset | settings.features, model=settings)


def skip_dropped_frames(
    settings: TrainSettings, features: FeatureSettings
) -> tuple[TrainSettings, FeatureSettings]:
    """Uniform pooling of audio as a longer hop, which gives the same frames and computes no others.

    Arrays come with all their frames, and weights to start from with their own layers.
    """
    kind, factor = settings.pooling or (None, 1)
    is_free = features.source == "audio" and settings.start_from in (None, NO_START)
    if kind != "uniform" or not is_free or factor > features.frames:
        return settings, features
    fewer = {
        "hop_length": features.hop_length * factor,
        "frames": features.frames // factor,
        "stride": max(1, features.stride // factor),
    }
    settings = settings.changed(simpf=None, features=settings.features | fewer)
    return settings, features.changed(**fewer)


def _whole_clips(settings: TrainSettings, manifest: Manifest) -> dict[str, Any]:
    """The SimPF paper's set-up: the data's own rate, and a window as long as its usual clip."""
    probed = manifest.clips.iloc[:: 1 + len(manifest) // _PROBED_CLIPS]
    rates, seconds = [], []
    for clip in probed.itertuples():
        end = min(clip.end, clip.start + _LONGEST_WHOLE_CLIP_SECONDS)
        recording = Recording(clip.path, 8000, start=clip.start, end=end)
        for _ in recording:
            pass
        rates.append(recording.condition.native_rate)
        seconds.append(recording.condition.seconds)
    chosen = _SIMPF_FRAME | {"sample_rate": statistics.mode(rates)} | settings.features
    samples = round(round(statistics.median_high(seconds), 2) * chosen["sample_rate"])
    return chosen | {"frames": 1 + samples // chosen["hop_length"]}
