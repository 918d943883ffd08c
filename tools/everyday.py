"""Make the bundled model: the pretrained network with YAMNet's labels for everyday sounds.

    python tools/everyday.py AUDIO... --teacher yamnet.tflite --labels yamnet_labels.txt -o OUT

Every label is the teacher's. A class is kept if a first fit agrees with the teacher on it.
"""

import argparse
from importlib.metadata import version
from pathlib import Path

import numpy as np
from scipy.special import expit
from sklearn.metrics import f1_score

from tinyasc.conversion.converter import convert
from tinyasc.models.architectures import build_model
from tinyasc.models.framework import Tensor, keras, tf
from tinyasc.models.pretrained import Pretrained, read_pretrained
from tinyasc.models.trained import logits_function
from tinyasc.pretraining.mixtures import Mixtures
from tinyasc.pretraining.student import RECIPE
from tinyasc.pretraining.teacher import Teacher
from tinyasc.settings.metadata import Metadata
from tinyasc.training.augmentation import Augmentation, Random
from tinyasc.training.learner import Learner
from tinyasc.training.microphones import microphone_gains
from tinyasc.training.schedules import Schedule
from tinyasc.training.sounds import Sounds, spans_under
from tinyasc.training.start import SHIPPED
from tinyasc.training.statistics import SILENCE_DB

CANDIDATES = (
    "Speech", "Music", "Laughter", "Baby cry, infant cry", "Screaming", "Whistling", "Breathing",
    "Snoring", "Cough", "Sneeze", "Walk, footsteps", "Applause", "Clapping", "Dog", "Cat",
    "Cattle, bovinae", "Pig", "Sheep", "Chicken, rooster", "Chirp, tweet", "Crow", "Cricket",
    "Bee, wasp, etc.", "Frog", "Church bell", "Wind", "Thunder", "Rain", "Stream", "Ocean", "Fire",
    "Vehicle horn, car horn, honking", "Train", "Helicopter", "Fixed-wing aircraft, airplane",
    "Engine", "Chainsaw", "Knock", "Door", "Vacuum cleaner", "Toilet flush", "Typing", "Alarm",
    "Siren", "Tick-tock", "Sawing", "Gunshot, gunfire", "Fireworks", "Glass", "Drip", "Pour",
)  # fmt: skip
OTHER, OTHER_SCORE = "Other", 0.2
# YAMNet also gives the parent's label to these, and the child's is the better answer.
PARENTS = {
    "Alarm": ("Siren", "Vehicle horn, car horn, honking"),
    "Engine": ("Chainsaw", "Helicopter"),
    "Breathing": ("Snoring",),
    "Door": ("Knock",),
    "Music": ("Church bell",),
}
LEAST_F1, LEAST_EXAMPLES = 0.38, 8
BATCH = 64


