"""Which network to build."""

import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple, Self

from pydantic import field_validator, model_validator

from tinyasc.settings.architectures import ARCHITECTURES, EARNET_FRAMES, Architecture
from tinyasc.settings.base import Settings
from tinyasc.settings.features import FeatureSettings
from tinyasc.text import file_safe

POOLINGS = ("max", "avg", "avgmax", "spectral", "uniform")
MAX_FILTERS = 2048
# The defaults: for audio that the pretrained weights can hear, and for all else.
PRETRAINED_MODEL, GENERAL_MODEL = "earnet-m", "ascnet-m"
# The spread, within a band, of the natural log of mel power in everyday recordings.
NATURAL_SPREAD = 3.5
# Settings hold only text, so a function that was given as the model waits here under its name.
GIVEN_FUNCTIONS: dict[str, Callable[..., Any]] = {}


class Pooling(NamedTuple):
    """A SimPF front end that keeps one frame in `factor`."""

    kind: str
    factor: int


class ModelSettings(Settings):
    """`model` is an architecture's name, or a user's function as "package.module:function".

    `filters` is "48" or "32-64", and `simpf` is "spectral:0.5" or "max:1/3". `peaks` says whether
    ASCNet keeps maxima over time, and `relative_level` whether the network is blind to gain. Left
    out, those two are decided by the training data and the recipe.
    """

    model: str = GENERAL_MODEL
    filters: str | None = None
    simpf: str | None = None
    peaks: bool | None = None
    relative_level: bool | None = None

    @field_validator("model", mode="before")
    @classmethod
    def _name_or_function(cls, model: Any) -> str:
        if callable(model):
            named = model if hasattr(model, "__qualname__") else type(model)
            GIVEN_FUNCTIONS[name := f"{named.__module__}:{named.__qualname__}"] = model
            return name
        typed = str(model).strip()
        if re.fullmatch(r"\w+(\.\w+)*:[\w.<>]+", typed):
            return typed
        for name in ARCHITECTURES:
            if name.replace("-", "") == typed.lower().replace("-", ""):
                return name
        raise ValueError(
            f"model: expected one of {', '.join(ARCHITECTURES)}, or package.module:function, "
            f"got {model!r}"
        )

    @field_validator("filters", mode="before")
    @classmethod
    def _two_widths(cls, filters: Any) -> str | None:
        if filters is None:
            return None
        text = "-".join(map(str, filters)) if isinstance(filters, list | tuple) else str(filters)
        match = re.fullmatch(r"\s*([0-9]{1,9})(?:\s*-\s*([0-9]{1,9}))?\s*", text)
        widths = [int(match[1]), int(match[2] or match[1])] if match else [0]
        if not all(1 <= width <= MAX_FILTERS for width in widths):
            raise ValueError(
                f"filters: expected one or two widths from 1 to {MAX_FILTERS}, such as 48 or "
                f"32-64, got {filters!r}"
            )
        return f"{widths[0]}-{widths[1]}"

    @field_validator("simpf", mode="before")
    @classmethod
    def _pooling_and_k(cls, simpf: Any) -> str | None:
        if simpf is None or str(simpf).strip().lower() in ("", "none"):
            return None
        kind, _, k = str(simpf).lower().partition(":")
        kind = kind.strip().replace("-", "")
        if kind not in POOLINGS:
            raise ValueError(
                f"simpf: expected one of {', '.join(POOLINGS)} and k, such as spectral:0.5, "
                f"got {simpf!r}"
            )
        factor = _factor_of(k)
        return None if factor == 1 else f"{kind}:1/{factor}"

    @model_validator(mode="after")
    def _widths_have_a_use(self) -> Self:
        if self.filters and self.architecture is None:
            raise ValueError(f"filters: {self.model} is your own network, and sets its own widths")
        return self

    @property
    def architecture(self) -> Architecture | None:
        """None for a user's own network."""
        return ARCHITECTURES.get(self.model)

    @property
    def is_pretrained(self) -> bool:
        """Whether the architecture is one that ships with weights."""
        return bool(self.architecture and self.architecture.pretrained)

    @property
    def widths(self) -> tuple[int, int] | None:
        if self.filters is None:
            return None
        first, second = self.filters.split("-")
        return int(first), int(second)

    @property
    def pooling(self) -> Pooling | None:
        if self.simpf is None:
            return None
        kind, factor = self.simpf.split(":1/")
        return Pooling(kind, int(factor))

    def features_with(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The audio feature settings that come with the model, and those `given` over them."""
        if self.architecture is None:
            return dict(given)
        chosen = {**self.architecture.features, **given}
        if seconds := self.architecture.frame_seconds:
            rate = FeatureSettings.parse({"sample_rate": chosen["sample_rate"]}).sample_rate
            chosen.setdefault("window_length", round(seconds * rate))
        return chosen

    def fits_pretrained(self, given: Mapping[str, Any]) -> bool:
        """Whether shipped weights serve this network with the feature settings `given`."""
        if not self.is_pretrained or self.filters or self.simpf or self.relative_level:
            return False
        own = FeatureSettings.parse(self.features_with({})).model_dump(exclude={"frames", "stride"})
        same = all(own.get(name, value) == value for name, value in given.items())
        return same and given.get("frames", EARNET_FRAMES) >= EARNET_FRAMES

    def or_pretrained(self, given: Mapping[str, Any]) -> Self:
        """The pretrained default if no model was named and it fits the feature settings `given`."""
        if "model" in self.model_fields_set:
            return self
        pretrained = self.changed(model=PRETRAINED_MODEL)
        return pretrained if pretrained.fits_pretrained(given) else self

    @property
    def network_name(self) -> str:
        """Such as "convsep-48-48-spectral2": fit for a file name."""
        name = file_safe(self.model.rpartition(":")[2], 40)
        pooling = self.pooling and f"{self.pooling.kind}{self.pooling.factor}"
        return "-".join(part for part in (name, self.filters, pooling) if part)


def _factor_of(k: str) -> int:
    try:
        inverse = float(1 / Fraction(k))
    except ValueError, ArithmeticError:
        inverse = 0
    factor = round(inverse)
    # People type 1/3 as 0.33.
    if factor < 1 or abs(inverse - factor) > 0.021 * factor:
        raise ValueError(f"simpf: k must be 1/n for a whole n, such as 0.5 or 1/3, got {k!r}")
    return factor
