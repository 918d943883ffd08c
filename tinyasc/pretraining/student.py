"""The student's loss, and its training on fresh mixtures in every epoch."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tinyasc.models.architectures import build_model
from tinyasc.models.framework import Tensor, tf
from tinyasc.models.pretrained import Pretrained, UsualSound
from tinyasc.models.trained import vectors_function
from tinyasc.pretraining.mixtures import Mixtures, Pool
from tinyasc.settings.pretraining import WeightsRecord
from tinyasc.settings.recipes import Recipe
from tinyasc.training.augmentation import Augmentation, Random
from tinyasc.training.batches import Batch, ahead
from tinyasc.training.learner import Learner
from tinyasc.training.loop import Epoch, Phase, fit
from tinyasc.training.microphones import microphone_gains
from tinyasc.training.schedules import Schedule

logger = logging.getLogger(__name__)

RECIPE = Recipe(
    schedule="cosine",
    batch_size=128,
    learning_rate=4e-3,
    weight_decay=0.03,
    muon=2,
    gain_db=6,
    quiet_share=0.15,
    microphone_share=0.5,
)
# A mixture costs more to make than to learn from, so each is heard several times, shifted by up
# to so many frames and through other microphones.
PASSES, SPARE_FRAMES = 8, 4
EMBEDDING_WEIGHT, WORD_WEIGHT, TEMPERATURE = 4.0, 1.0, 2.0
_USUAL = 8192  # mixtures behind the statistics of usual sound


@dataclass(frozen=True)
class Imitation:
    """The loss for outputs and targets that are laid out as `WeightsRecord` says."""

    record: WeightsRecord

    @property
    def sizes(self) -> list[int]:
        record = self.record
        return [record.embedding_size, record.teacher_classes, 1 + len(record.words)]

    @property
    def width(self) -> int:
        return sum(self.sizes)

    def __call__(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The loss, and how often the likeliest class is the teacher's."""
        outputs = tf.reduce_mean(outputs, axis=0)
        ours, theirs = (tf.split(each, self.sizes, axis=1) for each in (outputs, targets))
        embedding = tf.reduce_mean(tf.square(ours[0] - theirs[0]))
        wanted = tf.nn.log_softmax(theirs[1] / TEMPERATURE)
        ranking = tf.exp(wanted) * (wanted - tf.nn.log_softmax(ours[1] / TEMPERATURE))
        words = tf.nn.softmax_cross_entropy_with_logits(theirs[2], ours[2])
        loss = tf.reduce_mean(TEMPERATURE * tf.reduce_sum(ranking, axis=1) + WORD_WEIGHT * words)
        agrees = tf.argmax(ours[1], axis=1) == tf.argmax(theirs[1], axis=1)
        return loss + EMBEDDING_WEIGHT * embedding, tf.reduce_mean(tf.cast(agrees, tf.float32))


def _outputs(record: WeightsRecord) -> list[object]:
    """A name for each output, so that weights keep those that they have with other words too."""
    sizes = record.embedding_size, record.teacher_classes
    return [*((sizes, index) for index in range(sum(sizes) + 1)), *record.words]


def distil(
    record: WeightsRecord,
    mixtures: Mixtures,
    sample: Pool,
    *,
    start: Pretrained | None,
    checkpoint: Path,
) -> tuple[Pretrained, list[Epoch]]:
    """Train from `start`, or resume from `checkpoint`; return the weights and the history.

    `sample` gives the embedding's mean and spread.
    """
    settings, features, objective = record.settings, record.features, Imitation(record)
    model = build_model(settings, features, objective.width, seed=settings.seed)
    if start:
        head = model.get_weights()[-2:]
        known = {name: column for column, name in enumerate(_outputs(start.record))}
        for column, name in enumerate(_outputs(record)):
            if name in known:
                for ours, theirs in zip(head, start.weights[-2:], strict=True):
                    ours[..., column] = theirs[..., known[name]]
        model.set_weights(start.weights[:-2] + head)
    augmentation = Augmentation(RECIPE, features, microphone_gains(None, features))
    embeddings = sample.answers[:, : record.embedding_size]
    mean, variance = embeddings.mean(axis=0), embeddings.var(axis=0)
    # Rare features count for more than they would unscaled, and dead ones for nothing.
    spread = np.sqrt((variance + variance.mean()) / 2) + 1e-6
    steps = -(-settings.mixtures // RECIPE.batch_size)

    def epoch(random: Random) -> Iterator[Batch]:
        windows, answers, words = mixtures.pool(settings.mixtures, random)
        answers[:, : len(mean)] = (answers[:, : len(mean)] - mean) / spread
        targets = np.hstack([answers, np.eye(1 + len(record.words), dtype=np.float32)[words]])
        for _ in range(PASSES):
            for chosen in np.array_split(random.permutation(len(windows)), steps):
                shifts = random.integers(SPARE_FRAMES + 1, size=(len(chosen), 1))
                shifted = windows[chosen[:, None], shifts + np.arange(features.frames)]
                heard, wanted = augmentation.apply(shifted, targets[chosen], random)
                yield np.ascontiguousarray(record.normalisation.apply(heard)), wanted

    def report(history: list[Epoch]) -> None:
        logger.info(
            f"epoch {len(history)}/{settings.epochs}: loss {history[-1]['loss']:.3f}, "
            f"the teacher's class for {history[-1]['accuracy']:.1%}"
        )

    schedule = Schedule(RECIPE.schedule, settings.epochs, RECIPE.learning_rate)
    phase = Phase("pretrain", schedule, lambda r: ahead(epoch(r)), PASSES * steps, settings.seed)
    learner = Learner(model, model.weights, RECIPE, objective)
    history = fit(learner, phase, checkpoint=checkpoint, on_epoch=report)
    windows = mixtures.pool(min(settings.mixtures, _USUAL), np.random.default_rng(0)).windows
    vectors = vectors_function(model)(record.normalisation.apply(windows[:, : features.frames]))
    return Pretrained(record, model.get_weights(), UsualSound.of(vectors)), history
