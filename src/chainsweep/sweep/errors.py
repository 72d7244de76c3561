"""A cell's bias, and the curves of `squared_error` that were not measured while sampling."""

import math
from typing import Any

import numpy as np

from chainsweep.diagnostics.error import Truth, running_misses, squared_bias
from chainsweep.diagnostics.estimates import ess_of_mean
from chainsweep.diagnostics.moments import Measurement, difference_z, pooled
from chainsweep.experiment.reference import Reference
from chainsweep.mcmc.chain.run import Setup
from chainsweep.settings import Floats, digest
from chainsweep.store.cache import CacheKey, Kind, cached
from chainsweep.store.results import Results
from chainsweep.store.runs import CellFiles, StoredRun, columns
from chainsweep.sweep.dask.heartbeat import beat
from chainsweep.sweep.problems import exact_truth
from chainsweep.sweep.statistics import STATISTICS_VERSION

UNSTATED_ERROR = 0.05  # in sds, of a reference's means if it gives no MCSE or ESS


def cell_errors(
    setup: Setup, reference: Reference | None, results: Results, files: CellFiles
) -> dict[str, Any]:
    """A `reference` takes the place of the target's exact moments or draws."""
    if reference:
        whole = _of_reference(reference, results)
        source, known = "reference", {name: at for at, name in enumerate(reference.names)}
        recorded = _padded(whole, [known.get(name, -1) for name in setup.recorded.names])
    else:
        whole = exact_truth(setup.target, results)
        source = "exact draws" if (whole.error > 0).any() else "exact moments"
        recorded = _in_users_units(whole, setup)
    if not setup.error.can_use(whole):
        return {}
    curves, finals, means = {}, [], []
    for run in files:
        if reference or not (final := run.extra("probes/misses")).size:
            whole = recorded
            curves[run.attributes["id"]], final = _from_draws(run, setup, recorded)
        means.append([run.attributes["statistics"][at] for at in ("posterior_mean", "mcse")])
        finals.append(final)
    if not setup.error.can_use(whole):
        return {}
    bias, bias_error = squared_bias(np.array(finals)[:, setup.error.rows].reshape(len(finals), -1))
    return {
        "truth": source,
        "truth_error": setup.error.of_exact_answer(whole),
        "squared_error": curves,
        "final_squared_error": np.median(setup.error.combine(np.array(finals))),
        "squared_bias": bias,
        "squared_bias_se": bias_error,
        **(_against(recorded, np.array(means, float), setup.recorded.index) if reference else {}),
    }


def _from_draws(run: StoredRun, setup: Setup, truth: Truth) -> tuple[Floats, Floats]:
    """A run's `squared_error` at each cost that it reached, and its last misses."""
    steps, draws = run.attributes["measures"]["steps_at_cost"], run.layout.draws
    lengths = np.append(np.array(steps, int) // setup.record.thin, draws).clip(1, draws)
    misses = np.full((len(lengths), 2, len(truth.mean)), math.nan)
    for strip, place in run.layout.places().items():
        if truth.at(place).is_known:
            misses[..., place] = running_misses(columns(run, strip), lengths, truth.at(place))
            beat()
    return setup.error.combine(misses[:-1]), misses[-1]


def _padded(truth: Truth, positions: list[int]) -> Truth:
    """The truth at some positions, with NaN for the position -1."""
    return Truth(*(np.append(values, math.nan) for values in truth)).at(np.array(positions, int))


def _in_users_units(truth: Truth, setup: Setup) -> Truth:
    """The truth for each recorded column, which is known only for the entries of x."""
    units, of_x = setup.target.transform().units, setup.recorded.of_x.tolist()
    scaled = (values * units**power for values, power in zip(truth, (1, 2, 4, 0), strict=True))
    return _padded(Truth(*scaled), of_x + [-1] * (setup.columns - len(of_x)))


def _of_reference(reference: Reference, results: Results) -> Truth:
    if reference.draws is None:
        variance = reference.sd**2  # a table has no fourth moments, so take a normal's
        return Truth(reference.mean, variance, 2 * variance**2, 1 / reference.ess)
    key = CacheKey(Kind.REFERENCE, digest(reference.draws), STATISTICS_VERSION)
    draws = reference.draws
    return Truth(**cached(results, key, lambda: _of_draws(draws)._asdict()))


def _of_draws(draws: Floats) -> Truth:
    """`draws` has a row for each name. They may be a chain's, so their ESS sets the error."""
    mean = draws.mean(axis=1)
    squares = (draws - mean[:, None]) ** 2
    ess = [[ess_of_mean(row[None]) for row in each] for each in (draws, squares)]
    error = 1 / np.fmin.reduce(ess, initial=draws.shape[1])
    return Truth(mean, squares.mean(axis=1), squares.var(axis=1), error)


def _against(truth: Truth, means: Floats, index: Floats) -> dict[str, Any]:
    """The largest z-score of a coordinate's mean. `means` is (seed, mean or error, column)."""
    error = np.sqrt(truth.variance * np.where(truth.error > 0, truth.error, UNSTATED_ERROR**2))
    z = difference_z(pooled(means[:, 0], means[:, 1]), Measurement(truth.mean, error))
    if np.isnan(z := np.where(np.isnan(index), math.nan, z)).all():
        return {}
    return {"reference_mean_z": np.nanmax(z), "reference_mean_index": index[np.nanargmax(z)]}
