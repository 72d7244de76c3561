"""The statistics of one quantity over several chains' draws together, from one sort of them.

A multi-chain ESS counts the gaps between chains as correlation, so chains that sit in different
places have only a few effective draws, however well each one mixes.
"""

import math
from functools import partial
from typing import Any, NamedTuple

from chainsweep.diagnostics import ranks
from chainsweep.diagnostics.ensembles import ensemble_ess
from chainsweep.diagnostics.estimates import (
    halves_of,
    mean_sd_mcse,
    quantiles_of,
    rhat_of_sorted,
    split_ess,
)
from chainsweep.diagnostics.run_lengths import RunLengths, sorted_run_lengths
from chainsweep.diagnostics.squares import ess_of_squares
from chainsweep.diagnostics.tails import heavier_tail
from chainsweep.settings import Floats


class Pooled(NamedTuple):
    """Each field has the name and the meaning of a variable in the summary."""

    pooled_posterior_mean: float = math.nan
    pooled_posterior_sd: float = math.nan
    pooled_mcse: float = math.nan
    pooled_q05: float = math.nan
    pooled_q50: float = math.nan
    pooled_q95: float = math.nan
    pooled_ess_bulk: float = math.nan
    pooled_ess_of_squares: float = math.nan
    pooled_rhat: float = math.inf
    pooled_tail_shape: float = math.nan
    heavy_tailed_mean: float = 0.0
    heavy_tailed_sd: float = 0.0


def ess_in_turns(chains: Floats, walkers: int) -> float:
    """The ESS of the mean. Each seed has a row, in which its walkers' draws are interleaved."""
    if walkers == 1 and len(chains) <= chains.shape[1]:  # else they are many short chains
        return split_ess(chains)
    by_walker = chains.reshape(len(chains), -1, walkers).swapaxes(1, 2)
    return ensemble_ess(by_walker.reshape(len(chains) * walkers, -1))


class Mixed(NamedTuple):
    """What judging one replicate takes."""

    mean: Any = math.nan
    sd: Any = math.nan
    q05: Any = math.nan
    q50: Any = math.nan
    q95: Any = math.nan
    ess: Any = math.nan  # the smaller of the bulk's and the tails'
    rhat: Any = math.inf


def mixed_statistics(chains: Floats, walkers: int) -> Mixed:
    """From rows as for `ess_in_turns`."""
    size = partial(ess_in_turns, walkers=walkers)
    mean, sd, _ = mean_sd_mcse(chains, lambda _: 1)
    if math.isnan(mean):
        return Mixed()
    whole, bulk, rhat = _by_ranks(chains, walkers)
    low, median, high = quantiles_of(whole, chains.size)
    # On few states, a tail may be all of the draws or none.
    tails = (
        size(at.astype(float))
        for at in (chains <= low, chains <= high)
        if at.any() and not at.all()
    )
    return Mixed(mean, sd, low, median, high, min([bulk, *tails]), rhat)


def _by_ranks(chains: Floats, walkers: int) -> tuple[RunLengths, float, float]:
    """The sorted draws, the bulk ESS and R-hat."""
    halves = halves_of(chains)
    encoded = sorted_run_lengths(halves)
    scores = ranks.normal_scores(encoded, halves.size)
    rhat = rhat_of_sorted(encoded, scores, halves)
    # The middle draw of an odd number counts in a quantile, and keeps the walkers in turn.
    whole = encoded if halves.size == chains.size else sorted_run_lengths(chains)
    drawn = halves.size
    if walkers > 1 and whole is not encoded:
        encoded, scores, drawn = whole, ranks.normal_scores(whole, chains.size), chains.size
    in_order = ranks.in_draw_order(scores, encoded.starts, drawn).reshape(len(chains), -1)
    return whole, ess_in_turns(in_order, walkers), rhat


def pooled_statistics(chains: Floats, walkers: int = 1, squares: bool = True) -> Pooled:
    """From rows as for `ess_in_turns`. For R-hat, an ensemble's walkers make one chain."""
    size = partial(ess_in_turns, walkers=walkers)
    mean, sd, mcse = mean_sd_mcse(chains, size)
    if math.isnan(mean):
        return Pooled()
    whole, bulk, rhat = _by_ranks(chains, walkers)
    low, median, high = quantiles_of(whole, chains.size)
    return Pooled(
        mean,
        sd,
        mcse,
        low,
        median,
        high,
        bulk,
        ess_of_squares(chains, size) if squares else math.nan,
        rhat,
        *heavier_tail(whole, chains.size, bulk),
    )
