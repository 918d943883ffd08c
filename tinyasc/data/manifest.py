"""A data set as a table of labelled clips, whatever form it came in."""

import hashlib
import logging
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from tinyasc.audio.decoding import stated_seconds
from tinyasc.audio.folders import ARRAY_SUFFIX
from tinyasc.errors import InputError

MAX_CLIPS = 5_000_000
MAX_CLASSES = 2_000
_SHORTEST_GAP = 0.1  # seconds
_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "validate", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluate", "evaluation"), "test"),
}

log = logging.getLogger(__name__)


class Clip(NamedTuple):
    """Seconds `start` to `end` of a file. Text that a data set does not give is empty."""

    path: str
    filename: str
    labels: tuple[str, ...]
    group: str
    split: str = ""
    fold: str = ""
    device: str = ""
    start: float = 0.0
    end: float = math.inf


@dataclass(frozen=True, eq=False)
class Manifest:
    """`clips` has a row for each `Clip`, less its labels: those are in `targets`, a boolean array
    of (clips, classes). `negatives` has the same columns for the stretches without a label, and
    `absent`, the classes that each is known not to hold. Its `end` is finite if the file opens.

    `source` loads the data again from any working folder. `fingerprint` stands for the names,
    labels and splits, wherever the folder is. `official` splits are a publisher's.
    """

    name: str
    source: str
    folder: Path
    fingerprint: str
    classes: tuple[str, ...]
    clips: pd.DataFrame
    targets: np.ndarray
    negatives: pd.DataFrame
    multi_label: bool = False
    synthetic: bool = False
    official: bool = False

    def __len__(self) -> int:
        return len(self.clips)

    def select(self, indices: np.ndarray | Sequence[int]) -> Self:
        """The same data set with only these clips; classes, negatives and fingerprint stay."""
        clips = self.clips.iloc[indices].reset_index(drop=True)
        return replace(self, clips=clips, targets=self.targets[indices])

    @property
    def folds(self) -> tuple[str, ...]:
        """The folds in natural order, so 10 comes after 9."""
        return tuple(sorted(set(self.clips["fold"]) - {""}, key=lambda fold: (len(fold), fold)))

    @property
    def has_arrays(self) -> bool:
        """Whether the clips are users' own features in .npy files."""
        return _is_array(self.clips["path"].iloc[0])


def build_manifest(
    listed: Sequence[Clip],
    *,
    name: str,
    source: Path,
    official: bool = False,
    annotated: bool = False,
    empty: Sequence[Clip] = (),
) -> Manifest:
    """Check clips as a whole and tabulate them. The label `-owl` makes a negative for `owl`.

    With `annotated`, every event in the listed files is a clip, so the rest of each file is a
    negative for all classes. A whole file without labels then stands for one without events.
    The `empty` clips are negatives for all classes too.
    """
    names = {tidy_text(label) for labels in {clip.labels for clip in listed} for label in labels}
    clips, negatives = _negatives_apart(listed, {f"-{name}" for name in names} & names)
    if not 0 < len(clips) <= MAX_CLIPS:
        raise InputError(f"{source}: {len(clips):,} clips; a data set has 1 to {MAX_CLIPS:,}")
    if len({_is_array(clip.path) for clip in clips}) > 1:
        raise InputError(f"{source}: audio files and .npy features cannot be mixed")
    combinations = {clip.labels for clip in clips}
    tidy = {label: tidy_text(label) for labels in combinations for label in labels}
    classes = _distinct_classes(tidy.values(), source)
    columns = {label: classes.index(tidied) for label, tidied in tidy.items()}
    targets = np.zeros((len(clips), len(classes)), bool)
    for row, clip in enumerate(clips):
        for label in clip.labels:
            targets[row, columns[label]] = True
    gaps = _gaps(listed, source) if annotated else ()
    negatives += [clip._replace(labels=classes) for clip in (*gaps, *empty)]
    return Manifest(
        name=name,
        source=str(source),
        folder=source if source.is_dir() else source.parent,
        fingerprint=clips_fingerprint(clips, tidy),
        classes=classes,
        clips=clip_rows(clips).drop(columns="labels"),
        targets=targets,
        negatives=clip_rows(list(_within_files(negatives))).rename(columns={"labels": "absent"}),
        multi_label=bool(targets.sum(axis=1).max() > 1),
        official=official,
    )


def clip_rows(clips: Sequence[Clip]) -> pd.DataFrame:
    """A table with a column for each field of `Clip`."""
    # File names need not be valid Unicode, which pandas' own text type may insist on.
    table = pd.DataFrame(clips, columns=Clip._fields, dtype=object)
    return table.astype({"start": float, "end": float})


