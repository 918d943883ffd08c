"""Learning rates and stopping, as functions of the history, so that a resumed run needs no more."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

HALVE_AFTER, STOP_AFTER = 15, 30
WARM_UP = 0.05
DETECTOR_STEPS = 20  # the fewest in an epoch


@dataclass(frozen=True)
class Schedule:
    """`accuracies` are the validation accuracies of the epochs so far."""

    kind: str
    epochs: int
    learning_rate: float

    def rate(self, accuracies: Sequence[float], epoch_progress: float) -> float:
        """The learning rate of the step that takes the next epoch to `epoch_progress`, in 0..1."""
        if self.kind == "cosine":
            progress = (len(accuracies) + epoch_progress) / self.epochs
            shape = min(progress / WARM_UP, (1 + math.cos(math.pi * progress)) / 2)
            return self.learning_rate * shape
        if self.kind == "plateau":
            waits = _epochs_since_best(accuracies)
            return self.learning_rate / 2 ** sum(w > 0 and w % HALVE_AFTER == 0 for w in waits)
        return self.learning_rate

    def finished(self, accuracies: Sequence[float]) -> bool:
        stalled = self.kind == "plateau" and STOP_AFTER in _epochs_since_best(accuracies)
        return stalled or len(accuracies) >= self.epochs

    def keeps_latest(self, accuracies: Sequence[float]) -> bool:
        """Whether the latest epoch's weights are the ones to keep so far."""
        return self.kind == "cosine" or _epochs_since_best(accuracies)[-1] == 0


def default_epochs(windows: int, *, fine_tuning: bool = False, detector: bool = False) -> int:
    """Examples grow with the fourth root of the data's size, or its square root in fine-tuning."""
    if detector:  # what is not its sounds takes as long to learn, however few they are
        least = round(40_000 / max(windows, 32 * DETECTOR_STEPS))
        return max(least, default_epochs(windows, fine_tuning=fine_tuning))
    if fine_tuning:
        return int(np.clip(round(900 / windows**0.5), 6, 100))
    return int(np.clip(round(21_000 / windows**0.75), 20, 200))


def _epochs_since_best(accuracies: Sequence[float]) -> list[int]:
    waits: list[int] = []
    best = -math.inf
    for accuracy in accuracies:
        waits.append(0 if accuracy > best else waits[-1] + 1)
        best = max(best, accuracy)
    return waits
