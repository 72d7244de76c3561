"""One test of whether a study's ranks are uniform, shared out among its quantities and cells."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chainsweep.diagnostics import calibration
from chainsweep.settings import Floats
from chainsweep.summary.study.cells import StudyCell

LIKELIHOOD = "the log likelihood"
MOST_NAMED = 6


class Verdict(NamedTuple):
    calibrated: float = math.nan
    calibration_p: float = math.nan
    critical_gamma: float = math.nan
    calibration_reason: str = ""


def quantities(cell: StudyCell, among: np.ndarray) -> dict[str, Floats]:
    """The ranks of those that have one in every fit, since a choice among fits could bias them."""
    ranks = dict(zip(cell.names, cell.fits["calibration_rank"].T, strict=True))
    ranks[LIKELIHOOD] = cell.fits["log_likelihood_rank"]
    return {name: at[among] for name, at in ranks.items() if not np.isnan(at[cell.done]).any()}


def _obstacle(cell: StudyCell, among: np.ndarray) -> str:
    """Ranks are uniform only if the true values are drawn from the model's prior."""
    if fixed := cell.facts["study"]["fixed"]:
        return f"`true_values` fixes {', '.join(fixed)}, where ranks need draws from the prior"
    if among.sum() < 2:
        return "it takes two fits or more"
    truths, indices = cell.fits["true_value"][cell.done], cell.facts["coordinate_index"]
    for name, index, values in zip(cell.names, indices, truths.T, strict=True):
        if math.isfinite(float(index)) and np.ptp(values) == 0 and not cell.facts["discrete"]:
            return f"the true {name} is always {values[0]:g}, where ranks need draws from the prior"
    return "" if quantities(cell, among) else "no quantity has a true value"


def verdicts(cells: Sequence[StudyCell], chosen: Sequence[np.ndarray]) -> list[Verdict]:
    """From the fits of each cell that are `chosen`. Bonferroni's rule allows any dependence."""
    pairs = list(zip(cells, chosen, strict=True))
    obstacles = [_obstacle(*pair) for pair in pairs]
    tests = sum(
        len(quantities(*pair)) for pair, why in zip(pairs, obstacles, strict=True) if not why
    )
    return [
        Verdict(calibration_reason=why) if why else _verdict(quantities(*pair), tests)
        for pair, why in zip(pairs, obstacles, strict=True)
    ]


def _verdict(ranks: dict[str, Floats], tests: int) -> Verdict:
    gammas = {name: calibration.gamma(at) for name, at in ranks.items()}
    count = len(next(iter(ranks.values())))
    critical = calibration.critical_gamma(calibration.FALSE_ALARMS / tests, count)
    off = sorted((name for name in gammas if gammas[name] <= critical), key=gammas.__getitem__)
    faults = [f"{name} is {calibration.fault_of(ranks[name])}" for name in off[:MOST_NAMED]]
    faults += [f"and {len(off) - MOST_NAMED:,} more are off"] * (len(off) > MOST_NAMED)
    p = min(tests * calibration.p_value(min(gammas.values()), count), 1.0)
    return Verdict(float(not off), p, critical, "; ".join(faults))
