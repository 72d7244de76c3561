"""The lengths of a fit that names none: it starts short, and doubles its draws until it has enough.

A cheap model always gets all the draws. Costs are counts of operations and never times, so the
lengths are the same on every machine.
"""

import math

from chainsweep.compiler.graph.cost import PYTHON_WORK
from chainsweep.mcmc.chain.options import usual_functions
from chainsweep.mcmc.chain.run import Setup
from chainsweep.mcmc.targets.base import Target

FULL_LENGTH = 10_000  # of burn-in, and of the draws
MOST_HALVINGS = 3  # which leaves about Stan's lengths
# In operations, of which a core does roughly 10¹⁰ a second:
CHEAP_LEAPFROG = 10_000  # so cheap that the full length takes seconds, however long the paths
CHEAP_DRAWS = 1.5e10  # all those of one chain
CHEAP_ENTRIES = 2.5e6  # of optional functions in one chain, which take 20 MB


def _leapfrog_work(target: Target) -> float:
    in_python = bool(target.obstacle_to_compiling())
    return 2 * (target.work + PYTHON_WORK * in_python) + 16 * target.dimension


def _storing(target: Target, draws: int) -> float:
    """The share of what is cheap to store. It ignores `record`, which must change no draw."""
    return draws * sum(usual_functions(target).values()) / CHEAP_ENTRIES


def halvings(target: Target) -> int:
    """How often both lengths are halved at first, when the length of a path is not yet known."""
    excess = math.log2(max(_leapfrog_work(target) / CHEAP_LEAPFROG, _storing(target, FULL_LENGTH)))
    return min(max(math.ceil(excess), 0), MOST_HALVINGS)


def cheap_doublings(setup: Setup, gradients_per_draw: float) -> int:
    """How often the draws can be doubled and still be cheap, up to the full length."""
    work = setup.draws * max(gradients_per_draw, 1) * _leapfrog_work(setup.target)
    share = max(work / CHEAP_DRAWS, _storing(setup.target, setup.draws))
    return max(math.floor(-math.log2(max(share, setup.draws / FULL_LENGTH))), 0)
