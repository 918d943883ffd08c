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
_LOOKS = 4  # how often a training goes through all of a pool
_MOST_SPOTS, _MOST_GENERATED = 40_000, 900
_SUSPECTS_AN_HOUR = 10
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
        return tf.Variable(np.zeros(len(self.clips), np.float32), trainable=False)


class Mining:
    """Pools of recorded negatives, generated ones and the pauses in the training clips.

    `examples` is how many negatives the whole training will ask for.
    """

    def __init__(self, prepared: Prepared, logits_of: LogitsOf, examples: int) -> None:
        self._prepared, self._logits_of, self._examples = prepared, logits_of, examples
        count = int(np.clip(examples // 12, 9, _MOST_GENERATED))
        pools = {
            "recorded": _recorded(prepared, min(_MOST_SPOTS, examples)),
            "generated": _generated(prepared, count),
            "pauses": _pauses(prepared),
        }
        self._pools = {name: pool for name, pool in pools.items() if len(pool.clips)}
        self._barred = {name: np.zeros(len(pool.clips), bool) for name, pool in self._pools.items()}
        self._chances: dict[str, np.ndarray] = {}
        self._weigh()

    @property
    def state(self) -> list[tf.Variable]:
        return [pool.hardness for pool in self._pools.values()]

    def begin(self, typical: np.ndarray | None) -> pd.DataFrame:
        """Hear every spot. Returns the moments that are set aside, with `label` and `logit`.

        They are the few recorded ones with a logit over a class's `typical` (classes,) one.
        """
        found = []
        for name, pool in self._pools.items():
            logits = self._heard(pool, np.arange(len(pool.clips)))
            pool.hardness.assign(logits.max(axis=1))
            if name == "recorded" and typical is not None:
                found = self._set_aside(pool, logits, typical)
        return pd.DataFrame(found, columns=["path", "seconds", "label", "logit"])

    def refresh(self, asked: int, random: Random) -> None:
        """Hear again the hardest spots and some others, before an epoch of `asked` negatives."""
        for pool in self._pools.values():
            hardness = pool.hardness.numpy()
            count = min(len(hardness), 1 + _LOOKS * len(hardness) * asked // self._examples)
            hardest = np.argsort(-hardness)[: count // 2]
            spots = np.union1d(hardest, random.choice(len(hardness), count, replace=False))
            hardness[spots] = self._heard(pool, spots).max(axis=1)
            pool.hardness.assign(hardness)
        self._weigh()

    def windows(self, count: int, random: Random) -> np.ndarray:
        """Log-mel windows (count, frames, bands), in surroundings as the positives are."""
        recipe, surroundings = self._prepared.record.recipe, self._prepared.surroundings
        shares, made = np.array([_SHARES[name] for name in self._pools]), []
        sizes = random.multinomial(count, shares / shares.sum())
        for (name, pool), size in zip(self._pools.items(), sizes, strict=True):
            spots = random.choice(len(pool.clips), size, p=self._chances[name])
            draw = draw_around(
                pool.features, pool.clips[spots], pool.middles[spots], recipe, random
            )
            made.append(draw.windows(pool.features))
            if surroundings:
                share = recipe.surroundings_share
                surroundings.remake(made[-1], draw.clips, draw, share, random, pool.sounds)
        return np.concatenate(made)

    def _weigh(self) -> None:
        for name, pool in self._pools.items():
            hardness = np.where(self._barred[name], -np.inf, pool.hardness.numpy())
            ranks = np.argsort(np.argsort(-hardness, kind="stable"))
            hard = np.exp(-ranks / (_HARDEST * len(ranks) + 1)) * (hardness > -1e3) + 1e-12
            plain = (pool.absent.all(axis=1)[pool.clips] & ~self._barred[name]) + 1e-12
            chances = HARD_SHARE * hard / hard.sum() + (1 - HARD_SHARE) * plain / plain.sum()
            self._chances[name] = chances

    def _heard(self, pool: Pool, spots: np.ndarray) -> np.ndarray:
        """Logits (spots, classes); far down where the top class may really be in the clip."""
        features, metadata = pool.features, self._prepared.record.metadata
        frames, clips = features.settings.frames, pool.clips[spots]
        firsts = (pool.middles[spots] - frames // 2).clip(0, features.lengths[clips] - frames)
        batches = np.array_split(features.starts[clips] + firsts, -(-len(spots) // _AT_ONCE))
        inputs = (metadata.normalisation.apply(features.gather(rows)) for rows in batches)
        logits = np.concatenate([self._logits_of(each) for each in inputs])
        absent = pool.absent[clips] & [label != metadata.background for label in metadata.labels]
        return np.where(absent[np.arange(len(spots)), logits.argmax(axis=1), None], logits, -1e3)

    def _set_aside(self, pool: Pool, logits: np.ndarray, typical: np.ndarray) -> list[tuple]:
        negatives, hop = self._prepared.negatives.clips, pool.features.settings.hop_seconds
        most = _SUSPECTS_AN_HOUR * (negatives["end"] - negatives["start"]).sum() / 3600
        excess, barred = (logits - typical).max(axis=1), self._barred["recorded"]
        found: list[tuple] = []
        excess[rejected(negatives)[pool.clips]] = 0
        for spot in np.argsort(-excess)[: (excess > 0).sum()]:
            if not barred[spot] and len(found) < most:
                near = np.abs(pool.middles - pool.middles[spot]) * hop < 5
                barred |= near & (pool.clips == pool.clips[spot])
                clip, label = negatives.iloc[pool.clips[spot]], logits[spot].argmax()
                seconds = clip["start"] + pool.middles[spot] * hop
                found.append((clip["path"], seconds, label, logits[spot, label]))
        return found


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
