"""A Gaussian with a wide range of scales, along axes that no diagonal metric can find."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from chainsweep.compiler.simd.elementary import power
from chainsweep.compiler.simd.random import Random, generator, variates
from chainsweep.compiler.simd.ziggurat import NORMAL, UNIFORM
from chainsweep.mcmc.targets.traced import Marginals, WarpedNormal
from chainsweep.settings import Floats, Number


class Layer(NamedTuple):
    """Takes each pair of coordinates to their sum and difference over √2. It is its own inverse."""

    partner: NDArray[np.int64]
    own: Floats
    other: Floats

    def mix(self, x: Floats) -> Floats:
        return self.own * x + self.other * x[..., self.partner]


def _layer(rng: Random, dimension: int, stride: int) -> Layer:
    """Pair the indices that are r modulo 2 stride with those that are r + stride, at random."""
    index, shuffled = np.arange(dimension), np.empty(dimension, np.int64)
    residue = index % (2 * stride)
    at_random = np.lexsort((variates(rng, UNIFORM, dimension), residue))
    shuffled[np.argsort(residue, kind="stable")] = at_random
    paired = (index ^ stride) < dimension
    partner = np.empty_like(index)
    partner[shuffled] = shuffled[np.where(paired, index ^ stride, index)]
    other = np.where(partner == index, 0.0, math.sqrt(0.5))
    return Layer(partner, np.where(other == 0, 1.0, np.sign(partner - index) * other), other)


class Butterfly:
    """A dense orthogonal map that costs d log d: the layers of a fast transform, with random pairs.

    Unless d is a power of 2, some coordinates sit out a layer, which leaves zeros in the matrix.
    A last reflection fills them.
    """

    def __init__(self, rng: Random, dimension: int) -> None:
        depth = (dimension - 1).bit_length()
        self.layers = [_layer(rng, dimension, 2**k) for k in reversed(range(depth))]
        normal = variates(rng, NORMAL, dimension)
        self.mirror = normal * math.sqrt(2 / (normal * normal).sum())

    def _reflect(self, x: Floats) -> Floats:
        return x - self.mirror * np.sum(self.mirror * x, axis=-1, keepdims=True)

    def turn(self, x: Floats) -> Floats:
        for layer in self.layers:
            x = layer.mix(x)
        return self._reflect(x)

    def turn_back(self, x: Floats) -> Floats:
        x = self._reflect(x)
        for layer in reversed(self.layers):
            x = layer.mix(x)
        return x

    def variances(self, given: Floats) -> Floats:
        """The variances of `turn(x)`, if x has independent coordinates with the given ones."""
        mirror, variances = self.mirror, given
        for partner, own, other in self.layers:  # partners share no input, so are independent
            variances = own**2 * variances + other**2 * variances[partner]
        # The covariance before the reflection, times the mirror, which the reflection negates.
        product = -self._reflect(self.turn(given * self.turn_back(mirror)))
        return variances + mirror * (mirror * (mirror * product).sum() - 2 * product)


class IllConditionedGaussian(WarpedNormal):
    """A rotated normal, whose covariance has eigenvalues in geometric progression about 1."""

    name = "ill_conditioned_gaussian"
    least_dimension = 2
    largest_dimension = 1_000_000

    condition_number: Number = Field(
        100.0, ge=1, le=1e16, description="The covariance's largest eigenvalue over its smallest."
    )

    @cached_property
    def rotation(self) -> Butterfly:
        return Butterfly(generator(["rotation", self.problem_seed]), self.dimension)

    def eigenvalues(self) -> Floats:
        return power(self.condition_number, np.arange(self.dimension) / (self.dimension - 1) - 0.5)

    def potential(self, x: Floats) -> Any:
        return np.sum(self.rotation.turn_back(x) ** 2 * (0.5 / self.eigenvalues()))

    def standard_draws(self, rng: Random, count: int) -> Floats:
        return self.rotation.turn(self.normals(rng, count) * np.sqrt(self.eigenvalues()))

    def marginals(self) -> Marginals:
        variance = self.rotation.variances(self.eigenvalues())
        return Marginals(0.0, variance, 3 * variance**2)

    @property
    def work(self) -> float:
        return 8 * self.dimension * self.dimension.bit_length()

    @property
    def drawing_work(self) -> float:
        return self.work / 8
