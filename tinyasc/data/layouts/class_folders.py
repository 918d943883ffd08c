"""Folders with one subfolder for each class, perhaps under or above sets or folds."""

import logging
import os
import re
from collections import Counter
from pathlib import Path

from tinyasc.audio.decoding import stated_seconds
from tinyasc.audio.folders import is_hidden
from tinyasc.data.layouts.data_path import DataPath
from tinyasc.data.manifest import Clip, Manifest, build_manifest, fold_name, loose_form, split_name
from tinyasc.data.pieces import group_pieces
from tinyasc.errors import InputError

# Names that tell which recording, place or speaker a file was cut from.
_ORIGINS = re.compile(
    r"\d-(\d+)-[A-Z](?:-\d+)?"  # ESC
    r"|(\w+)_nohash_\d+"  # Speech Commands
    r"|[a-z_]+-([a-z]+-\d+)-\d+(?:-\d+)?-(?:[abc]|s\d+)"  # TAU
    r"|(\d{3,})-\d-\d+-\d+"  # UrbanSound8K
)
_ESC_CLIP = re.compile(r"\d{3} - ([^/]+)/(\d)-\d+-[A-Z]\.\w+")
_FOLD = re.compile(r"fold ?[-_]?(\d+)", re.I)
_NUMBERED_CLASS = re.compile(r"\d-\d+-[A-Z](?:-(\d+))?|\w+_nohash_\d+|\d{3,}-(\d)-\d+-\d+")
_TEXT_SUFFIXES = (".txt", ".ann", ".csv", ".tsv", ".json", ".xlsx", ".labels")
_NOTES = re.compile(r"read ?me|licen[cs]e", re.I)
_LONGEST_EXAMPLE = 45.0  # seconds; longer ones are likelier to be a recorder's, not yet labelled

log = logging.getLogger(__name__)


def file_clip(
    folder: Path, filename: str, *labels: str, split: str = "", fold: str = "", device: str = ""
) -> Clip:
    """A whole file, in one group with those that a published naming scheme gives its origin."""
    stem = filename.rpartition(".")[0]
    origin = _ORIGINS.fullmatch(stem.rpartition("/")[2])
    group = "".join(origin.groups("")) if origin else stem
    path = os.path.normpath(os.path.join(folder, filename))  # noqa: PTH118
    return Clip(path, filename, labels, group, split, fold, device)


def read_class_folders(data: DataPath) -> Manifest:
    """Label each recording by its subfolder, or a folder of one sound by its own name."""
    folder, nested = data.folder, [name for name in data.recordings if "/" in name]
    if not nested and _is_one_sound(data):
        log.info("%s: no subfolders, so every recording is of the class %r", folder, folder.name)
        clips = [file_clip(folder, name, folder.name) for name in data.recordings]
        return build_manifest(group_pieces(clips), name=folder.name, source=folder)
    if not nested:
        found = "its recordings are not in" if data.recordings else "no recordings; it needs"
        raise InputError(
            f"{folder}: {found} a subfolder for each class, or a manifest.csv, or label files in "
            "UTF-8 beside them"
        )
    _note_left_out(data)
    matches = [match for name in nested if (match := _ESC_CLIP.fullmatch(name))]
    if len(matches) == len(nested):
        clips = [file_clip(folder, match[0], match[1], fold=match[2]) for match in matches]
        name = {400: "esc10", 2000: "esc50"}.get(len(clips))
        return build_manifest(clips, name=name or folder.name, source=folder, official=bool(name))
    clips = _with_classes_apart(clips_by_folder(folder, nested))
    return build_manifest(group_pieces(clips), name=folder.name, source=folder)


def _is_one_sound(data: DataPath) -> bool:
    """Whether a folder has only short recordings, named alike, and nothing that may label them."""
    names, sound = data.recordings, loose_form(data.folder.name)
    return (
        len(names) >= 3
        and (len(set(map(_kind, names))) == 1 or all(sound in loose_form(each) for each in names))
        and all(_NOTES.match(name) for name in data.names(_TEXT_SUFFIXES))
        and all(stated_seconds(str(data.folder / name)) <= _LONGEST_EXAMPLE for name in names)
    )


def _kind(filename: str) -> str:
    """What a name may say of the class: its letters, or a published scheme's class number."""
    stem = filename.rpartition(".")[0]
    if match := _NUMBERED_CLASS.fullmatch(stem):
        return "".join(match.groups(""))
    return re.sub(r"[\W\d_]", "", stem.casefold())


def are_sets(folders: set[str]) -> bool:
    """Whether these names are training and test sets. A `train` beside `bus` is a class."""
    splits = set(map(split_name, folders))
    return "" not in splits or {"train", "test"} <= splits or {"train", "validation"} <= splits


def clips_by_folder(folder: Path, nested: list[str]) -> list[Clip]:
    """Each file with the class, and the set or fold, that its first two folders name."""
    paths = [name.split("/") for name in nested]
    tops = {parts[0] for parts in paths}
    if all(map(_FOLD.fullmatch, tops)):
        if any(len(parts) < 3 for parts in paths):
            raise InputError(f"{folder}: its subfolders are folds, not classes; give a manifest")
        return [
            file_clip(folder, name, parts[1], fold=fold_name(_FOLD.sub(r"\1", parts[0])))
            for name, parts in zip(nested, paths, strict=True)
        ]
    if are_sets(tops):
        return [_clip_in_set(folder, parts) for parts in paths]
    inner = [split_name(parts[1]) if len(parts) > 2 else "" for parts in paths]
    inner = inner if all(inner) and len(set(inner)) > 1 else [""] * len(paths)
    return [
        file_clip(folder, name, name.partition("/")[0], split=split)
        for name, split in zip(nested, inner, strict=True)
    ]


def _clip_in_set(folder: Path, parts: list[str]) -> Clip:
    filename = "/".join(parts)
    # Edge Impulse names a file LABEL.ID.wav.
    named = parts[0] in ("training", "testing") and parts[1].count(".") > 1
    if not split_name(parts[0]) or not (len(parts) > 2 or named):
        raise InputError(
            f"{folder / filename}: not in a class folder under train/, validation/ or test/"
        )
    label = parts[1] if len(parts) > 2 else parts[1].partition(".")[0]
    return file_clip(folder, filename, label, split=split_name(parts[0]))


def _with_classes_apart(clips: list[Clip]) -> list[Clip]:
    """BirdNET's `owl,frog` is two classes. `Bee, wasp` is one unless a part is named elsewhere."""
    parts = {name: re.split(r"\s*,\s*", name) for (name,) in {clip.labels for clip in clips}}
    uses = Counter(part for each in parts.values() for part in each)
    apart: dict[tuple[str, ...], tuple[str, ...]] = {
        (name,): tuple(each)
        for name, each in parts.items()
        if re.search(r"\D,\S", name) or any(uses[part] > 1 and part in parts for part in each)
    }
    return [clip._replace(labels=apart.get(clip.labels, clip.labels)) for clip in clips]


def _note_left_out(data: DataPath) -> None:
    folder = data.folder
    if loose := [name for name in data.recordings if "/" not in name]:
        log.warning(
            "%s: leaving out %d in no class folder, such as %s", folder, len(loose), loose[0]
        )
    subfolders = {each.name for each in folder.iterdir() if each.is_dir()}
    empty = subfolders - {name.partition("/")[0] for name in (*data.recordings, *data.without)}
    if shown := sorted(name for name in empty if not is_hidden(name)):
        log.warning("%s: no recordings, so no class, in %s", folder, ", ".join(shown))
