"""Endless mixtures of recordings, as the student hears them and as the teacher judges them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tinyasc.pretraining.teacher import Teacher
from tinyasc.settings.features import FeatureSettings
from tinyasc.training.acoustics import HARSH, MILD, Acoustics, Random, gain_below
from tinyasc.training.sounds import Sounds

WORD_SHARE, SECOND_SOUND_SHARE, OTHER_SPEED_SHARE = 0.16, 0.4, 0.7
SECOND_BELOW_DB = (0.0, 20.0)
SECOND_BELOW_WORD_DB = (8.0, 25.0)
SPEED_RANGE = 0.22
LEVEL_DBFS = (-50.0, -20.0)
_ACTIVE_RANGE_DB = 25.0
_LONGEST_COUNTED_SECONDS = 20
_BLOCKS_A_SECOND = 20


class Pool(NamedTuple):
    """Log-mel `windows` (n, frames, bands), the teacher's `answers`, and `words`, 0 for none."""

    windows: np.ndarray
    answers: np.ndarray
    words: np.ndarray


class Mixtures:
    """`sources` (sounds,) numbers the folders, which are drawn equally often.

    `words` (sounds,) is each sound's word from 1, or 0. The teacher hears a mixture without the
    room and the background, so the student learns to hear through both. Half of the student's
    windows are from across a room. Without `rooms`, they are generated.
    """

    def __init__(
        self,
        sounds: Sounds,
        sources: np.ndarray,
        words: np.ndarray,
        *,
        features: FeatureSettings,
        teacher: Teacher,
        rooms: Sequence[np.ndarray] = (),
    ) -> None:
        self._sounds, self._words, self._teacher = sounds, words, teacher
        frames, rate = features.frames, features.sample_rate
        self._places = (
            Acoustics(features, frames, rooms=rooms, conditions=MILD),
            Acoustics(features, frames, rooms=rooms, conditions=HARSH, backgrounds=lambda: sounds),
        )
        self._block = rate // _BLOCKS_A_SECOND
        self._centres = [self._active_blocks(sound) for sound in range(len(sounds))]
        weights = np.sqrt(sounds.lengths.clip(max=_LONGEST_COUNTED_SECONDS * rate))
        others = weights / np.bincount(sources, weights)[sources] * (words == 0)
        self._others = self._all = others / others.sum()
        if words.any():
            self._all = (1 - WORD_SHARE) * self._others + WORD_SHARE * (words > 0) / (
                words > 0
            ).sum()

    def pool(self, count: int, random: Random) -> Pool:
        firsts, seconds = (random.choice(len(p), count, p=p) for p in (self._all, self._others))
        made = [self._mixture(*pair, random) for pair in zip(firsts, seconds, strict=True)]
        windows, answers = (np.array(each, np.float32) for each in zip(*made, strict=True))
        return Pool(windows, answers, self._words[firsts])

    def _mixture(self, first: int, second: int, random: Random) -> Sequence[np.ndarray]:
        place = self._places[random.integers(len(self._places))]
        spectrum = self._stretch(first, place, random)
        if random.random() < SECOND_SOUND_SHARE:
            other = self._stretch(second, place, random)
            below = SECOND_BELOW_WORD_DB if self._words[first] else SECOND_BELOW_DB
            spectrum += other * gain_below(spectrum, other, random.uniform(*below))
        dry = place.dry(spectrum)
        level = 10 ** (random.uniform(*LEVEL_DBFS) / 20) / (dry.std() + 1e-7)
        return place.window(spectrum * np.float32(level), random), self._teacher.hear(dry)

    def _stretch(self, sound: int, place: Acoustics, random: Random) -> np.ndarray:
        centres = self._centres[sound]
        centre = (centres[random.integers(len(centres))] + random.random()) * self._block
        reach = SPEED_RANGE / (2 if self._words[sound] else 1)
        speed = np.exp(random.uniform(-reach, reach)) if random.random() < OTHER_SPEED_SHARE else 1
        return place.spectrum(self._sounds, sound, round(centre), speed)

    def _active_blocks(self, sound: int) -> np.ndarray:
        """Where a window may be centred so that it holds sound, and a word whole."""
        blocks = -(-self._sounds.lengths[sound] // self._block)
        samples = self._sounds.cut(sound, 0, blocks * self._block).reshape(blocks, -1)
        powers = np.square(samples).mean(axis=1)
        if self._words[sound]:
            middle = np.average(np.arange(blocks), weights=powers + 1e-20)
            return round(middle) + np.arange(-3, 4)
        reach = _BLOCKS_A_SECOND // 3
        around = np.convolve(powers, np.hanning(2 * reach + 3)[1:-1])
        return np.flatnonzero(around >= around.max() * 10 ** (-_ACTIVE_RANGE_DB / 10)) - reach
