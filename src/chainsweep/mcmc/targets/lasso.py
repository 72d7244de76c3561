"""U(x) = |Ax - y|²/(2 noise²) + penalty |x|₁."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field, field_validator

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.elementary import coarse
from chainsweep.compiler.simd.lanes import where
from chainsweep.compiler.simd.loops import elementwise, summed
from chainsweep.compiler.simd.random import Random, generator, variates
from chainsweep.compiler.simd.rotation import shortened
from chainsweep.compiler.simd.vectors import absolute_sum, add_scaled, aligned, copy, dot, zeros
from chainsweep.compiler.simd.ziggurat import LAPLACE, UNIFORM
from chainsweep.errors import ChainError
from chainsweep.mcmc.protocols import Feature, KnownMoments, Minorant
from chainsweep.mcmc.targets.base import LARGEST_MATRIX, LOG_CONCAVITY, Target, check_system
from chainsweep.mcmc.targets.fista import fista
from chainsweep.mcmc.targets.linear import LinearData
from chainsweep.mcmc.transform import Transform
from chainsweep.models.simulator import Simulator
from chainsweep.settings import Array, Count, Floats, Index, Positive

SMALLEST_YIELD = 1e-4  # of rejection from the prior
PILOT_ENTRIES = 500_000  # prior numbers drawn at a time


@elementwise
def _add_prior_gradient(grad: Any, penalty: Any, x: Any) -> Any:
    return grad - penalty * where(x > 0.0, 1.0, where(x < 0.0, -1.0, 0.0))


@summed
def _absolute_sum_along(x: Any, centre: Any, r: Any) -> Any:
    return abs(centre + r * (x - centre))


@kernel
class LassoDensity(NamedTuple):
    matrix: Floats  # A and y are divided by the noise
    data: Floats
    offset: float  # the part of the misfit that no x removes
    penalty: float
    centre: Floats
    fitted: Floats  # A times the centre
    scratch: Floats

    def log_density(self, x: Floats) -> float:
        misfit = 0.0
        for row in range(len(self.data)):
            residual = dot(x, self.matrix[row]) - self.data[row]
            misfit += residual * residual
        return -(0.5 * misfit + self.penalty * absolute_sum(x) + self.offset)

    def value_and_smooth_grad(self, x: Floats, out: Floats) -> float:
        """Return the log density, and store the gradient of the log likelihood alone."""
        misfit = 0.0
        copy(out, 0.0)
        for row in range(len(self.data)):
            residual = dot(x, self.matrix[row]) - self.data[row]
            misfit += residual * residual
            add_scaled(out, out, -residual, self.matrix[row])
        return -(0.5 * misfit + self.penalty * absolute_sum(x) + self.offset)

    def value_and_grad(self, x: Floats, out: Floats) -> float:
        value = self.value_and_smooth_grad(x, out)
        _add_prior_gradient(out, out, self.penalty, x)
        return value

    def gradient(self, x: Floats, out: Floats) -> None:
        self.value_and_grad(x, out)

    def ray(self, x: Floats) -> tuple[float, float]:
        curvature, tilt = 0.0, 0.0
        for row in range(len(self.data)):
            change = dot(x, self.matrix[row]) - self.fitted[row]
            curvature += change * change
            tilt += change * (self.fitted[row] - self.data[row])
        return curvature, tilt

    def potential_on_ray(self, ray: tuple[float, float], x: Floats, r: float) -> float:
        misfit = (0.5 * ray[0] * r + ray[1]) * r
        return misfit + self.penalty * _absolute_sum_along(x, self.centre, r)

    def monitor(self, x: Floats, out: Floats) -> None:
        self.gradient(x, self.scratch)
        product, size = 0.0, 0.0
        for row in range(len(self.data)):
            product -= dot(x, self.matrix[row]) * dot(self.scratch, self.matrix[row])
            size += dot(self.matrix[row], self.matrix[row])
        out[0], out[1] = absolute_sum(x), product / size


class Lasso(Target):
    """The Bayesian Lasso posterior, of your data or of a matrix of random signs."""

    name = "lasso"
    features = Target.features | LOG_CONCAVITY | {Feature.LASSO}
    functions = ("norm1", "stein")
    vector_keys = frozenset({"A", "y"})

    A: Array | None = Field(None, description="The design: a list of rows, or a file.")
    y: Array | None = Field(None, description="The response: a list or a file. Default 0.")
    noise: Positive = Field(1.0, description="The standard deviation of an observation.")
    penalty: Positive = Field(1.0, description="The weight of the l1 norm.")
    observations: Count | None = Field(None, description="Rows of random signs. Default 4d/7.")
    entry: Positive | None = Field(None, description="Size of each sign. Default 1/√observations.")
    problem_seed: Index = Field(0, description="Seeds the random signs.")
    names: tuple[str, ...] | None = Field(None, exclude=True)  # set from a table's header
    scales: Array | None = None  # what a table's columns were divided by

    @field_validator("y")
    @classmethod
    def _zero_is_the_default(cls, y: Floats | None) -> Floats | None:
        return None if y is not None and y.ndim == 0 and y == 0 else y

    def implied_dimension(self) -> int | None:
        if self.A is not None:
            if unused := self.model_fields_set & {"observations", "entry", "problem_seed"}:
                raise ValueError(
                    f"{min(unused)}: this key makes a random A, so leave out one of them"
                )
            return check_system(self.A, self.y)
        if self.y is not None and self.dimension and self.y.size != self.rows:
            raise ValueError(f"y has {self.y.size} values, but there are {self.rows} observations")
        if self.rows * self.dimension > LARGEST_MATRIX:
            raise ValueError(
                f"observations times dimension is past the limit of {LARGEST_MATRIX:,}"
            )
        return None

    @property
    def rows(self) -> int:
        if self.A is not None:
            return len(self.A)
        return self.observations or max(1, round(4 * self.dimension / 7))

    def system(self) -> tuple[Floats, Floats]:
        """A and y, as given or as generated."""
        matrix = self.A
        if matrix is None:
            rng = generator(["lasso", self.problem_seed, self.rows, self.dimension])
            size = self.entry or 1 / math.sqrt(self.rows)
            matrix = np.where(variates(rng, UNIFORM, self.rows, self.dimension) < 0.5, -size, size)
        return matrix, np.zeros(self.rows) if self.y is None else self.y.ravel()

    @cached_property
    def _reduced(self) -> tuple[Floats, Floats, float]:
        """The same misfit from at most d rows, so that many cases do not slow a step."""
        joined = shortened(np.column_stack(self.system()) / self.noise)
        kept, rest = joined[: self.dimension], joined[self.dimension :, -1]
        return aligned(kept[:, :-1]), aligned(kept[:, -1]), float((rest * rest).sum() / 2)

    def solve(self) -> dict[str, Floats]:
        matrix, data, _ = self._reduced
        return {"centre": coarse(fista(matrix / self.penalty, data) / self.penalty)}

    def mode(self) -> Floats:
        return self.solution["centre"]

    def density(self, eigenbasis: bool = False) -> LassoDensity:
        (matrix, data, offset), centre = self._reduced, aligned(self.mode())
        fitted = (matrix * centre).sum(axis=1) if centre.any() else zeros(len(data))
        return LassoDensity(matrix, data, offset, self.penalty, centre, fitted, zeros(len(centre)))

    @cached_property
    def lipschitz(self) -> float:
        """The largest eigenvalue of A'A/noise²."""
        return float(np.linalg.norm(self._reduced[0], 2) ** 2)

    def _from_prior(self, rng: Random, count: int) -> tuple[Floats, Floats]:
        """Prior draws, and the probability of keeping each."""
        matrix, data, _ = self._reduced
        draws = variates(rng, LAPLACE, count, self.dimension) / self.penalty
        return draws, np.exp(-0.5 * ((draws @ matrix.T - data) ** 2).sum(axis=1))

    @cached_property
    def _yield(self) -> float:
        count = PILOT_ENTRIES // self.dimension + 1
        return float(self._from_prior(generator("pilot"), count)[1].mean())

    def obstacle_to_drawing(self) -> str | None:
        if self._yield >= SMALLEST_YIELD:
            return None
        return (
            f"exact draws of this lasso at dimension {self.dimension} are hopeless: rejection"
            f" from the prior would keep fewer than one in {1 / SMALLEST_YIELD:,.0f}"
        )

    def draw(self, rng: Random, count: int) -> Floats:
        if obstacle := self.obstacle_to_drawing():
            raise ChainError(obstacle)
        size = min(
            2 ** math.ceil(math.log2(count / self._yield)), PILOT_ENTRIES // self.dimension + 1
        )
        kept: list[Floats] = []
        while len(kept) < count:
            draws, chances = self._from_prior(rng, size)
            kept.extend(draws[variates(rng, UNIFORM, size) < chances])
        return np.array(kept[:count])

    def simulator(self) -> Simulator:
        (matrix, y), units = self.system(), self.transform().units
        return LinearData(matrix / units, y, self.noise).simulator(
            lambda rng: variates(rng, LAPLACE, self.dimension) / self.penalty * units
        )

    def known_moments(self) -> KnownMoments:
        symmetric = self.y is None or not self.y.any()
        return KnownMoments(mean=0.0 if symmetric else math.nan)

    def minorant(self) -> Minorant:
        return Minorant(0.0, self.penalty, self._reduced[2])

    def transform(self, eigenbasis: bool = False) -> Transform:
        units = 1.0 if self.scales is None else 1 / self.scales
        return Transform(self.dimension, units=units, names=self.names)

    @property
    def drawing_work(self) -> float:
        return self.dimension / self._yield

    @property
    def work(self) -> float:
        return min(self.rows, self.dimension) * self.dimension
