"""What users may change in a model's file when they run it."""

from pydantic import Field

from tinyasc.errors import InputError
from tinyasc.settings.base import Settings
from tinyasc.settings.decision import LONGEST_PAUSE, MOST_SMOOTHING, OperatingPoint, Probability
from tinyasc.settings.metadata import Metadata


class Overrides(Settings):
    """`hop` is the seconds between windows. None keeps the file's value.

    The last three are those of a detector's `OperatingPoint`, whose smoothing may also be given
    as `alpha`: it is then the mean of `1 / alpha` windows.
    """

    hop: float | None = Field(None, gt=0, le=86_400)
    threshold: Probability | None = None
    alpha: float | None = Field(None, gt=0, le=1)
    smoothing: int | None = Field(None, ge=1, le=MOST_SMOOTHING)
    pause: float | None = Field(None, ge=0, le=LONGEST_PAUSE)
    false_alarms: float | None = Field(None, gt=0)

    def applied(self, metadata: Metadata) -> Metadata:
        features, decision = metadata.features, metadata.decision
        if self.hop is not None:
            frame = features.hop_seconds
            if (stride := round(self.hop / frame)) < 1:
                raise InputError(
                    f"--hop {self.hop:g} is shorter than the model's frames, {frame:g} s"
                )
            features = features.changed(stride=stride)
        if (least := self.threshold) is not None:
            decision = decision.changed(
                threshold=least, clip_threshold=least, multi_label_threshold=least
            )
        if self.alpha is not None:
            decision = decision.changed(alpha=self.alpha)
        if metadata.is_detector or {self.smoothing, self.pause, self.false_alarms} != {None}:
            point = self._moved(metadata.operating_point, features != metadata.features)
            decision = decision.model_copy(update={"events": point})
        return metadata.model_copy(update={"features": features, "decision": decision})

    def _moved(self, point: OperatingPoint, other_hop: bool) -> OperatingPoint:
        """The point keeps only those rates that still hold."""
        if self.false_alarms is not None:
            if self.threshold is not None:
                raise InputError("--false-alarms and --threshold exclude each other")
            point = point.at_rate(self.false_alarms)
        if self.threshold is not None:
            thresholds = [self.threshold] * len(point.thresholds)
            point = point.changed(thresholds=thresholds, false_alarms=None)
        windows = self.alpha and round(min(1 / self.alpha, MOST_SMOOTHING))
        smoothing = self.smoothing or windows or point.smoothing
        pause = point.pause if self.pause is None else self.pause
        if other_hop or (smoothing, pause) != (point.smoothing, point.pause):
            return OperatingPoint(thresholds=point.thresholds, smoothing=smoothing, pause=pause)
        return point
