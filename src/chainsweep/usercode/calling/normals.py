"""The generator of a user's sampler: NumPy's, but a long vector of normals is drawn in SIMD.

Each such vector comes from streams that the generator seeds for it alone. So the generator's own
state is all that a checkpoint needs, and Python and compiled code draw the same numbers.
"""

from typing import Any

import numpy as np
from numba.extending import overload
from numba.np.random.generator_core import next_uint64

from chainsweep.compiler.jit import jit
from chainsweep.compiler.simd.words import GROUP, SPARE, Words
from chainsweep.compiler.simd.ziggurat import NORMAL, fill, layer_tables
from chainsweep.settings import Floats

LONG = 128  # for fewer, seeding the streams costs more than it saves
SEEDS = 3 * (SPARE + 1)  # words: three for each stream, beside its counter


class SamplerGenerator(np.random.Generator):
    def standard_normal(self, size: Any = None, *others: Any, **options: Any) -> Any:
        if _is_long(size) and not others and not options:
            return long_normals(self, size)
        return super().standard_normal(size, *others, **options)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        if _is_long(size) and np.ndim(loc) == np.ndim(scale) == 0 and scale >= 0:
            return loc + scale * long_normals(self, size)
        return super().normal(loc, scale, size)


def _is_long(size: Any) -> bool:
    return size is not None and np.size(size) == 1 and np.ravel(size)[0] >= LONG


def long_normals(rng: np.random.Generator, size: Any) -> Floats:
    """`size` is a whole number, or a tuple of one."""
    words = rng.bit_generator.random_raw(SEEDS)
    return _from_seeds(words, layer_tables(), int(np.ravel(size)[0]))


@overload(long_normals, jit_options={"_nrt": True})
def _compiled_long_normals(rng, size):  # type: ignore[no-untyped-def]
    tables = layer_tables()

    def draw(rng, size):  # type: ignore[no-untyped-def]
        words = np.empty(SEEDS, np.uint64)
        for at in range(SEEDS):
            words[at] = next_uint64(rng.bit_generator)
        return _from_seeds(words, tables, size)

    return draw


@jit
def _from_seeds(words: Words, tables: Floats, count: int) -> Floats:
    streams = np.ones((4, SPARE + 4), np.uint64)  # padded, so that SIMD loads are aligned
    numbers = np.empty(-(-count // GROUP) * GROUP)
    for row in range(3):
        for column in range(SPARE + 1):
            streams[row, column] = words[row * (SPARE + 1) + column]
    fill(streams, tables, NORMAL, numbers)
    return numbers[:count]
