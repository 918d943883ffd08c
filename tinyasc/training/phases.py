"""The order of training: the recipe, pruning, calibration, then a last gentle pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tinyasc.evaluation.scoring import score_logits
from tinyasc.models.framework import keras, tf
from tinyasc.models.trained import logits_function, new_model
from tinyasc.runs import Run
from tinyasc.training import compression
from tinyasc.training.augmentation import Augmentation
from tinyasc.training.batches import batches_of
from tinyasc.training.distillation import soft_targets
from tinyasc.training.fitting import Epoch, Phase, fit
from tinyasc.training.preparation import Prepared
from tinyasc.training.sampling import steps_per_epoch
from tinyasc.training.schedules import Schedule
from tinyasc.training.statistics import calibration_windows
from tinyasc.training.validation import fit_temperature, validate

# A later phase's epochs and learning rate, as shares of the first phase's.
PRUNING = (0.4, 0.4)
FINISHING = (0.2, 0.2)


@dataclass(frozen=True, eq=False)
class Trained:
    """`validation` was scored before any weight had learnt from the validation clips."""

    weights: list[np.ndarray]
    history: list[Epoch]
    temperature: float
    validation: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Training:
    """One run's phases. `on_epoch` gets all epochs so far, and the last that the phase may have."""

    prepared: Prepared
    augmentation: Augmentation
    teachers: Sequence[Run]
    folder: Path
    on_epoch: Callable[[list[Epoch], int], None]
    history: list[Epoch] = field(default_factory=list)

    def run(self) -> Trained:
        record, split = self.prepared.record, self.prepared.split
        model = new_model(record)
        first = Schedule(
            record.recipe.schedule, record.recipe.epochs or 1, record.recipe.learning_rate
        )
        self._fit("train", model, model.weights, first, split.train)
        epochs = len(self.history)

        def later(shares: tuple[float, float]) -> Schedule:
            return Schedule(
                "cosine", max(1, round(shares[0] * epochs)), shares[1] * first.learning_rate
            )

        if record.settings.prune:
            self._prune(model, later(PRUNING))
        temperature, validation = self._calibrate(model)
        weights = model.get_weights()
        if self.prepared.refits or record.settings.qat:
            weights = self._finish(weights, later(FINISHING))
        # The last two weights are the kernel and the bias of the logits.
        weights[-2:] = [weight / np.float32(temperature) for weight in weights[-2:]]
        return Trained(weights, self.history, temperature, validation)

    def _prune(self, model: keras.Model, schedule: Schedule) -> None:
        prepared = self.prepared
        steps = schedule.epochs * steps_per_epoch(prepared.training, prepared.record.recipe)
        wrapped = compression.with_pruning(model, prepared.record.settings.prune, steps)
        self._fit("prune", wrapped, model.weights, schedule, prepared.split.train)
        compression.apply_pruning_masks(wrapped)

    def _calibrate(self, model: keras.Model) -> tuple[float, dict[str, Any]]:
        prepared, logits_of = self.prepared, logits_function(model)
        metadata = prepared.record.metadata
        manifest = prepared.manifest.select(prepared.split.validation)
        features = prepared.features.select(prepared.split.validation)
        temperature = 1.0
        if prepared.record.recipe.calibrate:
            temperature = fit_temperature(logits_of, features, manifest.targets, metadata)
        scores = score_logits(lambda x: logits_of(x) / temperature, manifest, features, metadata)
        return temperature, scores

    def _finish(self, start: list[np.ndarray], schedule: Schedule) -> list[np.ndarray]:
        """Learn from the validation clips, which have done their job, or to be rounded, or both."""
        prepared, split = self.prepared, self.prepared.split
        clips = np.union1d(split.train, split.validation) if prepared.refits else split.train
        model = new_model(prepared.record, start)
        weights = list(model.weights)
        if not prepared.record.settings.qat:
            self._fit("refit", model, weights, schedule, clips)
            return model.get_weights()
        windows = calibration_windows(prepared.training)
        inputs = prepared.record.metadata.normalisation.apply(windows)
        # A GPU has no deterministic gradient of rounding.
        with tf.device("/CPU:0"):
            self._fit(
                "qat", compression.with_fake_quantisation(model, inputs), weights, schedule, clips
            )
        return [weight.numpy() for weight in weights]

    def _fit(
        self,
        name: str,
        model: keras.Model,
        weights: Sequence[tf.Variable],
        schedule: Schedule,
        indices: np.ndarray,
    ) -> None:
        prepared, record = self.prepared, self.prepared.record
        only_training = len(indices) == len(prepared.split.train)
        clips = prepared.training if only_training else prepared.clips(indices)
        taught = None
        if self.teachers:
            taught = soft_targets(self.teachers, prepared.manifest.select(indices), clips.features)
        phase = Phase(
            name,
            schedule,
            batches_of(clips, self.augmentation, record.metadata.normalisation, taught),
            steps=steps_per_epoch(clips, record.recipe),
            seed=record.settings.seed,
            weight_decay=record.recipe.weight_decay,
            multi_label=record.metadata.multi_label,
            taught=taught is not None,
            keep_zeros=bool(record.settings.prune) and name in ("refit", "qat"),
            validate=self._validator(model) if only_training else None,
        )
        before, last = list(self.history), len(self.history) + schedule.epochs
        self.history.extend(
            fit(
                model,
                weights,
                phase,
                checkpoint=self.folder / f"checkpoint-{name}.npz",
                on_epoch=lambda epochs: self.on_epoch(before + epochs, last),
            )
        )

    def _validator(self, model: keras.Model) -> Callable[[], tuple[float, float]]:
        prepared, indices = self.prepared, self.prepared.split.validation
        features, targets = prepared.features.select(indices), prepared.manifest.targets[indices]
        return partial(
            validate, logits_function(model), features, targets, prepared.record.metadata
        )
