"""The rule from windows to answers, as a .tflite file carries it for Python and for C."""

from operator import not_
from typing import Annotated, Self

from pydantic import Field

from tinyasc.errors import InputError
from tinyasc.settings.base import Settings

Probability = Annotated[float, Field(ge=0, le=1)]
MOST_SMOOTHING, LONGEST_PAUSE = 16, 600


class OperatingPoint(Settings):
    """When a detector fires. Its hop is the features' `stride`.

    A class's score is the sigmoid of its mean logit over the last `smoothing` windows. An event
    begins when that reaches the class's entry in `thresholds`, and ends when it has stayed below
    for `pause` seconds. The thresholds are set for `false_alarms` an hour over all classes, as
    measured on `negative_hours` of recordings; with none, they are estimates. `curve` has the
    thresholds for other rates, in rising order of the rate.
    """

    thresholds: tuple[Probability, ...]
    smoothing: int = Field(default=2, ge=1, le=MOST_SMOOTHING)
    pause: float = Field(default=1.0, ge=0, le=LONGEST_PAUSE)
    false_alarms: float | None = Field(default=None, gt=0)
    negative_hours: float = Field(default=0.0, ge=0)
    curve: tuple[tuple[float, tuple[Probability, ...]], ...] = ()

    def at_rate(self, false_alarms: float) -> Self:
        """The point at the highest rate of `curve` that is not above `false_alarms` an hour."""
        if not (within := [entry for entry in self.curve if entry[0] <= false_alarms]):
            known = f"no rate below {self.curve[0][0]:g} an hour" if self.curve else "no other rate"
            raise InputError(
                f"--false-alarms {false_alarms:g}: the model has thresholds for {known}; "
                "measure them with `tinyasc tune --negatives`"
            )
        rate, thresholds = within[-1]
        return self.changed(false_alarms=rate, thresholds=thresholds)


class Decision(Settings):
    """A window whose level is below `silence_db` (dBFS) gets no label and no weight.

    For a clip, the others' probabilities are averaged with the weight
    `10 ** (weight_exponent * level / 10)`, and a label needs `clip_threshold`. In a timeline,
    `alpha` is the newest window's share of the smoothed probabilities, and a label needs
    `threshold`. A multi-label model names every class that reaches `multi_label_threshold`.
    A detector has `events`, which rule its timeline instead.
    """

    weight_exponent: float = Field(default=0.0, ge=0, le=1)
    silence_db: float | None = None
    alpha: float = Field(default=0.5, gt=0, le=1)
    # Below one half, or every change between two clear sounds would pass through "unsure".
    threshold: float = Field(default=0.4, ge=0, le=1)
    clip_threshold: float = Field(default=0.0, ge=0, le=1)
    multi_label_threshold: float = Field(default=0.5, ge=0, le=1)
    events: OperatingPoint | None = Field(default=None, exclude_if=not_)
