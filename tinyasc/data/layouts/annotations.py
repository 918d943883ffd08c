"""What labelling tools export: Raven, Audacity, Label Studio and Edge Impulse."""

import json
import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from tinyasc.audio.decoding import stated_seconds
from tinyasc.audio.folders import AUDIO_SUFFIXES
from tinyasc.data.layouts.class_folders import are_sets, file_clip
from tinyasc.data.layouts.data_path import DataPath
from tinyasc.data.layouts.manifest_file import COLUMNS, event_span, has_columns, listed_clips
from tinyasc.data.manifest import Clip, Manifest, build_manifest, merged, split_name, tidy_text
from tinyasc.data.pieces import group_pieces
from tinyasc.data.tables import read_table, read_text
from tinyasc.errors import InputError, naming

_TRACK = re.compile(rb'(?mi)^\W*(?:[\d.,:]+(?:e[-+]?\d+)?[ "]*\t[ "]*){2}')
_TABLE = re.compile(rb"(?i)\b(begin|start|onset)")
_LABEL_STUDIO = re.compile(rb'(?s)\W*\[.*"(annotations|annotation_id)"\s*:')

log = logging.getLogger(__name__)


def read_label_files(data: DataPath) -> Manifest | None:
    """Audacity's label tracks, Raven's selection tables, and other tables of one recording."""
    texts = data.names((".txt", ".ann", ".csv", ".tsv")) if data.path.is_dir() else [data.path.name]
    tracks = {name for name in texts if _TRACK.match(_head(data.folder / name))}
    tables = {name for name in texts if name not in tracks and _is_table(data, name)}
    # With a fault in its first line it is still a track, and reading it names the fault.
    tracks |= {
        name
        for name in set(texts) - tables - tracks
        if _TRACK.search(_head(data.folder / name)) and _recording_of(data, name, required=False)
    }
    if not tracks and not tables:
        return None
    clips = []
    for name in texts:
        path = data.folder / name
        if name in tables and has_columns(path, "filename"):
            table = read_table(path, COLUMNS, ("filename", "start"))
            clips += listed_clips(path, table, data, events=True)
        elif recording := _recording_of(data, name, required=name in tracks | tables):
            columns = ("start",) if name in tables else ("start", "end", "label")
            table = read_table(path, COLUMNS, columns, headed=name in tables)
            rows = listed_clips(path, table, data, events=True, recording=recording)
            clips += rows or [file_clip(data.folder, recording)._replace(group=recording)]
    if data.path.is_dir():
        clips = _with_folders(data, clips)
    if not any(clip.labels for clip in clips):
        raise InputError(f"{data.path}: no event has a label; in a table, name its column `label`")
    return _manifest(data, clips, annotated=True)


def _head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(1 << 16)


def _is_table(data: DataPath, name: str) -> bool:
    """Whether a file has a header of times, and is Raven's or is named for a recording."""
    path = data.folder / name
    ends = ("end", "offset", "duration") if _TABLE.search(_head(path)) else ()
    if not any(has_columns(path, "start", end) for end in ends):
        return False
    return name.lower().endswith(".txt") or (
        not has_columns(path, "filename") and bool(_recording_of(data, name, required=False))
    )


def _recording_of(data: DataPath, name: str, *, required: bool) -> str | None:
    """`night.wav` for `night.txt`, `night_labels.txt` or `night.Table.1.selections.txt`."""
    folder, slash, base = name.rpartition("/")
    ends = [match.start() for match in re.finditer(r"(?i)\.|[_ -](label|annot|selection)", base)]
    stems = [base[:end] for end in reversed(ends)]
    with naming(data.folder / name):
        found = data.find(*(folder + slash + stem for stem in stems), *stems)
    if found or not required:
        return found
    beside = [each for each in data.recordings if each.rpartition("/")[0] == folder]
    if len(beside) != 1:
        raise InputError(f"{data.folder / name}: no recording has its name")
    return beside[0]


def _with_folders(data: DataPath, clips: list[Clip]) -> list[Clip]:
    """Add what the subfolders say: the sets, or the classes if the labels are no others."""
    marked = {clip.path for clip in clips}
    others = [file_clip(data.folder, name) for name in data.recordings]
    others = [clip for clip in others if clip.path not in marked]
    tops = {tidy_text(name.rpartition("/")[0].partition("/")[0]) for name in data.recordings}
    if len(tops) > 1 and "" not in tops:
        if are_sets(tops):
            clips = [clip._replace(split=split_name(_top(clip))) for clip in clips]
        elif {label for clip in clips for label in clip.labels} <= tops:
            named = (clip.labels or (_top(clip),) * (clip.end < math.inf) for clip in clips)
            clips = [clip._replace(labels=each) for clip, each in zip(clips, named, strict=True)]
            return clips + [clip._replace(labels=(_top(clip),)) for clip in others]
    _note_unlabelled(data, [clip.filename for clip in others])
    return clips


def _top(clip: Clip) -> str:
    return clip.filename.partition("/")[0]


