"""A detector's negatives: which it learns from, and which set its thresholds."""

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from tinyasc.data.manifest import Manifest
from tinyasc.data.negatives import load_negatives
from tinyasc.data.splits import REVIEWED, Split
from tinyasc.evaluation import leaks
from tinyasc.feature_cache.extraction import extract_negatives
from tinyasc.feature_cache.feature_set import FeatureSet

logger = logging.getLogger(__name__)

HELD_OUT_SHARE = 1 / 3
_MOST_HELD_OUT_HOURS = 6
_PIECE_SECONDS = 60
_LARGEST_GROUP = 0.2  # of all the time; a longer recording lies on both sides
_CLEARANCE_SECONDS = 0.3  # from an annotated event, whose echo outlasts its label
_FINGERPRINTS = 256


@dataclass(frozen=True, eq=False)
class Negatives:
    """Pieces of at most a minute. `clips` has a manifest's columns, and `features` a clip a row."""

    clips: pd.DataFrame
    features: FeatureSet

    def __len__(self) -> int:
        return len(self.clips)

    def select(self, chosen: np.ndarray) -> Self:
        rows = np.flatnonzero(chosen)
        return replace(self, clips=self.clips.iloc[rows], features=self.features.select(rows))

    @property
    def hours(self) -> float:
        return float((self.clips["end"] - self.clips["start"]).sum()) / 3600

    @property
    def stretches(self) -> pd.DataFrame:
        """Their places in their files, as the leak guards list audio."""
        return leaks.stretch_table(
            self.features.file_ids, *self.clips[["start", "end"]].to_numpy().T
        )


def prepare_negatives(
    paths: tuple[str, ...], data: Manifest, split: Split, heard: FeatureSet
) -> tuple[Negatives, Negatives]:
    """Those to learn from and those held out, of `paths` and `data`, whose features are `heard`.

    The data's negatives beside its test clips are in neither, and nor are copies of its clips.
    """
    manifest = _clear_of_events(load_negatives(paths, data, split), data)
    if not len(manifest):
        return (Negatives(manifest.clips, heard.select([])),) * 2
    manifest, features = extract_negatives(manifest, heard.settings)
    copies = leaks.overlapping(leaks.stretches(manifest, features), leaks.stretches(data, heard))
    if len(copies):
        names = ", ".join(manifest.clips["filename"].iloc[copies[:5]])
        logger.warning(f"--negatives: leaving out {len(copies):,} copies of your clips: {names}")
    kept = np.setdiff1d(np.arange(len(manifest)), copies)
    pieces = _in_pieces(Negatives(manifest.clips.iloc[kept], features.select(kept)))
    held_out = _held_out(pieces.clips, len(data.classes))
    return pieces.select(~held_out), pieces.select(held_out)


def fingerprints(*sides: Negatives) -> str:
    """A sample of their stretches: enough to tell that a set of negatives is not new."""
    found = pd.concat([each.stretches for each in sides])
    return leaks.pack(found.iloc[:: 1 + len(found) // _FINGERPRINTS]) if len(found) else ""


def rejected(pieces: pd.DataFrame) -> np.ndarray:
    """Which are moments that the user has listened to, and so hard by selection and no suspects."""
    return (pieces["split"] == REVIEWED).to_numpy()


def _clear_of_events(negatives: Manifest, data: Manifest) -> Manifest:
    clips, labelled = negatives.clips.copy(), data.clips
    for edge, other, inwards in (("start", "end", 1), ("end", "start", -1)):
        events = set(zip(labelled["path"], labelled[other], strict=True))
        touches = [pair in events for pair in zip(clips["path"], clips[edge], strict=True)]
        clips[edge] += inwards * _CLEARANCE_SECONDS * np.array(touches, bool)
    usable = (clips["end"] - clips["start"] >= _CLEARANCE_SECONDS) & (clips["split"] != "test")
    return replace(negatives, clips=clips).select(np.flatnonzero(usable))


def _in_pieces(whole: Negatives) -> Negatives:
    features, hop = whole.features, whole.features.settings.hop_seconds
    most = max(round(_PIECE_SECONDS / hop), 2 * features.settings.frames)
    counts = -(-features.lengths // most)
    owners = np.repeat(np.arange(len(counts)), counts)
    places = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    firsts, ends = ((places + n) * features.lengths[owners] // counts[owners] for n in (0, 1))
    features, clips = features.select(owners), whole.clips.iloc[owners].reset_index(drop=True)
    seconds = np.minimum(ends * hop, features.facts["seconds"])
    clips = clips.assign(start=clips["start"] + firsts * hop, end=clips["start"] + seconds)
    return Negatives(
        clips, replace(features, starts=features.starts + firsts, lengths=ends - firsts)
    )


def _held_out(pieces: pd.DataFrame, classes: int) -> np.ndarray:
    """Every so many groups by name, so that each folder gives its share, and no speaker is parted.

    Rejected moments stay in training, and so do pieces that may hold one of the classes.
    """
    free = pieces[~rejected(pieces) & (pieces["absent"].map(len) == classes)]
    seconds = free["end"] - free["start"]
    share = min(HELD_OUT_SHARE, _MOST_HELD_OUT_HOURS * 3600 / max(1, seconds.sum()))
    is_long = seconds.groupby(free["group"]).transform("sum") > _LARGEST_GROUP * seconds.sum()
    names = free["filename"].groupby(free["group"]).transform("first")
    units = seconds.groupby([names, free["group"], free.index.where(is_long, -1)])
    owed, chosen = 0.0, []
    for unit, length in enumerate(units.sum()):
        owed += share * length
        if owed > length / 2:
            owed -= length
            chosen.append(unit)
    return pieces.index.isin(free.index[units.ngroup().isin(chosen)])
