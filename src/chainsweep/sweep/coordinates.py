"""What a cell's tables of moments say of all its coordinates, recorded or not."""

import math
from typing import Any, cast

import numpy as np

from chainsweep.diagnostics.moments import Measurement, Moments, difference_z, ratio_z, z_limit
from chainsweep.mcmc.smoothness import allowance_along
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats

SURE = 2.0  # the fewest standard errors subtracted from a slope, to give a lower bound
MOST_SUSPECTS, MOST_LINES = 32, 16  # coordinates examined for a kink or an edge, and lines for each
SLOWER = 4.0  # how much less ESS the widest coordinate must have, for its width to be blamed


def slowest_unrecorded(ess: Floats, indices: np.ndarray, run_ids: list[str]) -> dict[str, Any]:
    """`ess` has a row for each run.

    The smallest of many noisy values is too small, the more so in high dimension. So for a mean
    over seeds, each run is measured at the coordinate that the other runs find slowest.
    """
    unrecorded = np.delete(np.arange(ess.shape[1]), indices)
    if not len(unrecorded):
        return {}
    ess = ess[:, unrecorded]
    total = ess.sum(axis=0)
    held_out = [own[(total - own * (len(ess) > 1)).argmin()] for own in ess]
    return {"ess_unrecorded": dict(zip(run_ids, held_out, strict=True))}


@np.errstate(all="ignore")
def uneven_scales(ess: Floats, variances: Floats) -> dict[str, Any]:
    """How much wider one coordinate is than another, if that is why it mixes slowly."""
    widest, narrowest, total = variances.argmax(), variances.argmin(), ess.sum(axis=0)
    if not total[narrowest] > SLOWER * total[widest]:
        return {}
    ratio = np.sqrt(variances[widest] / variances[narrowest])
    return {"widest_over_narrowest": ratio, "widest_index": widest, "narrowest_index": narrowest}


def against_reference(found: Moments, exact: Moments) -> dict[str, Any]:
    mean, spread = difference_z(found.mean, exact.mean), ratio_z(found.variance, exact.variance)
    return _largest("reference_mean", mean) | _largest("reference_spread", spread)


@np.errstate(all="ignore")
def against_density(found: Moments, target: Target, states: Floats) -> dict[str, Any]:
    """Check the draws against the density. `states` has a few, if the target is a user's."""
    answers = _resolutions(found)
    if target.discrete:
        return answers
    if len(states) and not target.is_built_in:
        from chainsweep.sweep import terrain  # which loads the tracer, and is slow to import

        answers |= terrain.survey(cast(terrain.UserTarget, target), found, states)
    if found.slope:
        by_chance = max(SURE, math.sqrt(2 * math.log(2 * target.dimension)))  # among so many
        sure = np.nan_to_num(abs(found.slope.value) - by_chance * found.slope.error)
        answers |= {"funnel_slope": max(sure.max(), 0), "funnel_index": sure.argmax()}
    return answers | _score_identities(found, target, states)


def _resolutions(found: Moments) -> dict[str, Any]:
    """The errors, in standard deviations, at which a check of the worst coordinate would fail."""
    variance, limit = found.variance.value, z_limit(2 * len(found.mean.value))
    own = np.fmax(found.mean.error / np.sqrt(variance), found.variance.error / variance / 2)
    answers = {"moment_resolution": limit * np.fmax.reduce(own)}
    if found.score and found.score_covariance:  # as they are for a normal law
        score = np.fmax(found.score.error * np.sqrt(variance), found.score_covariance.error / 2)
        answers["score_resolution"] = limit * np.fmax.reduce(np.fmax(own, score))
    return answers


def _score_identities(found: Moments, target: Target, states: Floats) -> dict[str, Any]:
    if found.score is None or found.score_covariance is None:
        return {}
    zero = np.zeros(target.dimension)
    z = np.fmax(
        difference_z(found.score, Measurement(zero, zero)),
        ratio_z(found.score_covariance, Measurement(zero + 1, zero)),
    )
    limit, lines = z_limit(2 * len(z)), states[:: math.ceil(len(states) / MOST_LINES) or 1]
    suspects, applies = np.flatnonzero(z >= limit), True
    for axis in suspects[np.argsort(-z[suspects])][:MOST_SUSPECTS]:
        allowance = allowance_along(target, lines, axis, math.sqrt(found.variance.value[axis]))
        z[axis], applies = z[axis] / allowance, applies and allowance < math.inf
        if z[axis] >= limit:
            return {"score_z": z[axis], "score_index": axis}
    return _largest("score", z) if applies and len(suspects) <= MOST_SUSPECTS else {}


def _largest(name: str, z: Floats) -> dict[str, Any]:
    if np.isnan(z).all():
        return {}
    return {f"{name}_z": np.nanmax(z), f"{name}_index": np.nanargmax(z)}
