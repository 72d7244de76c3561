"""A published value, ours, and the verdict that follows from the two."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from chainsweep.report.formatting import number
from chainsweep.report.typesetting.table import Table

AGREES = "agrees"
CONTRADICTED = "contradicted by derivation"
NOT_REPRODUCED = "not reproduced under assumed settings"
CONFIDENCE, PREDICTION = 0.999, 0.95
QUADRATURE_ERROR = 1e-6  # relative; the closed forms and quadratures are all better


class Interval(NamedTuple):
    """The values that a statement allows, or that are consistent with our result."""

    text: str
    low: float
    high: float


def printed(text: str) -> Interval:
    """A published number stands for all that round to it."""
    half = 0.5 * 10.0 ** int(Decimal(text).as_tuple().exponent)
    return Interval(text, float(text) - half, float(text) + half)


def exact(value: ArrayLike) -> Interval:
    value = float(np.asarray(value))
    error = QUADRATURE_ERROR * abs(value)
    return Interval(number(value, 4), value - error, value + error)


def at_most(limit: ArrayLike) -> Interval:
    limit = float(np.asarray(limit))
    return Interval(f"≤ {number(limit)}", -math.inf, limit)


def at_least(limit: ArrayLike) -> Interval:
    limit = float(np.asarray(limit))
    return Interval(f"≥ {number(limit)}", limit, math.inf)


def span(values: ArrayLike) -> Interval:
    low, high = float(np.min(values)), float(np.max(values))
    return Interval(number(low) if low == high else f"{number(low)} to {number(high)}", low, high)


def estimate(value: ArrayLike, standard_error: ArrayLike, count: float = math.inf) -> Interval:
    """A confidence interval, whose standard error came from `count` independent values."""
    value = float(np.asarray(value))
    half = float(stats.t.ppf((1 + CONFIDENCE) / 2, count - 1) * np.asarray(standard_error))
    places = max(1 - math.floor(math.log10(half)), 0) if 0 < half < math.inf else 0
    return Interval(f"{value:,.{places}f} ± {half:,.{places}f}", value - half, value + half)


def mean_of(values: ArrayLike) -> Interval:
    values = np.ravel(values)
    return estimate(values.mean(), stats.sem(values), len(values))


def one_more_of(values: ArrayLike) -> Interval:
    """A log-normal prediction interval for one more value, to judge a published single run."""
    logs = np.log(np.ravel(values))
    count = len(logs)
    spread = logs.std(ddof=1) * math.sqrt(1 + 1 / count)
    half = stats.t.ppf((1 + PREDICTION) / 2, count - 1) * spread
    low, middle, high = np.exp(logs.mean() + np.array([-half, 0, half]))
    return Interval(f"{number(middle, 2)} ({number(low, 2)} to {number(high, 2)})", low, high)


@dataclass
class Claim:
    """A source's statement, with the numbers that it allows (`paper`) and those that we find.

    Only a `derived` claim can be contradicted. Set it only if the source makes this very statement
    and ours follows from mathematics, with no assumed setting and no reading of our own.
    """

    name: str
    statement: str
    paper: Interval
    ours: Interval
    derived: bool = False

    @property
    def verdict(self) -> str:
        paper, ours = self.paper, self.ours
        if paper.low > ours.high or ours.low > paper.high:
            return CONTRADICTED if self.derived else NOT_REPRODUCED
        if math.isinf(paper.high - paper.low):  # vague evidence must not confirm an inequality
            holds = paper.low <= ours.low and ours.high <= paper.high
        else:
            holds = math.isfinite(ours.high - ours.low)
        return AGREES if holds else NOT_REPRODUCED


def claims_table(claims: Sequence[Claim]) -> Table:
    data = pd.DataFrame(
        {
            "name": claim.name,
            "claim": claim.statement,
            "paper": claim.paper.text,
            "ours": claim.ours.text,
            "verdict": claim.verdict,
            "paper_low": claim.paper.low,
            "paper_high": claim.paper.high,
            "ours_low": claim.ours.low,
            "ours_high": claim.ours.high,
            "derived": claim.derived,
        }
        for claim in claims
    )
    caption = (
        "Where the source gives a formula, “paper” is its value in our example."
        f" ± is the half-width of a {CONFIDENCE:.1%} confidence interval. Brackets hold a"
        f" {PREDICTION:.0%} prediction interval for one run. “a to b” is the whole range found."
        " Other numbers of ours are exact to the digits shown. A value agrees if it meets our"
        " interval; an inequality only if our whole interval obeys it."
    )
    return Table("claims", caption, data, data[["claim", "paper", "ours", "verdict"]])
