"""A finished run's table of moments, a column for each coordinate."""

from contextlib import suppress

import numpy as np

from chainsweep.diagnostics.ensembles import ensemble_mean_and_error as mean_and_error
from chainsweep.errors import ChainError
from chainsweep.mcmc.pointwise import gradients, log_densities
from chainsweep.mcmc.protocols import Feature
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats

SAMPLE_ENTRIES, FEWEST_STATES, MOST_ENTRIES = 2**19, 256, 2**27
WITNESSES = 4  # evenly spaced states, at which a user's code can be examined later
STEEPEST, NARROWING = 16, 0.3  # how many coordinates `_slopes` examines, and its threshold


def sample_size(dimension: int) -> int:
    """The most whole states that a run keeps in memory: fewer in high dimension."""
    return max(SAMPLE_ENTRIES // dimension, min(FEWEST_STATES, MOST_ENTRIES // dimension))


@np.errstate(all="ignore")
def moment_table(
    target: Target, sample: Floats, mean: Floats, error: Floats, variance: Floats
) -> dict[str, Floats]:
    """The rows are those of `diagnostics.moments`.

    `sample` holds evenly spaced states, as (step, dimension) or (step, walker, dimension). The
    other three describe the whole run: each coordinate's mean, that mean's standard error, and
    its variance.
    """
    ess = np.nan_to_num(variance / (error * error), posinf=0.0)  # 0 where nothing moved
    states = sample.reshape(-1, len(mean))
    centred = states.reshape(len(sample), -1, len(mean)) - mean
    rows = [ess, mean, error, *mean_and_error(centred * centred)]
    if target.offers(Feature.GRADIENT) and not target.discrete:
        with suppress(ChainError):  # a sampler that never asks for the gradient is not at fault
            score = gradients(target, states).reshape(centred.shape)
            slopes = (
                _slopes(centred, log_densities(target, states), score) if target.from_user else ()
            )
            rows += [*mean_and_error(score), *mean_and_error(np.multiply(-centred, score, score))]
            rows += slopes
    examples = states[np.linspace(0, len(states) - 1, WITNESSES).astype(int)]
    kept = {"probes/state": examples} if target.from_user else {}
    return {"probes/moments": np.array(rows), **kept}


def _slopes(centred: Floats, lp: Floats, score: Floats) -> tuple[Floats, Floats]:
    """How much the log density rises for each standard deviation of each coordinate.

    That is steep for a scale that shrinks other coordinates, as in a funnel. It is also steep for
    one that shrinks very many by a little, which is harmless. So a steep slope is given as 0 unless
    some coordinate's log scale changes by NARROWING for each standard deviation.
    """
    z = centred / np.sqrt((centred * centred).mean(axis=(0, 1)))
    lp = (lp - lp.mean()).reshape(*z.shape[:2], 1)
    slopes = (z * lp).mean(axis=(0, 1))
    errors = mean_and_error(z * (lp - slopes * z))[1]
    steepest = np.argsort(-abs(slopes))[:STEEPEST]
    shrinking = np.tensordot(np.log(abs(score)), z[..., steepest], ((0, 1), (0, 1))) / lp.size
    slopes[steepest] *= np.fmax.reduce(abs(shrinking)) > NARROWING
    return slopes, errors
