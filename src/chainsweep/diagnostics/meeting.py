"""What coupled pairs show: Biswas, Jacob and Vanetti's L-lag bounds, and rates of contraction."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from typing import Any

import numpy as np

from chainsweep.settings import Floats

CONTRACTING = ("synchronous", "gcrn")  # couplings whose chains draw together but never meet
FEWEST_PAIRS = 100  # with fewer, an estimated bound too often dips below the truth
MIXED = 0.25
FITTED_DECAY = 1e-8
RESAMPLES = 200


def time_grid(last: float) -> np.ndarray:
    """Every time to 1000, then steps of 1%, as far as the first one at or past `last`."""
    times = list(range(1001))
    while times[-1] < last:
        times.append(times[-1] + times[-1] // 100)
    return np.array(times[: np.searchsorted(times, last) + 1])


def lags_left(meeting_times: Floats, lag: int, times: Any) -> Floats:
    """N_t for each pair (rows) and time. Its mean bounds the total variation at time t."""
    return np.maximum(0, np.ceil((meeting_times[:, None] - lag - times) / lag))


def distance_left(distances: Floats, lag: int, times: np.ndarray) -> Floats:
    """The sum of a pair's distances at t, t + lag, and so on. Its mean bounds Wasserstein-1."""
    padded = np.append(distances, np.zeros(lag + -len(distances) % lag))
    sums = padded.reshape(-1, lag)[::-1].cumsum(axis=0)[::-1].ravel()
    return sums[np.minimum(times, len(sums) - 1)]


def mixing_time(meeting_times: Floats, lag: int, level: float = MIXED) -> float:
    """The first time at which the total variation bound is at most `level`."""
    if np.isinf(meeting_times).any():
        return math.inf
    times = range(int(meeting_times.max()))
    return bisect_left(times, True, key=lambda t: lags_left(meeting_times, lag, t).mean() <= level)


def lag_bounds(meeting_times: Floats, distances: Iterable[Floats], lag: int) -> dict[str, Any]:
    """The bounds along `time_grid`. One pair that never met makes them infinite."""
    unmet = int(np.isinf(meeting_times).sum())
    if len(meeting_times) < FEWEST_PAIRS or lag == 0:
        return {"unmet_pairs": unmet}
    if unmet:
        names = "tv_bound", "tv_bound_se", "wasserstein_bound", "wasserstein_bound_se"
        censored = {"mixing_time": math.inf, "mixing_time_se": math.inf, "unmet_pairs": unmet}
        return censored | {name: [math.inf] for name in names}
    times = time_grid(meeting_times.max() - lag)
    result: dict[str, Any] = {"time": times, "unmet_pairs": 0}
    for name, terms in (
        ("tv_bound", lags_left(meeting_times, lag, times)),
        ("wasserstein_bound", np.array([distance_left(pair, lag, times) for pair in distances])),
    ):
        result[name] = terms.mean(axis=0)
        result[f"{name}_se"] = terms.std(axis=0, ddof=1) / math.sqrt(len(terms))
    resampled = [mixing_time(meeting_times[rows], lag) for rows in _resamples(len(meeting_times))]
    result["mixing_time"] = mixing_time(meeting_times, lag)
    return result | {"mixing_time_se": np.std(resampled, ddof=1)}


def contraction(distances: list[Floats]) -> dict[str, Any]:
    """Minus the slope of log(mean distance) against time, while it is well above rounding."""
    times = time_grid(max(map(len, distances)) - 1)
    table = np.array([np.append(pair, 0.0)[np.minimum(times, len(pair))] for pair in distances])
    recorded = times < max(map(len, distances))
    times, table = times[recorded], table[:, recorded]
    mean = table.mean(axis=0)
    fallen = mean <= FITTED_DECAY * mean[0]
    window = int(fallen.argmax()) if fallen.any() else len(mean)

    def rate(curve: Floats) -> float:
        if window < 2:  # it fell all the way in one step, or the chains started together
            return math.inf if mean[0] > 0 else math.nan
        weights = np.sqrt(np.gradient(times[:window]))  # since the times are unevenly spaced
        logs = np.log(np.maximum(curve[:window], 1e-300))
        return -float(np.polyfit(times[:window], logs, 1, w=weights)[0])

    result = {"time": times, "mean_distance": mean, "contraction_rate": rate(mean)}
    if window >= 2 and len(table) > 1:
        rates = [rate(table[rows].mean(axis=0)) for rows in _resamples(len(table))]
        result["contraction_rate_se"] = np.std(rates, ddof=1)
    return result | {"contraction_window": times[max(window - 1, 0)]}


def _resamples(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
