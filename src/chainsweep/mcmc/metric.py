"""The preconditioner M = A A' that every sampler shares.

A sampler is written for M = I, and asks the metric to carry its noise into the chain's space
(by A) and its gradients out of it (by A').
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.jit import kernel, specialise
from chainsweep.compiler.simd.loops import elementwise, summed
from chainsweep.compiler.simd.matrices import products
from chainsweep.compiler.simd.rotation import four_dots
from chainsweep.compiler.simd.vectors import (
    CACHE_LINE,
    add_product,
    add_scaled,
    aligned,
    dot,
    multiply,
    zeros,
)
from chainsweep.settings import Floats


class Metric(Protocol):
    @property
    def scale(self) -> Any:
        """The diagonal factor of A: a vector, or one number."""

    def add_jump(self, out: Floats, x: Any, factor: float, z: Floats) -> None:
        """out = x + factor A z."""

    def add_kick(self, out: Floats, momentum: Any, factor: float, grad: Floats) -> None:
        """out = momentum + factor A' grad."""

    def whiten(self, out: Floats, x: Floats, centre: Floats) -> None:
        """out = A⁻¹(x - centre)."""

    def langevin_jump(
        self, out: Floats, x: Floats, grad: Floats, drift: float, spread: float, z: Floats
    ) -> None:
        """out = x + drift M grad + spread A z."""

    def langevin_log_ratio(self, before: Floats, after: Floats, factor: float, z: Floats) -> float:
        """The log proposal ratio of such a jump, from the gradients at its ends.

        With factor = drift/spread and w = factor A'(before + after), the way back takes the
        noise -(z + w), so the ratio is (|z|² - |z + w|²)/2.
        """


@elementwise
def _standardise(x: Any, centre: Any, scale: Any) -> Any:
    return (x - centre) / scale


@elementwise
def _langevin_jump(x: Any, grad: Any, scale: Any, z: Any, drift: Any, spread: Any) -> Any:
    return x + scale * (spread * z + drift * scale * grad)


@summed
def _langevin_log_ratio(before: Any, after: Any, scale: Any, z: Any, factor: Any) -> Any:
    w = factor * scale * (before + after)
    return w * (-0.5 * w - z)


@elementwise
def _less_one(x: Any, p: Any, shrink: Any, a: Any) -> Any:
    return x - p * (shrink * a)


@elementwise
def _less_four(x: Any, *terms: Any) -> Any:
    a, b, c, d = (terms[k] * (terms[4 + k] * terms[8 + k]) for k in range(4))
    return x - ((a + b) + (c + d))


@kernel
class Diagonal(NamedTuple):
    """A = diag(scale). With the number 1 it is the identity."""

    scale: Any = 1.0

    def add_jump(self, out: Floats, x: Any, factor: float, z: Floats) -> None:
        add_product(out, x, factor, self.scale, z)

    def add_kick(self, out: Floats, momentum: Any, factor: float, grad: Floats) -> None:
        add_product(out, momentum, factor, self.scale, grad)

    def whiten(self, out: Floats, x: Floats, centre: Floats) -> None:
        _standardise(out, x, centre, self.scale)

    def langevin_jump(
        self, out: Floats, x: Floats, grad: Floats, drift: float, spread: float, z: Floats
    ) -> None:
        _langevin_jump(out, x, grad, self.scale, z, drift, spread)

    def langevin_log_ratio(self, before: Floats, after: Floats, factor: float, z: Floats) -> float:
        return _langevin_log_ratio(before, after, self.scale, z, factor)


