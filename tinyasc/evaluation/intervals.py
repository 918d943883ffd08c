"""95% intervals for an accuracy, for the difference between two, and for counts of events.

Clips of one recording or speaker are right and wrong together, so whole groups are resampled.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tinyasc.results.scores import Interval

RISK = 0.05
FEWEST_HOURS = 0.05
"""Less audio than these three minutes gives no hourly rate."""
_RESAMPLES = 4000
_VALUES_AT_ONCE = 2_000_000


def accuracy_interval(right: ArrayLike, groups: ArrayLike, counts: ArrayLike = 1) -> Interval:
    """The share that is right. Clip i of group `groups[i]` has `right[i]` of `counts[i]` right."""
    return ratio_interval(right, groups, counts, extremes=(0, 1))


def difference_interval(
    right: ArrayLike, baseline: ArrayLike, groups: ArrayLike, *, comparisons: int = 1
) -> Interval:
    """The accuracy of `right` less that of `baseline`: both (clips,), from 0 to 1, in one order.

    The interval widens with the number of `comparisons` made, so that all hold together.
    """
    gains = np.asarray(right, float) - np.asarray(baseline, float)
    return ratio_interval(gains, groups, 1, extremes=(-1, 1), comparisons=comparisons)


def outcome(difference: Interval) -> Literal["better", "worse", "unclear"]:
    """What a `difference_interval` supports."""
    return "better" if difference["low"] > 0 else "worse" if difference["high"] < 0 else "unclear"


def common_clips(tables: Sequence[pd.DataFrame]) -> list[pd.DataFrame]:
    """Each `metrics.clip_table` cut to the clips that are in all of them, in one order."""
    shared = sorted(set.intersection(*(set(table["clip"]) for table in tables)))
    return [table.set_index("clip").loc[shared].reset_index() for table in tables]


def ratio_interval(
    values: ArrayLike,
    groups: ArrayLike,
    counts: ArrayLike,
    *,
    extremes: tuple[float, float],
    comparisons: int = 1,
) -> Interval:
    """The sum of `values` over the sum of `counts`. `extremes` bound the value of one count."""
    from scipy import stats

    sums, sizes = _by_group(values, groups, counts)
    value, n = float(sums.sum() / sizes.sum()), len(sums)
    if n < 3:
        return {"value": value, "low": extremes[0], "high": extremes[1]}
    # Percentiles are too narrow for few groups, so they are moved out as far as Student's t is.
    reach = np.sqrt(n / (n - 1)) * stats.t.isf(RISK / comparisons / 2, n - 1)
    # One more clip at each extreme keeps a perfect score from looking certain.
    clip = np.full(2, np.median(np.asarray(counts)))
    low, high = stats.bootstrap(
        (np.append(sums, clip * extremes), np.append(sizes, clip)),
        lambda sums, sizes, axis: sums.sum(axis) / sizes.sum(axis),
        paired=True,
        method="percentile",
        confidence_level=1 - 2 * stats.norm.sf(reach),
        n_resamples=_RESAMPLES,
        batch=max(1, _VALUES_AT_ONCE // n),
        rng=0,
    ).confidence_interval
    return {"value": value, "low": min(value, float(low)), "high": max(value, float(high))}


def share_interval(hits: ArrayLike, groups: ArrayLike, counts: ArrayLike) -> Interval | None:
    """Clopper and Pearson's interval for `hits` of `counts`, widened if the groups differ."""
    from scipy.special import betaincinv

    sums, sizes = _by_group(hits, groups, counts)
    if not sizes.any():
        return None
    value = float(sums.sum() / sizes.sum())
    count = sizes.sum() / _spread(sums, sizes, sums.sum() * (1 - value))
    found, lost = count * value, count * (1 - value)
    low = betaincinv(found, lost + 1, RISK / 2) if found else 0
    high = betaincinv(found + 1, lost, 1 - RISK / 2) if lost else 1
    return {"value": value, "low": float(low), "high": float(high)}


def rate_interval(counts: ArrayLike, groups: ArrayLike, hours: ArrayLike) -> Interval | None:
    """The exact Poisson interval for `counts` an hour, widened if the groups differ."""
    from scipy.special import gammaincinv

    sums, sizes = _by_group(counts, groups, hours)
    if round(sizes.sum(), 6) < FEWEST_HOURS:
        return None
    spread = _spread(sums, sizes, sums.sum())
    count, worth = sums.sum() / spread, sizes.sum() / spread
    low = gammaincinv(count, RISK / 2) / worth if count else 0
    high = gammaincinv(count + 1, 1 - RISK / 2) / worth
    return {"value": float(count / worth), "low": float(low), "high": float(high)}


def _spread(sums: np.ndarray, sizes: np.ndarray, expected: float) -> float:
    """The variance of the groups' total as a multiple of the `expected` one, and at least 1."""
    if (n := np.count_nonzero(sizes)) < 2 or not expected:
        return 1.0
    residuals = sums - sizes * sums.sum() / sizes.sum()
    return max(1.0, float(residuals @ residuals) * n / (n - 1) / expected)


def _by_group(
    values: ArrayLike, groups: ArrayLike, counts: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    codes = pd.factorize(np.asarray(groups, object), sort=True)[0]
    sums = np.bincount(codes, np.asarray(values, float))
    return sums, np.bincount(codes, np.broadcast_to(counts, codes.shape))
