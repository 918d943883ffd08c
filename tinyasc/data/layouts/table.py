"""The table of data layouts, and the way from what a user gives as DATA to a manifest."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tinyasc.audio.folders import AUDIO_SUFFIXES, is_hidden
from tinyasc.data.catalogue import DATASETS, NEGATIVES, UNFINISHED, dataset_folder, is_downloaded
from tinyasc.data.demo import SYNTHETIC_MARK, demo_folder
from tinyasc.data.layouts import annotations, published
from tinyasc.data.layouts.class_folders import read_class_folders
from tinyasc.data.layouts.data_path import LIST_FOLDER, DataPath
from tinyasc.data.layouts.manifest_file import has_columns, read_manifest_file
from tinyasc.data.layouts.reviews import find_reviews, with_reviews
from tinyasc.data.manifest import Manifest, split_name, tidy_text
from tinyasc.errors import InputError

log = logging.getLogger(__name__)


def load_manifest(data: str | Path = "demo") -> Manifest:
    """Read a folder, a manifest file or a known data set. No audio is decoded."""
    manifest = _read(data)
    # The mark goes with the sounds, also through a part of the set or a list such as split.csv.
    above = Path(manifest.clips["path"].iloc[0]).parents
    return replace(manifest, synthetic=any((each / SYNTHETIC_MARK).exists() for each in above))


def _read(data: str | Path) -> Manifest:
    path = Path(data).expanduser()
    if data == "demo":
        if path.is_dir():
            log.warning("using the built-in demo set; write ./demo for the folder of that name")
        return replace(_read_path(demo_folder()), name="demo", source="demo")
    if path.is_dir() and data != "":
        return _read_path(path.resolve())
    if path.is_file():
        if path.name.lower().endswith(AUDIO_SUFFIXES):
            raise InputError(f"{data}: one recording; give a folder of classes or a manifest")
        return _read_path(path.parent.resolve() / path.name)
    return _read_named(str(data))


def _read_named(name: str) -> Manifest:
    if name.startswith("esc10:"):
        folder = Path(name.removeprefix("esc10:")).expanduser().resolve()
        if (manifest := published.read_esc50(DataPath(folder), only_esc10=True)) is None:
            raise InputError(f"{folder}: not ESC-50, it has no meta/esc50.csv")
        return manifest
    if name not in DATASETS:
        raise InputError(f"{name}: no such file, folder or known data set ({', '.join(DATASETS)})")
    if name == NEGATIVES:
        raise InputError(f"{name}: it has no classes; `train` uses it once it is downloaded")
    if not DATASETS[name].archives:
        raise InputError(f"{name}: give the folder that holds its lists and your audio")
    if not is_downloaded(dataset_folder(name)):
        raise InputError(f"{name}: not downloaded; run `tinyasc data download {name}`")
    return _read_path(dataset_folder(name).resolve())


def _read_path(path: Path) -> Manifest:
    if (path / UNFINISHED).exists():
        raise InputError(f"{path}: the download is unfinished; run `tinyasc data download` again")
    if not (found := find_reviews(path)):
        return _read_layout(DataPath(path))
    rest = DataPath(path, tuple(f"{each.relative_to(path).as_posix()}/" for each in found))
    has_more = found != [path] and bool(rest.recordings or _tables(path))
    return with_reviews(_read_layout(rest) if has_more else None, found, path)


def _read_layout(data: DataPath) -> Manifest:
    return next(manifest for read in LAYOUTS if (manifest := read(data)) is not None)


def _read_manifest(data: DataPath) -> Manifest | None:
    """A list that is given, or a folder's manifest.csv or manifest.tsv."""
    if data.path.is_file():
        return (
            read_manifest_file(data.path) if has_columns(data.path, "filename", "label") else None
        )
    named = [table for table in _tables(data.path) if table.stem.lower() == "manifest"]
    return _read_only_table(named) if named else None


def _read_other_list(data: DataPath) -> Manifest | None:
    """A list under any name, beside the audio or in a folder such as `meta/`."""
    if data.path.is_file():
        return read_manifest_file(data.path)
    tables = _tables(data.path)
    if len(_tops(data)) < 2:
        folders = (each for each in data.path.glob("*/") if LIST_FOLDER.fullmatch(each.name))
        tables = tables or [table for folder in folders for table in _tables(folder)]
        return _read_only_table(tables) if tables else None
    if not (lists := [table for table in tables if has_columns(table, "filename", "label")]):
        if tables:
            log.warning(
                "%s: labels come from the subfolders, not from %s", data.path, tables[0].name
            )
        return None
    # A list beside subfolders may hold the labels, or be the output of some program.
    manifest = _read_only_table(lists)
    labels = [manifest.classes[index] for index in manifest.targets.argmax(axis=1)]
    listed = set(zip(manifest.clips["filename"], labels, strict=True))
    if listed != {(name, name.partition("/")[0]) for name in map(tidy_text, data.recordings)}:
        raise InputError(
            f"{lists[0]} and the subfolders beside it give different labels; give that file as "
            "the data, or move it away to use the subfolders"
        )
    return manifest


def _read_wrapped(data: DataPath) -> Manifest | None:
    """The only subfolder, if it is the extra level that unpacking an archive leaves."""
    if data.path.is_file() or len(tops := _tops(data)) != 1 or split_name(top := tops.pop()):
        return None
    inner = data.path / top
    described = _tables(inner) or any(inner.glob("project-*.json")) or any(inner.glob("*.labels"))
    is_class = not described and any(name.count("/") == 1 for name in data.recordings)
    labels_outside = _tables(data.path) or any(
        LIST_FOLDER.fullmatch(each.name) for each in data.path.glob("*/") if each != inner
    )
    return None if labels_outside or is_class else _read_path(inner)


def _tops(data: DataPath) -> set[str]:
    return {name.partition("/")[0] for name in data.recordings if "/" in name}


def _tables(folder: Path) -> list[Path]:
    found = folder.glob("*.[ct]sv", case_sensitive=False)
    return sorted(path for path in found if not is_hidden(path.name))


def _read_only_table(tables: list[Path]) -> Manifest:
    if len(tables) > 1:
        names = ", ".join(table.name for table in tables)
        raise InputError(f"{tables[0].parent}: give one of its lists as the manifest: {names}")
    return read_manifest_file(tables[0])


LAYOUTS: tuple[Callable[[DataPath], Manifest | None], ...] = (
    _read_manifest,
    published.read_tau,
    published.read_esc50,
    published.read_speech_commands,
    published.read_audioset,
    published.read_urbansound,
    published.read_fsd50k,
    annotations.read_edge_impulse,
    annotations.read_label_studio,
    _read_wrapped,
    annotations.read_label_files,
    _read_other_list,
    read_class_folders,
)
"""Tried in order. A reader returns None for data that does not have its layout."""
