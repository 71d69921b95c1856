"""Exact one-sided 95% bounds, which say how much a few trials can prove."""

from __future__ import annotations

from bisect import bisect_left

from scipy import stats

from daswatch import wording

DOUBT = 0.05
MOST_TRIALS = 10**9


def poisson_upper(count: int) -> float:
    """On a mean, given `count` occurrences: 3.0 for none."""
    return float(stats.gamma.ppf(1 - DOUBT, count + 1))


def binomial_lower(found: int, trials: int) -> float:
    """On a chance, by Clopper and Pearson: 0.902 for 29 of 29."""
    return float(stats.beta.ppf(DOUBT, found, trials - found + 1)) if found else 0.0


def trials_to_reach(share: float, found: int, trials: int) -> int:
    """How many more trials, all of them found, would bring the lower bound up to `share`."""
    return bisect_left(range(MOST_TRIALS), True, key=lambda more: binomial_lower(found + more, trials + more) >= share)


def counted_share(found: int, trials: int) -> str:
    """A share is never told without its count and its bound."""
    lower = wording.at_least(binomial_lower(found, trials))
    return f"{found:,} of {trials:,} ({found / trials:.1%}), so at least {lower} (95%)"
