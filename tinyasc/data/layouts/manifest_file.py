"""Lists of clips: users' manifests, event lists, and the tables that annotation tools write."""

import logging
import math
import os
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from tinyasc.data.layouts.data_path import DataPath
from tinyasc.data.manifest import (
    Clip,
    Manifest,
    build_manifest,
    fold_name,
    identifier,
    loose_form,
    merged,
    split_name,
    tidy_text,
)
from tinyasc.data.pieces import group_pieces
from tinyasc.data.splits import REVIEWED
from tinyasc.data.tables import Table, read_table
from tinyasc.errors import InputError, naming

_UNITS = ("", "time", "s", "sec", "seconds", "times", "timesec", "timeseconds")
COLUMNS = {
    "filename": (
        "filename", "filepath", "path", "file", "fname", "slicefilename", "audiofilename",
        "soundfiles", "beginpath", "beginfile",
    ),
    "label": (
        "label", "labels", "scenelabel", "eventlabel", "eventlabels", "class", "category",
        "species", "commonname", "annotation",
    ),
    "split": ("split", "subset", "set"),
    "fold": ("fold",),
    "group": ("group", "groupid", "identifier", "fsid"),
    "device": ("device", "sourcelabel"),
    "start": [word + unit for word in ("start", "begin", "onset") for unit in _UNITS],
    "end": [word + unit for word in ("end", "stop") for unit in _UNITS],
    "offset": ["offset" + unit for unit in _UNITS],
    "duration": [word + unit for word in ("duration", "delta") for unit in _UNITS],
    "file offset": ("fileoffset",),
}  # fmt: skip
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d*[.,]?\d+(?:e[-+]?\d+)?) ?s?", re.I)
_POINT_SECONDS = 1.0

log = logging.getLogger(__name__)


def read_manifest_file(path: Path) -> Manifest:
    """Read a CSV or TSV file with a row for each clip."""
    table = read_table(path, COLUMNS, ("filename", "label"))
    if table.unused:
        log.info("%s: not using the columns %s", path, ", ".join(map(repr, table.unused)))
    events = table.headings.get("start", "").startswith(("onset", "begin")) or (
        table.headings["label"] == "eventlabel" and "start" in table.headings
    )
    clips = listed_clips(path, table, DataPath(path), events=events)
    if not clips:
        raise InputError(f"{path}: no rows under the header")
    unique = merged(clips)
    if len(unique) < len(clips) and not events:
        log.info("%s: %d repeated rows count once", path, len(clips) - len(unique))
    return build_manifest(
        unique if "group" in table.headings else group_pieces(unique),
        name=path.parent.name if path.stem.lower() == "manifest" else path.stem,
        source=path,
        official=table.headings["filename"] == "slicefilename",
        annotated=events,
    )


def has_columns(path: Path, *columns: str) -> bool:
    """Whether `path` is a table with these `COLUMNS`."""
    try:
        read_table(path, COLUMNS, columns)
    except InputError:
        return False
    return True


def listed_clips(
    path: Path, table: Table, data: DataPath, *, events: bool, recording: str = ""
) -> list[Clip]:
    """A clip for each row. Rows of `events` may lack a label, and be of one `recording`."""
    named_by = table.headings.get("filename", "")
    if named_by != "slicefilename":
        _require_known_times(path, table)
    spelling = _first_spellings()
    numbered = []
    for line, cells in table.rows:
        if cells.get("start") == "\\":  # Audacity's line of frequencies
            continue
        with naming(f"{path}, line {line}"):
            if recording:
                cells["filename"] = recording
            elif named_by.startswith("begin"):
                cells["filename"] = data.find_moved(cells["filename"])
            # UrbanSound8K's times are those in the recording that the file was cut from.
            span = (0.0, math.inf) if named_by == "slicefilename" else _span(cells, events)
            clip = _clip(cells, span, data, spelling)
            if not clip.labels and not (events and Path(clip.path).exists()):
                raise InputError("the label is empty" + ", and there is no such file" * events)
            numbered.append((line, clip))
    files = {clip.path for _, clip in numbered}
    if named_by.startswith("begin") and len(files) > 1 and "file offset" not in table.headings:
        raise InputError(f"{path}: its times run on through several files; add `File Offset (s)`")
    _require_all_placed(path, numbered)
    if table.headings.get("label", "").endswith("labels"):
        return _with_labels_apart([clip for _, clip in numbered])
    _require_one_label(path, numbered, events)
    return [clip for _, clip in numbered]


def _clip(
    cells: dict[str, str],
    span: tuple[float, float],
    data: DataPath,
    spelling: Callable[[str, str], str],
) -> Clip:
    if not cells["filename"]:
        raise InputError("the filename is empty")
    if "\0" in cells["filename"] or "\n" in cells["filename"]:
        raise InputError(f"{cells['filename']!r:.80} is not a file name")
    filename = os.path.normpath(cells["filename"].replace("\\", "/")).replace("\\", "/")
    split = cells.get("split", "")
    side = REVIEWED if split == REVIEWED else split_name(split)
    if split and not side:
        raise InputError(f"the split is {split!r}, not train, validation or test")
    return Clip(
        data.locate(filename),
        tidy_text(filename),
        (tidy_text(cells["label"]),) if cells.get("label") else (),
        spelling("group", cells.get("group", "")) or tidy_text(filename),
        side,
        fold_name(cells.get("fold", "")),
        spelling("device", cells.get("device", "")),
        *span,
    )


