"""Which runs of frames are windows, and how loud they are."""

from collections.abc import Iterable, Iterator

import numpy as np

from tinyasc.audio.mel import level_weights
from tinyasc.settings.features import FeatureSettings


def shortest_tail(settings: FeatureSettings) -> int:
    """The fewest frames after the last regular window that earn one more, flush with the end."""
    return max(1, settings.frames // 10)


def window_starts(frame_count: int, settings: FeatureSettings) -> np.ndarray:
    """First frames of a recording's windows. `frame_count` is at least `settings.frames`."""
    last = frame_count - settings.frames
    starts = np.arange(0, last + 1, settings.stride)
    return np.append(starts, last) if last - starts[-1] >= shortest_tail(settings) else starts


def window_blocks(
    frame_blocks: Iterable[np.ndarray], settings: FeatureSettings
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The windows of `window_starts`, each as soon as its frames have come.

    Yields their first frames (n,) and the windows (n, frames, bands), n at least 1.
    """
    held = np.empty((0, settings.bands), np.float32)
    offsets = np.arange(settings.frames)
    seen = upcoming = 0
    for block in frame_blocks:
        held = np.concatenate([held[-settings.frames :], block])
        seen += len(block)
        starts = np.arange(upcoming, seen - settings.frames + 1, settings.stride)
        if len(starts):
            yield starts, held[(starts - (seen - len(held)))[:, None] + offsets]
            upcoming = int(starts[-1]) + settings.stride
    last = seen - settings.frames
    if upcoming and last - (upcoming - settings.stride) >= shortest_tail(settings):
        yield np.array([last]), held[None, -settings.frames :]


def frame_powers(frames: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """Mean square of the samples behind log-mel frames (..., bands); relative, for arrays."""
    if settings.source == "arrays":
        return np.exp(frames, dtype=np.float64).mean(axis=-1)
    return np.exp(frames) @ level_weights(settings)


def window_powers(powers: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """From `frame_powers` (n,), the mean of the window at each frame where one fits."""
    return np.convolve(powers, np.full(settings.frames, 1 / settings.frames), "valid")


def edge_frames(settings: FeatureSettings) -> int:
    """The frames at each end of a window that its level leaves out.

    They may reach into the zeros around a recording, where a DC offset is a step and sounds.
    """
    reaching = -(-settings.window_length // (2 * settings.hop_length))
    return min(reaching, settings.frames // 4) if settings.source == "audio" else 0


def window_levels(windows: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """Level in dBFS of log-mel windows (..., frames, bands). A full-scale sine has -3."""
    edge = edge_frames(settings)
    powers = frame_powers(windows, settings)[..., edge : settings.frames - edge]
    return 10 * np.log10(powers.mean(axis=-1))
