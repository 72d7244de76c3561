"""U(x) = |Ax - y|²/2 + lambda2 |x|²/2 + lambda1 (|x|² + delta)^beta.

Its Gaussian part Q = A'A + lambda2 I is diagonal in the right singular basis of A, and the
prior depends on |x| alone, so there a step costs O(d). The observed axes come first.
"""

import math
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.elementary import circle, cos, power
from chainsweep.compiler.simd.loops import summed
from chainsweep.compiler.simd.random import Random, variates
from chainsweep.compiler.simd.rotation import Rotation, rotated, singular_basis
from chainsweep.compiler.simd.vectors import aligned, multiply, squared_norm
from chainsweep.compiler.simd.ziggurat import NORMAL, UNIFORM
from chainsweep.mcmc.protocols import Density, Feature, GaussianPart, KnownMoments, Minorant
from chainsweep.mcmc.targets.base import LOG_CONCAVITY, Target, check_system
from chainsweep.mcmc.targets.linear import LinearData
from chainsweep.mcmc.targets.stable_mixture import Posterior
from chainsweep.mcmc.transform import Transform, rotated_density
from chainsweep.models.simulator import Simulator, Values
from chainsweep.settings import Array, Floats, NonNegative, Number, Positive

PRESET_OBSERVATIONS = 10


@partial(summed, outputs=2)
def _squares(w: Any, precision: Any, mean: Any) -> Any:
    return precision * (w - mean) * (w - mean), w * w


@partial(summed, outputs=3)
def _ray(w: Any, precision: Any, mode: Any) -> Any:
    return precision * (w - mode) * (w - mode), (w - mode) * mode, (w - mode) * (w - mode)


@kernel
class InverseDensity(NamedTuple):
    precision: Floats  # these three cover the observed axes; beyond them Q is lambda2
    mean: Floats
    mode: Floats
    pull_at_mode: float  # the prior's gradient at the mode is this times the mode
    offset: float
    lambda1: float
    lambda2: float
    beta: float
    delta: float

    def log_density(self, x: Floats) -> float:
        rank = len(self.mean)
        quadratic, observed = _squares(x[:rank], self.precision, self.mean)
        hidden = squared_norm(x[rank:])
        prior = self.lambda1 * power(observed + hidden + self.delta, self.beta)
        return -(0.5 * (quadratic + self.lambda2 * hidden) + prior + self.offset)

    def value_and_grad(self, x: Floats, out: Floats) -> float:
        self.gradient(x, out)
        return self.log_density(x)

    def gradient(self, x: Floats, out: Floats) -> None:
        pull = 2 * self.beta * self.lambda1 * power(squared_norm(x) + self.delta, self.beta - 1)
        multiply(out, -(pull + self.lambda2), x)
        for k in range(len(self.mean)):
            out[k] = self.precision[k] * (self.mean[k] - x[k]) - pull * x[k]

    def ray(self, x: Floats) -> tuple[float, float, float, float]:
        rank = len(self.mean)
        curvature, overlap, observed = _ray(x[:rank], self.precision, self.mode)
        hidden = squared_norm(x[rank:])
        base = squared_norm(self.mode) + self.delta
        return curvature + self.lambda2 * hidden, overlap, observed + hidden, base

    def potential_on_ray(
        self, ray: tuple[float, float, float, float], x: Floats, r: float
    ) -> float:
        curvature, overlap, length, base = ray
        prior = self.lambda1 * power(base + r * (2 * overlap + r * length), self.beta)
        return r * (0.5 * r * curvature - self.pull_at_mode * overlap) + prior