def _first_spellings() -> Callable[[str, str], str]:
    """A function from a column and a cell to the first cell there that differs only in case or
    spaces. For groups that errs on the safe side: keeping too much together leaks nothing.
    """
    seen: dict[tuple[str, str], str] = {}
    return cache(
        lambda column, cell: seen.setdefault(
            (column, loose_form(identifier(cell))), identifier(cell)
        )
    )


def _require_known_times(path: Path, table: Table) -> None:
    """A time column that is passed over would leave every clip with the wrong start or end."""
    known = {"start", "end", "offset", "duration"} & table.headings.keys()
    missing = [] if known & {"start", "offset"} else ["start", "begin", "onset"]
    if len(known) < 2 and "end" not in known:
        missing += ["end", "stop", "offset"] + ["duration"] * (not missing)
    for heading in table.unused:
        words = {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", heading)}
        if words.intersection(missing) and not words & {
            "date",
            "freq",
            "frequency",
            "utc",
            "file",
            "path",
        }:
            raise InputError(
                f"{path}: cannot tell what {heading!r} holds; give times in seconds under `start` "
                "and `end`, or rename the column"
            )


def event_span(start: float, end: float) -> tuple[float, float]:
    """An event's start and end in seconds. One that is marked as a point gets a second."""
    margin = _POINT_SECONDS / 2 if start == end else 0
    if not (start <= end and end + margin > 0):
        raise InputError(f"the end, {end:g} s, is not after the start, {start:g} s")
    return max(0.0, start - margin), end + margin


def _span(cells: dict[str, str], events: bool) -> tuple[float, float]:
    """An offset is the end where it follows an onset, and otherwise the start."""
    times = [column for column in ("start", "offset", "end") if column in cells]
    if not times:
        return 0.0, math.inf
    given = [column for column in (*times, "duration") if cells.get(column)]
    if events and len(given) == 1 < len(times):
        raise InputError(f"only the {given[0]} is given; an event needs a start and an end")
    start = 0.0 if times[0] == "end" else _seconds(cells, times.pop(0), 0.0)
    if times:
        end = _seconds(cells, times[-1], math.inf)
    else:
        end = start + _seconds(cells, "duration", math.inf)
    if cells.get("file offset"):  # Raven's other times run on through a sequence of files
        shift = _seconds(cells, "file offset", 0.0) - start
        start, end = round(start + shift, 9), round(end + shift, 9)
    if start == end and not events:
        raise InputError(f"the end is not after the start, {start:g} s")
    return event_span(start, end)


def _seconds(cells: dict[str, str], column: str, default: float) -> float:
    if not (text := cells.get(column, "")):
        return default
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise InputError(f"the {column} {text!r} may have a decimal or a thousands comma; use 1.5")
    if grouped := re.fullmatch(r"\d{1,3}([.,\s])\d{3}(?!\1)[.,]\d+", text):
        text = text.replace(grouped[1], "")
    if not (match := _TIME.fullmatch(text)):
        raise InputError(f"the {column} is {text!r}, not seconds such as 1.5 or 2:01.5")
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    if math.isinf(total := hours * 3600 + minutes * 60 + seconds):
        raise InputError(f"the {column} {text!r} is out of range")
    return total


def _require_all_placed(path: Path, numbered: Sequence[tuple[int, Clip]]) -> None:
    given = [name for name in ("split", "fold") if any(getattr(clip, name) for _, clip in numbered)]
    for line, clip in numbered if given else ():
        if not clip.split and not clip.fold:
            raise InputError(f"{path}, line {line}: no {' or '.join(given)}, unlike other rows")


def _with_labels_apart(clips: list[Clip]) -> list[Clip]:
    """Commas part labels only where nothing else does, so that a label can hold one."""
    marked = any(re.search("[;|]", cell) for clip in clips for cell in clip.labels)
    separator = re.compile(r"\s*[;|]\s*" if marked else r"\s*,\s*")
    parts = cache(lambda cell: tuple(filter(None, separator.split(cell))) or ("",))
    return [clip._replace(labels=parts(*clip.labels)) if clip.labels else clip for clip in clips]


def _require_one_label(path: Path, numbered: Sequence[tuple[int, Clip]], events: bool) -> None:
    """Refuse a label that joins others, and one clip under two labels unless they are events."""
    advice = "name the column `labels` if a clip can have several"
    labels = {label for _, clip in numbered for label in clip.labels}
    for label in sorted(labels):
        parts = {part.strip() for part in re.split("[;|,]", label)}
        if len(parts) > 1 and parts <= labels:
            raise InputError(f"{path}: {label!r} joins other labels; {advice}, or rename this one")
    firsts: dict[Clip, str] = {}
    denials = {f"-{label}" for label in labels}
    for line, clip in () if events else numbered:
        if clip.labels[0] in denials:
            continue
        if (first := firsts.setdefault(clip._replace(labels=()), *clip.labels)) != clip.labels[0]:
            both = f"{clip.filename} is both {first!r} and {clip.labels[0]!r}"
            raise InputError(f"{path}, line {line}: {both}; {advice}")
