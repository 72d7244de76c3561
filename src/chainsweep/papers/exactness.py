"""Whether the chains behind a page have the law of the exact posterior."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from chainsweep.papers.drawing import NAMES
from chainsweep.report.typesetting.table import Table

FALSE_ALARMS = 0.001  # for a whole table


def errors(summary: xr.Dataset) -> xr.Dataset:
    """The z-scores of the pooled draws against the exact posterior."""

    def pooled_variance(error: xr.DataArray) -> xr.DataArray:
        return (error**2).mean("seed") / summary.sizes["seed"]

    mean = summary.posterior_mean.mean("seed") - summary.exact_mean
    lp = summary.mean_lp.mean("seed") - summary.exact_lp
    radial = summary.radial_z.mean("seed", skipna=False) * summary.sizes["seed"] ** 0.5
    return xr.Dataset(
        {
            "means": mean / np.sqrt(pooled_variance(summary.mcse)),
            "log density": lp / np.sqrt(pooled_variance(summary.mcse_lp) + summary.exact_lp_se**2),
            "radial law": radial,
        }
    )


def largest_by_chance(count: int) -> float:
    """The Bonferroni limit for the largest of `count` absolute z-scores."""
    return float(-ndtri(FALSE_ALARMS / 2 / count))


def exactness_table(summary: xr.Dataset, by: str, heading: str) -> Table:
    """One row for each sampler and value of the axis `by`."""
    found = abs(errors(summary))
    limit = largest_by_chance(sum(int(z.count()) for z in found.values()))
    rows = ["sampler", by]
    worst = found.assign({"R-hat": summary.rhat}).max(set(found.dims) - set(rows))
    data: pd.DataFrame = worst.reset_coords(drop=True).to_dataframe(rows)
    data["passes"] = data[list(found)].max(axis=1) <= limit
    data = data.rename(index=NAMES).reset_index().rename(columns={by: heading})
    caption = (
        "The chains against the exact posterior: the largest error, in standard errors, of the"
        " recorded coordinates' means, of the mean log density and of the radial"
        f" probability-integral transform. A row passes below {limit:.2f}, which exact chains would"
        f" exceed in one table out of {1 / FALSE_ALARMS:,.0f}. A dash marks a check that has too"
        " few effective draws."
    )
    return Table(
        "exactness", caption, data, data.assign(**{"R-hat": data["R-hat"].map("{:.3f}".format)})
    )
