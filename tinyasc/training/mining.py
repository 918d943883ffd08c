"""The negative windows of a detector's batches, more and more of those that it gets wrong."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tinyasc.audio.logmel import log_mel
from tinyasc.audio.windows import frame_powers
from tinyasc.decision.votes import LogitsOf
from tinyasc.feature_cache.feature_set import FeatureSet
from tinyasc.models.framework import tf
from tinyasc.settings.features import FeatureSettings
from tinyasc.training.acoustics import Random
from tinyasc.training.examples import draw_around
from tinyasc.training.generated import generated_sounds
from tinyasc.training.negatives import rejected
from tinyasc.training.preparation import Prepared
from tinyasc.training.sounds import Sounds
from tinyasc.training.surroundings import ClipSounds

HARD_SHARE = 0.5
_SHARES = {"recorded": 0.8, "generated": 0.15, "pauses": 0.05}
_HARDEST = 0.04  # of a pool
_LOOKS = 2  # how often a training goes through all of a pool
_MOST_SPOTS, _MOST_GENERATED = 40_000, 900
_SUSPECTS_AN_HOUR, _SUSPECT_SECONDS, _OWN_SPOTS = 6, 5, 32
_NEW, _BARRED = 1e3, -1e3  # hardness
_SILENT = 1e-10
_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Pool:
    """Spots, each a clip of `features` and the frame in the middle of a window.

    `absent` (clips, classes) says which classes a clip is known to lack.
    """

    features: FeatureSet
    sounds: ClipSounds
    clips: np.ndarray
    middles: np.ndarray
    absent: np.ndarray

    @cached_property
    def hardness(self) -> tf.Variable:
        """Each spot's highest logit when it was last heard. A checkpoint holds it."""
        return tf.Variable(np.full(len(self.clips), _NEW, np.float32), trainable=False)