def _negatives_apart(listed: Sequence[Clip], denials: set[str]) -> tuple[list[Clip], list[Clip]]:
    """The clips that hold a class, and those with only `denials`, labelled with what they lack."""
    clips, negatives = [], []
    for clip in listed:
        denied = denials and tuple(
            each[1:] for each in map(tidy_text, clip.labels) if each in denials
        )
        if denied:
            negatives.append(clip._replace(labels=denied))
            clip = clip._replace(labels=tuple(set(map(tidy_text, clip.labels)) - denials))
        if clip.labels:
            clips.append(clip)
    return clips, negatives


def _gaps(listed: Sequence[Clip], source: Path) -> Iterator[Clip]:
    """The stretches of each file that no clip covers."""
    files = defaultdict(list)
    for clip in listed:
        files[clip.path].append(clip)
    if unnamed := [clip for clip in listed if not clip.labels and clip.end < math.inf]:
        where = f"{unnamed[0].filename} from {unnamed[0].start:g} s"
        log.warning("%s: leaving out %d with no label, such as %s", source, len(unnamed), where)
    for clips in files.values():
        spans = sorted(
            (clip.start, clip.end) for clip in clips if clip.labels or clip.end < math.inf
        )
        reached = 0.0
        for start, end in [*spans, (math.inf, math.inf)]:
            if start > reached:
                yield clips[0]._replace(start=reached, end=start)
            reached = max(reached, end)


def _within_files(stretches: Iterable[Clip]) -> Iterator[Clip]:
    """Cut to the lengths that the files' headers state, and without those that leaves too short."""
    length = cache(lambda path: stated_seconds(path) or math.inf)
    for stretch in stretches:
        if (end := min(stretch.end, length(stretch.path))) - stretch.start >= _SHORTEST_GAP:
            yield stretch._replace(end=end)


def merged(clips: Iterable[Clip]) -> list[Clip]:
    """One clip, with all their labels, for those that are the same stretch on the same side."""
    found: dict[tuple[object, ...], Clip] = {}
    for clip in clips:
        key = (clip.path, clip.start, clip.end, clip.split, clip.fold, clip.group)
        if (first := found.setdefault(key, clip)).labels != clip.labels:
            found[key] = first._replace(labels=tuple(dict.fromkeys(first.labels + clip.labels)))
    return list(found.values())


@cache
def split_name(text: str) -> str:
    """`train`, `validation` or `test` for text such as `Training_Set` or `val`; else empty."""
    word = re.sub(r"[_ -]?(data)?[_ -]?(set|split|files|clips|audio)?$", "", text.casefold())
    return _SPLIT_NAMES.get(word, "")


def fold_name(text: str) -> str:
    """One spelling for a fold: `05` and `5.0` are `5`."""
    name = identifier(text).casefold()
    return str(int(name)) if name.isdecimal() else name


def identifier(text: str) -> str:
    """`text` tidied, and without the `.0` that spreadsheets and pandas add to a number."""
    return re.sub(r"^(\d+)[.,]0$", r"\1", tidy_text(text))


def tidy_text(text: str) -> str:
    """With plain spaces and none around it, and accents in one form: macOS stores them apart."""
    return unicodedata.normalize("NFC", text.replace("\xa0", " ").strip())


def loose_form(text: str) -> str:
    """What is left of a name without case, width, spaces, invisible characters and a full stop."""
    letters = "".join(unicodedata.normalize("NFKC", text).split())
    return "".join(filter(str.isprintable, letters)).casefold().removesuffix(".")


def _is_array(path: str) -> bool:
    return path.lower().endswith(ARRAY_SUFFIX)


def _distinct_classes(labels: Iterable[str], source: Path) -> tuple[str, ...]:
    classes = sorted(set(labels))
    if len(classes) > MAX_CLASSES:
        raise InputError(f"{source}: {len(classes):,} classes; the limit is {MAX_CLASSES:,}")
    spellings: dict[str, str] = {}
    for label in classes:
        if not label or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in label):
            raise InputError(f"{source}: the label {label!r} is blank or not printable text")
        if (first := spellings.setdefault(loose_form(label), label)) != label:
            raise InputError(
                f"{source}: the labels {first!r} and {label!r} differ only in case, spaces, "
                "width or a full stop; spell them alike, or give them different names"
            )
    return tuple(classes)


def clips_fingerprint(clips: Iterable[Clip], tidy: dict[str, str]) -> str:
    """A digest of all but the clips' paths, in any order. `tidy` gives each label's spelling."""
    spelt = cache(lambda labels: str(sorted({tidy[label] for label in labels})))
    lines = sorted(
        f"{clip.filename}\t{spelt(clip.labels)}\t{clip.group}\t"
        f"{clip.split}\t{clip.fold}\t{clip.start}\t{clip.end}"
        for clip in clips
    )
    return hashlib.sha256(tidy_text("\n".join(lines)).encode(errors="replace")).hexdigest()[:16]
