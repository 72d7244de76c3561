"""The inverse problem's posterior as a mixture of Gaussians over one number.

For a positive stable T, exp(-lambda1 v^beta) = E exp(-T v). Given T, the prior only adds the
precision 2T to every axis.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from chainsweep.compiler.simd.elementary import coarse, power
from chainsweep.settings import Floats

ANGLES, LEVELS = 4000, 600


@dataclass
class Posterior:
    precision: Floats  # of the Gaussian part, on the observed axes
    mean: Floats
    dimension: int
    lambda1: float
    lambda2: float
    beta: float
    delta: float

    def given(self, added: Any) -> tuple[Floats, Floats]:
        """The observed axes' means and variances, for an added precision."""
        variance = 1 / (self.precision + added)
        return self.precision * self.mean * variance, variance

    def added_precision(self, with_spread: bool) -> float:
        """Solve t = 2 beta lambda1 (|x|² + delta)^(beta-1), at the mode or at a typical point."""
        added, hidden = 0.0, self.dimension - len(self.mean)
        for _ in range(500):  # it rises to the only root
            means, variances = self.given(added)
            spread = variances.sum() + hidden / (self.lambda2 + added) if with_spread else 0.0
            size = (means * means).sum() + spread + self.delta
            previous, added = added, 2 * self.beta * self.lambda1 * power(size, self.beta - 1)
            if added <= previous:
                break
        return float(added)

    @cached_property
    def typical_precision(self) -> float:
        return self.added_precision(with_spread=True)

    @cached_property
    def mixture(self) -> tuple[Floats, Floats]:
        """A grid of added precisions, and their probabilities."""
        if self.lambda1 == 0:
            return np.zeros(1), np.ones(1)
        guess = round(math.log(self.typical_precision / 2))
        low, high = guess - 15.0, guess + 25.0
        for _ in range(3):  # close in on where the mass is
            levels = np.linspace(low, high, LEVELS)
            log_weights = self._log_density(levels)
            held = np.flatnonzero(log_weights > log_weights.max() - 45)
            low, high = levels[max(held[0] - 1, 0)], levels[min(held[-1] + 1, LEVELS - 1)]
        weights = np.exp(log_weights - log_weights.max())
        return coarse(2 * np.exp(levels)), weights / weights.sum()

    def _log_density(self, log_t: Floats) -> Floats:
        """Kanter's integral for the stable law of log T, times the evidence given T."""
        beta, t = self.beta, np.exp(log_t)
        angle = (np.arange(ANGLES) + 0.5) * math.pi / ANGLES
        shape = (beta * np.log(np.sin(beta * angle)) - np.log(np.sin(angle))) / (1 - beta)
        shape += np.log(np.sin((1 - beta) * angle))
        exponent = shape + (math.log(self.lambda1) - beta * log_t[:, None]) / (1 - beta)
        terms = exponent - np.exp(np.minimum(exponent, 700))
        peak = terms.max(axis=1)
        stable = peak + np.log(np.exp(np.maximum(terms - peak[:, None], -700)).sum(axis=1))

        means, variances = self.given(2 * t[:, None])
        observed = (np.log(variances) - 2 * t[:, None] * means * self.mean).sum(axis=1)
        hidden = (self.dimension - len(self.mean)) * np.log(self.lambda2 + 2 * t)
        return stable - self.delta * t + (observed - hidden) / 2
