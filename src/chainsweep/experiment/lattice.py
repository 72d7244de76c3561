"""The step sizes that `h: search` may try: the powers of √2. A *rung* is the exponent."""

import math

from chainsweep.errors import InputError
from chainsweep.mcmc.chain.couplings import check_coupling
from chainsweep.mcmc.chain.run import Setup
from chainsweep.mcmc.samplers.base import StepSize

RUNGS = range(-200, 201)


def step_at(rung: int) -> float:
    return math.ldexp(math.sqrt(2) if rung % 2 else 1.0, rung // 2)


def rung_of(h: float) -> int:
    return round(2 * math.log2(h))


def check_step(setup: Setup, step: StepSize) -> None:
    """Refuse, by name, a setup that cannot run with this step size."""
    setup.check(step)
    if setup.coupling:
        check_coupling(setup, step)


def allows(setup: Setup, rung: int) -> bool:
    try:
        check_step(setup, step_at(rung))
    except InputError:
        return False
    return rung in RUNGS


def first_guess(setup: Setup) -> int:
    """The highest allowed rung up to h = 1/d, which suits a random walk on a standard normal."""
    usual = rung_of(1 / setup.target.dimension)
    return next((rung for rung in range(usual, RUNGS[0], -1) if allows(setup, rung)), usual)
