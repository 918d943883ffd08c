"""What a .tflite file carries so that it alone is enough to predict, evaluate and compile."""

from functools import lru_cache
from operator import not_
from typing import Any, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from tinyasc.errors import InputError
from tinyasc.settings.base import Settings
from tinyasc.settings.decision import Decision, OperatingPoint
from tinyasc.settings.features import FeatureSettings

METADATA_NAME = "tinyasc"
METADATA_VERSION = 2


@lru_cache(maxsize=16)
def _float32(values: tuple[float, ...]) -> np.ndarray:
    return np.array(values, np.float32)


class Normalisation(Settings):
    """From a log-mel window to the network's input. The front end does this, not the graph.

    `mean` and `std` are by band. With `unit_peak`, a window that then goes beyond -1..1 is divided
    by its largest absolute value. Only networks made elsewhere have that, or `frames_first`.
    """

    mean: tuple[float, ...]
    std: tuple[PositiveFloat, ...]
    unit_peak: bool = Field(default=False, exclude_if=not_)
    frames_first: bool = Field(default=False, exclude_if=not_)

    def apply(self, windows: np.ndarray) -> np.ndarray:
        """(..., frames, bands) to (..., bands, frames, 1), or (..., frames, bands, 1)."""
        scaled = windows - _float32(self.mean)
        scaled /= _float32(self.std)
        if self.unit_peak:
            scaled /= np.abs(scaled).max(axis=(-1, -2), keepdims=True, initial=1)
        return (scaled if self.frames_first else scaled.swapaxes(-1, -2))[..., None]


class Provenance(Settings):
    data: str = ""
    data_fingerprint: str = ""
    training_audio: str = ""  # fingerprints, for the guards of `evaluate`
    test_audio: str = ""
    negative_audio: str = Field(default="", exclude_if=not_)  # a sample
    synthetic: bool = False
    test_fold: str | None = None
    model: str = ""
    recipe: str = ""
    run: str = ""
    seed: int = 0
    tinyasc_version: str = ""


class Metadata(Settings):
    format_version: int = METADATA_VERSION
    labels: tuple[str, ...] = Field(min_length=1)
    multi_label: bool = False
    background: str | None = None
    features: FeatureSettings
    normalisation: Normalisation
    decision: Decision = Field(default_factory=Decision)
    provenance: Provenance = Field(default_factory=Provenance)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not len(self.normalisation.mean) == len(self.normalisation.std) == self.features.bands:
            raise ValueError(f"the normalisation does not have {self.features.bands} bands")
        if self.background is not None and self.background not in self.labels:
            raise ValueError(f"the background class {self.background!r} is not one of the labels")
        if events := self.decision.events:
            rows = [events.thresholds, *(thresholds for _, thresholds in events.curve)]
            if any(len(row) != len(self.labels) for row in rows):
                raise ValueError(f"the operating point does not have {len(self.labels)} thresholds")
        return self

    @property
    def is_detector(self) -> bool:
        """Whether most sound is none of the labels. Each logit is then a class against that."""
        return self.decision.events is not None

    @property
    def operating_point(self) -> OperatingPoint:
        if self.decision.events is None:
            raise InputError("the model is a classifier; for events, train with --task detect")
        return self.decision.events

    def at(self, point: OperatingPoint) -> Self:
        """The same detector at another operating point."""
        return self.changed(decision=self.decision.changed(events=point))

    @property
    def ends_in_sigmoid(self) -> bool:
        return self.multi_label or self.is_detector

    def changed(self, **values: Any) -> Self:
        return super().changed(**{"features": self.features} | values)  # with their tables
