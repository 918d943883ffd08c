"""From settings to all that is fixed before the first step: the split, the features, the record."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from tinyasc.data.layouts.table import load_manifest
from tinyasc.data.manifest import Manifest, tidy_text
from tinyasc.data.negatives import standard_negatives
from tinyasc.data.splits import Split, given_test_set, split_clips
from tinyasc.errors import InputError
from tinyasc.evaluation.leaks import digest
from tinyasc.evaluation.operating_point import unmeasured_point
from tinyasc.feature_cache.activity import Activity, activities, split_for_open_task
from tinyasc.feature_cache.extraction import extract
from tinyasc.feature_cache.feature_set import FeatureSet
from tinyasc.feature_cache.problems import needs_general_model, require_trainable
from tinyasc.runs import RunRecord
from tinyasc.settings.decision import Decision
from tinyasc.settings.features import FeatureSettings
from tinyasc.settings.metadata import Metadata, Provenance
from tinyasc.settings.model import GENERAL_MODEL
from tinyasc.settings.recipes import DETECTING, FEW_CLIPS, HEAD_ONLY, MANY_CLIPS
from tinyasc.settings.training import NO_START, TrainSettings
from tinyasc.training import statistics
from tinyasc.training.negatives import Negatives, fingerprints, prepare_negatives
from tinyasc.training.presets import resolve_features, skip_dropped_frames
from tinyasc.training.schedules import default_epochs
from tinyasc.training.start import Start, choose_start
from tinyasc.training.surroundings import ClipSounds, Surroundings, clip_sounds

# A network that cannot stream pays for a whole window at each hop.
_STREAMING_HOP_SECONDS, _HOP_SECONDS = 0.16, 0.48
# Generated sound alone is soon learnt.
_OFFLINE_NEGATIVE_RATIO = 0.5
_FEW_CLIPS, _FEW_HOURS = 150, 0.25


@dataclass(frozen=True, eq=False)
class Prepared:
    """`features` holds all of the manifest's clips, and `sparse` the same without a detector's
    short hop. `sounds` and `activities` are of those that the run learns from.
    """

    record: RunRecord
    manifest: Manifest
    split: Split
    features: FeatureSet
    sparse: FeatureSet
    start: Start | None
    surroundings: Surroundings | None
    sounds: ClipSounds
    activities: dict[int, Activity]
    negatives: Negatives
    held_out_negatives: Negatives
    negative_sounds: ClipSounds

    @property
    def unit(self) -> float:
        return statistics.log_unit(self.record.metadata.normalisation, self.features.settings)

    @property
    def refits(self) -> bool:
        """A data set's own validation split is never trained on, so that its protocol holds."""
        return self.record.recipe.refit and not (self.manifest.clips["split"] == "validation").any()

    @cached_property
    def training(self) -> statistics.Clips:
        return self.clips(self.split.train)

    def clips(self, indices: np.ndarray) -> statistics.Clips:
        found = [self.activities[clip] for clip in indices] if self.activities else ()
        targets = self.manifest.targets[indices]
        return statistics.Clips(self.sparse.select(indices), targets, self.unit, found)


def prepare(typed: TrainSettings) -> Prepared:
    """Read the data, and decide all that the user's `typed` settings leave open."""
    manifest = load_manifest(typed.data)
    settings, start = choose_start(typed, manifest)
    background = _background_index(settings, manifest)
    if typed.asks_to_detect and manifest.has_arrays:
        raise InputError("--task detect needs audio to mix with other sound, and not .npy arrays")
    given_test_set(manifest, settings.fold)  # refuses a wrong fold before any audio is read
    settings, wanted = skip_dropped_frames(settings, resolve_features(settings, manifest))
    sparse = features = extract(manifest, wanted)
    named = {*typed.model_fields_set, *typed.features}
    is_fresh = typed.start_from in (None, NO_START)
    if is_fresh and needs_general_model(settings, named, manifest, features):
        return prepare(typed.changed(model=GENERAL_MODEL))
    settings = settings.for_features(features.settings)
    split, detects = split_and_task(settings, manifest, features)
    require_trainable(manifest, split, features, allow_leaks=settings.allow_leaks, detector=detects)
    settings = settings.changed(task="detect" if detects else "classify")
    learnt = np.union1d(split.train, split.validation)
    found: dict[int, Activity] = {}
    negatives = held_out = Negatives(manifest.negatives.iloc[:0], features.select([]))
    if detects:
        paths = _negative_paths(settings)
        negatives, held_out = prepare_negatives(paths, manifest, split, features)
        hours = negatives.hours + held_out.hours
        usual = _detecting(settings, start, len(manifest.classes), len(learnt), hours)
        changes = settings.recipe_changes | usual | typed.recipe_changes
        settings = settings.changed(negatives=paths, recipe_changes=changes)
        features = replace(features, settings=at_detector_hop(features.settings, settings))
        each = activities(features.select(learnt), manifest.targets[learnt])
        found = dict(zip(learnt.tolist(), each, strict=True))

    recipe, train_features = settings.full_recipe, sparse.select(split.train)
    fixed_spread = bool(settings.relative_level) or settings.is_pretrained
    normalisation = statistics.normalisation_of(train_features, relative_level=fixed_spread)
    normalisation = start.normalisation if start else normalisation
    unit = statistics.log_unit(normalisation, features.settings)
    training = statistics.Clips(train_features, manifest.targets[split.train], unit)
    heard = fingerprints(negatives, held_out)
    metadata = Metadata(
        labels=manifest.classes,
        multi_label=manifest.multi_label,
        background=None if background is None else manifest.classes[background],
        features=features.settings,
        normalisation=normalisation,
        decision=Decision(
            weight_exponent=min(1.0, round(recipe.weight_exponent / unit, 4)),
            silence_db=statistics.silence_level(training, background=background),
            events=unmeasured_point(len(manifest.classes), typed.false_alarms) if detects else None,
        ),
        provenance=_provenance(settings, manifest, split).changed(negative_audio=heard),
    )
    windows = len(train_features.windows()[0])
    epochs = default_epochs(windows, fine_tuning=recipe.fine_tuning, detector=detects)
    epochs = max(1, round(epochs * recipe.epochs_share))
    sources, surroundings = {"--from": digest(start.weights)} if start else {}, None
    if heard:
        sources["--negatives"] = digest(each.features.fingerprint for each in (negatives, held_out))
    negative_sounds = clip_sounds(negatives.clips, negatives.features, np.arange(len(negatives)))
    if recipe.surroundings_share and (settings.rooms or settings.noise or not manifest.has_arrays):
        surroundings = Surroundings(settings, manifest, features, split, negative_sounds)
        sources |= surroundings.sources
    if settings.architecture and "peaks" in settings.architecture.needs and settings.peaks is None:
        settings = settings.changed(peaks=statistics.holds_events(train_features, unit=unit))
    record = RunRecord(
        settings=settings.changed(data=manifest.source),
        recipe=recipe.changed(epochs=recipe.epochs or epochs),
        metadata=metadata,
        frames_fingerprint=features.fingerprint,
        sources=sources,
    )
    sounds = clip_sounds(manifest.clips, features, learnt)
    return Prepared(
        record, manifest, split, features, sparse, start, surroundings, sounds, found,
        negatives, held_out, negative_sounds,
    )  # fmt: skip


