"""The mode of a log-concave density that may have kinks, edges and no gradient."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
from scipy.optimize import minimize

from chainsweep.errors import ChainError
from chainsweep.mcmc.protocols import Density
from chainsweep.settings import Floats

ROUNDS, PASSES = 8, 100  # of all the methods in turn, and over the coordinates in one round
SETTLED = 1e-7  # a round that gains less than this in log density is the last
SIMPLEX_UP_TO = 12  # dimensions


class _Search:
    """Remembers the best point, so that a method which goes astray loses nothing."""

    def __init__(self, density: Density) -> None:
        self.density, self.best, self.least = density, np.empty(0), math.inf
        self.base = 0.0  # taken off the potential, since SciPy's tolerances are relative

    def potential(self, x: Floats) -> float:
        potential = math.inf
        with suppress(ChainError):  # the search goes where no chain would
            potential = -self.density.log_density(x) - self.base
        if potential < self.least:
            self.best, self.least = x.copy(), potential
        return potential if potential < math.inf else math.inf

    def potential_and_grad(self, x: Floats) -> tuple[float, Floats]:
        potential, grad = self.potential(x), np.zeros(len(x))
        if potential < math.inf:
            self.density.gradient(x, grad)
        return potential, -grad

    def by_coordinates(self) -> None:
        """Compass search: a step that gains grows, and any other reverses. It needs no slope."""
        first = 0.01 * np.maximum(np.abs(self.best), 0.01)
        steps = first.copy()
        for _ in range(PASSES):
            for k in np.flatnonzero(np.abs(steps) > 1e-7 * first):
                x, before = self.best.copy(), self.least
                x[k] += steps[k]
                steps[k] *= 3.0 if self.potential(x) < before else -0.4


@np.errstate(all="ignore")
def find_mode(density: Density, has_gradient: bool, guesses: Iterable[Floats]) -> Floats | None:
    """None if no guess has a finite density."""
    search = _Search(density)
    if not any(search.potential(guess) < math.inf for guess in guesses):
        return None
    smooth: Callable[..., object] = search.potential_and_grad if has_gradient else search.potential
    for _ in range(ROUNDS):
        search.base, search.least = search.base + search.least, 0.0
        options = {"ftol": 1e-15, "gtol": 1e-10, "maxfun": 50_000}
        minimize(smooth, search.best, jac=has_gradient, method="L-BFGS-B", options=options)
        search.by_coordinates()
        if len(search.best) <= SIMPLEX_UP_TO:  # for kinks and walls that lie across the axes
            options = {"xatol": 1e-8, "fatol": 1e-10, "adaptive": True}
            minimize(search.potential, search.best, method="Nelder-Mead", options=options)
        if -search.least < SETTLED:
            break
    return search.best