class CrossEntropy:
    def __init__(self, width: int) -> None:
        self.width = width

    def __call__(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        losses = tf.nn.softmax_cross_entropy_with_logits(targets, logits[0])
        return tf.reduce_mean(losses), tf.constant(0.0)


def teacher_targets(logits: np.ndarray, known: list[str], classes: list[str]) -> np.ndarray:
    """(n, classes + 1) probabilities from the teacher's `logits` for `known`; the last is OTHER."""
    scores = {name: expit(logits[:, known.index(name)]) for name in classes}
    for parent in PARENTS.keys() & scores.keys():
        for child in scores.keys() & PARENTS[parent]:
            scores[parent] = scores[parent] * (scores[child] < OTHER_SCORE)
    sharpened = np.stack([*scores.values(), np.full(len(logits), OTHER_SCORE)], axis=1) ** 3
    return (sharpened / sharpened.sum(axis=1, keepdims=True)).astype(np.float32)


def fitted(
    start: Pretrained, head: list[np.ndarray], windows: np.ndarray, targets: np.ndarray, steps: int
) -> keras.Model:
    """The network after `steps` on `windows` (n, frames, bands), rare classes drawn more often."""
    record, random = start.record, np.random.default_rng(0)
    model = build_model(record.settings, record.features, targets.shape[1])
    model.set_weights(start.weights[:-2] + head)
    learner = Learner(model, model.weights, RECIPE, CrossEntropy(targets.shape[1]))
    changes = Augmentation(RECIPE, record.features, microphone_gains(None, record.features))
    chances = (targets @ (targets.sum(axis=0, dtype=float) + 30) ** -0.5).astype(float)
    schedule = Schedule("cosine", 1, 8e-4)
    for step, chosen in enumerate(
        random.choice(len(chances), (steps, BATCH), p=chances / sum(chances))
    ):
        heard, wanted = changes.apply(windows[chosen], targets[chosen], random)
        rate = schedule.rate([], (step + 0.5) / steps)
        learner.step(*map(tf.constant, (record.normalisation.apply(heard), wanted, rate)))
    return model


def labelled_windows(
    arguments: argparse.Namespace, start: Pretrained, random: Random
) -> tuple[np.ndarray, np.ndarray]:
    """Mixtures of the audio as windows (n, frames, bands), and the teacher's logits for them."""
    features, rate = start.record.features, start.record.features.sample_rate
    folders = [spans_under(folder) for folder in arguments.audio]
    sounds = Sounds([span for spans in folders for span in spans], rate)
    sources = np.repeat(np.arange(len(folders)), list(map(len, folders)))
    teacher = Teacher(arguments.teacher, rate)
    mixtures = Mixtures(sounds, sources, 0 * sources, features=features, teacher=teacher)
    windows, answers, _ = mixtures.pool(arguments.mixtures, random)
    return windows, answers[:, teacher.embedding_size :]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("audio", nargs="+", type=Path)
    parser.add_argument("--teacher", type=Path, required=True)
    parser.add_argument("--labels", type=Path, required=True)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--mixtures", type=int, default=40_000)
    parser.add_argument("--steps", type=int, default=2000)
    arguments = parser.parse_args()
    known = arguments.labels.read_text("utf-8").splitlines()
    start = read_pretrained(SHIPPED / "earnet-m.npz")
    record = start.record
    windows, logits = labelled_windows(arguments, start, np.random.default_rng(1))

    def fit(classes: list[str], rows: slice, steps: int) -> keras.Model:
        columns = [record.embedding_size + known.index(name) for name in classes]
        head = [
            np.pad(w[..., columns], [(0, 0)] * (w.ndim - 1) + [(0, 1)]) for w in start.weights[-2:]
        ]
        head[1][-1] = 6  # about where a weak score lies among the pretrained logits
        targets = teacher_targets(logits[rows], known, classes)
        return fitted(start, head, windows[rows], targets, steps)

    held, candidates = len(windows) // 5, list(CANDIDATES)
    trial = logits_function(fit(candidates, slice(held, None), arguments.steps // 4))
    found = trial(record.normalisation.apply(windows[:held])).argmax(axis=1)
    wanted = teacher_targets(logits[:held], known, candidates).argmax(axis=1)
    scores = f1_score(wanted, found, labels=range(len(candidates)), average=None, zero_division=0)
    classes = []
    for index, (name, score) in enumerate(zip(candidates, scores, strict=True)):
        examples = (wanted == index).sum()
        print(f"{name} | {examples} | {score:.2f}")
        classes += [name] if score >= LEAST_F1 and examples >= LEAST_EXAMPLES else []

    origin = {"data": "model-labelled mixtures", "model": record.settings.model}
    metadata = Metadata.parse(
        {
            "labels": [*classes, OTHER],
            "background": OTHER,
            "features": record.features,
            "normalisation": record.normalisation,
            "decision": {"weight_exponent": 0.25, "silence_db": SILENCE_DB},
            "provenance": origin | {"tinyasc_version": version("tinyasc")},
        }
    )
    calibration = np.ascontiguousarray(record.normalisation.apply(windows[:512]))
    model = fit(classes, slice(None), arguments.steps)
    graph = convert(model, metadata, calibration=calibration, name=arguments.output.name)
    arguments.output.write_bytes(graph.content)


if __name__ == "__main__":
    main()