def read_label_studio(data: DataPath) -> Manifest | None:
    """A JSON or JSON-MIN export: each task's regions, or in a project without any, its choices."""
    found = sorted(data.path.glob("[!.]*.json")) if data.path.is_dir() else [data.path]
    if not (exports := [path for path in found if _LABEL_STUDIO.match(_head(path))]):
        return None
    if len(exports) > 1:
        raise InputError(f"{data.path}: give one of its exports, such as {exports[-1].name}")
    regions, wholes, skipped = [], [], []
    with _json(exports[0], "Label Studio") as tasks:
        for task in tasks:
            whole = file_clip(data.folder, _task_recording(data, task.get("data", task)))
            if (values := _task_values(task)) is None:
                skipped.append(whole.filename)
                continue
            choices = [
                each
                for value in values
                if "start" not in value
                for each in value.get("choices", ())
            ]
            wholes.append(whole._replace(labels=tuple(map(tidy_text, choices))))
            for value in (value for value in values if "start" in value and "choices" not in value):
                start, end = event_span(float(value["start"]), float(value["end"]))
                regions.append(
                    whole._replace(
                        labels=tuple(map(tidy_text, value.get("labels", ()))), start=start, end=end
                    )
                )
    if regions:
        regions += [whole._replace(labels=()) for whole in wholes]
    else:
        skipped += [whole.filename for whole in wholes if not whole.labels]
    _note_unlabelled(data, skipped)
    return _manifest(data, regions or wholes, annotated=bool(regions))


def _task_recording(data: DataPath, fields: dict[str, Any]) -> str:
    """An upload gains a prefix, and underscores for its spaces."""
    addresses = (
        unquote(str(value)).replace("?d=", "").partition("?")[0] for value in fields.values()
    )
    address = next((each for each in addresses if each.lower().endswith(AUDIO_SUFFIXES)), None)
    if address is None:
        raise InputError("a task names no recording")
    name = re.sub(r"^[0-9a-f]{8}-", "", address.rpartition("/")[2])
    return data.find_moved(address, name.replace("_", " "), name)


def _task_values(task: dict[str, Any]) -> list[dict[str, Any]] | None:
    """The results of the annotation marked as ground truth, or else the last; None for none."""
    if "data" not in task:  # JSON-MIN has a key for each control
        lists = (each for each in task.values() if isinstance(each, list))
        choice = task.get("choice", [])
        whole = choice if isinstance(choice, dict) else {"choices": [choice] if choice else []}
        values = [whole, *(value for each in lists for value in each if isinstance(value, dict))]
        return values if task.get("annotation_id") else None
    done = [each for each in task.get("annotations", ()) if not each.get("was_cancelled")]
    done.sort(key=lambda each: (bool(each.get("ground_truth")), each.get("updated_at") or ""))
    return [result.get("value", {}) for result in done[-1]["result"]] if done else None


def read_edge_impulse(data: DataPath) -> Manifest | None:
    """An export with `info.labels` at the top, or in `training/` and `testing/`."""
    top = data.path if data.path.name == "info.labels" else data.path / "info.labels"
    clips, skipped = [], []
    for path in [top] if top.is_file() else sorted(data.path.glob("t*ing/info.labels")):
        with _json(path, "Edge Impulse") as listing:
            for entry in listing["files"]:
                name = (path.parent.relative_to(data.folder) / entry["path"]).as_posix()
                category = entry.get("category", "split").strip()  # "split" leaves it open
                if category != "split" and not split_name(category):
                    raise InputError(f"the category is {category!r}, not training or testing")
                whole = file_clip(data.folder, name, split=split_name(category))
                labelled = list(_edge_impulse_clips(whole, entry.get("label") or {}))
                clips += labelled
                skipped += [name] * (not labelled)
    _note_unlabelled(data, skipped)
    return _manifest(data, clips) if clips or skipped else None


def _edge_impulse_clips(whole: Clip, label: dict[str, Any]) -> Iterator[Clip]:
    if label.get("type") == "label":
        yield whole._replace(labels=(tidy_text(label["label"]),))
    elif parts := label.get("labels"):
        # The parts cover the file, so this holds whether an index counts samples or milliseconds.
        step = (stated_seconds(whole.path) or 1) / max(part["endIndex"] + 1 for part in parts)
        for part in parts:
            start, end = event_span(part["startIndex"] * step, (part["endIndex"] + 1) * step)
            yield whole._replace(labels=(tidy_text(part["label"]),), start=start, end=end)


@contextmanager
def _json(path: Path, tool: str) -> Iterator[Any]:
    """The file's content. A key or a type that the block misses in it is an `InputError`."""
    text = read_text(path)
    with naming(path):
        try:
            yield json.loads(text)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"not an export of {tool} ({cause})") from None


def _note_unlabelled(data: DataPath, names: list[str]) -> None:
    if names:
        log.warning("%s: leaving out %d not labelled, such as %s", data.path, len(names), names[0])


def _manifest(data: DataPath, clips: list[Clip], *, annotated: bool = False) -> Manifest:
    clips = group_pieces(merged(clips))
    return build_manifest(clips, name=data.folder.name, source=data.path, annotated=annotated)
