"""Which clips train, which steer the training, and which test it."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from tinyasc.data.manifest import Manifest, fold_name, tidy_text
from tinyasc.errors import InputError

TEST_SHARE = 0.2
_FEW_UNITS = 15
SIDES = ("train", "validation", "test")
REVIEWED = "reviewed"
"""The `split` of clips that train, and take no part in the draws."""


@dataclass(frozen=True, eq=False)
class Split:
    """Sorted indices of clips. `test_fold` is None unless the test set is a fold.

    `parts_recordings` says that the events of one recording lie on several sides.
    """

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    test_fold: str | None = None
    parts_recordings: bool = False


def split_clips(
    manifest: Manifest,
    *,
    fold: str | int | None = None,
    seed: int = 0,
    validation_share: float = 0.2,
    copies: np.ndarray | None = None,
    detector: bool = False,
) -> Split:
    """Use the manifest's own test and validation sets, and draw by group those that it lacks.

    A group's side follows from its name and `seed`, so it stays when others come and go.
    `copies` numbers the clips, alike for identical audio, which then stays on one side too.
    The test set does not depend on `validation_share`. A `detector` holds out less, and if its
    events lie in too few recordings to hold some out, the events are drawn instead.
    """
    hold_out = partial(_hold_out, copies=copies, seed=seed, sparing=detector)
    try:
        return _split(manifest, fold, validation_share, hold_out)
    except InputError:
        if not detector or not np.isfinite(manifest.clips["end"]).all():
            raise
    by_event = _split(_by_event(manifest), fold, validation_share, hold_out)
    return replace(by_event, parts_recordings=True)


def _split(
    manifest: Manifest,
    fold: str | int | None,
    validation_share: float,
    hold_out: Callable[..., tuple[np.ndarray, np.ndarray]],
) -> Split:
    marked = manifest.clips["split"].to_numpy()
    test, test_fold = given_test_set(manifest, fold)
    train = np.setdiff1d(np.flatnonzero((marked == "") | (marked == "train")), test)
    validation = np.setdiff1d(np.flatnonzero(marked == "validation"), test)
    if not len(train):
        raise InputError(f"{manifest.name}: no clips are left for training")
    if not len(test):
        train, test = hold_out(manifest, train, TEST_SHARE, "test")
    if validation_share and not len(validation):
        train, validation = hold_out(manifest, train, validation_share, "validation")
    reviewed = np.flatnonzero(marked == REVIEWED)
    return Split(np.union1d(train, reviewed), validation, test, test_fold)


def _by_event(manifest: Manifest) -> Manifest:
    """`manifest` with a group for each run of overlapping clips, in place of each recording."""
    clips = manifest.clips.sort_values(["path", "start"])
    reached = clips.groupby("path")["end"].cummax().groupby(clips["path"]).shift()
    onsets = clips["start"].where(~(clips["start"] < reached)).ffill()
    groups = clips["filename"] + onsets.map(" from {:g} s".format).astype(object)
    return replace(manifest, clips=manifest.clips.assign(group=groups))


def given_test_set(manifest: Manifest, fold: str | int | None) -> tuple[np.ndarray, str | None]:
    """The clips of `fold`, else those marked as test, else the last fold; and the fold's name.

    The indices are empty for data that has neither.
    """
    folds = manifest.folds
    if fold is None:
        marked = np.flatnonzero(manifest.clips["split"] == "test")
        if len(marked) or not folds:
            return marked, None
    name = folds[-1] if fold is None else fold_name(str(fold))
    if name not in folds:
        has = f"the folds {', '.join(folds)}" if folds else "no folds"
        raise InputError(f"fold {fold}: {manifest.name} has {has}")
    return np.flatnonzero(manifest.clips["fold"] == name), name


def _hold_out(
    manifest: Manifest,
    pool: np.ndarray,
    share: float,
    purpose: str,
    *,
    copies: np.ndarray | None,
    seed: int,
    sparing: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Part `pool` into the clips that stay and about `share` of each class."""
    clips = manifest.clips.iloc[pool]
    ties = [clips["group"].to_numpy()] + ([] if copies is None else [copies[pool]])
    # Only where nothing else is possible do a user's groups part the segments of one file.
    for keys in ([*ties, clips["path"].to_numpy()], ties):
        units = connected(keys)
        rows, classes = manifest.targets[pool].nonzero()
        counts = coo_array((np.ones(len(rows)), (units[rows], classes))).tocsr()
        lots = _lots(ties[0], units, f"{manifest.folder}{os.sep}", f"{seed} {purpose}")
        held = _choose_units(counts, lots, share, sparing=sparing)[units]
        if held.any():
            return pool[~held], pool[held]
    raise InputError(
        f"{manifest.name}: too few separate recordings to hold out a {purpose} set and keep every "
        "class in training; give each class three or more files, or groups, that are not copies "
        "or pieces of one recording"
    )


