"""A sampler that makes a whole run in one call, and what it gives back."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chainsweep.mcmc.samplers.base import Sampler
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats


class Request(NamedTuple):
    start: Floats  # in the target's space
    h: float  # NaN if it has none
    burn_in: int
    draws: int
    key: Any  # which seeds all its randomness


class Spent(NamedTuple):
    densities: int
    gradients: int  # each of which is charged as a density too
    nans: int
    seconds: float


class Returned(NamedTuple):
    points: Floats  # (draw, walker, dimension)
    calls: NDArray[np.int64]  # what the draws up to each have cost
    burn_in: Spent
    sampling: Spent
    nan_moves: Floats  # as in `State`


class WholeSampler(Sampler):
    def sample(
        self, target: Target, request: Request, budget: int | None, beat: Callable[[], None]
    ) -> Returned:
        """Make a run, and call `beat` whenever it shows progress.

        Under a `budget`, the draws end with the one that brings their cost to so many calls.
        """
        raise NotImplementedError