class InverseProblem(Target):
    """A linear inverse problem with an exponential-power prior: your data, or a preset."""

    name = "inverse_problem"
    features = Target.features | LOG_CONCAVITY | {Feature.GAUSSIAN_PART, Feature.KNOWN_GAMMA}
    cheaper_in_eigenbasis = True
    precision_is_diagonal: ClassVar[bool] = False
    vector_keys = frozenset({"A", "y"})

    A: Array | None = Field(None, description="The forward map: a list of rows, or a file.")
    y: Array | None = Field(None, description="The data: a list or a file.")
    lambda1: NonNegative = Field(1.0, description="The weight of the exponential-power term.")
    lambda2: Positive = Field(1.0, description="The precision of the prior's Gaussian term.")
    beta: Number = Field(0.75, ge=0.5, lt=1, description="The power of |x|² + delta.")
    delta: Positive = Field(1.0, description="Smooths the prior at 0.")
    names: tuple[str, ...] | None = Field(None, exclude=True)  # set from a table's header

    def implied_dimension(self) -> int | None:
        if (self.A is None) != (self.y is None):
            raise ValueError("give both A and y, or neither for the preset")
        if self.A is not None:
            return check_system(self.A, self.y)
        if 0 < self.dimension < PRESET_OBSERVATIONS:
            raise ValueError(f"dimension: the preset needs {PRESET_OBSERVATIONS} or more")
        return None

    def system(self) -> tuple[Floats, Floats]:
        """A and y. The preset sees the first ten cosines, with gains from 10 down to 0.01."""
        if self.A is not None and self.y is not None:
            return self.A, self.y.ravel()
        k, d = np.arange(PRESET_OBSERVATIONS), self.dimension
        gains = power(10.0, 1 - k / 3)
        lengths = gains * np.sqrt((2 - (k == 0)) / d)
        rows = [
            size * circle(n * (np.arange(d) + 0.5) / (2 * d))[0] for n, size in enumerate(lengths)
        ]
        return np.array(rows), (1 - 2 * (k % 2)) * gains + cos(k + 1.0)

    def solve(self) -> dict[str, Floats]:
        matrix, data = self.system()
        values, to_user = singular_basis(matrix)
        precision = values * values + self.lambda2
        mean = rotated(to_user.inverse(), (matrix * data[:, None]).sum(axis=0))[: len(values)]
        mean /= precision
        residual = (matrix * rotated(to_user, self._padded(mean))).sum(axis=1) - data
        offset = ((residual * residual).sum() + self.lambda2 * (mean * mean).sum()) / 2
        return {
            "precision": precision,
            "mean": mean,
            "offset": np.array(offset),
            **to_user._asdict(),
        }

    def _padded(self, observed: Floats, hidden: float = 0.0) -> Floats:
        return aligned(np.append(observed, np.full(self.dimension - len(observed), hidden)))

    @cached_property
    def _to_user(self) -> Rotation:
        return Rotation(aligned(self.solution["left"]), aligned(self.solution["right"]))

    @cached_property
    def posterior(self) -> Posterior:
        precision, mean = aligned(self.solution["precision"]), aligned(self.solution["mean"])
        prior = self.lambda1, self.lambda2, self.beta, self.delta
        return Posterior(precision, mean, self.dimension, *prior)

    @cached_property
    def _density(self) -> InverseDensity:
        posterior, offset = self.posterior, float(self.solution["offset"])
        pull = posterior.added_precision(with_spread=False)
        mode = aligned(posterior.given(pull)[0])
        prior = self.lambda1, self.lambda2, self.beta, self.delta
        return InverseDensity(posterior.precision, posterior.mean, mode, pull, offset, *prior)

    def density(self, eigenbasis: bool = False) -> Density:
        if eigenbasis:
            return self._density
        return rotated_density(self._density, self._to_user.inverse())

    def transform(self, eigenbasis: bool = False) -> Transform:
        return Transform(self.dimension, self._to_user if eigenbasis else None, names=self.names)

    def gaussian_part(self) -> GaussianPart:
        precision = self._padded(self.solution["precision"], self.lambda2)
        return GaussianPart(precision, self._padded(self.solution["mean"]))

    def mode(self) -> Floats:
        return rotated(self._to_user, self._padded(self._density.mode))

    def shift(self) -> float:
        return self.posterior.typical_precision

    def draw(self, rng: Random, count: int) -> Floats:
        added, weights = self.posterior.mixture
        components = np.searchsorted(np.cumsum(weights[:-1]), variates(rng, UNIFORM, count))
        chosen = added[components, None]
        precision, mean = self.gaussian_part()
        noise = variates(rng, NORMAL, count, self.dimension) * np.sqrt(precision + chosen)
        return rotated(self._to_user, (precision * mean + noise) / (precision + chosen))

    def simulator(self) -> Simulator:
        """The prior is the posterior of data that say nothing."""
        prior = self.with_data({"A": np.zeros((1, self.dimension)), "y": np.zeros(1)})
        return LinearData(*self.system(), 1.0).simulator(lambda rng: prior.draw(rng, 1)[0])

    def with_data(self, data: Values) -> Target:
        return super().with_data({"A": self.system()[0]} | data)

    def known_moments(self) -> KnownMoments:
        added, weights = self.posterior.mixture
        means, variances = self.posterior.given(added[:, None])
        axes = rotated(self._to_user, np.eye(means.shape[1], self.dimension))
        hidden, mean = weights @ (1 / (self.lambda2 + added)), weights @ means
        offsets = means - mean
        excess = np.diag(weights @ variances - hidden) + offsets.T * weights @ offsets
        sd = np.sqrt(hidden + (excess @ axes * axes).sum(axis=0))
        hidden, fourth = 1 / (self.lambda2 + added[:, None]), []  # now for each component
        for part in np.array_split(axes, self.dimension // 64 + 1, axis=1):  # to fit in a cache
            square, variance = (offsets @ part) ** 2, hidden + (variances - hidden) @ part**2
            fourth.append(weights @ (square * (square + 6 * variance) + 3 * variance**2))
        return KnownMoments(mean @ axes, sd, np.concatenate(fourth))

    def minorant(self) -> Minorant:
        return Minorant(self.lambda2, 0.0, float(self.lambda1 * power(self.delta, self.beta)))

    @property
    def c_gamma(self) -> float:
        return 2 * self.beta * self.lambda1 * math.pow(self.delta, self.beta - 1) / self.lambda2

    @property
    def work(self) -> float:
        return self.dimension * (PRESET_OBSERVATIONS if self.A is None else min(self.A.shape)) / 4
