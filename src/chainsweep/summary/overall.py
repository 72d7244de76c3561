"""One rank for each method over all problems, which a failure can never improve.

Averaging only where a method has a result would reward it for failing where it is weak. So it takes
last place there. Its own mean place then cannot fall, and no rival's can rise.
"""

import xarray as xr

from chainsweep.summary.known import is_among, renamed

METHOD = "method_name"
OUTSIDERS = ("biased", "no calls")  # outcomes of a method that the measure does not apply to


def overall(
    places: xr.Variable, outcomes: xr.Variable, counts: xr.Variable
) -> dict[str, xr.Variable]:
    """Each method's `rank`, `mean_place` and number of `failures`, over the problems in `counts`.

    `places` start from 1. They are NaN where a method has no result, and `outcomes` say why.
    """
    problems, places = list(counts.dims), places.where(counts)
    has_result = places.notnull().any(problems)
    competes = (has_result | ~is_among(outcomes, OUTSIDERS).any(problems)) & has_result.any()
    filled = places.fillna(competes.sum()).where(counts & competes)
    # Every target weighs the same, however many dimensions it was run at.
    mean = filled.mean("dimension").mean([dim for dim in problems if dim != "dimension"]).round(9)
    failures = (counts & (places.isnull() | (outcomes == "censored"))).sum(problems).where(competes)
    rival, rival_failures = (renamed(each, {METHOD: "rival"}) for each in (mean, failures))
    ahead = (rival < mean) | ((rival == mean) & (rival_failures < failures))
    return {
        "rank": (1 + ahead.sum("rival")).where(competes),
        "mean_place": mean,
        "failures": failures,
    }
