"""`tune`: a copy of a detector at another operating point, without training."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from tinyasc.data.negatives import load_negatives
from tinyasc.errors import InputError
from tinyasc.evaluation.events import learnt_negatives
from tinyasc.evaluation.operating_point import FEWEST_HOURS, choose_operating_point
from tinyasc.feature_cache.extraction import extract_negatives
from tinyasc.files import output_path, write_whole
from tinyasc.inference.classifier import Classifier
from tinyasc.results.tune import TuneResult
from tinyasc.settings.decision import OperatingPoint
from tinyasc.settings.overrides import Overrides
from tinyasc.tflite.metadata import describe_rule, with_metadata

logger = logging.getLogger(__name__)


def tune(
    model: str | Path,
    *,
    false_alarms: float | None = None,
    negatives: str | Path | Sequence[str | Path] = (),
    threshold: float | Mapping[str, float] | None = None,
    smoothing: int | None = None,
    pause: float | None = None,
    hop: float | None = None,
    output: str | Path | None = None,
) -> TuneResult:
    """Write the detector `model` with other thresholds, smoothing (windows), pause or hop (s).

    The thresholds are for `false_alarms` an hour: those that the file has stored, or measured
    anew on `negatives`. Then `threshold` sets all of them, or those of some labels.
    """
    rule = {"hop": hop, "smoothing": smoothing, "pause": pause}
    paths = [negatives] if isinstance(negatives, str | Path) else list(negatives)
    if not paths and all(value is None for value in (false_alarms, threshold, *rule.values())):
        raise InputError("nothing to change: give --false-alarms, --negatives or --threshold")
    classifier = Classifier(model)
    before = classifier.metadata
    rate = Overrides.parse({"false_alarms": false_alarms}).false_alarms
    overrides = Overrides.parse(rule | {"false_alarms": None if paths else rate})
    classifier.metadata = overrides.applied(before)
    point = classifier.metadata.operating_point
    path = output_path(output, f"{Path(model).stem}-tuned.tflite")
    wanted = _by_label(threshold, classifier.labels)
    if paths:
        point = _measured(classifier, paths, rate or before.operating_point.false_alarms or 1.0)
    if wanted:
        thresholds = dict(zip(classifier.labels, point.thresholds, strict=True)) | wanted
        point = point.changed(thresholds=list(thresholds.values()), false_alarms=None)
    metadata = classifier.metadata.at(point)
    write_whole(path, with_metadata(classifier.graph.content, metadata))
    return {"model": str(path), "before": describe_rule(before), "after": describe_rule(metadata)}


def _by_label(threshold: float | Mapping[str, float] | None, labels: list[str]) -> dict[str, float]:
    if threshold is None:
        return {}
    wanted = dict(threshold) if isinstance(threshold, Mapping) else dict.fromkeys(labels, threshold)
    for label, value in wanted.items():
        if label not in labels:
            raise InputError(f"--threshold: {label!r} is not one of {', '.join(map(repr, labels))}")
        Overrides.parse({"threshold": value})
    return wanted


def _measured(classifier: Classifier, paths: list[str | Path], rate: float) -> OperatingPoint:
    metadata, found = classifier.metadata, load_negatives(paths)
    if learnt := learnt_negatives(found, metadata):
        logger.warning(
            "warning: the model met some of these negatives in training, such as %s, so it will "
            "raise more false alarms on new sound",
            learnt[0],
        )
    _, features = extract_negatives(found, metadata.features)
    if (hours := features.facts["seconds"].sum() / 3600) < FEWEST_HOURS:
        raise InputError(
            f"--negatives: a rate needs {60 * FEWEST_HOURS:g} minutes of audio, and better an hour"
        )
    if hours * rate < 0.5:
        logger.warning(
            "warning: %.0f minutes are too few to show %g false alarms an hour, so the thresholds "
            "are extrapolated",
            60 * hours,
            rate,
        )
    return choose_operating_point(classifier.runtime.logits, metadata, features, rate).point
