"""Vector arithmetic for use inside a step. An output comes first."""

import math
from functools import partial
from typing import Any

import numpy as np

from chainsweep.compiler.simd.loops import elementwise, summed
from chainsweep.settings import Floats

CACHE_LINE = 64


def zeros(*shape: int) -> Floats:
    """Start an array on a cache line, so that no SIMD load straddles two."""
    if (size := math.prod(shape)) == 0:
        return np.zeros(shape)
    memory = np.zeros(size + CACHE_LINE // 8)
    offset = -memory.ctypes.data % CACHE_LINE // 8
    return memory[offset : offset + size].reshape(shape)


def aligned(values: Any, *shape: int) -> Floats:
    """Copy values to a cache line, broadcast to a shape if one is given."""
    array = zeros(*(shape or np.shape(values)))
    array[...] = values
    return array


@elementwise
def copy(x: Any) -> Any:
    return x


@elementwise
def multiply(a: Any, b: Any) -> Any:
    return a * b


@elementwise
def add_scaled(x: Any, factor: Any, direction: Any) -> Any:
    return x + factor * direction


@elementwise
def add_product(x: Any, factor: Any, a: Any, b: Any) -> Any:
    return x + factor * a * b


@partial(elementwise, outputs=2)
def welford(mean: Any, squares: Any, x: Any, weight: Any) -> Any:
    """A mean and a sum of squared deviations, after taking in x as the 1/weight-th value."""
    return mean + weight * (x - mean), squares + (1.0 - weight) * (x - mean) * (x - mean)


@summed
def dot(a: Any, b: Any) -> Any:
    return a * b


@summed
def squared_norm(x: Any) -> Any:
    return x * x


@summed
def absolute_sum(x: Any) -> Any:
    return abs(x)


@summed
def squared_distance(a: Any, b: Any) -> Any:
    return (a - b) * (a - b)


@summed
def weighted_square(x: Any, weight: Any) -> Any:
    return weight * x * x
