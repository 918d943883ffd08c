"""How samples become log-mel frames, and frames become windows."""

from typing import Literal, Self

from pydantic import Field, model_validator

from tinyasc.settings.base import Settings


class FeatureSettings(Settings):
    """Lengths are in samples. Those left out follow the rate: 40 ms frames every 20 ms, and
    one-second windows that are a second apart.

    A frame holds `log(mel power + floor)` for each band. A window is `frames` frames, and the
    next one starts `stride` frames later. With `source="arrays"` users bring the frames, and
    only `bands`, `frames`, `stride` and the time of a hop mean anything.
    """

    source: Literal["audio", "arrays"] = "audio"
    sample_rate: int = Field(default=44100, ge=1000, le=384_000)
    window_length: int = Field(
        default_factory=lambda given: round(given["sample_rate"] * 0.04), ge=16
    )
    hop_length: int = Field(default_factory=lambda given: round(given["sample_rate"] * 0.02), ge=1)
    fft_size: int = Field(
        default_factory=lambda given: 1 << (given["window_length"] - 1).bit_length(),
        ge=16,
        le=65536,
    )
    bands: int = Field(default=64, ge=1, le=2048)
    fmin: float = Field(default=0.0, ge=0)
    fmax: float = Field(default_factory=lambda given: given["sample_rate"] / 2, gt=0)
    floor: float = Field(default=1e-8, ge=1e-30)
    frames: int = Field(
        default_factory=lambda given: 1 + given["sample_rate"] // given["hop_length"],
        ge=1,
        le=20_000,
    )
    stride: int = Field(default_factory=lambda given: max(1, given["frames"] - 1), ge=1)

    @model_validator(mode="after")
    def _can_work(self) -> Self:
        if self.window_length > self.fft_size:
            raise ValueError(
                f"window_length {self.window_length} is longer than fft_size {self.fft_size}"
            )
        if self.fft_size % 2:
            raise ValueError(f"fft_size must be even, got {self.fft_size}")
        if not self.fmin < self.fmax <= self.sample_rate / 2:
            raise ValueError(
                f"fmin {self.fmin:g} and fmax {self.fmax:g} must rise and stay within half the "
                f"sample rate, {self.sample_rate / 2:g} Hz"
            )
        return self

    @property
    def hop_seconds(self) -> float:
        return self.hop_length / self.sample_rate

    @property
    def window_seconds(self) -> float:
        """The audio that one window stands for."""
        return max(1, self.frames - 1) * self.hop_seconds
