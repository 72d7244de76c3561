"""Tables, truths and columns of every type, against the same function in plain Python."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special, stats
from tracing import trace

from chainsweep.compiler.recording import TraceError

rng = np.random.default_rng(0)
ROWS = 14
POINT, DIRECTION = rng.uniform(0.3, 1.2, (2, 3))
full = pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=["y", "a", "b"])
gappy = full.mask(rng.random(full.shape) < 0.2)
shuffled = full.a.sample(10, random_state=0)
nullable = gappy.astype("Float64")
grid = xr.DataArray(gappy.to_numpy(), dims=["row", "column"], coords={"row": range(ROWS)})
along_rows = xr.DataArray(shuffled.to_numpy(), coords={"row": shuffled.index})

y, blanks = full.y.to_numpy(), gappy.y.to_numpy()
site = np.resize(["bog", "fen", "heath"], ROWS)
site_or_blank = np.array([np.nan, *site[1:].tolist()], object)
ids = 2**60 + np.arange(ROWS) % 3
short, small = y.astype(np.float32), np.arange(ROWS, dtype=np.uint8)
days = np.datetime64("2020-01-01") + np.arange(ROWS)


def misfit(x, table=gappy):
    return table.y - x[0] * table["a"]


def new_column(x):
    table = gappy.copy()
    table["mean"] = x[0] * shuffled
    table["mean"] += x[1]
    return ((table.y - table["mean"]) ** 2).mean()


def updated(x):
    alias = mean = full.a * 2
    mean += x[0] * shuffled
    return alias.sum()


def product_in_place(x):
    matrix = np.outer(x, y[:3])
    row = matrix[1]
    matrix @= np.diag(x) + 1
    matrix[1:] += matrix[:-1]
    matrix *= matrix.T
    return row


def narrowing_mask(x):
    kept, seen = np.ones(ROWS, bool), np.zeros(3, bool)
    kept &= y < x[0]
    seen[1] = x[1]
    return [np.sum(y * x[2], where=kept), (seen + (x > 0.7)) * x]


def short_floats(x):
    mean = np.zeros_like(short)
    mean[y > 0] = x[0] * short[y > 0]
    return mean


def truths(x):
    a, b, above, below = y > x[0], y > -x[1], float(x[0]) > 0, x.tolist()[1] < 9
    numpys = [a + b, a * b, ~a, a ^ b, a.astype(int) + b, (a + b).sum(), abs(a) + b, 1 - a]
    numbers = [(x[0] > 0) + (x[1] > 0), above + below, -above, sum([above, below]), a.sum() // 2]
    return [
        each * x[2] for each in (*numpys, *numbers, 2 ** b.sum(), b.mean(), any(b) + all(x > 0))
    ]


MODELS = {
    "sums": lambda x: [np.sum(misfit(x) ** 2), misfit(x).sum(), (misfit(x, full) ** 2).sum()],
    "means": lambda x: [misfit(x).mean(), np.mean(abs(misfit(x))), misfit(x).count() * x[1]],
    "spreads": lambda x: [misfit(x).std(), np.std(misfit(x)), misfit(x, full).var(ddof=2)],
    "extremes": lambda x: [misfit(x).max(), np.min(misfit(x)), misfit(x).prod()],
    "blanks that a parameter makes": lambda x: np.log(misfit(x, full)).sum(),
    "a blank coefficient": lambda x: (np.log(-x[0]) * full.y).sum() + x[1],
    "ufuncs": lambda x: (np.log(2) * gappy.y * special.expit(x[0] * gappy.a)).sum(),
    "arrays": lambda x: [(y * gappy.a * x[0]).sum(), (x[0] * y - gappy.y).sum()],
    "alignment": lambda x: [
        (full.y - x[0] * shuffled).sum(),
        np.hypot(x[0] * shuffled, full.y).sum(),
    ],
    "lags": lambda x: [(misfit(x)[1:] * misfit(x)[:-1]).sum(), misfit(x).diff().abs().sum()],
    "moves": lambda x: [misfit(x, full).iloc[2:5], (x[0] * shuffled).loc[shuffled.index[1]]],
    "masks": lambda x: [misfit(x)[gappy.b > 0].sum(), (misfit(x) > 0).mean() * x[1]],
    "entrywise": lambda x: [misfit(x).fillna(x[1]), np.clip(misfit(x), 0, x[1]).sum()],
    "cumsum": lambda x: misfit(x).cumsum().sum(),
    "frames": lambda x: [
        (gappy * x).sum(axis=1),
        (gappy * x).std(),
        np.sum(gappy * x),
        (gappy * x).a.sum(),
    ],
    "products": lambda x: [(gappy @ x).sum(), full.T.dot(misfit(x, full)[::-1]), x @ full.T],
    "no labels": lambda x: [stats.norm.logpdf(misfit(x, full)), np.nansum(misfit(x).values)],
    "made": lambda x: [pd.Series(x[0] * blanks).std(), gappy.y.apply(lambda v: v * x[1]).sum()],
    "mapped": lambda x: pd.Series(site).map({"bog": x[0], "fen": x[1]}).sub(gappy.y).pow(2).sum(),
    "nullable": lambda x: np.sum(misfit(x, nullable) ** 2),
    "xarray": lambda x: [(grid * x[0] - along_rows).sum("row"), np.std(grid * x).item()],
    "text": lambda x: [
        x[np.unique(site, return_inverse=True)[1]],
        (site == "bog") * x[0] + np.where(site_or_blank == "fen", x[1], 0),
        [dict(zip(sorted(set(site)), x, strict=True))[name] for name in site],
        (site[:, None] == np.unique(site)).astype(float).dot(x),
        x[pd.factorize(site_or_blank)[0]] * np.isin(site, ["bog"]) * np.char.startswith(site, "b"),
    ],
    "long ids": lambda x: [x[np.unique(ids, return_inverse=True)[1]], x[0] * (ids == ids[1])],
    "blanks": lambda x: [x[0] * blanks[~np.isnan(blanks)], np.nanmean(blanks * x[1])],
    "other types": lambda x: [x[0] * short * small, x[1] * (days - days[0]).astype(float)],
    **{
        f.__name__: f
        for f in (new_column, updated, product_in_place, narrowing_mask, truths, short_floats)
    },
}


def total(result):
    """A sum in which each entry has its own weight."""
    if isinstance(result, list):
        return sum((at + 1) * total(part) for at, part in enumerate(result))
    entries = np.ravel(result)
    return np.sum(np.cos(np.arange(len(entries))) * entries)


@pytest.mark.parametrize("name", MODELS)
@np.errstate(all="ignore")
def test_a_model_means_what_it_does_in_python(name):
    def function(x):
        return total(MODELS[name](x))

    step, tolerance = (1e-2, 1e-4) if name == "short_floats" else (1e-6, 1e-6)
    value = trace(function, 3).value_and_grad(POINT, gradient := np.empty(3))
    assert value == pytest.approx(function(POINT.copy()), rel=tolerance**1.5)
    rise = function(POINT + step * DIRECTION) - function(POINT - step * DIRECTION)
    assert gradient @ DIRECTION == pytest.approx(rise / (2 * step), rel=tolerance)


def test_a_sum_of_squares_over_complete_columns_costs_the_same_for_any_length():
    long = pd.DataFrame(rng.normal(size=(5000, 2)), columns=["y", "a"])
    function = trace(lambda x: np.sum((misfit(x, long) / np.exp(x[1])) ** 2), 2)
    assert len(function.workspace) < len(long)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: misfit(x).median(), "Series.median"),
        (lambda x: misfit(x).dropna().sum(), "Series.dropna"),
        (lambda x: misfit(x).sum(min_count=20), "min_count"),
        (lambda x: misfit(x).shift(fill_value=3).sum(), "Series.shift"),
        (lambda x: misfit(x)[misfit(x) > 0].sum(), "Series.__getitem__"),
        (lambda x: np.sum(np.ma.masked_invalid(blanks) * x[0]), "MaskedArray"),
        (lambda x: np.sum(x[0] - np.ma.masked_invalid(blanks)), "MaskedArray"),
        (lambda x: np.ma.masked_invalid(blanks * x[0]).sum(), "masked_invalid"),
        (lambda x: np.sum(np.eye(3).view(np.matrix) * x[:, None]), "not covered"),
    ],
)
def test_what_would_lose_its_meaning_is_refused_with_its_line(function, cause):
    with pytest.raises(TraceError, match=f"test_tables.py, line .*{cause}"):
        trace(function, 3)
