"""Limits on a network's size and work."""

import re
from typing import Self

from pydantic import PositiveInt

from tinyasc.errors import InputError
from tinyasc.results.check import BudgetCounts, Counts
from tinyasc.settings.base import Settings
from tinyasc.settings.features import FeatureSettings

_COUNT = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e\+?\d{1,2})?)\s*([kmg]?)", re.IGNORECASE)
_FACTORS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
_LIMITS = {"params": "parameters", "parameters": "parameters", "macs": "macs"}


def parse_count(text: str, *, origin: str) -> int:
    """A number as people type it: 128000, 128_000, 128k, 1.5M or 3e7. A k is 1,000."""
    match = _COUNT.fullmatch(text.strip().replace("_", ""))
    if not match or len(match[1]) > 20:
        raise InputError(f"{origin}: expected a number such as 128000, 128k or 30M, got {text!r}")
    return round(float(match[1]) * _FACTORS[match[2].lower()])


class Budget(Settings):
    """By default that of DCASE 2022 Task 1. `macs` is for one second of audio."""

    parameters: PositiveInt = 128_000
    macs: PositiveInt = 30_000_000

    @classmethod
    def parse_option(cls, text: str | Self | None) -> Self:
        """Read "params=200k,macs=50M". A limit that is left out keeps its default."""
        if isinstance(text, Budget):
            return text
        limits = {}
        for part in text.split(",") if text else ():
            name, _, count = part.partition("=")
            if (limit := _LIMITS.get(name.strip().lower())) is None:
                raise InputError(f"--budget: expected params=200k,macs=50M or one, got {text!r}")
            limits[limit] = parse_count(count, origin=f"--budget {name.strip()}")
        return cls.parse(limits, origin="--budget")


def budget_counts(
    counts: Counts, features: FeatureSettings | None, *, detector: bool = False
) -> BudgetCounts:
    """The larger of each exact count and NeSsi's, with MACs for a second of audio.

    The network runs once for each stride. Audio that a stride skips is not heard, so a stride
    longer than the window earns nothing. Without `features`, it runs once a second.
    A `detector`'s stride is how often it looks, and its windows count as if side by side.
    """
    seconds = features.window_seconds if features else 1.0
    if features and not detector:
        seconds = min(features.stride * features.hop_seconds, features.window_seconds)
    return {
        "parameters": max(counts["parameters"], counts["nessi_parameters"]),
        "macs": round(max(counts["macs"], counts["nessi_macs"]) / seconds),
    }
