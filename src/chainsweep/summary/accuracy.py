"""A cell's means over all its seeds: how far from exact values, and how well measured."""

from typing import NamedTuple

import xarray as xr

from chainsweep.diagnostics.concentration import FEWEST_RADIAL_DRAWS
from chainsweep.diagnostics.moments import Z_LIMIT, standard_errors
from chainsweep.summary.bare import BareSummary
from chainsweep.summary.measures import slowest_hit

LONGEST_SHORT = 200  # draws; a chain with fewer is too short to be judged alone
LEAST_DISCORD = 4.0  # a ratio of variances below this passes, since an MCSE is itself rough
LARGEST_ERROR = 0.05  # of the mean jump over seeds, relative to it
LEAST_ESS_LP = 20  # in every seed; a chain in transit has under 10
WIDEST_LP = 3  # times the standard deviation of a normal target's log density, √(d/2)


class MeanOverSeeds(NamedTuple):
    """A mean over seeds, with two estimates of its standard error."""

    mean: xr.Variable
    error: xr.Variable  # the larger
    within: xr.Variable  # from the runs' own MCSE
    between: xr.Variable  # from their scatter; NaN with one seed
    count: xr.Variable  # type: ignore[assignment]

    @property
    def discordant(self) -> xr.Variable:
        """Whether the seeds scatter more than their own errors allow.

        A test of the mean would miss one stray seed, which widens `error` as it shifts the mean.
        """
        spread = 2 / (9 * (self.count - 1))
        limit = (1 - spread + Z_LIMIT * spread**0.5) ** 3  # Wilson and Hilferty's chi-square
        return (self.between / self.within) ** 2 > limit.clip(min=LEAST_DISCORD)


def are_many_and_short(summary: BareSummary) -> xr.Variable:
    """Whether a cell has more seeds than draws in each, and so is judged by its pooled draws."""
    return summary["draws_made"].max("seed") < min(summary.sizes["seed"], LONGEST_SHORT)


def _pool(summary: BareSummary, means: xr.Variable, errors: xr.Variable) -> MeanOverSeeds:
    if (is_short := are_many_and_short(summary)).any():
        errors = errors.where(~is_short | errors.isnull(), means.std("seed", ddof=1))
    mean = means.mean("seed")
    runs = (each.transpose("seed", *mean.dims).values for each in (means, errors))
    error, within, between = (mean.copy(data=each) for each in standard_errors(*runs))
    return MeanOverSeeds(mean, error, within, between, means.count("seed"))


def pooled_lp(summary: BareSummary) -> MeanOverSeeds:
    return _pool(summary, summary["mean_lp"], summary["mcse_lp"])


def pooled_radial(summary: BareSummary) -> MeanOverSeeds:
    return _pool(summary, summary["radial_mean"], (12 * summary["radial_ess"]) ** -0.5)


def pooled_means(summary: BareSummary) -> MeanOverSeeds:
    return _pool(summary, summary["posterior_mean"], summary["mcse"])


def accuracy(summary: BareSummary) -> dict[str, xr.Variable]:
    lp, radial, means = pooled_lp(summary), pooled_radial(summary), pooled_means(summary)
    determined = 12 * radial.within**2 * FEWEST_RADIAL_DRAWS <= 1
    lp_error = (lp.error**2 + summary["exact_lp_se"] ** 2) ** 0.5
    miss = means.mean - summary["exact_mean"]
    sd = (summary["posterior_sd"] ** 2).mean("seed") ** 0.5
    return {
        "pooled_radial_z": ((radial.mean - 0.5) / radial.error).where(determined),
        "lp_z": (lp.mean - summary["exact_lp"]) / lp_error,
        "mean_z": miss / means.error,
        "standardised_error": miss / summary["exact_sd"].fillna(sd),
    }


def jumps(summary: BareSummary) -> dict[str, xr.Variable]:
    """A cell's mean squared jump, and whether it is well measured.

    Every step gives a jump, so their mean settles long before a coordinate's ESS reaches 400. It is
    the target's value, though, only if the chains are in equilibrium, and chains that travel from
    one start agree with each other very well on a wrong value. So `lp` must show equilibrium.
    """
    esjd = summary["esjd"]
    mean, error = esjd.mean("seed"), esjd.std("seed", ddof=1) / esjd.count("seed") ** 0.5
    is_precise = error < LARGEST_ERROR * mean
    is_enough = summary["is_only_unmixed"] & is_precise & _in_equilibrium(summary)
    return {
        "mean_esjd": mean,
        "mean_esjd_se": error,
        "esjd_is_measured": summary["trusted"] | is_enough,
    }


def _in_equilibrium(summary: BareSummary) -> xr.Variable:
    lp, exact = pooled_lp(summary), summary["exact_lp"]
    has_mixed = (summary["ess_lp"] >= LEAST_ESS_LP).all("seed") & ~lp.discordant
    is_level = (abs(summary["lp_z"]) < Z_LIMIT).where(exact.notnull(), has_mixed).astype(bool)
    # A long descent widens the standard error enough to pass that test, but not this one.
    offsets = (summary["mean_lp"] - exact.fillna(lp.mean)) ** 2
    squares = offsets + (summary["mcse_lp"] ** 2 * summary["ess_lp"]).fillna(0)
    stays_near = squares.mean("seed") <= WIDEST_LP**2 * summary["dimension_value"] / 2
    return is_level & stays_near & ~(slowest_hit(summary) > summary["burn_in"]).any("seed")