@kernel
class LowRank(NamedTuple):
    """A = diag(scale) B, where the symmetric B stretches a few directions. It costs O(d rank).

    The arrays have room for more directions than are in use, so that tuning works in place.
    """

    scale: Floats
    directions: Floats  # as rows, each padded so that the next starts on a cache line
    variances: Floats  # along them
    shrinks: Floats  # B = I - directions' diag(shrinks) directions
    rank: NDArray[np.int64]
    first: Floats  # these two are scratch
    second: Floats

    def stretched(self, z: Floats, out: Floats) -> None:
        """out = B z, if the rank is not 0. Four rows at a time are read again from the cache."""
        rows, by, rank, d, x = self.directions, self.shrinks, self.rank[0], len(z), z
        for k in range(0, rank - 3, 4):
            four = rows[k, :d], rows[k + 1, :d], rows[k + 2, :d], rows[k + 3, :d]
            p, q, r, s = four_dots(z, *four)
            _less_four(out, x, p, q, r, s, by[k], by[k + 1], by[k + 2], by[k + 3], *four)
            x = out
        for k in range(rank - rank % 4, rank):
            _less_one(out, x, dot(z, rows[k, :d]), by[k], rows[k, :d])
            x = out

    def add_jump(self, out: Floats, x: Any, factor: float, z: Floats) -> None:
        if self.rank[0]:
            self.stretched(z, self.second)
        add_product(out, x, factor, self.scale, self.second if self.rank[0] else z)

    def add_kick(self, out: Floats, momentum: Any, factor: float, grad: Floats) -> None:
        if self.rank[0] == 0:
            add_product(out, momentum, factor, self.scale, grad)
            return
        multiply(self.first, self.scale, grad)
        self.stretched(self.first, self.second)
        add_scaled(out, momentum, factor, self.second)

    def whiten(self, out: Floats, x: Floats, centre: Floats) -> None:
        _standardise(out, x, centre, self.scale)
        for k in range(self.rank[0]):
            row = self.directions[k, : len(out)]
            add_scaled(out, out, (1.0 / math.sqrt(self.variances[k]) - 1.0) * dot(out, row), row)

    def langevin_jump(
        self, out: Floats, x: Floats, grad: Floats, drift: float, spread: float, z: Floats
    ) -> None:
        self.add_kick(self.first, z, drift / spread, grad)
        self.add_jump(out, x, spread, self.first)

    def langevin_log_ratio(self, before: Floats, after: Floats, factor: float, z: Floats) -> float:
        add_scaled(self.first, before, 1.0, after)
        self.add_kick(self.first, 0.0, 1.0, self.first)
        return _langevin_log_ratio(self.first, 0.0, 1.0, z, factor)


def diagonal(scale: Floats) -> Diagonal:
    return Diagonal(aligned(scale))


class Shape(NamedTuple):
    """M = S (I + U'(variances - 1)U) S, for S = diag(scale) and the orthonormal rows U."""

    scale: Floats
    directions: Floats
    variances: Floats


def low_rank(dimension: int, room: int) -> LowRank:
    """The identity, with room for some directions."""
    return LowRank(
        scale=aligned(1.0, dimension),
        directions=zeros(room, dimension + -dimension % (CACHE_LINE // 8)),
        variances=np.ones(room),
        shrinks=np.zeros(room),
        rank=np.zeros(1, np.int64),
        first=zeros(dimension),
        second=zeros(dimension),
    )


def reshape(metric: LowRank, shape: Shape) -> None:
    metric.directions[: metric.rank[0]] = 0  # zeros take no room in a stored run
    rank = metric.rank[0] = len(shape.variances)
    metric.scale[:], metric.directions[:rank, : len(metric.scale)], metric.variances[:rank] = shape
    metric.shrinks[:rank] = 1 - np.sqrt(shape.variances)


def shape_of(metric: LowRank) -> Shape:
    rank = metric.rank[0]
    directions = metric.directions[:rank, : len(metric.scale)]
    return Shape(metric.scale.copy(), directions.copy(), metric.variances[:rank].copy())


def whitened(metric: Metric, jumps: Floats) -> Floats:
    """The z for which A z is a jump. `jumps` is one jump, or has one in each row."""
    rows = aligned(np.atleast_2d(jumps))
    arguments = metric, rows, zeros(rows.shape[1])
    specialise(_whiten_rows, *arguments)(*arguments)
    return rows.reshape(jumps.shape)


def _whiten_rows(metric: Metric, rows: Floats, origin: Floats) -> None:
    for row in range(len(rows)):
        metric.whiten(rows[row], rows[row], origin)


def mean_variance_ratio(top: Shape, bottom: Shape) -> float:
    """The trace of one M times the inverse of another, over the dimension."""
    ratio = top.scale / bottom.scale
    if len(top.variances) + len(bottom.variances) == 0:
        return float((ratio * ratio).sum()) / len(ratio)
    u, v = top.directions * ratio, bottom.directions * ratio
    wider, narrower = top.variances - 1, 1 / bottom.variances - 1
    along = (v * v).sum(axis=1) + (wider * products(bottom.directions, u) ** 2).sum(axis=1)
    whole = (ratio * ratio).sum() + (wider * (u * u).sum(axis=1)).sum()
    return float(whole + (narrower * along).sum()) / len(ratio)
