"""What can be wrong with a data set, and which of it would make a trained model's score wrong."""

import logging
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from tinyasc.audio.condition import FLAWS, fitting_rate
from tinyasc.audio.mel import band_edges
from tinyasc.data.manifest import Manifest
from tinyasc.data.splits import Split
from tinyasc.errors import InputError
from tinyasc.feature_cache.feature_set import FeatureSet
from tinyasc.settings.model import ModelSettings

_ULTRASOUND = 24_000  # Hz, above what any everyday sample rate holds
_SHORT_SHARE = 0.25  # of a window
_NARROW_SHARE = 0.7  # of the mel range; lossy codecs, which stop near 16 kHz, stay above it
_TELLING_GAP = 0.8  # between two classes' shares of recordings at a low rate
_CHANCE = 0.01  # a gap more likely than this among mixed rates is an accident of a small class
_PUBLISHED_LEAK_SHARE = 0.01  # every published score includes so small a flaw of an official split

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finding:
    """`items` are the files, or the classes, that `message` is about."""

    kind: str
    message: str
    items: tuple[str, ...] = ()
    stops_training: bool = False

    def __str__(self) -> str:
        more = f" and {len(self.items) - 3:,} more" if len(self.items) > 3 else ""
        return f"{self.message}: {', '.join(self.items[:3])}{more}" if self.items else self.message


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


def clip_findings(manifest: Manifest, feature_set: FeatureSet) -> Iterator[Finding]:
    """Flaws of single clips. None stops training."""
    facts, settings = feature_set.facts, feature_set.settings
    shortest = _SHORT_SHARE * settings.window_seconds
    labelled = pd.DataFrame({"audio": feature_set.copies, "labels": _label_keys(manifest)})
    spellings = labelled.groupby("audio")["labels"].transform("nunique")
    flaws = {
        "silent": (feature_set.silent, "silent"),
        "very_short": (facts["seconds"] < shortest, f"very short, under {shortest:g} s"),
        "duplicate": (labelled["audio"].duplicated(keep=False), "identical to another"),
        "conflicting": (spellings > 1, "identical to one with another label"),
    }
    for kind, flaw in FLAWS.items():
        if kind != "above_range" and (settings.source == "audio" or kind == "cut_short"):
            flaws[kind] = (flaw.test(facts) & ~feature_set.silent, flaw.wording)
    for kind, (flawed, description) in flaws.items():
        if names := clip_names(manifest, np.flatnonzero(flawed)):
            yield Finding(kind, f"{clips_are(len(names))} {description}", names)
    if settings.source == "audio":
        yield from _narrow_clips(manifest, feature_set)


def _narrow_clips(manifest: Manifest, feature_set: FeatureSet) -> Iterator[Finding]:
    facts, settings = feature_set.facts, feature_set.settings
    rates = facts["native_rate"].to_numpy()
    highest_sound = band_edges(settings)[facts["top_band"].to_numpy() + 1]
    limited = rates / 2 < settings.fmax
    measured = facts["top_band"].between(0, settings.bands - 2) & ~feature_set.silent
    narrow = limited | (measured & (highest_sound < _NARROW_SHARE * settings.fmax))
    if names := clip_names(manifest, np.flatnonzero(narrow)):
        message = f"{clips_are(len(names))} narrower than the mel range of {settings.fmax:g} Hz"
        if limited.any():
            message += f" (--sample-rate {rates.min()} fits all)"
        yield Finding("narrow", message, names)


def split_findings(
    manifest: Manifest, split: Split, feature_set: FeatureSet, *, detector: bool = False
) -> Iterator[Finding]:
    """Flaws of the training set, and leaks from one side to another."""
    if len(manifest.classes) < 2 and not detector:
        message = "only `--task detect` takes one class, and a classifier needs two classes; found"
        yield Finding("one_class", message, manifest.classes, True)
    if split.parts_recordings:
        message = "too few recordings to hold some out, so each both trains and tests"
        yield Finding("parted_recordings", f"{message}; expect an optimistic score")
    trained = manifest.targets[split.train].any(axis=0)
    if missing := tuple(manifest.classes[index] for index in np.flatnonzero(~trained)):
        # A rare tag without examples only scores badly; a class without any is never answered.
        stops = not manifest.multi_label
        yield Finding("missing_class", "classes without a training clip", missing, stops)
    tested = manifest.targets[split.test].any(axis=0)
    if untested := tuple(manifest.classes[index] for index in np.flatnonzero(trained & ~tested)):
        yield Finding("untested_class", "no test clip, so no score, for the classes", untested)
    if feature_set.silent[split.train].all():
        yield Finding("all_silent", "every training clip is silent", stops_training=True)
    yield from _telling_rates(manifest, feature_set)
    yield from _leaks(manifest, split, feature_set.copies)


