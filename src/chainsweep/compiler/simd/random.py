"""A generator that makes its numbers in bulk. Its whole state is in its arrays."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.vectors import zeros
from chainsweep.compiler.simd.words import GROUP, Words, seeded_streams
from chainsweep.compiler.simd.ziggurat import BATCH, LAPLACE, NORMAL, UNIFORM, fill, layer_tables
from chainsweep.settings import Floats, digest


@kernel
class Random(NamedTuple):
    streams: Words
    tables: Floats
    stock: Floats  # a row of ready numbers for each distribution (`law`)
    used: NDArray[np.int64]

    def reserve(self, law: int, count: int) -> int:
        """Return where in `stock[law]` the next `count` numbers start."""
        at = self.used[law]
        if at + count > self.stock.shape[1]:
            if count > self.stock.shape[1]:
                raise ValueError("more numbers were reserved than the generator was made for")
            fill(self.streams, self.tables, int(law), self.stock[law])
            at = 0
        self.used[law] = at + count
        return at

    def normal(self) -> float:
        return self.stock[NORMAL, self.reserve(NORMAL, 1)]

    def exponential(self) -> float:
        return abs(self.stock[LAPLACE, self.reserve(LAPLACE, 1)])

    def uniform(self) -> float:
        return self.stock[UNIFORM, self.reserve(UNIFORM, 1)]


def seed_sequence(key: Any) -> np.random.SeedSequence:
    return np.random.SeedSequence(int(digest(key), 16))


def generator(key: Any, dimension: int = 1) -> Random:
    """Seed a generator with any settings. It can reserve up to `dimension` numbers at once."""
    length = _whole_groups(max(BATCH // dimension, 1) * dimension)
    streams = seeded_streams(seed_sequence(key))
    return Random(streams, layer_tables(), zeros(3, length), np.full(3, length))


def variates(rng: Random, law: int, *shape: int) -> Floats:
    """Draw a new array, outside compiled code."""
    out = zeros(_whole_groups(math.prod(shape)))
    fill(rng.streams, rng.tables, law, out)
    return out[: math.prod(shape)].reshape(shape)


def _whole_groups(count: int) -> int:
    return -(-count // GROUP) * GROUP
