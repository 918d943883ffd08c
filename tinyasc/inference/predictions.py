"""`predict` and `listen`: labels for files, folders, arrays and live audio."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tinyasc.audio.decoding import prefetch
from tinyasc.audio.parallel import map_batches
from tinyasc.audio.recordings import Audio
from tinyasc.decision.timeline import merged_segments
from tinyasc.errors import InputError
from tinyasc.inference.classifier import Classifier, Stream
from tinyasc.inference.microphone import Microphone
from tinyasc.inference.sources import STANDARD_INPUT, Source, find_inputs
from tinyasc.progress import progress_bar
from tinyasc.results.predictions import Prediction, Predictions, Segment, Unreadable, Window

logger = logging.getLogger(__name__)


def predict(
    audio: Audio | Iterable[Audio],
    *,
    model: str | Path | None = None,
    runtime: str = "litert",
    timeline: bool = False,
    hop: float | None = None,
    threshold: float | None = None,
    alpha: float | None = None,
    smoothing: int | None = None,
    pause: float | None = None,
    false_alarms: float | None = None,
    sample_rate: int | None = None,
    rate: int | None = None,
    channels: int = 1,
    mic: str | None = None,
) -> Predictions:
    """Label files, folders, file objects, arrays at `sample_rate`, or "-" for standard input.

    The options are those of `Classifier`; `rate` and `channels` describe raw PCM on standard
    input. Unreadable inputs are listed in `errors`, and raise only if all are.
    """
    rule = {"hop": hop, "threshold": threshold, "alpha": alpha, "smoothing": smoothing}
    classifier = open_classifier(
        model, runtime=runtime, mic=mic, pause=pause, false_alarms=false_alarms, **rule
    )
    inputs = find_inputs(audio, classifier.metadata.features)
    names = [item for item in inputs if isinstance(item, str)]
    if STANDARD_INPUT in names and len(inputs) > 1:
        raise InputError("standard input (-) cannot be combined with other inputs")
    if STANDARD_INPUT not in names and (rate is not None or channels != 1):
        raise InputError("--rate and --channels describe raw PCM on standard input (-), not files")
    rate = sample_rate if rate is None else rate
    results, errors = predict_inputs(classifier, inputs, timeline, rate=rate, channels=channels)
    if not results:
        raise InputError(describe_errors(errors) if errors else "no input was named")
    return Predictions(
        model=classifier.graph.name,
        synthetic=classifier.metadata.provenance.synthetic,
        labels=classifier.labels,
        results=results,
        errors=errors,
    )


def listen(
    *,
    model: str | Path | None = None,
    runtime: str = "litert",
    timeline: bool = False,
    hop: float | None = None,
    threshold: float | None = None,
    alpha: float | None = None,
    smoothing: int | None = None,
    pause: float | None = None,
    false_alarms: float | None = None,
    rate: int | None = None,
    channels: int = 1,
    device: str | int | None = None,
    seconds: float | None = None,
    mic: str | None = None,
) -> Iterator[Window] | Iterator[Segment]:
    """Yield each smoothed window as its sound arrives or, with `timeline`, each segment or event.

    The sound is standard input, as for `predict`, or `seconds` (default: until Ctrl-C) of the
    microphone `device`: "default", a number or part of a name.
    """
    rule = {"hop": hop, "threshold": threshold, "alpha": alpha, "smoothing": smoothing}
    classifier = open_classifier(
        model, runtime=runtime, mic=mic, pause=pause, false_alarms=false_alarms, **rule
    )
    source: Source | Stream
    if device is None:
        if seconds is not None:
            raise InputError("seconds limits a microphone; name a device")
        source = Source(
            STANDARD_INPUT,
            classifier.metadata.features,
            rate=rate,
            channels=channels,
            mic=classifier.mic,
        )
        windows = _with_notes(classifier.follow(source), "standard input", source)
    else:
        if rate is not None or channels != 1:
            raise InputError("rate and channels describe raw PCM on standard input, not a device")
        microphone = Microphone(device, classifier.sample_rate, seconds=seconds)
        source = classifier.stream(microphone.rate)
        windows = _with_notes(source.follow(microphone), microphone.name, source)
    return merged_segments(windows, lambda: source.seconds) if timeline else windows


def open_classifier(model: str | Path | None, **options: Any) -> Classifier:
    """A `Classifier`, with a word to the user if it is only the demonstration's."""
    classifier = Classifier(model, **options)
    if classifier.metadata.provenance.synthetic:
        logger.info("This model was trained on synthetic sound, and knows no real recordings.")
    return classifier


def predict_inputs(
    classifier: Classifier,
    inputs: Sequence[Audio],
    timeline: bool = False,
    *,
    rate: int | None = None,
    channels: int = 1,
) -> tuple[list[Prediction], list[Unreadable]]:
    """The results and the errors of `predict`. Named files are shared among all cores."""
    work = partial(_predict_batch, classifier, timeline, rate, channels)
    all_named = all(isinstance(item, str) for item in inputs)
    results, errors = [], []
    with progress_bar("Listening", len(inputs)) as advance:
        for batch in map_batches(work, inputs) if all_named else [work(inputs)]:
            for entry in batch:
                if "error" in entry:
                    errors.append(entry)
                else:
                    results.append(entry)
            advance(len(batch))
    _log_notes((result["file"], result["notes"]) for result in results)
    return results, errors


def describe_errors(errors: Sequence[Unreadable], *, most: int = 20) -> str:
    """One line for one unreadable file, and a list for several."""
    lines = [entry["error"] for entry in errors[:most]]
    if len(errors) > most:
        lines.append(f"and {len(errors) - most:,} more")
    heading = [f"{len(errors):,} files cannot be used:"] if len(errors) > 1 else []
    return "\n  ".join(heading + lines)


def _predict_batch(
    classifier: Classifier, timeline: bool, rate: int | None, channels: int, inputs: Sequence[Audio]
) -> list[Prediction | Unreadable]:
    prefetch([item for item in inputs if isinstance(item, str)])
    features = classifier.metadata.features
    sources = [
        Source(item, features, rate=rate, channels=channels, mic=classifier.mic) for item in inputs
    ]
    return classifier.predict_sources(sources, timeline=timeline)


def _with_notes(windows: Iterable[Window], name: str, source: Source | Stream) -> Iterator[Window]:
    """`windows`, while each note of a live source is logged when it first applies."""
    said: set[str] = set()
    for window in windows:
        _log_notes([(name, fresh := [note for note in source.notes if note not in said])])
        said.update(fresh)
        yield window


def _log_notes(notes_by_file: Iterable[tuple[str, list[str]]]) -> None:
    files_of = defaultdict(list)
    for file, notes in notes_by_file:
        for note in notes:
            files_of[note].append(file)
    for note, files in files_of.items():
        others = f" and {len(files) - 1:,} more" if files[1:] else ""
        logger.warning("warning: %s%s: %s", files[0], others, note)
