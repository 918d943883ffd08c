"""Each window's probabilities and weight, and their mean over a clip."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tinyasc.audio.windows import window_levels
from tinyasc.settings.decision import Decision
from tinyasc.settings.metadata import Metadata

LogitsOf = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Heard:
    """Logits and probabilities (n, classes) and weights (n,) of n windows.

    A silent window has the weight 0. What a detector's probabilities leave of 1 is `unknown`.
    """

    logits: np.ndarray
    probabilities: np.ndarray
    weights: np.ndarray

    @property
    def silent(self) -> np.ndarray:
        return self.weights == 0


def hear(windows: np.ndarray, logits_of: LogitsOf, metadata: Metadata) -> Heard:
    """Classify and weigh log-mel windows (n, frames, bands)."""
    logits = np.asarray(logits_of(metadata.normalisation.apply(windows)), np.float64)
    return weigh(logits, window_levels(windows, metadata.features), metadata)


def weigh(logits: np.ndarray, levels: np.ndarray, metadata: Metadata) -> Heard:
    """From windows' float64 logits (n, classes) and their levels (n,) in dBFS."""
    if metadata.is_detector and not metadata.multi_label:
        with_unknown = np.concatenate([logits, np.zeros((len(logits), 1))], axis=1)
        probabilities = to_probabilities(with_unknown, multi_label=False)[:, :-1]
    else:
        probabilities = to_probabilities(logits, multi_label=metadata.multi_label)
    return Heard(logits, probabilities, window_weights(levels, metadata.decision))


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def among_known(probabilities: np.ndarray, metadata: Metadata) -> np.ndarray:
    """Rows (n, classes) without a detector's `unknown`, so that they add up to 1 again."""
    if metadata.multi_label or not metadata.is_detector:
        return probabilities
    totals = probabilities.sum(axis=1, keepdims=True)
    return probabilities / (totals + (totals == 0))


def to_probabilities(logits: np.ndarray, *, multi_label: bool) -> np.ndarray:
    """Softmax over the last axis, or a sigmoid for each class."""
    if multi_label:
        return sigmoid(logits)
    powers = np.exp(logits - np.maximum.reduce(logits, -1, keepdims=True))
    return powers / np.add.reduce(powers, -1, keepdims=True)


def window_weights(levels: np.ndarray, decision: Decision) -> np.ndarray:
    """Levels (n,) in dBFS to float64 weights (n,) in a clip's mean."""
    # Users' own arrays may have any scale, and a weight must stay finite and above zero.
    power, gate = decision.weight_exponent / 10, decision.silence_db
    return np.array(
        [
            0.0 if gate is not None and level < gate else 10 ** (power * max(-2e3, min(level, 2e3)))
            for level in levels.tolist()
        ]
    )


class ClipVotes:
    """The weighted mean of each clip's windows, gathered as they come."""

    def __init__(self, clips: int, metadata: Metadata) -> None:
        self._metadata = metadata
        self._sums = np.zeros((clips, len(metadata.labels)))
        self._weights = np.zeros(clips)
        self._presence = np.zeros(self._sums.shape if metadata.multi_label else (clips, 1))

    def add(self, clips: np.ndarray | int, heard: Heard) -> None:
        """Count windows that belong to `clips`: one index for each, or one for all."""
        if isinstance(clips, int):
            self._sums[clips] += heard.weights @ heard.probabilities
            self._weights[clips] += sum(heard.weights.tolist())
        else:
            np.add.at(self._sums, clips, heard.probabilities * heard.weights[:, None])
            np.add.at(self._weights, clips, heard.weights)
        if self._metadata.is_detector:
            present = heard.probabilities * ~heard.silent[:, None]
            if not self._metadata.multi_label:
                present = present.sum(axis=1, keepdims=True)
            np.maximum.at(self._presence, np.full(len(present), clips), present)

    @property
    def silent(self) -> np.ndarray:
        """(clips,) True where every window was silent."""
        return self._weights == 0

    @property
    def shares(self) -> np.ndarray:
        """(clips, classes) among the known classes; all zero for a silent clip."""
        return among_known(self._sums / (self._weights + self.silent)[:, None], self._metadata)

    @property
    def probabilities(self) -> np.ndarray:
        """`shares`. A detector's add up to those of its surest window, as one event is enough."""
        if not self._metadata.is_detector:
            return self.shares
        return self._presence if self._metadata.multi_label else self.shares * self._presence
