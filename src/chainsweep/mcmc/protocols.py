"""What a density does inside the loop, and what a target may offer beyond it.

A *kernel* is a NamedTuple of arrays and numbers whose methods compiled code can call. A density
is one. Its points are in the chain's space, and `transform.py` maps those to the user's.
"""

from typing import Any, ClassVar, NamedTuple, Protocol

from chainsweep.compiler.simd.random import Random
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
        """The values of the functions that the target offers for recording."""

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


class Feature(Protocol):
    """Something that a target lists in its `features`, and that others may need of it."""

    needed_as: ClassVar[str]  # completes "mala needs ..."


class Differentiable(Feature, Protocol):
    needed_as: ClassVar[str] = "a gradient"


class LogConcave(Feature, Protocol):
    """Its density has `Rays`, and the radial criterion applies."""

    needed_as: ClassVar[str] = "a log-concave target"


class RadialLaw(Feature, Protocol):
    """Its density has `Rays`, along each of which it has one peak."""

    needed_as: ClassVar[str] = "a radial law"


class OwnCriterion(Feature, Protocol):
    """Its density has `passes`."""

    needed_as: ClassVar[str] = "a criterion(x) in the target's file"


class KnownMode(Feature, Protocol):
    needed_as: ClassVar[str] = "a known mode"

    def mode(self) -> Floats: ...


class ExactDraws(Feature, Protocol):
    needed_as: ClassVar[str] = "exact draws"

    def draw(self, rng: Random, count: int) -> Floats:
        """Independent draws, one a row."""

    @property
    def drawing_work(self) -> float:
        """About how many random numbers one takes."""


class ExactMoments(Feature, Protocol):
    needed_as: ClassVar[str] = "exact moments"

    def exact_moments(self) -> tuple[Floats, Floats]:
        """Each coordinate's mean and standard deviation; NaN where unknown."""


class ExactFourthMoments(Feature, Protocol):
    needed_as: ClassVar[str] = "exact fourth moments"

    def exact_fourth_moments(self) -> Floats:
        """Each coordinate's E(x - mean)⁴; +inf where there is none, and NaN where unknown."""


class ExactMeanLp(Feature, Protocol):
    needed_as: ClassVar[str] = "an exact mean log density"

    def exact_mean_lp(self) -> float: ...


class WithGaussianPart(Feature, Protocol):
    """U = x'Qx/2 + Gamma + Psi, in the terms of Durmus and Moulines."""

    needed_as: ClassVar[str] = "a Gaussian part Q"

    def gaussian_part(self) -> GaussianPart: ...

    @property
    def precision_is_diagonal(self) -> bool: ...


class KnownGamma(Feature, Protocol):
    needed_as: ClassVar[str] = "a known typical precision of Gamma"

    def shift(self) -> float:
        """The precision that Gamma typically adds to Q."""

    @property
    def c_gamma(self) -> float:
        """The Lipschitz constant of Q⁻¹ grad Gamma."""


class LinearGamma(Feature, Protocol):
    """All of U beyond its Gaussian part is Psi, whose gradient EI-MALA never uses."""

    needed_as: ClassVar[str] = "a linear Gamma"


class Minorised(Feature, Protocol):
    needed_as: ClassVar[str] = "a known bound on the density"

    def minorant(self) -> Minorant: ...


class LassoForm(Feature, Protocol):
    """Its density is a `LassoDensity`."""

    needed_as: ClassVar[str] = "a Lasso target"

    @property
    def penalty(self) -> float: ...

    @property
    def lipschitz(self) -> float:
        """The largest eigenvalue of the misfit's Hessian."""