def is_task_open(settings: TrainSettings, manifest: Manifest) -> bool:
    """Whether it takes the audio to tell a detector from a classifier."""
    may_detect = settings.recipe == "default" or len(manifest.classes) == 1
    may_detect &= not manifest.has_arrays
    return may_detect and settings.task is None and not settings.asks_to_detect


def split_and_task(
    settings: TrainSettings, manifest: Manifest, features: FeatureSet
) -> tuple[Split, bool]:
    """The split, and whether to detect: as asked, or else as the training clips suggest."""
    split = partial(
        split_clips,
        fold=settings.fold,
        seed=settings.split_seed,
        validation_share=settings.full_recipe.validation_share,
        copies=None if settings.allow_leaks else features.copies,
    )
    if is_task_open(settings, manifest):
        return split_for_open_task(manifest, features, split)
    return split(manifest, detector=settings.asks_to_detect), settings.asks_to_detect


def _detecting(
    settings: TrainSettings, start: Start | None, classes: int, clips: int, hours: float
) -> dict[str, float]:
    """What a detector changes in its recipe, for so many `clips` and `hours` of negatives."""
    is_default, is_few = settings.recipe == "default", clips <= _FEW_CLIPS
    # Compression changes every layer, after which the statistics of usual sound no longer hold.
    may_keep = is_default and start and start.usual and not (settings.prune or settings.qat)
    should_keep = may_keep and (is_few or classes == 1) and hours < _FEW_HOURS
    if settings.recipe_changes.get("head_only", should_keep):
        return DETECTING | HEAD_ONLY
    if not hours and is_default and start and not settings.full_recipe.fine_tuning:
        return DETECTING | MANY_CLIPS
    if not hours:
        return DETECTING | {"negative_ratio": _OFFLINE_NEGATIVE_RATIO}
    return DETECTING | (FEW_CLIPS if is_default and is_few and start else {})


def _negative_paths(settings: TrainSettings) -> tuple[str, ...]:
    if settings.negatives is None:
        return tuple(map(str, filter(None, [standard_negatives()])))
    return tuple(path for path in settings.negatives if path != "none")


def at_detector_hop(features: FeatureSettings, settings: TrainSettings) -> FeatureSettings:
    """`features` with the stride at which a detector looks, unless `settings` have one."""
    if "stride" in settings.features:
        return features
    seconds = _STREAMING_HOP_SECONDS if settings.is_pretrained else _HOP_SECONDS
    stride = np.clip(round(seconds / features.hop_seconds), 1, features.stride)
    return features.changed(stride=int(stride))


def _background_index(settings: TrainSettings, manifest: Manifest) -> int | None:
    if settings.background is None:
        return None
    if (name := tidy_text(settings.background)) not in manifest.classes:
        classes = ", ".join(map(repr, manifest.classes[:20]))
        raise InputError(f"--background: {name!r} is not a class of {manifest.name} ({classes})")
    if len(manifest.classes) == 1:
        raise InputError(f"--background: {name!r} is the only class, so nothing could fire")
    return manifest.classes.index(name)


def _provenance(settings: TrainSettings, manifest: Manifest, split: Split) -> Provenance:
    return Provenance(
        data=manifest.name,
        data_fingerprint=manifest.fingerprint,
        synthetic=manifest.synthetic,
        test_fold=split.test_fold,
        model=settings.network_name,
        recipe=settings.recipe,
        seed=settings.seed,
    )
