"""How a network is trained."""

from operator import not_
from typing import Literal

from pydantic import Field

from tinyasc.settings.base import Settings

RecipeName = Literal["default", "paper", "simpf"]


class Recipe(Settings):
    """The fields' defaults do nothing to the data; docs/training.md describes each one."""

    schedule: Literal["cosine", "plateau", "constant"]
    epochs: int | None = Field(default=None, ge=1, le=100_000)
    epochs_share: float = Field(default=1.0, gt=0, le=100, exclude_if=(1.0).__eq__)
    batch_size: int = Field(default=32, ge=2, le=4096)
    learning_rate: float = Field(default=1e-3, gt=0, le=1)
    weight_decay: float = Field(default=0.0, ge=0, le=10)
    muon: float = Field(default=0.0, ge=0, le=100)
    label_smoothing: float = Field(default=0.0, ge=0, lt=1)
    validation_share: float = Field(default=0.1, gt=0, le=0.5)

    random_windows: bool = False
    surroundings_share: float = Field(default=0.0, ge=0, le=1)
    negative_ratio: float = Field(default=1.0, gt=0, le=16)
    time_stretch: float = Field(default=0.0, ge=0, le=1)
    band_shift: float = Field(default=0.0, ge=0, le=0.5)
    gain_db: float = Field(default=0.0, ge=0, le=60)
    quiet_share: float = Field(default=0.0, ge=0, le=1)
    microphone_share: float = Field(default=0.0, ge=0, le=1)
    mixstyle_share: float = Field(default=0.0, ge=0, le=1)
    mixup: float = Field(default=0.0, ge=0, le=10)
    band_mask: float = Field(default=0.0, ge=0, le=1)
    frame_mask: float = Field(default=0.0, ge=0, le=1)
    masks: int = Field(default=1, ge=1, le=16)

    fine_tuning: bool = False
    head_only: bool = Field(default=False, exclude_if=not_)
    calibrate: bool = False
    refit: bool = False
    weight_exponent: float = Field(default=0.0, ge=0, le=1)


RECIPES: dict[RecipeName, Recipe] = {
    "default": Recipe(
        schedule="cosine",
        learning_rate=5e-3,
        weight_decay=0.1,
        muon=3,
        label_smoothing=0.1,
        random_windows=True,
        time_stretch=0.25,
        band_shift=0.06,
        gain_db=6,
        quiet_share=0.35,
        microphone_share=0.6,
        mixup=0.3,
        band_mask=0.125,
        calibrate=True,
        refit=True,
        weight_exponent=0.25,
    ),
    "paper": Recipe(schedule="plateau", epochs=500, validation_share=0.2),
    "simpf": Recipe(schedule="constant", epochs=300, band_mask=0.125, frame_mask=0.064, masks=2),
}
# What the default recipe changes so that a few recordings do not undo what weights know.
FINE_TUNING = {
    "fine_tuning": True,
    "learning_rate": 1e-3,
    "muon": 1.5,
    "weight_decay": 0.02,
    "mixup": 0,
    "band_mask": 0,
    "microphone_share": 0.4,
}
SURROUNDINGS_SHARE = 0.3
# And for a detector, whose logits are set against `unknown` and whose thresholds are measured.
DETECTING = {"surroundings_share": 0.8, "calibrate": False, "quiet_share": 0.15}
# A few clips are soon learnt; the negatives take the time.
FEW_CLIPS = {"batch_size": 16, "negative_ratio": 3, "label_smoothing": 0}
# Many clips and no negatives: the full recipe in harsh rooms costs keywords three points.
MANY_CLIPS = {
    "epochs_share": 0.45,
    "learning_rate": 2e-3,
    "surroundings_share": SURROUNDINGS_SHARE,
    "negative_ratio": 0.25,
    "quiet_share": 0.1,
    "mixup": 0,
    "band_mask": 0,
}
# With hardly any negatives, training all layers would teach that every real sound is a class.
HEAD_ONLY = FINE_TUNING | {
    "head_only": True,
    "epochs_share": 0.5,
    "learning_rate": 0.02,
    "weight_decay": 0,
    "label_smoothing": 0,
    "negative_ratio": 0.5,
}
