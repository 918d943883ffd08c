"""Training windows made anew from a clip's samples: at another speed, in a room and in noise."""

import logging
from collections.abc import Callable, Iterable
from functools import cache, partial

import numpy as np
import pandas as pd

from tinyasc.data.manifest import Manifest
from tinyasc.data.splits import Split
from tinyasc.errors import InputError
from tinyasc.evaluation.leaks import digest, overlapping, stretches
from tinyasc.evaluation.microphones import read_responses
from tinyasc.feature_cache.feature_set import FeatureSet
from tinyasc.settings.training import TrainSettings
from tinyasc.training.acoustics import HARSH, MILD, Acoustics, Random
from tinyasc.training.examples import Draw
from tinyasc.training.sounds import Sounds, Span, span_stretches, spans_under

logger = logging.getLogger(__name__)

SPEED_RANGE = 0.15
# A larger set is varied enough for a part of it to serve, and decoding it all would take minutes.
_MOST_SECONDS = 3 * 3600


class ClipSounds:
    """The samples of `clips`, which `decode` gives in that order at the first batch."""

    def __init__(self, clips: Iterable[int], decode: Callable[[], Sounds]) -> None:
        self.sound_of = {clip: sound for sound, clip in enumerate(clips)}
        self.decoded = cache(decode)


def clip_sounds(table: pd.DataFrame, features: FeatureSet, wanted: np.ndarray) -> ClipSounds:
    """Of the `wanted` rows of a manifest's `table`, or of a random three hours of them."""
    clips, settings = np.random.default_rng(0).permutation(wanted), features.settings
    before = np.cumsum(features.lengths[clips]) - features.lengths[clips]
    kept = np.sort(clips[before * settings.hop_seconds < _MOST_SECONDS])
    spans = list(map(Span._make, table[["path", "start", "end"]].iloc[kept].to_numpy()))
    return ClipSounds(kept.tolist(), lambda: Sounds(spans, settings.sample_rate))


class Surroundings:
    """`sources` has digests of the user's folders, and `learnt` the stretches of their noise.

    A detector's are harsher, and its `negatives` are backgrounds too.
    """

    def __init__(
        self,
        settings: TrainSettings,
        manifest: Manifest,
        features: FeatureSet,
        split: Split,
        negatives: ClipSounds | None = None,
    ) -> None:
        chosen, rate = features.settings, features.settings.sample_rate
        if chosen.source == "arrays":
            raise InputError("rooms and noise need audio, and cannot be mixed into .npy features")
        rooms = read_responses(settings.rooms, rate) if settings.rooms else []
        spans = _noise_not_held_out(settings.noise, manifest, features, split)
        noise, self.learnt = Sounds(spans, rate) if spans else None, span_stretches(spans)
        self.sources = {"--rooms": digest(rooms)} if rooms else {}
        self.sources |= {"--noise": noise.digest.hex()[:16]} if noise else {}
        self._hop = chosen.hop_length
        # Generating rooms takes seconds, which a check of the data need not wait for.
        self._acoustics = cache(
            partial(
                Acoustics,
                chosen,
                chosen.frames,
                rooms=rooms,
                noise=noise,
                conditions=HARSH if settings.task == "detect" else MILD,
                backgrounds=negatives.decoded if negatives and negatives.sound_of else None,
            ),
        )

    def remake(
        self,
        windows: np.ndarray,
        clips: np.ndarray,
        draw: Draw,
        share: float,
        random: Random,
        sounds: ClipSounds,
    ) -> None:
        """Replace `share` of the `windows` of `draw`, which are of the `clips` of `sounds`."""
        for index in np.flatnonzero(random.random(len(clips)) < share):
            if (sound := sounds.sound_of.get(clips[index])) is not None:
                centre = round(draw.middles[index] * self._hop)
                speed = np.exp(random.uniform(-SPEED_RANGE, SPEED_RANGE))
                spectrum = self._acoustics().spectrum(sounds.decoded(), sound, centre, speed)
                windows[index] = self._acoustics().window(spectrum, random)


def _noise_not_held_out(
    folder: str | None, manifest: Manifest, features: FeatureSet, split: Split
) -> list[Span]:
    """A background class is a natural folder of noise, and has test and validation clips too."""
    if folder is None:
        return []
    spans, held_out = spans_under(folder), np.union1d(split.validation, split.test)
    scored = stretches(manifest.select(held_out), features.select(held_out))
    taken = set(overlapping(span_stretches(spans), scored).tolist())
    if len(taken) == len(spans):
        raise InputError(f"--noise {folder}: every file in it has test or validation clips")
    if taken:
        logger.info(f"--noise: {len(taken):,} files are left out, as they are held out for scoring")
    return [span for index, span in enumerate(spans) if index not in taken]
