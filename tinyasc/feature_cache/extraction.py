"""Filling the feature cache from a manifest."""

import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from tinyasc.audio.mel import mel_bank
from tinyasc.audio.parallel import map_batches
from tinyasc.data.layouts.table import load_manifest
from tinyasc.data.manifest import Manifest
from tinyasc.errors import InputError
from tinyasc.feature_cache.clips import FACT_TYPES, Source, extract_batch, file_stamp, open_array
from tinyasc.feature_cache.cluster import cluster_executor
from tinyasc.feature_cache.feature_set import FeatureSet
from tinyasc.feature_cache.store import Store, open_store
from tinyasc.progress import progress_bar
from tinyasc.results.data import CachedFeatures
from tinyasc.settings.features import FeatureOptions, FeatureSettings
from tinyasc.settings.model import ModelSettings

_MOST_LISTED = 200
_MOST_USUAL_BANDS = 256

log = logging.getLogger(__name__)


class Extraction(NamedTuple):
    """The features of the clips at `readable`, a message for each other file, and how many clips
    were not in the cache.
    """

    feature_set: FeatureSet
    readable: np.ndarray
    unreadable: list[str]
    computed: int


def features(
    data: str | Path = "demo",
    *,
    model: str | None = None,
    scheduler: str | None = None,
    **settings: Unpack[FeatureOptions],
) -> CachedFeatures:
    """Fill the feature cache for `data`. `settings` are fields of `FeatureSettings`.

    Those left out are the ones that `train` takes for `model`, or without it the DCASE report's.
    """
    manifest = load_manifest(data)
    network = None if model is None else ModelSettings.parse({"model": model})
    chosen = feature_settings(manifest, settings, model=network)
    with cluster_executor(scheduler) as executor:
        feature_set, _, unreadable, computed = extract_readable(
            manifest, chosen, executor=executor, must_keep=True
        )
    _require_none(unreadable)
    return {
        "data": manifest.name,
        "synthetic": manifest.synthetic,
        "clips": len(manifest),
        "computed": computed,
        "windows": len(feature_set.windows()[0]),
        "hours": float(feature_set.facts["seconds"].sum()) / 3600,
        "bytes": int(feature_set.lengths.sum()) * chosen.bands * 4,
        "cache": str(Path(getattr(feature_set.frames, "filename", "")).parent),
        "settings": chosen.model_dump(),
    }


def feature_settings(
    manifest: Manifest, given: Mapping[str, Any], *, model: ModelSettings | None = None
) -> FeatureSettings:
    """The settings that a user gave, over `model`'s. Arrays bring their own number of bands."""
    if not manifest.has_arrays:
        given = model.features_with(given) if model else given
        settings = FeatureSettings.parse({**given, "source": "audio"})
        mel_bank(settings)
        return settings
    found = {} if "bands" in given else _array_bands(manifest)
    return FeatureSettings.parse({**found, **given, "source": "arrays"})


def _array_bands(manifest: Manifest) -> dict[str, int]:
    for path in manifest.clips["path"]:
        try:
            bands, frames = open_array(path).shape
        except InputError:
            continue  # extraction lists every unreadable file
        if bands > max(frames, _MOST_USUAL_BANDS):
            raise InputError(
                f"{path}: shape ({bands}, {frames}) looks like frames by bands; transpose the "
                f"arrays, or confirm with --bands {bands}"
            )
        return {"bands": bands}
    return {}


def extract(
    manifest: Manifest, settings: FeatureSettings, *, executor: Executor | None = None
) -> FeatureSet:
    """The features of every clip, computed where the cache lacks them, on all cores or on
    `executor`. The error for unreadable files lists them all.
    """
    extraction = extract_readable(manifest, settings, executor=executor)
    _require_none(extraction.unreadable)
    return extraction.feature_set