class Mining:
    """Pools of recorded negatives, generated ones and the pauses in the training clips.

    `examples` is how many negatives the whole training will ask for. The few recorded spots that
    score as the classes' own clips do are suspects, and are not learnt while that lasts.
    """

    def __init__(self, prepared: Prepared, logits_of: LogitsOf, examples: int) -> None:
        self._prepared, self._logits_of, self._examples = prepared, logits_of, examples
        self._recorded = _recorded(prepared, min(_MOST_SPOTS, examples))
        pools = {
            "recorded": self._recorded,
            "generated": _generated(prepared, int(np.clip(examples // 25, 9, _MOST_GENERATED))),
            "pauses": _pauses(prepared),
        }
        self._pools = {name: pool for name, pool in pools.items() if len(pool.clips)}
        self._chances = {name: _chances(pool, 0) for name, pool in self._pools.items()}

    @property
    def state(self) -> list[tf.Variable]:
        return [pool.hardness for pool in self._pools.values()]

    def refresh(self, asked: int, random: Random) -> None:
        """Before an epoch of `asked` negatives: hear the hardest spots again, and some others."""
        for name, pool in self._pools.items():
            hardness = pool.hardness.numpy()
            count = min(len(hardness), 1 + _LOOKS * len(hardness) * asked // self._examples)
            spots = np.union1d(
                np.argsort(-hardness, kind="stable")[: max(count // 2, (hardness == _NEW).sum())],
                random.choice(len(hardness), count, replace=False),
            )
            hardness[spots] = self._heard(pool, spots).max(axis=1)
            pool.hardness.assign(hardness)
            barred = self._suspects(pool)[1] if name == "recorded" else None
            self._chances[name] = _chances(pool, HARD_SHARE, barred)

    def windows(self, count: int, random: Random) -> np.ndarray:
        """Log-mel windows (count, frames, bands), in surroundings as the positives are."""
        recipe, surroundings = self._prepared.record.recipe, self._prepared.surroundings
        shares, made = np.array([_SHARES[name] for name in self._pools]), []
        sizes = random.multinomial(count, shares / shares.sum())
        for (name, pool), size in zip(self._pools.items(), sizes, strict=True):
            spots = np.searchsorted(self._chances[name], random.random(size))
            clips, middles = pool.clips[spots], pool.middles[spots]
            draw = draw_around(pool.features, clips, middles, recipe, random)
            made.append(draw.windows(pool.features))
            if surroundings:
                share = recipe.surroundings_share
                surroundings.remake(made[-1], clips, draw, share, random, pool.sounds)
        return np.concatenate(made)

    def suspects(self) -> pd.DataFrame:
        """The `path`, `seconds`, `label` and `logit` of those that the network now has."""
        pool, found = self._recorded, []
        for spot in self._suspects(pool)[0] if len(pool.clips) else ():
            clip = self._prepared.negatives.clips.iloc[pool.clips[spot]]
            seconds = clip["start"] + pool.middles[spot] * pool.features.settings.hop_seconds
            (logits,) = self._heard(pool, np.array([spot]))
            found.append((clip["path"], seconds, logits.argmax(), logits.max()))
        return pd.DataFrame(found, columns=["path", "seconds", "label", "logit"])

    def _suspects(self, pool: Pool) -> tuple[list[int], np.ndarray]:
        """The spots, and a mask of them and their neighbours."""
        negatives, own = self._prepared.negatives, self._own
        usual = np.quantile(self._heard(own, np.arange(len(own.clips))).max(axis=1), 0.25)
        excess = np.where(rejected(negatives.clips)[pool.clips], 0, pool.hardness.numpy() - usual)
        reach = _SUSPECT_SECONDS / pool.features.settings.hop_seconds
        found, barred = list[int](), np.zeros(len(excess), bool)
        while len(found) < _SUSPECTS_AN_HOUR * negatives.hours and excess.max() > 0:
            found.append(spot := int(excess.argmax()))
            near = np.abs(pool.middles - pool.middles[spot]) < reach
            barred |= near & (pool.clips == pool.clips[spot])
            excess[barred] = 0
        return found, barred

    @cached_property
    def _own(self) -> Pool:
        """A few spots of the classes' own sounds."""
        prepared, random = self._prepared, np.random.default_rng(0)
        metadata, train = prepared.record.metadata, prepared.split.train
        fires = [label != metadata.background for label in metadata.labels]
        clips = random.choice(train[prepared.manifest.targets[train] @ fires], _OWN_SPOTS)
        middles = np.array([random.choice(prepared.activities[clip].active) for clip in clips])
        absent = _none_in(len(prepared.features), prepared)
        return Pool(prepared.features, prepared.sounds, clips, middles, absent)

    def _heard(self, pool: Pool, spots: np.ndarray) -> np.ndarray:
        """Logits (spots, classes); `_BARRED` where the top class may really be in the clip."""
        features, metadata = pool.features, self._prepared.record.metadata
        frames, clips = features.settings.frames, pool.clips[spots]
        firsts = (pool.middles[spots] - frames // 2).clip(0, features.lengths[clips] - frames)
        batches = np.array_split(features.starts[clips] + firsts, -(-len(spots) // _AT_ONCE))
        inputs = (metadata.normalisation.apply(features.gather(rows)) for rows in batches)
        logits = np.concatenate([self._logits_of(each) for each in inputs])
        absent = pool.absent[clips] & [label != metadata.background for label in metadata.labels]
        is_wrong = absent[np.arange(len(spots)), logits.argmax(axis=1), None]
        return np.where(is_wrong, logits, _BARRED)


def _chances(pool: Pool, hard_share: float, barred: np.ndarray | None = None) -> np.ndarray:
    """Cumulative, for each spot: `hard_share` of them by rank, and the rest evenly."""
    allowed = np.ones(len(pool.clips), bool) if barred is None else ~barred
    hardness = np.where(allowed, pool.hardness.numpy(), _BARRED)
    ranks = np.argsort(np.argsort(-hardness, kind="stable"))
    hard = np.exp(-ranks / (_HARDEST * len(ranks) + 1)) * (hardness > _BARRED) + 1e-12
    plain = (pool.absent.all(axis=1)[pool.clips] & allowed) + 1e-12
    sums = np.cumsum(hard_share * hard / hard.sum() + (1 - hard_share) * plain / plain.sum())
    return sums / sums[-1]


def _recorded(prepared: Prepared, most: int) -> Pool:
    negatives, labels = prepared.negatives, prepared.record.metadata.labels
    absent = np.array([np.isin(labels, each) for each in negatives.clips["absent"]], bool)
    clips, middles = _spots(negatives.features)
    kept = np.sort(np.random.default_rng(0).permutation(len(clips))[:most])
    return Pool(negatives.features, prepared.negative_sounds, clips[kept], middles[kept], absent)


def _generated(prepared: Prepared, count: int) -> Pool:
    settings = prepared.features.settings
    samples = generated_sounds(count, settings.sample_rate)
    features = _in_memory([log_mel(each, settings) for each in samples], settings)
    sounds = ClipSounds(range(count), lambda: Sounds(samples, settings.sample_rate))
    return Pool(features, sounds, *_spots(features), _none_in(count, prepared))


def _pauses(prepared: Prepared) -> Pool:
    """They keep a detector from learning the room that its few clips were recorded in."""
    step, train = prepared.features.settings.frames // 3 + 1, prepared.split.train
    middles = [prepared.activities[clip].pauses[::step] for clip in train]
    clips = np.repeat(train, [len(each) for each in middles])
    absent = _none_in(len(prepared.features), prepared)
    return Pool(prepared.features, prepared.sounds, clips, np.concatenate(middles), absent)


def _none_in(clips: int, prepared: Prepared) -> np.ndarray:
    return np.ones((clips, len(prepared.record.metadata.labels)), bool)


def _in_memory(clips: list[np.ndarray], settings: FeatureSettings) -> FeatureSet:
    lengths = np.array([len(each) for each in clips])
    starts = np.cumsum(lengths) - lengths
    return FeatureSet(settings, np.concatenate(clips), starts, lengths, pd.DataFrame())


def _spots(features: FeatureSet) -> tuple[np.ndarray, np.ndarray]:
    """Clips and middles about a third of a window apart, where there is sound."""
    counts = -(-features.lengths // (features.settings.frames // 3 + 1))
    clips = np.repeat(np.arange(len(counts)), counts)
    places = np.arange(len(clips)) - (np.cumsum(counts) - counts)[clips] + 0.5
    middles = (places * features.lengths[clips] / counts[clips]).astype(int)
    frames = np.asarray(features.frames)[features.starts[clips] + middles]
    audible = frame_powers(frames, features.settings) > _SILENT
    audible &= np.ptp(frames, axis=1) > 0
    return clips[audible], middles[audible]
