"""What a density does inside the loop, and what a target may offer beyond it.

A *kernel* is a NamedTuple of arrays and numbers whose methods compiled code can call. A density
is one. Its points are in the chain's space, and `transform.py` maps those to the user's.
"""

import math
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

from chainsweep.settings import Floats


class Density(Protocol):
    def log_density(self, x: Floats) -> float:
        """Up to a constant; -inf outside the support."""

    def value_and_grad(self, x: Floats, out: Floats) -> float:
        """Return the log density, and put its gradient in `out` if x is in the support."""

    def gradient(self, x: Floats, out: Floats) -> None:
        """The gradient alone, for the inner points of a leapfrog path."""


class Rays(Protocol):
    """A density along the rays from its centre. U is minus the log density."""

    def ray(self, x: Floats) -> Any:
        """Whatever makes `potential_on_ray` cheap on the ray through x."""

    def potential_on_ray(self, ray: Any, x: Floats, r: float) -> float:
        """U(centre + r (x - centre)), up to a constant."""


class OwnFunctions(Protocol):
    def monitor(self, x: Floats, out: Floats) -> None:
        """The values of the functions that the target offers for recording.

        If some are random, `out[0]` comes holding a seed.
        """

    def passes(self, x: Floats) -> bool:
        """The user's own test of convergence."""


class GaussianPart(NamedTuple):
    """Q and the centre of its Gaussian, in the eigenbasis of Q."""

    precision: Floats
    mean: Floats


class Minorant(NamedTuple):
    """U(x) is at least sum(quadratic x²)/2 + linear |x|₁ + constant."""

    quadratic: Floats | float
    linear: float
    constant: float = 0.0


class KnownMoments(NamedTuple):
    """The first three are of each coordinate, or one number for all. NaN is unknown."""

    mean: Floats | float = math.nan
    sd: Floats | float = math.nan
    fourth: Floats | float = math.nan  # E(x - mean)⁴; +inf where there is none
    lp: float = math.nan  # the mean log density


class Feature(StrEnum):
    """What a target may offer, and others may need of it. The text completes "mala needs ..."."""

    GRADIENT = "a gradient"
    EXACT_DRAWS = "exact draws"
    MODE = "a known mode"
    RADIAL_LAW = "a radial law"  # its density has `Rays`, along each of which it has one peak
    LOG_CONCAVE = "a log-concave target"  # it has `Rays` too, and the radial criterion applies
    CRITERION = "a criterion(x) in the target's file"  # its density has `passes`
    LASSO = "a Lasso target"
    GAUSSIAN_PART = "a Gaussian part Q"  # U = x'Qx/2 + Gamma + Psi, as in Durmus and Moulines
    KNOWN_GAMMA = "a known typical precision of Gamma"  # it has `shift` and `c_gamma`
    LINEAR_GAMMA = "a linear Gamma"  # so all of U beyond its Gaussian part is Psi
