"""`scan`: a detector's alarms and near misses in long recordings, as clips to listen to."""

import io
import json
import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from tinyasc.audio.recordings import read_audio
from tinyasc.data.layouts import reviews
from tinyasc.decision.events import Track, find_events
from tinyasc.errors import InputError
from tinyasc.evaluation.alarms import find_alarms, shifted_thresholds
from tinyasc.files import is_in_use, write_whole
from tinyasc.inference.classifier import Classifier
from tinyasc.inference.predictions import describe_errors
from tinyasc.inference.sources import find_inputs
from tinyasc.results.events import Moment, ScanClip, ScanResult
from tinyasc.settings.metadata import Metadata

_NEAR = 2.0  # logits below a threshold
_LONGEST_LABEL = 5.0  # seconds

logger = logging.getLogger(__name__)


def scan(
    model: str | Path,
    audio: str | Path | Iterable[str | Path],
    *,
    output: str | Path = "review",
    most: int = 50,
) -> ScanResult:
    """Write the `most` suspect moments of files and folders into the new folder `output`.

    It gets the clips as one WAV file, and their labels as a track for Audacity. Moments that a
    folder beside it already has are passed over. With no moment, nothing is written.
    """
    classifier, folder = Classifier(model), Path(output).expanduser()
    metadata = classifier.metadata
    thresholds = np.array(metadata.operating_point.thresholds)
    if most < 1:
        raise InputError(f"--most must be at least 1, got {most}")
    if metadata.features.source == "arrays":
        raise InputError("the model was trained on .npy arrays, so there is nothing to listen to")
    if is_in_use(folder):
        raise InputError(
            f"{folder}: not empty, and it may hold your corrections; give a new folder"
        )
    paths = dict.fromkeys(
        os.path.realpath(str(path)) for path in find_inputs(audio, metadata.features)
    )
    alarms = find_alarms(
        classifier, [p for p in paths if not Path(p).with_name(reviews.RECORD).exists()]
    )
    if alarms.track is None:
        raise InputError(describe_errors(alarms.errors) or "no recording was named")
    for line in describe_errors(alarms.errors).splitlines():
        logger.warning("warning: %s", line.strip())
    near = find_events(alarms.track, metadata, shifted_thresholds(metadata, -_NEAR))
    near = near[near["score"] < thresholds[near["label"]]]
    events = _around_peaks(np.concatenate([alarms.events, near]), alarms.track, metadata)
    events = events[~_reviewed(events, alarms.paths, folder.absolute().parent)]
    chosen = _in_turn(events, thresholds)[:most]
    result = ScanResult(
        model=str(model),
        folder=str(folder) if len(chosen) else None,
        recordings=len(alarms.paths),
        hours=float(alarms.seconds.sum()) / 3600,
        alarms=len(alarms.events),
        near_misses=len(near),
        left=len(events) - len(chosen),
        clips=_clips(chosen, alarms.paths, alarms.seconds, metadata),
        errors=alarms.errors,
    )
    if len(chosen):
        _write(result, folder, classifier.sample_rate)
    return result


def _around_peaks(events: np.ndarray, track: Track, metadata: Metadata) -> np.ndarray:
    """Long events are cut to their surest part, and short ones get the window that heard them."""
    rows = events[["label", "first", "last"]].tolist()
    peaks = [first + track.scores[first : last + 1, label].argmax() for label, first, last in rows]
    middles = (track.starts[peaks] + track.ends[peaks]) / 2
    least = metadata.features.window_seconds / 2
    most = max(least, _LONGEST_LABEL / 2)
    events["start"] = (middles - (middles - events["start"]).clip(least, most)).clip(0)
    events["end"] = middles + (events["end"] - middles).clip(least, most)
    return events


def _reviewed(events: np.ndarray, paths: Sequence[str], parent: Path) -> np.ndarray:
    """Which events lie in a clip of an earlier scan in `parent`."""
    middles, done = (events["start"] + events["end"]) / 2, np.zeros(len(events), bool)
    numbers = {path: index for index, path in enumerate(paths)}
    for review in reviews.find_reviews(parent):
        for clip in reviews.scanned_clips(review):
            within = (clip["start"] <= middles) & (middles <= clip["end"])
            done |= within & (events["recording"] == numbers.get(clip["file"], -1))
    return done


def _in_turn(events: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Surest first, with each class's alarms and near misses taking turns."""
    events = events[np.argsort(-events["score"], kind="stable")]
    kinds = pd.Series(2 * events["label"] + (events["score"] >= thresholds[events["label"]]))
    return events[np.argsort(kinds.groupby(kinds).cumcount().to_numpy(), kind="stable")]


def _clips(
    events: np.ndarray, paths: Sequence[str], seconds: np.ndarray, metadata: Metadata
) -> list[ScanClip]:
    """In the order of their times. Events that lie close together share a clip."""
    clips: list[ScanClip] = []
    rows = np.sort(events, order=["recording", "start"])[
        ["recording", "label", "start", "end", "score"]
    ]
    for recording, label, start, end, score in rows.tolist():
        file, length = paths[recording], float(seconds[recording])
        start, end = round(start, 3), round(min(end, length), 3)
        first, last = (
            round(max(0.0, start - reviews.MARGIN), 3),
            round(min(end + reviews.MARGIN, length), 3),
        )
        if not clips or clips[-1]["file"] != file or clips[-1]["end"] < first:
            at = sum(clip["end"] - clip["start"] + reviews.GAP_SECONDS for clip in clips)
            clips.append(ScanClip(file=file, start=first, end=last, at=round(at, 3), events=[]))
        clips[-1]["end"] = max(clips[-1]["end"], last)
        moment = Moment(file=file, start=start, end=end, label=metadata.labels[label], score=score)
        clips[-1]["events"].append(moment)
    return clips


def _write(result: ScanResult, folder: Path, rate: int) -> None:
    """The record comes first, so that a folder left unfinished is never taken for a class."""
    parts, lines, count = [], [], 0
    for clip in result["clips"]:
        shift = clip["at"] - clip["start"]
        samples = read_audio(clip["file"], rate, start=clip["start"], end=clip["end"])
        room = round((clip["end"] + shift + reviews.GAP_SECONDS) * rate) - count
        parts.append(np.pad(samples[:room], (0, max(0, room - len(samples)))))
        count += room
        for event in clip["events"]:
            start, end = event["start"] + shift, event["end"] + shift
            lines.append(f"{start:.6f}\t{end:.6f}\t{event['label']}\n")
    content = io.BytesIO()  # so that a full disk raises OSError
    soundfile.write(content, np.concatenate(parts).clip(-1, 1), rate, "PCM_24", format="WAV")
    write_whole(folder / reviews.RECORD, json.dumps(result, indent=1))
    write_whole(folder / reviews.AUDIO, content.getvalue())
    write_whole(folder / reviews.TRACK, "".join(lines))
