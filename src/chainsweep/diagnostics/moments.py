"""Every coordinate's mean and spread, pooled over seeds, and how far two estimates lie apart."""

from typing import Any, NamedTuple

import numpy as np

from chainsweep.settings import Floats

# The rows of a run's table. Each estimate is followed by its Monte Carlo standard error. The
# score is the gradient of the log density, and its rows are absent if there is none. The slope
# is that of the log density, regressed on the coordinate; only a user's target has it.
ESS, MEAN, VARIANCE, SCORE, SCORE_COVARIANCE, SLOPE = 0, 1, 3, 5, 7, 9
Z_LIMIT = 4.0


class Measurement(NamedTuple):
    value: Floats
    error: Floats


class Moments(NamedTuple):
    mean: Measurement
    variance: Measurement
    score: Measurement | None = None  # its mean is 0 under the target
    score_covariance: Measurement | None = None  # with the coordinate, negated; 1 under the target
    slope: Measurement | None = None  # per standard deviation; 0 under a symmetric target


def z_limit(comparisons: Any) -> Any:
    """A limit that the largest of so many |z| passes no more often than a single one passes 4."""
    return (Z_LIMIT**2 + 2 * np.log(np.maximum(comparisons, 1))) ** 0.5


@np.errstate(all="ignore")
def pooled_moments(tables: list[Floats]) -> Moments:
    """Pool the tables of a cell's runs. Second moments are taken about the pooled mean."""
    shared = min(map(len, tables))  # a run lacks the score if its gradient failed
    rows = np.stack([table[:shared] for table in tables], axis=1)
    offsets = rows[MEAN] - rows[MEAN].mean(axis=0)
    mean = pooled(rows[MEAN], rows[MEAN + 1])
    variance = pooled(rows[VARIANCE] + offsets**2, rows[VARIANCE + 1])
    if len(rows) <= SCORE:
        return Moments(mean, variance)
    covariance = rows[SCORE_COVARIANCE] - offsets * rows[SCORE]
    score = pooled(rows[SCORE], rows[SCORE + 1])
    slope = pooled(rows[SLOPE], rows[SLOPE + 1]) if len(rows) > SLOPE else None
    return Moments(mean, variance, score, pooled(covariance, rows[SCORE_COVARIANCE + 1]), slope)


def pooled(values: Floats, errors: Floats) -> Measurement:
    """The mean over runs, which lie along the first axis, and its standard error."""
    return Measurement(values.mean(axis=0), standard_errors(values, errors)[0])


@np.errstate(all="ignore")
def standard_errors(values: Floats, errors: Floats) -> tuple[Floats, Floats, Floats]:
    """Standard errors of a mean over the first axis: the larger of two estimates, and then both.

    The first is from the runs' own errors, and the second from their scatter, which is NaN for one
    run. Runs whose value is NaN are left out.
    """
    has = ~np.isnan(values)
    count, unit = has.sum(axis=0), np.fmax.reduce(errors, axis=0)
    unit = np.where((unit > 0) & (unit < np.inf), unit, 1)  # a square may be out of range
    offsets = values / unit - (values / unit).sum(axis=0, where=has) / count
    within = unit * np.sqrt(((errors / unit) ** 2).sum(axis=0, where=has)) / count
    between = unit * np.sqrt((offsets**2).sum(axis=0, where=has) / (count - 1) / count)
    return np.where(between > within, between, within), within, between


@np.errstate(all="ignore")
def difference_z(one: Measurement, other: Measurement) -> Floats:
    return np.abs(one.value - other.value) / np.hypot(one.error, other.error)


@np.errstate(all="ignore")
def ratio_z(one: Measurement, other: Measurement) -> Floats:
    """The z between two positive estimates, such as variances, whose errors grow with them.

    A sample that happens to miss a tail understates both its variance and that variance's error.
    So each error is scaled up to what it would be at the larger of the two values.
    """
    larger = np.maximum(one.value, other.value)
    scaled = (
        Measurement(value, error * np.where(value > 0, larger / value, 1))
        for value, error in (one, other)
    )
    return difference_z(*scaled)
