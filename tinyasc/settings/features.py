"""How samples become log-mel frames, and frames become windows."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypedDict

from pydantic import Field, PrivateAttr, model_validator

from tinyasc.settings.base import Settings

SAMPLE_RATES = range(1000, 768_001)
CONVENTIONS = ("spectrum", "window", "mel_scale", "mel_norm")
"""The settings that only networks made elsewhere change."""

_WINDOWING = {"frames", "stride", "floor"}


class FeatureOptions(TypedDict, total=False):
    """The usual fields of `FeatureSettings` as keyword arguments."""

    sample_rate: int
    window_length: int
    hop_length: int
    fft_size: int
    bands: int
    fmin: float
    fmax: float
    floor: float
    frames: int
    stride: int


class AllFeatureOptions(FeatureOptions, total=False):
    """With the `CONVENTIONS`."""

    spectrum: Literal["power", "magnitude"]
    window: Literal["hann", "hamming"]
    mel_scale: Literal["slaney", "htk"]
    mel_norm: Literal["slaney", "none"]


@dataclass(frozen=True)
class _Carried:
    tables: bytes | None = field(default=None, compare=False)


def _convention(usual: str) -> Any:
    """Left out of stored settings while it is the usual one, as runs are known by those."""
    return Field(default=usual, exclude_if=usual.__eq__)


class FeatureSettings(Settings):
    """Lengths are in samples. Those left out follow the rate: 40 ms frames every 20 ms, and
    one-second windows that are a second apart.

    A frame holds `log(mel power + floor)` for each band. A window is `frames` frames, and the
    next one starts `stride` frames later. With `source="arrays"` users bring the frames, and
    only `bands`, `frames`, `stride` and the time of a hop mean anything.
    """

    source: Literal["audio", "arrays"] = "audio"
    sample_rate: int = Field(default=44100, ge=SAMPLE_RATES[0], le=SAMPLE_RATES[-1])
    window_length: int = Field(
        default_factory=lambda given: round(given["sample_rate"] * 0.04), ge=16, le=65536
    )
    hop_length: int = Field(
        default_factory=lambda given: round(given["sample_rate"] * 0.02), ge=1, le=1_000_000
    )
    fft_size: int = Field(
        default_factory=lambda given: 1 << (given["window_length"] - 1).bit_length(),
        ge=16,
        le=65536,
    )
    bands: int = Field(default=64, ge=1, le=2048)
    fmin: float = Field(default=0.0, ge=0)
    fmax: float = Field(default_factory=lambda given: given["sample_rate"] / 2, gt=0)
    floor: float = Field(default=1e-8, ge=1e-30, le=1e6)
    frames: int = Field(
        default_factory=lambda given: 1 + given["sample_rate"] // given["hop_length"],
        ge=1,
        le=20_000,
    )
    stride: int = Field(
        default_factory=lambda given: max(1, given["frames"] - 1), ge=1, le=1_000_000_000
    )
    spectrum: Literal["power", "magnitude"] = _convention("power")
    window: Literal["hann", "hamming"] = _convention("hann")
    mel_scale: Literal["slaney", "htk"] = _convention("slaney")
    mel_norm: Literal["slaney", "none"] = _convention("slaney")
    _carried: _Carried = PrivateAttr(default=_Carried())

    @model_validator(mode="after")
    def _can_work(self) -> Self:
        if self.window_length > self.fft_size:
            raise ValueError(
                f"window_length {self.window_length} is longer than fft_size {self.fft_size}"
            )
        if self.source == "audio" and self.frames * self.hop_length > 1 << 27:
            raise ValueError(
                f"frames {self.frames} times hop_length {self.hop_length} is more than the "
                f"{1 << 27:,} samples that a window may have"
            )
        if self.spectrum == "magnitude" and self.floor < 1e-16:  # its square must be a float32
            raise ValueError(f"the floor of magnitudes must be 1e-16 or more, got {self.floor:g}")
        if self.fft_size % 2:
            raise ValueError(f"fft_size must be even, got {self.fft_size}")
        if not self.fmin < self.fmax <= self.sample_rate / 2:
            raise ValueError(
                f"fmin {self.fmin:g} and fmax {self.fmax:g} must rise and stay within half the "
                f"sample rate, {self.sample_rate / 2:g} Hz"
            )
        return self

    @property
    def tables(self) -> bytes | None:
        """The packed window and mel filters, if the settings came from a file that has them."""
        private: Any = self.__pydantic_private__  # as an attribute it costs 1% of a prediction
        return private["_carried"].tables

    def with_tables(self, tables: bytes | None) -> Self:
        copy = self.model_copy()
        copy._carried = _Carried(tables)
        return copy

    def changed(self, **values: Any) -> Self:
        return (
            super()
            .changed(**values)
            .with_tables(self.tables if values.keys() <= _WINDOWING else None)
        )

    @property
    def hop_seconds(self) -> float:
        return self.hop_length / self.sample_rate

    @property
    def window_seconds(self) -> float:
        """The audio that one window stands for."""
        return max(1, self.frames - 1) * self.hop_seconds