def extract_negatives(manifest: Manifest, settings: FeatureSettings) -> tuple[Manifest, FeatureSet]:
    """Those that say something of a rate of false alarms: readable, not silent, and no repeats."""
    feature_set, readable, unreadable, _ = extract_readable(manifest, settings)
    if not len(readable):
        _require_none(unreadable)
    if unreadable:
        log.warning(f"negatives: leaving out {len(unreadable):,} unreadable: {unreadable[0]}")
    useless = feature_set.silent | pd.Series(feature_set.copies).duplicated().to_numpy()
    if len(names := manifest.clips["filename"].to_numpy()[readable[useless]]):
        log.warning(f"negatives: leaving out {len(names):,} silent or repeated, such as {names[0]}")
    kept = np.flatnonzero(~useless)
    return manifest.select(readable[kept]), feature_set.select(kept)


def extract_readable(
    manifest: Manifest,
    settings: FeatureSettings,
    *,
    executor: Executor | None = None,
    must_keep: bool = False,
) -> Extraction:
    """Like `extract`, but it goes on without the unreadable files.

    What a read-only cache lacks is computed for this call alone, or with `must_keep` refused.
    """
    _require_fit(manifest, settings)
    sources = list(
        map(Source, *(manifest.clips[name].tolist() for name in Source._fields), strict=True)
    )
    with open_store(manifest.folder, settings) as store:
        # Stamped before it is read, so that a file that changes meanwhile is read again next time.
        stale = {
            source: stamp
            for source in sources
            for stamp in [file_stamp(source.path)]
            if source not in store.entries or not stamp or store.entries[source].stamp != stamp
        }
        if stale and store.folder != store.home:
            if must_keep:
                raise InputError(f"{store.home}: read-only; set TINYASC_CACHE to another folder")
            executor = None  # a cluster cannot see the temporary folder
        failures = _fill(store, stale, settings, executor) if stale else {}
        readable = [index for index, source in enumerate(sources) if source not in failures]
        store.compact({sources[index] for index in readable})
        entries = [store.entries[sources[index]] for index in readable]
        frames = store.frames()
    facts = pd.DataFrame(np.array([entry.facts for entry in entries], list(FACT_TYPES.items())))
    starts = np.array([entry.first for entry in entries], np.int64)
    feature_set = FeatureSet(settings, frames, starts, facts["length"].to_numpy(), facts)
    messages = list(dict.fromkeys(failures.values()))
    return Extraction(feature_set, np.array(readable, int), messages, len(stale) - len(failures))


def _require_fit(manifest: Manifest, settings: FeatureSettings) -> None:
    if len(manifest) and manifest.has_arrays != (settings.source == "arrays"):
        kinds = ("audio", ".npy features")
        raise InputError(
            f"{manifest.name} holds {kinds[manifest.has_arrays]}, and the model takes "
            f"{kinds[not manifest.has_arrays]}"
        )
    if settings.source == "audio":
        mel_bank(settings)


def _fill(
    store: Store, stamps: dict[Source, str], settings: FeatureSettings, executor: Executor | None
) -> dict[Source, str]:
    """Extract these sources into the store, and return why some could not be."""
    sources = sorted(stamps)  # a compressed file is read fastest from start to end
    work = partial(extract_batch, settings=settings, folder=store.folder)
    failures: dict[Source, str] = {}
    waiting = iter(sources)
    with (
        progress_bar("Extracting features", len(sources)) as advance,
        closing(map_batches(work, sources, executor=executor)) as batches,
    ):
        for part, outcomes in batches:
            done = []
            for outcome, source in zip(outcomes, waiting, strict=False):
                if isinstance(outcome, str):
                    failures[source] = outcome
                else:
                    done.append((source, stamps[source], outcome))
            store.append(part, done)
            advance(len(outcomes))
    return failures


def _require_none(unreadable: Sequence[str]) -> None:
    if len(unreadable) == 1:
        raise InputError(unreadable[0])
    if unreadable:
        lines = [f"{len(unreadable):,} files cannot be read:", *unreadable[:_MOST_LISTED]]
        if len(unreadable) > _MOST_LISTED:
            lines.append("and more; `tinyasc data check --json` lists them all")
        raise InputError("\n  ".join(lines))