def range_findings(manifest: Manifest, feature_set: FeatureSet) -> Iterator[Finding]:
    """Sound above the mel range stops training if it is ultrasound, or half of some class."""
    above = FLAWS["above_range"].test(feature_set.facts).to_numpy()
    if names := clip_names(manifest, np.flatnonzero(above)):
        top, targets = feature_set.facts["top_hz"][above].max(), manifest.targets
        stops = top > _ULTRASOUND or (2 * targets[above].sum(0) >= targets.sum(0).clip(1)).any()
        message = (
            f"{clips_are(len(names))} out of hearing, with sound up to {top:.0f} Hz and a mel "
            f"range that ends at {feature_set.settings.fmax:g} Hz; "
            f"--sample-rate {fitting_rate(top)} fits"
        )
        yield Finding("above_range", message, names, stops_training=bool(stops))


def needs_general_model(
    network: ModelSettings, typed: Container[str], manifest: Manifest, feature_set: FeatureSet
) -> bool:
    """Whether the pretrained default hears too little, and the `typed` options leave it open."""
    is_open = network.is_pretrained and "model" not in typed and "sample_rate" not in typed
    return is_open and any(each.stops_training for each in range_findings(manifest, feature_set))


def _telling_rates(manifest: Manifest, feature_set: FeatureSet) -> Iterator[Finding]:
    """Empty top bands are learnt at once if only some classes have them."""
    rates, targets = feature_set.facts["native_rate"].to_numpy(), manifest.targets
    totals = targets.sum(axis=0)
    judged = np.flatnonzero(totals >= (20 if manifest.multi_label else 1))
    for rate in np.unique(rates[rates < 2 * feature_set.settings.fmax]):
        narrow = targets[rates <= rate].sum(axis=0)
        shares = narrow[judged] / totals[judged]
        if not len(shares) or np.ptp(shares) < _TELLING_GAP:
            continue
        from scipy.stats import hypergeom

        # Each class against the rest: how likely as many, or as few, narrow clips are by chance.
        drawn = hypergeom(len(rates), (rates <= rate).sum(), totals[judged])
        chances = np.minimum(drawn.sf(narrow[judged] - 1), drawn.cdf(narrow[judged]))
        if chances.min() < _CHANCE:
            low, high = (manifest.classes[judged[i]] for i in (shares.argmax(), shares.argmin()))
            message = (
                f"bandwidth gives the label away: {low!r} is recorded at up to {rate} Hz and "
                f"{high!r} at more; train with --sample-rate {rate}"
            )
            yield Finding("telling_bandwidth", message, stops_training=True)
            return


def _leaks(manifest: Manifest, split: Split, copies: np.ndarray) -> Iterator[Finding]:
    groups = pd.factorize(manifest.clips["group"])[0]
    sides = {"training": split.train, "validation": split.validation, "test": split.test}
    for (earlier, seen), (later, unseen) in combinations(sides.items(), 2):
        same_group = np.isin(groups[unseen], groups[seen]) & (not split.parts_recordings)
        same_audio = np.isin(copies[unseen], copies[seen]) | _overlapping(manifest, unseen, seen)
        for kind, leaked, what in (
            ("group_leak", unseen[same_group], "in a group (or recording) that is"),
            ("audio_leak", unseen[same_audio], "audio that is"),
        ):
            if len(leaked):
                message = f"{clips_are(len(leaked), later)} {what} also in the {earlier} set"
                slight = manifest.official and len(leaked) <= _PUBLISHED_LEAK_SHARE * len(unseen)
                yield Finding(
                    kind, message, clip_names(manifest, leaked), stops_training=not slight
                )


def _overlapping(manifest: Manifest, these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Which of `these` clips share a stretch of a file with one of `those`."""
    clips = manifest.clips[["path", "start", "end"]]
    others = clips.iloc[those]
    overlaps = np.zeros(len(these), bool)
    spans = {
        path: (rows["start"].to_numpy(), rows["end"].to_numpy())
        for path, rows in others[others["path"].isin(clips["path"].iloc[these])].groupby("path")
    }
    for place, (path, start, end) in enumerate(clips.iloc[these].itertuples(index=False)):
        if path in spans:
            overlaps[place] = ((spans[path][0] < end) & (spans[path][1] > start)).any()
    return overlaps


def fold_findings(manifest: Manifest) -> Iterator[Finding]:
    """Groups that would leak with some test fold."""
    folded = manifest.clips[manifest.clips["fold"] != ""]
    spanning = folded.index[folded.groupby("group")["fold"].transform("nunique") > 1]
    if names := clip_names(manifest, spanning.to_numpy()):
        yield Finding("spans_folds", f"{clips_are(len(names))} in a group of several folds", names)


def _label_keys(manifest: Manifest) -> list[bytes]:
    return [row.tobytes() for row in np.packbits(manifest.targets, axis=1)]


def clip_names(manifest: Manifest, indices: np.ndarray) -> tuple[str, ...]:
    """Such as "night.wav from 12 s"."""
    rows = manifest.clips.iloc[indices]
    return tuple(
        f"{filename} from {start:g} s" if start else filename
        for filename, start in zip(rows["filename"], rows["start"], strict=True)
    )


def clips_are(count: int, side: str = "") -> str:
    """Such as "3 test clips are"."""
    return f"{count:,} {side}".strip() + (" clip is" if count == 1 else " clips are")
