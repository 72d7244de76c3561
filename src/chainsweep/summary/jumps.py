"""A cell's mean squared jump, and whether it is well measured.

Every step gives a jump, so their mean settles long before a coordinate's ESS reaches 400. It is
the target's value, though, only if the chains are in equilibrium, and chains that travel from one
start agree with each other very well on a wrong value. So the log density must show equilibrium.
"""

import xarray as xr

from chainsweep.diagnostics.moments import Z_LIMIT
from chainsweep.summary.accuracy import pooled_lp
from chainsweep.summary.bare import BareSummary
from chainsweep.summary.measures import slowest_hit

LARGEST_ERROR = 0.05  # of the mean over seeds, relative to it
LEAST_ESS_LP = 20  # in every seed; a chain in transit has under 10
WIDEST_LP = 3  # times the standard deviation of a normal target's log density, √(d/2)


def jumps(summary: BareSummary) -> dict[str, xr.Variable]:
    """The summary's variables on each cell's jump distance."""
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
