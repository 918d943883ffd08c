"""The layouts of the published data sets, with their official splits."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tinyasc.audio.decoding import stated_seconds
from tinyasc.data.layouts.class_folders import file_clip
from tinyasc.data.layouts.data_path import DataPath
from tinyasc.data.layouts.manifest_file import COLUMNS, listed_clips, read_manifest_file
from tinyasc.data.manifest import Clip, Manifest, build_manifest, fold_name
from tinyasc.data.tables import read_table, read_text
from tinyasc.errors import InputError

_AUDIOSET_LISTS = {
    "eval_segments.csv": "test",
    "balanced_train_segments.csv": "train",
    "unbalanced_train_segments.csv": "train",
}
_NOISE_FOLDER = "_background_noise_/"

log = logging.getLogger(__name__)


def _rows(path: Path, *headings: str) -> Iterator[tuple[str, ...]]:
    columns = {heading: (heading.replace("_", "").lower(),) for heading in headings}
    return (tuple(cells.values()) for _, cells in read_table(path, columns, headings).rows)


def read_tau(data: DataPath) -> Manifest | None:
    """TAU Urban Acoustic Scenes 2019 or 2022. Clips in neither official list are left out."""
    folder, setup = data.path, data.path / "evaluation_setup"
    if not (setup / "fold1_train.csv").is_file():
        return None
    clips = []
    for split, path in (
        ("train", setup / "fold1_train.csv"),
        ("test", setup / "fold1_evaluate.csv"),
    ):
        for filename, label in _rows(path, "filename", "scene_label"):
            device = filename.rpartition(".")[0].rpartition("-")[2]
            clips.append(file_clip(folder, filename, label, split=split, device=device))
    in_seconds = clips and clips[0].filename.count("-") == 5
    name = "tau2022" if in_seconds else "tau2019"
    return build_manifest(clips, name=name, source=folder, official=True)


def read_esc50(data: DataPath, *, only_esc10: bool = False) -> Manifest | None:
    """ESC-50, or the ten of its classes that are ESC-10."""
    folder, table = data.path, data.path / "meta" / "esc50.csv"
    if not table.is_file():
        return None
    clips = [
        file_clip(folder, f"audio/{filename}", label, fold=fold_name(fold))
        for filename, fold, label, in_esc10 in _rows(table, "filename", "fold", "category", "esc10")
        if not only_esc10 or in_esc10.lower() == "true"
    ]
    name = "esc10" if only_esc10 else "esc50"
    manifest = build_manifest(clips, name=name, source=folder, official=True)
    return replace(manifest, source=f"esc10:{folder}") if only_esc10 else manifest


def read_speech_commands(data: DataPath) -> Manifest | None:
    """Speech Commands v1 or v2, with a class for every word that has a folder."""
    folder = data.path
    if not (folder / "testing_list.txt").is_file():
        return None
    listed = {
        line.strip().replace("\\", "/"): split
        for split, name in (("validation", "validation_list.txt"), ("test", "testing_list.txt"))
        for line in read_text(folder / name).splitlines()
    }
    found = {name for name in data.recordings if "/" in name and not name.startswith("_")}
    words = {name.partition("/")[0] for name in found}
    # A listed file that is missing stays in, so that it is reported and the test set is whole.
    names = found | {name for name in listed if name.partition("/")[0] in words}
    clips = [
        file_clip(folder, name, name.partition("/")[0], split=listed.get(name, "train"))
        for name in sorted(names)
    ]
    version = 2 if any(name.startswith("backward/") for name in listed) else 1
    noise = [file_clip(folder, name) for name in data.recordings if name.startswith(_NOISE_FOLDER)]
    name = f"speech-commands-v{version}"
    return build_manifest(clips, name=name, source=folder, official=True, empty=noise)


def read_urbansound(data: DataPath) -> Manifest | None:
    """UrbanSound8K, with its list in `metadata/` or at the top."""
    lists = (data.path / place / "UrbanSound8K.csv" for place in ("metadata", ""))
    return next((read_manifest_file(path) for path in lists if path.is_file()), None)


def read_fsd50k(data: DataPath) -> Manifest | None:
    """FSD50K: `dev.csv` marks its own validation clips, and `eval.csv` is the test set."""
    dev = next(data.path.glob("*ground_truth/dev.csv"), None)
    if dev is None:
        return None
    clips = []
    for path, split in ((dev, "train"), (dev.with_stem("eval"), "test")):
        if path.is_file():
            table = read_table(path, COLUMNS, ("filename", "label"))
            rows = listed_clips(path, table, data, events=False)
            clips += [clip._replace(split=clip.split or split) for clip in rows]
    return build_manifest(clips, name=data.path.name, source=data.path, official=True)


def read_audioset(data: DataPath) -> Manifest | None:
    """The listed segments for which the folder has audio, at any depth, named by YouTube id."""
    folder = data.path
    lists = [folder / name for name in _AUDIOSET_LISTS if (folder / name).is_file()]
    if not lists:
        return None
    names = {
        row[0]: row[1] for row in _rows(folder / "class_labels_indices.csv", "mid", "display_name")
    }
    files = {video: name for name in data.recordings for video in _video_ids(name)}
    clips, listed = [], 0
    for path in lists:
        for video, *row in _rows(path, "YTID", "start_seconds", "end_seconds", "positive_labels"):
            listed += 1
            if video in files:
                clips.append(_audioset_clip(path, files[video], video, row, names))
    if not clips:
        raise InputError(f"{folder}: no audio file is named by a YouTube id in the AudioSet lists")
    log.info("%s: audio for %s of %s listed segments", folder, f"{len(clips):,}", f"{listed:,}")
    manifest = build_manifest(clips, name="audioset", source=folder, official=True)
    return replace(manifest, multi_label=True)


def _video_ids(filename: str) -> list[str]:
    """Downloaders put a Y before the id, times after it, or a title before it in brackets."""
    name = filename.rpartition("/")[2]
    forms = (r"^([\w-]{11})[._]", r"^Y([\w-]{11})[._]", r"\[([\w-]{11})\]\.")
    return [match[1] for form in forms if (match := re.search(form, name))]


def _audioset_clip(
    table: Path, filename: str, video: str, row: list[str], names: dict[str, str]
) -> Clip:
    try:
        start, end = float(row[0]), float(row[1])
        labels = tuple(names[code] for code in row[2].split(","))
    except (ValueError, KeyError) as error:
        raise InputError(f"{table}: {video} has a bad time or an unknown label: {error}") from None
    path = f"{table.parent}{os.sep}{filename}"
    clip = Clip(path, filename, labels, video, _AUDIOSET_LISTS[table.name])
    whole_video = stated_seconds(path) > end - start + 1
    return clip._replace(start=start, end=end) if whole_video else clip
