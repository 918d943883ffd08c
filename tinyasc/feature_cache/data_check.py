"""Checking a data set, for the user and before training."""

import logging

from tinyasc.data.manifest import Manifest
from tinyasc.data.splits import Split
from tinyasc.errors import InputError
from tinyasc.feature_cache.feature_set import FeatureSet
from tinyasc.feature_cache.problems import (
    clip_findings,
    range_findings,
    split_findings,
)

log = logging.getLogger(__name__)


def require_trainable(
    manifest: Manifest,
    split: Split,
    feature_set: FeatureSet,
    *,
    allow_leaks: bool = False,
    detector: bool = False,
) -> None:
    """Refuse what would make the run's result wrong, and note the other flaws.

    `allow_leaks` is for timing and smoke tests on stand-in audio, whose scores mean nothing.
    A `detector` may have one class.
    """
    findings = [
        *range_findings(manifest, feature_set),
        *split_findings(manifest, split, feature_set, detector=detector),
    ]
    stopping = [
        finding
        for finding in findings
        if finding.stops_training and not (allow_leaks and finding.kind.endswith("_leak"))
    ]
    if stopping:
        stand_in = len(set(feature_set.copies)) < len(manifest) / 10
        hint = "; if this is stand-in audio for a timing, give --allow-leaks" if stand_in else ""
        raise InputError(f"{manifest.name}: {'; '.join(map(str, stopping))}{hint}")
    for finding in [*findings, *clip_findings(manifest, feature_set)]:
        if finding.kind != "clipped":  # loud sounds clip in use too
            log.warning("%s: %s", manifest.name, finding)
