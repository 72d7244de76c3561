"""A cell's means over all its seeds, held against exact values and against other cells."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

Z_LIMIT = 4.0
FEWEST_RADIAL_DRAWS = 100
LEAST_DISCORD = 4.0  # an MCSE may itself be somewhat off, which very many seeds would detect


class Pooled(NamedTuple):
    """A mean over seeds, with two opinions of its variance."""

    mean: xr.DataArray
    within: xr.DataArray  # from the runs' own MCSE
    between: xr.DataArray  # from their scatter; NaN with one seed
    count: xr.DataArray  # type: ignore[assignment]

    @property
    def error(self) -> xr.DataArray:
        return self.within.where(~(self.between > self.within), self.between) ** 0.5

    @property
    def discordant(self) -> xr.DataArray:
        """One stray seed widens `error` just enough to hide itself, so scatter is tested too."""
        spread = 2 / (9 * (self.count - 1))
        limit = (1 - spread + Z_LIMIT * spread**0.5) ** 3  # Wilson and Hilferty's chi-square
        return self.between > self.within * limit.clip(min=LEAST_DISCORD)


def pool(means: xr.DataArray, errors: xr.DataArray) -> Pooled:
    count = means.count("seed")
    within, between = (errors**2).mean("seed"), means.var("seed", ddof=1)
    return Pooled(means.mean("seed"), within / count, between / count, count)


def pooled_lp(summary: xr.Dataset) -> Pooled:
    return pool(summary["mean_lp"], summary["mcse_lp"])


def pooled_radial(summary: xr.Dataset) -> Pooled:
    return pool(summary["radial_mean"], (12 * summary["radial_ess"]) ** -0.5)


def pooled_means(summary: xr.Dataset) -> Pooled:
    return pool(summary["posterior_mean"], summary["mcse"])


def z_limit(comparisons: Any) -> Any:
    """A limit that the largest of so many |z| passes no more often than a single one passes 4."""
    return (Z_LIMIT**2 + 2 * np.log(np.maximum(comparisons, 1))) ** 0.5


def accuracy(summary: xr.Dataset) -> dict[str, xr.DataArray]:
    lp, radial, means = pooled_lp(summary), pooled_radial(summary), pooled_means(summary)
    determined = 12 * radial.within * FEWEST_RADIAL_DRAWS <= 1
    lp_error = (lp.error**2 + summary["exact_lp_se"] ** 2) ** 0.5
    miss = means.mean - summary["exact_mean"]
    sd = (summary["posterior_sd"] ** 2).mean("seed") ** 0.5
    return {
        "pooled_radial_z": ((radial.mean - 0.5) / radial.error).where(determined),
        "lp_z": (lp.mean - summary["exact_lp"]) / lp_error,
        "mean_z": miss / means.error,
        "standardised_error": miss / summary["exact_sd"].fillna(sd),
    }


def disputes(summary: xr.Dataset, witnesses: xr.DataArray) -> xr.Dataset:
    """The worst disagreement of each witness with another on the same problem, if it has one.

    Gives its size `z`, the `quantity` (NaN z where there is none), and the `rival`'s sampler and h.
    """
    table = _estimates(summary, witnesses)
    same = [table["problem"], table["quantity"].factorize()[0], table["is_lp"]]
    counts = table.groupby("problem")["cell"].agg(["size", "nunique"]).loc[table["problem"]]
    limit = z_limit(counts["size"] * (counts["nunique"] - 1) / 2).to_numpy()

    found = []
    for side in 1, -1:  # against the cell most surely above, then below: all pairs would be slow
        bound = side * table["mean"] - Z_LIMIT * table["error"]
        rival = table.loc[bound.groupby(same).transform("idxmax")].set_index(table.index)
        z = (table["mean"] - rival["mean"]).abs() / np.hypot(table["error"], rival["error"])
        for one, other in (table, rival), (rival, table):
            found.append(one.assign(z=z, rival=other["label"], rival_h=other["h"])[z > limit])
    worst = pd.concat(found).sort_values("z").drop_duplicates("cell", keep="last")
    cells = worst.set_index("cell").reindex(range(witnesses.size))
    return xr.Dataset(
        {
            name: (witnesses.dims, cells[name].to_numpy().reshape(witnesses.shape))
            for name in ("z", "quantity", "rival", "rival_h")
        }
    )


def _estimates(summary: xr.Dataset, witnesses: xr.DataArray) -> pd.DataFrame:
    """A row for each mean of each witness. Samplers may record different coordinates."""
    problems = witnesses.isel(sampler=0, h=0)
    places = {
        "cell": witnesses.copy(data=np.arange(witnesses.size).reshape(witnesses.shape)),
        "problem": problems.copy(data=np.arange(problems.size).reshape(problems.shape)),
        "label": summary["sampler_value"],
        "h": summary["h_value"].where(summary["runs_once"] == 0),
    }
    parts = []
    for pooled, names in (
        (pooled_lp(summary), xr.DataArray("lp")),
        (pooled_means(summary), summary["coordinate_name"]),
    ):
        usable = witnesses & (pooled.error < np.inf)
        fields = places | {"quantity": names, "mean": pooled.mean, "error": pooled.error}
        rows = {
            name: field.variable.set_dims(usable.sizes).values[usable.values]
            for name, field in fields.items()
        }
        parts.append(pd.DataFrame(rows).assign(is_lp=names.ndim == 0))
    return pd.concat(parts, ignore_index=True)
