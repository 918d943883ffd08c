"""Negatives: audio that holds none of a detector's classes, as a manifest without labels."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from tinyasc.audio.folders import find_audio
from tinyasc.data.catalogue import NEGATIVES, UNFINISHED, dataset_folder, is_downloaded
from tinyasc.data.layouts.class_folders import file_clip
from tinyasc.data.layouts.data_path import DataPath
from tinyasc.data.layouts.manifest_file import COLUMNS, listed_clips
from tinyasc.data.manifest import Clip, Manifest, clip_rows, clips_fingerprint
from tinyasc.data.pieces import group_pieces
from tinyasc.data.splits import REVIEWED, SIDES, Split
from tinyasc.data.tables import read_table
from tinyasc.errors import InputError

_LIBRISPEECH = re.compile(r"(?:.*/)?(\d+)/(\d+)/\1-\2-\d+\.\w+")

log = logging.getLogger(__name__)


def standard_negatives() -> Path | None:
    """The folder that `data download negatives` has filled in the cache, or None."""
    return folder if is_downloaded(folder := dataset_folder(NEGATIVES)) else None


def load_negatives(
    paths: Iterable[str | Path] = (), data: Manifest | None = None, split: Split | None = None
) -> Manifest:
    """The audio in `paths` (files, folders or manifests) and `data`'s own negatives; maybe none.

    Files that `data` lists are taken as it describes them. With `split`, the column `split` names
    the side that has a clip's recording or speaker, and is empty for a clip that is on none.
    It is `REVIEWED` for what the user rejected after a scan, which only trains.
    The column `absent` has the classes that a clip is known to lack: all, but for `-owl` and such.
    """
    classes = data.classes if data else ()
    found: dict[tuple[str, float, float], Clip] = {}
    labelled = cache(lambda: _real_paths(data.clips) if data else set())
    described = cache(lambda: _real_paths(data.negatives) if data else set())
    for path in paths:
        these = {
            (os.path.realpath(clip.path), clip.start, clip.end): clip._replace(labels=classes)
            for clip in _listed(Path(path).expanduser())
        }
        if {key[0] for key in these} <= labelled() - described():
            raise InputError(
                f"--negatives {path}: the data has labels for all of its recordings; "
                "keep negatives outside the data's folder"
            )
        found |= {key: clip for key, clip in these.items() if key[0] not in described()}
    if both := [found.pop(key).filename for key in list(found) if key[0] in labelled()]:
        log.warning("--negatives: leaving out %d that the data has, such as %s", len(both), both[0])
    own = [data.negatives] if data else []
    given = clip_rows(list(found.values())).rename(columns={"labels": "absent"})
    clips = pd.concat([*own, given], ignore_index=True)
    if data and split:
        clips["split"] = pd.Series(list(_sides(clips, data, split)), dtype=object)
    listed = (Clip._make(row) for row in clips.itertuples(index=False))
    return Manifest(
        name=NEGATIVES,
        source=NEGATIVES,
        folder=Path(NEGATIVES),  # one entry of the feature cache serves every data set
        fingerprint=clips_fingerprint(listed, {name: name for name in classes}),
        classes=classes,
        clips=clips,
        targets=np.zeros((len(clips), len(classes)), bool),
        negatives=clips.iloc[:0],
    )


def _real_paths(clips: pd.DataFrame) -> set[str]:
    return set(map(os.path.realpath, set(clips["path"])))


def _listed(path: Path) -> list[Clip]:
    """Names begin with the folder's own, so that those of two folders differ wherever they lie."""
    if path.suffix.lower() in (".csv", ".tsv") and path.is_file():
        table = read_table(path, COLUMNS, ("filename",))
        rows = ((line, cells | {"label": NEGATIVES}) for line, cells in table.rows)
        listed = listed_clips(
            path, table._replace(rows=rows), DataPath(path.absolute()), events=False
        )
        if not listed:
            raise InputError(f"--negatives {path}: no rows under the header")
        return [clip._replace(split="", fold="") for clip in listed]
    if not path.exists():
        raise InputError(f"--negatives {path}: no such file or folder")
    if (path / UNFINISHED).exists():
        raise InputError(f"{path}: the download is unfinished; run `tinyasc data download` again")
    path = Path(os.path.abspath(path))  # noqa: PTH100
    files = find_audio(path) if path.is_dir() else [str(path)]
    if not files:
        raise InputError(f"--negatives {path}: it holds no recordings")
    clips = (
        file_clip(path.parent, Path(each).relative_to(path.parent).as_posix()) for each in files
    )
    return group_pieces([_by_reader(clip) for clip in clips])


def _by_reader(clip: Clip) -> Clip:
    match = _LIBRISPEECH.fullmatch(clip.filename)
    return clip._replace(group=f"reader {match[1]}") if match else clip


def _sides(negatives: pd.DataFrame, data: Manifest, split: Split) -> Iterator[str]:
    """The side of the nearest clip of the file; else of the group; else what the data marks."""
    placed = pd.concat([data.clips.iloc[getattr(split, side)].assign(side=side) for side in SIDES])
    by_group = dict(zip(placed["group"], placed["side"], strict=True))  # the test side wins
    by_file = dict(list(placed[placed["path"].isin(negatives["path"])].groupby("path")))
    for row in negatives.itertuples():
        if row.split == REVIEWED:
            yield REVIEWED
        elif (near := by_file.get(row.path)) is not None:
            gaps = np.maximum(
                near["start"].to_numpy() - row.end, row.start - near["end"].to_numpy()
            )
            yield near["side"].iloc[gaps.argmin()]
        elif row.group in by_group:
            yield by_group[row.group]
        elif split.test_fold is not None:
            yield "test" if row.fold == split.test_fold else row.split
        else:
            yield row.split
