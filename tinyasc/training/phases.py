"""The order of training: the recipe, pruning, calibration, the refit, then rounding."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from tinyasc.decision.votes import LogitsOf
from tinyasc.evaluation.scores import score_clips
from tinyasc.models.framework import keras, tf
from tinyasc.models.trained import logits_function, new_model
from tinyasc.results.scores import Scores
from tinyasc.runs import Run
from tinyasc.training import compression
from tinyasc.training.augmentation import Augmentation
from tinyasc.training.batches import Batches, batches_of
from tinyasc.training.examples import steps_per_epoch
from tinyasc.training.head import fix_statistics, reject_usual_sound, take_start
from tinyasc.training.learner import Classification, Learner
from tinyasc.training.loop import Epoch, Phase, fit
from tinyasc.training.mining import Mining
from tinyasc.training.preparation import Prepared
from tinyasc.training.schedules import Schedule
from tinyasc.training.statistics import calibration_windows
from tinyasc.training.teachers import SoftTargets, soft_targets
from tinyasc.training.validation import fit_temperature, validate

# A later phase's epochs and learning rate, as shares of the first phase's.
PRUNING = (0.4, 0.4)
REFIT = (0.5, 0.5)
ROUNDING = (0.2, 0.05)


@dataclass(frozen=True, eq=False)
class Trained:
    """`validation` was scored before any weight had learnt from the validation clips.

    `set_aside` has the moments of a detector's negatives that were too like its classes to learn.
    """

    weights: list[np.ndarray]
    logits_of: LogitsOf
    history: list[Epoch]
    temperature: float
    validation: Scores
    validation_clips: pd.DataFrame
    set_aside: pd.DataFrame | None


@dataclass(frozen=True, eq=False)
class Training:
    """One run's phases. `on_epoch` gets all epochs so far, and the last that the phase may have."""

    prepared: Prepared
    model: keras.Model
    augmentation: Augmentation
    teachers: Sequence[Run]
    folder: Path
    on_epoch: Callable[[list[Epoch], int], None]
    history: list[Epoch] = field(default_factory=list)
    _is_changeable: list[bool] = field(default_factory=list)

    def run(self) -> Trained:
        record, split, model = self.prepared.record, self.prepared.split, self.model
        first = Schedule(
            record.recipe.schedule, record.recipe.epochs or 1, record.recipe.learning_rate
        )
        # Layers that a user's own network has frozen stay as they are.
        learning = set(map(id, model.trainable_weights[-2 if record.recipe.head_only else 0 :]))
        self._is_changeable.extend(id(w) in learning or not w.trainable for w in model.weights)
        if start := self.prepared.start:
            batches, random = (
                self._batches(split.train),
                np.random.default_rng(record.settings.seed),
            )
            epochs_of_it = (batch for _ in range(first.epochs) for batch in batches(random))
            take_start(model, start, record.metadata.labels, epochs_of_it)
            if record.recipe.fine_tuning or record.recipe.head_only:
                fix_statistics(model)
            if record.recipe.head_only and record.metadata.is_detector and start.usual:
                reject_usual_sound(model, start.usual, 1 / (1 + record.recipe.negative_ratio))
        learner = self._learner(model, model.weights)
        self._fit("train", learner, first, split.train)
        epochs = len(self.history)

        def later(shares: tuple[float, float]) -> Schedule:
            return Schedule(
                "cosine", max(1, round(shares[0] * epochs)), shares[1] * first.learning_rate
            )

        if record.settings.prune:
            self._prune(later(PRUNING))
        temperature, validation = self._calibrate()
        if self.prepared.refits:
            if record.settings.prune:
                learner = self._learner(model, model.weights, keep_zeros=True)
            self._fit("refit", learner, later(REFIT), self._all_clips)
        weights = model.get_weights()
        if record.settings.qat:
            weights = self._round(weights, later(ROUNDING))
        # The last two weights are the kernel and the bias of the logits.
        weights[-2:] = [weight / np.float32(temperature) for weight in weights[-2:]]
        model.set_weights(weights)
        set_aside = self._mining.suspects() if self._mining else None
        return Trained(weights, self._logits_of, self.history, temperature, *validation, set_aside)

    def calibration(self) -> np.ndarray:
        """Log-mel windows from which export takes its ranges, with a detector's negatives."""
        windows = calibration_windows(self.prepared.training)
        if not self._mining:
            return windows
        others = self._mining.windows(len(windows) // 3 + 1, np.random.default_rng(0))
        return np.concatenate([windows, others])

    @cached_property
    def _negatives_a_batch(self) -> int:
        recipe = self.prepared.record.recipe
        return math.ceil(recipe.batch_size * recipe.negative_ratio)

    @cached_property
    def _mining(self) -> Mining | None:
        prepared, recipe = self.prepared, self.prepared.record.recipe
        if not prepared.record.metadata.is_detector:
            return None
        steps = (recipe.epochs or 1) * steps_per_epoch(prepared.training, recipe)
        return Mining(prepared, self._logits_of, steps * self._negatives_a_batch)

    @cached_property
    def _logits_of(self) -> LogitsOf:
        """Traced once; it follows the weights as they change."""
        return logits_function(self.model)

    @cached_property
    def _all_clips(self) -> np.ndarray:
        """Those of the last phases, when the validation clips have done their job."""
        split = self.prepared.split
        return np.union1d(split.train, split.validation if self.prepared.refits else split.train)

    @cached_property
    def _soft_targets(self) -> SoftTargets:
        prepared, clips = self.prepared, self._all_clips
        manifest, features = prepared.manifest.select(clips), prepared.features.select(clips)
        return soft_targets(self.teachers, manifest, features)

    def _learner(
        self, model: keras.Model, weights: Sequence[tf.Variable], *, keep_zeros: bool = False
    ) -> Learner:
        record, weights = self.prepared.record, list(compress(weights, self._is_changeable))
        return Learner(model, weights, record.recipe, Classification(record), keep_zeros=keep_zeros)

    def _prune(self, schedule: Schedule) -> None:
        prepared, model = self.prepared, self.model
        steps = schedule.epochs * steps_per_epoch(prepared.training, prepared.record.recipe)
        wrapped = compression.with_pruning(model, prepared.record.settings.prune, steps)
        learner = self._learner(wrapped, model.weights)
        self._fit("prune", learner, schedule, prepared.split.train)
        compression.apply_pruning_masks(wrapped)

    def _calibrate(self) -> tuple[float, tuple[Scores, pd.DataFrame]]:
        prepared, logits_of = self.prepared, self._logits_of
        metadata = prepared.record.metadata
        manifest = prepared.manifest.select(prepared.split.validation)
        features = prepared.features.select(prepared.split.validation)
        temperature = 1.0
        if prepared.record.recipe.calibrate:
            temperature = fit_temperature(logits_of, features, manifest.targets, metadata)
        scores = score_clips(lambda x: logits_of(x) / temperature, manifest, features, metadata)
        return temperature, scores

    def _round(self, start: list[np.ndarray], schedule: Schedule) -> list[np.ndarray]:
        prepared = self.prepared
        model = new_model(prepared.record, start)
        weights = list(model.weights)
        inputs = prepared.record.metadata.normalisation.apply(self.calibration())
        # A GPU has no deterministic gradient of rounding.
        with tf.device("/CPU:0"):
            rounding = compression.with_fake_quantisation(model, inputs)
            pruned = bool(prepared.record.settings.prune)
            learner = self._learner(rounding, weights, keep_zeros=pruned)
            self._fit("qat", learner, schedule, self._all_clips)
        return [weight.numpy() for weight in weights]

    def _batches(self, indices: np.ndarray) -> Batches:
        prepared, taught = self.prepared, None
        if self.teachers:
            taught = self._soft_targets.select(np.searchsorted(self._all_clips, indices))
        negatives = partial(self._mining.windows, self._negatives_a_batch) if self._mining else None
        return batches_of(prepared, indices, self.augmentation, taught, negatives)

    def _fit(self, name: str, learner: Learner, schedule: Schedule, indices: np.ndarray) -> None:
        prepared, record = self.prepared, self.prepared.record
        only_training = len(indices) == len(prepared.split.train)
        steps, mining = steps_per_epoch(prepared.clips(indices), record.recipe), self._mining
        phase = Phase(
            name,
            schedule,
            self._batches(indices),
            steps=steps,
            seed=record.settings.seed,
            validate=self._validator(learner.model) if only_training else None,
            prepare=partial(mining.refresh, steps * self._negatives_a_batch) if mining else None,
            state=mining.state if mining else (),
        )
        before, last = list(self.history), len(self.history) + schedule.epochs
        self.history.extend(
            fit(
                learner,
                phase,
                checkpoint=self.folder / f"checkpoint-{name}.npz",
                on_epoch=lambda epochs: self.on_epoch(before + epochs, last),
            )
        )

    def _validator(self, model: keras.Model) -> Callable[[], tuple[float, float]]:
        prepared, indices = self.prepared, self.prepared.split.validation
        features, targets = prepared.sparse.select(indices), prepared.manifest.targets[indices]
        logits_of = self._logits_of if model is self.model else logits_function(model)
        return partial(validate, logits_of, features, targets, prepared.record.metadata)
