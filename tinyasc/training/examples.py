"""Which frames make up each training example."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from tinyasc.audio.windows import frame_powers, window_powers
from tinyasc.feature_cache.feature_set import FeatureSet
from tinyasc.settings.recipes import Recipe
from tinyasc.training.schedules import DETECTOR_STEPS
from tinyasc.training.statistics import Clips

# A window this far below its clip's loudest holds the pause around an event, not the event.
ACTIVE_RANGE_DB = 25.0
_INSIDE_SHARE = 0.5
_FRAMES_AT_ONCE = 16_384
_ONLY_START = np.zeros(1, int)


@dataclass(frozen=True, eq=False)
class Draw:
    """A batch's clips (n,), the frames of those clips (n, frames) that form its windows, and
    the frames (n,) that the windows are centred on.
    """

    clips: np.ndarray
    frames: np.ndarray
    middles: np.ndarray

    def windows(self, features: FeatureSet) -> np.ndarray:
        rows = features.starts[self.clips, None] + self.frames
        return np.asarray(features.frames).take(rows, axis=0)


Sampler = Callable[[np.random.Generator], Iterator[Draw]]


def steps_per_epoch(clips: Clips, recipe: Recipe) -> int:
    """As many examples as the clips have regular windows; a detector may get more."""
    steps = -(-len(clips.features.windows()[0]) // recipe.batch_size)
    return max(steps, DETECTOR_STEPS) if clips.activities else steps


def sampler(clips: Clips, recipe: Recipe) -> Sampler:
    """A function that gives one epoch's batches."""
    is_random = recipe.random_windows or clips.activities
    return (_random_windows if is_random else _regular_windows)(clips, recipe)


def _regular_windows(clips: Clips, recipe: Recipe) -> Sampler:
    rows, owners = clips.features.windows()
    starts = rows - clips.features.starts[owners]

    def epoch(random: np.random.Generator) -> Iterator[Draw]:
        for batch in np.array_split(random.permutation(len(rows)), steps_per_epoch(clips, recipe)):
            yield _draw(clips.features, owners[batch], starts[batch], recipe, random)

    return epoch


def _random_windows(clips: Clips, recipe: Recipe) -> Sampler:
    spans = zip(clips.features.starts.tolist(), clips.features.lengths.tolist(), strict=True)
    active = [each.active - clips.features.settings.frames // 2 for each in clips.activities]
    active = active or [_active_starts(clips, *span) for span in spans]
    bounds = np.cumsum([0, *map(len, active)])
    all_starts = np.concatenate(active)
    chances, steps = _balanced_chances(clips), steps_per_epoch(clips, recipe)
    last_starts = clips.features.lengths - clips.features.settings.frames
    jitter = clips.features.settings.frames // 10

    def epoch(random: np.random.Generator) -> Iterator[Draw]:
        for chosen in random.choice(len(chances), (steps, recipe.batch_size), p=chances):
            starts = all_starts[random.integers(bounds[chosen], bounds[chosen + 1])]
            if clips.activities:  # a short file is also asked about as it is, off its centre
                inside = starts.clip(0, last_starts[chosen])
                starts = np.where(random.random(len(starts)) < _INSIDE_SHARE, inside, starts)
            # A clip of one window has one start, and would otherwise always look the same.
            starts += random.integers(-jitter, jitter + 1, len(starts))
            yield _draw(clips.features, chosen, starts, recipe, random)

    return epoch


def _active_starts(clips: Clips, first: int, length: int) -> np.ndarray:
    """Where a window of the clip at row `first` may start."""
    settings = clips.features.settings
    if length == settings.frames:  # TAU's gigabytes need not be read for this
        return _ONLY_START
    frames = np.asarray(clips.features.frames)[first : first + length]
    blocks = (frames[at : at + _FRAMES_AT_ONCE] for at in range(0, length, _FRAMES_AT_ONCE))
    by_frame = [frame_powers(block / np.float32(clips.unit), settings) for block in blocks]
    powers = window_powers(np.concatenate(by_frame), settings)
    return np.flatnonzero(powers >= powers.max() * 10 ** (-ACTIVE_RANGE_DB / 10))


def _balanced_chances(clips: Clips) -> np.ndarray:
    """Every class is drawn equally often; within one, a clip four times as long counts twice."""
    weights = np.sqrt(clips.features.lengths)
    rows, classes = clips.targets.nonzero()
    shares = weights[rows] / np.bincount(classes, weights[rows])[classes]
    chances = np.bincount(rows, shares, len(weights))
    return chances / chances.sum()


def draw_around(
    features: FeatureSet,
    chosen: np.ndarray,
    middles: np.ndarray,
    recipe: Recipe,
    random: np.random.Generator,
) -> Draw:
    """Windows of the `chosen` clips, each with its middle near a frame of `middles`."""
    count = features.settings.frames
    starts = middles - count // 2 + random.integers(-(count // 6), count // 6 + 1, len(chosen))
    return _draw(features, chosen, starts, recipe, random)


def _draw(
    features: FeatureSet,
    chosen: np.ndarray,
    starts: np.ndarray,
    recipe: Recipe,
    random: np.random.Generator,
) -> Draw:
    count = features.settings.frames
    middle = (count - 1) / 2
    speeds = np.exp(random.uniform(-1, 1, (len(chosen), 1)) * recipe.time_stretch)
    frames = np.rint(starts[:, None] + middle + (np.arange(count) - middle) * speeds).astype(int)
    last = features.lengths[chosen, None] - 1
    mirrored = last - np.abs(last - np.abs(frames))
    return Draw(chosen, mirrored.clip(0, last), starts + middle)