def connected(keys: list[np.ndarray]) -> np.ndarray:
    """Number the clips so that any two that share a key get the same number.

    The numbers follow the first key's sorted order, so the order of the rows does not matter.
    """
    codes = [pd.factorize(key, sort=True)[0] for key in keys]
    offsets = np.cumsum([0] + [code.max() + 1 for code in codes])
    others = np.concatenate([code + offset for code, offset in zip(codes, offsets, strict=False)])
    edges = (np.ones(len(others)), (np.tile(codes[0], len(codes)), others))
    graph = coo_array(edges, shape=(offsets[-1], offsets[-1]))
    return connected_components(graph, directed=False)[1][codes[0]]


def _lots(groups: np.ndarray, units: np.ndarray, folder: str, salt: str) -> np.ndarray:
    """A number from 0 to 1 for each unit: a hash of its group's name, without `folder`."""
    lots = np.zeros(units.max() + 1)
    # Of several groups the shortest name wins, since a copy's is usually the longer one.
    named = sorted(dict(zip(groups, units, strict=True)).items(), key=lambda g: (-len(g[0]), g[0]))
    for group, unit in named:
        text = f"{salt} {tidy_text(group.removeprefix(folder))}".encode(errors="replace")
        lots[unit] = int.from_bytes(hashlib.sha256(text).digest()[:6]) / 2**48
    return lots


def _choose_units(
    counts: csr_array, lots: np.ndarray, share: float, *, sparing: bool
) -> np.ndarray:
    """Which rows of `counts` (units, classes) to hold out: those whose lot is under `share`.

    A class gives at most half of its clips and of its units. One that has given nothing then gives
    its lowest lot, within that limit if it can, and never its last unit. If `sparing`, it gives at
    most `share`, and a class of few units just one of no more than their mean size.
    """
    totals = np.stack([counts.sum(axis=0), counts.sign().sum(axis=0)])
    held = np.zeros_like(totals)
    chosen = np.zeros(len(lots), bool)
    order = np.argsort(lots, kind="stable")
    passes = [(False, totals / 2), (True, totals / 2), (True, totals - 1)]
    if sparing:
        few, most = totals[1] <= _FEW_UNITS, np.minimum(totals * share, totals / 2)
        one_small = totals / totals[1].clip(2)
        passes[:1] = [(False, np.where(few, 0, most)), (True, np.where(few, one_small, most))]
    for filling, limit in passes:
        wanted = counts @ (held[0] == 0) > 0 if filling else lots < share
        for unit in order[wanted[order]]:
            span = slice(counts.indptr[unit], counts.indptr[unit + 1])
            classes, clips = counts.indices[span], counts.data[span]
            after = held[:, classes] + [clips, np.ones_like(clips)]
            if (after <= limit[:, classes]).all() and not (filling and held[0, classes].all()):
                chosen[unit], held[:, classes] = True, after
    return chosen
