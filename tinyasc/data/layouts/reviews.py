"""Folders that `scan` wrote and the user corrected: clips in one file, and its label track."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, compress
from pathlib import Path

from pydantic import TypeAdapter

from tinyasc.audio.decoding import stated_seconds
from tinyasc.audio.folders import is_hidden
from tinyasc.data.layouts.data_path import DataPath
from tinyasc.data.layouts.manifest_file import COLUMNS, listed_clips
from tinyasc.data.manifest import Clip, Manifest, build_manifest, merged
from tinyasc.data.splits import REVIEWED
from tinyasc.data.tables import read_table, read_text
from tinyasc.errors import InputError
from tinyasc.results.events import ScanClip

RECORD, AUDIO, TRACK = "tinyasc-scan.json", "clips.wav", "clips.txt"
MARGIN, GAP_SECONDS = 1.0, 0.5
"""The seconds of sound before and after a label, and of silence after a clip."""

log = logging.getLogger(__name__)


def find_reviews(folder: Path) -> list[Path]:
    """`folder` if `scan` wrote it, or else such folders one or two levels below it."""
    below = chain.from_iterable(folder.glob("[!.]*/" * depth + RECORD) for depth in (1, 2))
    return sorted(path.parent for path in [*folder.glob(RECORD)] or below)


def scanned_clips(review: Path) -> list[ScanClip]:
    """What `scan` put into a folder, and where it came from."""
    try:
        return TypeAdapter(list[ScanClip]).validate_python(
            json.loads(read_text(review / RECORD))["clips"]
        )
    except ValueError, LookupError, TypeError:
        raise InputError(f"{review / RECORD}: damaged; it should be as `scan` wrote it") from None


def with_reviews(rest: Manifest | None, reviews: Sequence[Path], folder: Path) -> Manifest:
    """The data `rest` of `folder`, with the reviews' labelled events and their rejected clips.

    These only train, so the test set of `rest` stays the same from one round to the next.
    """
    marked, rejected = [], []
    for review in reviews:
        events, others = _read_review(review, folder)
        marked += [clip._replace(split=REVIEWED if rest else "") for clip in events]
        rejected += others
    if rest is None:
        if not marked:
            raise InputError(f"{folder}: no label is left; put it into the folder of your data")
        return build_manifest(marked, name=folder.name, source=folder, empty=rejected)
    _require_known(marked, rest)
    clips = [
        Clip(labels=tuple(compress(rest.classes, targets)), **row)
        for row, targets in zip(rest.clips.to_dict("records"), rest.targets, strict=True)
    ]
    for row in rest.negatives.to_dict("records"):
        clips.append(Clip(labels=tuple(f"-{name}" for name in row.pop("absent")), **row))
    whole = build_manifest(clips + marked, name=rest.name, source=folder, empty=rejected)
    return replace(whole, official=rest.official)


def _read_review(review: Path, folder: Path) -> tuple[list[Clip], list[Clip]]:
    """The labelled events, and the clips, or the guesses in them, that no label touches."""
    tracks = [
        path for path in review.glob("*.txt", case_sensitive=False) if not is_hidden(path.name)
    ]
    if len(tracks) != 1:
        names = " and ".join(sorted(path.name for path in tracks)) or "no label track"
        raise InputError(f"{review}: it has {names}; it needs just one, the corrected {TRACK}")
    scanned = scanned_clips(review)
    spans = [(clip["at"], clip["at"] + clip["end"] - clip["start"]) for clip in scanned]
    length = max((end + GAP_SECONDS for _, end in spans), default=0)
    if abs(stated_seconds(str(review / AUDIO)) - length) > 0.1:
        raise InputError(f"{review / AUDIO}: gone or edited; correct only the labels")
    name = (review / AUDIO).relative_to(folder).as_posix()
    table = read_table(tracks[0], COLUMNS, ("start", "end", "label"), headed=False)
    marks = merged(listed_clips(tracks[0], table, DataPath(folder), events=True, recording=name))
    if late := [mark for mark in marks if mark.start >= length]:
        raise InputError(f"{tracks[0]}: a label at {late[0].start:g} s is after the end of {AUDIO}")
    guesses = [_guesses(clip) for clip in scanned]

    def is_free(span: tuple[float, float]) -> bool:
        return not any(mark.start < span[1] and span[0] < mark.end for mark in marks)

    rejected = [
        Clip(str(review / AUDIO), name, (), name, REVIEWED, start=start, end=end)
        for span, parts in zip(spans, guesses, strict=True)
        for start, end in ([span] if is_free(span) else filter(is_free, parts))
    ]
    events = [mark for mark in marks if mark.labels]
    if not rejected and len(events) == sum(map(len, guesses)):
        log.warning("%s: no label was deleted, so all %d count as right", tracks[0], len(events))
    else:
        log.info("%s: %d events kept, and %d rejected", review, len(events), len(rejected))
    return events, rejected


def _guesses(clip: ScanClip) -> list[tuple[float, float]]:
    """Where the labels that `scan` wrote lay in the folder's audio, with their margins."""
    shift, first, last = clip["at"] - clip["start"], clip["start"], clip["end"]
    return [
        (max(first, each["start"] - MARGIN) + shift, min(last, each["end"] + MARGIN) + shift)
        for each in clip["events"]
    ]


def _require_known(marked: Sequence[Clip], rest: Manifest) -> None:
    """A slip of the keyboard, or a remark such as "no", would otherwise become a class."""
    for clip in marked:
        for label in clip.labels:
            if label not in rest.classes and label.removeprefix("-") not in rest.classes:
                raise InputError(
                    f"{clip.filename} at {clip.start:g} s: {label!r} is none of the classes "
                    f"({', '.join(rest.classes[:12])}); respell it, or delete it to reject the clip"
                )
