"""ESS, MCSE and R-hat, as Vehtari et al. (2021) define them."""

import numpy as np
from numpy.typing import ArrayLike

from chainsweep.errors import InputError
from chainsweep.settings import Floats

MIN_DRAWS = 8
COLUMN_STATISTICS = (
    "posterior_mean", "posterior_sd", "q05", "q50", "q95", "mcse", "ess_bulk", "ess_tail",
)  # fmt: skip


def _chains(draws: ArrayLike) -> Floats:
    chains = np.atleast_2d(np.asarray(draws, dtype=float))
    if chains.ndim != 2 or chains.shape[1] < MIN_DRAWS:
        raise InputError(f"expected (chain, draw) with {MIN_DRAWS} draws, got {chains.shape}")
    return chains if np.isfinite(chains).all() else np.full(chains.shape, np.nan)


def _halves(chains: np.ndarray) -> Floats:
    half = chains.shape[1] // 2
    return np.concatenate([chains[:, :half], chains[:, -half:]], dtype=float)


def _scores(values: Floats) -> Floats:
    from scipy.special import ndtri

    if np.isnan(values).any():
        return values
    _, group, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ndtri((counts.cumsum() - counts / 2 + 1 / 8) / (values.size + 1 / 4))[group]


def _autocovariance(rows: Floats) -> Floats:
    n = rows.shape[1]
    power = abs(np.fft.rfft(rows - rows.mean(1, keepdims=True), 2 * n)) ** 2
    return np.fft.irfft(power.mean(0))[:n] / n


def _ess(rows: Floats) -> float:
    if np.isnan(rows).any():
        return np.nan
    if not np.ptp(rows, axis=1).any():
        return 0.0
    n, covariance = rows.shape[1], _autocovariance(rows)
    rho = 1 - (covariance[0] * n / (n - 1) - covariance) / (
        covariance[0] + rows.mean(1).var(ddof=1)
    )
    rho[0] = 1
    pairs = rho[: (n - 1) // 2 * 2].reshape(-1, 2).sum(1)
    last = np.append(pairs[:-1] <= 0, True).argmax()
    extra = rho[2 * last] if pairs[last] >= 0 else max(rho[2 * last], 0)
    time = 2 * np.minimum.accumulate(pairs[:last]).sum() - 1 + extra
    return rows.size / max(time, 1 / np.log10(rows.size))


def ess_bulk(draws: ArrayLike) -> float:
    return _ess(_scores(_halves(_chains(draws))))


def ess_mean(draws: ArrayLike) -> float:
    return _ess(_halves(_chains(draws)))


def ess_tail(draws: ArrayLike) -> float:
    chains = _chains(draws)
    if np.isnan(chains).any():
        return np.nan
    return min(_ess(_halves(chains <= q)) for q in np.quantile(chains, [0.05, 0.95]))


def mcse_mean(draws: ArrayLike) -> float:
    ess = ess_mean(draws)
    return _chains(draws).std(ddof=1) / ess**0.5 if ess else np.inf


def split_rhat(means: Floats, variances: Floats, length: int) -> Floats:
    within = variances.mean(0)
    with np.errstate(all="ignore"):
        return np.where(
            within == 0, np.inf, np.sqrt(1 - 1 / length + means.var(0, ddof=1) / within)
        )


def rhat(draws: ArrayLike) -> float:
    halves = _halves(_chains(draws))
    scores = _scores(halves), _scores(abs(halves - np.median(halves)))
    return float(
        max(split_rhat(z.mean(1), (z - z[:, :1]).var(1, ddof=1), z.shape[1]) for z in scores)
    )


def autocorrelation(chain: ArrayLike, lags: int) -> Floats:
    covariance = _autocovariance(_chains(chain))[: lags + 1]
    return covariance / covariance[0] if covariance[0] else np.ones(lags + 1)


def column_statistics(column: Floats) -> Floats:
    moments = column.mean(), column.std(ddof=1), *np.quantile(column, [0.05, 0.5, 0.95])
    return np.array([*moments, mcse_mean(column), ess_bulk(column), ess_tail(column)])


def table_statistics(columns: Floats) -> Floats:
    return np.array([column_statistics(column) for column in columns]).reshape(-1, 8)
