"""Random 64-bit words from SFC64 streams that run side by side in SIMD lanes."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.jit import inline, jit_noalloc
from chainsweep.compiler.simd.loops import elementwise
from chainsweep.compiler.simd.vectors import zeros

STREAMS = 16
GROUP = 4 * STREAMS  # words are made four rounds at a time
SPARE = STREAMS  # one more stream gives single words

Words = NDArray[np.uint64]


def seeded_streams(seeds: np.random.SeedSequence) -> Words:
    """Return the rows a, b, c and counter, with a column for each stream."""
    streams = zeros(4, STREAMS + 8).view(np.uint64)  # padded to whole cache lines
    streams[:3, : SPARE + 1] = seeds.generate_state(3 * (SPARE + 1), np.uint64).reshape(3, -1)
    streams[3] = 1
    _warm_up(streams)
    return streams


@jit_noalloc
def _warm_up(streams: Words) -> None:
    for column in range(SPARE + 1):
        for _ in range(12):  # as SFC64 prescribes
            next_word(streams, column)


@inline
def _round(a: Any, b: Any, c: Any, counter: Any) -> Any:
    word = a + b + counter
    return word, b ^ (b >> 11), c + (c << 3), ((c << 24) | (c >> 40)) + word, counter + np.uint64(1)


@partial(elementwise, outputs=8)
def _four_rounds(*state: Any) -> Any:
    words = []
    for _ in range(4):
        word, *state = _round(*state)
        words.append(word)
    return (*words, *state)


@inline
def fill_with_words(streams: Words, out: Words) -> None:
    """Fill an array whose length is a multiple of GROUP."""
    a, b, c, n = streams[0], streams[1], streams[2], streams[3]
    for at in range(0, len(out), GROUP):
        group = out[at:]
        first, second = group[:STREAMS], group[STREAMS:]
        _four_rounds(
            first, second, group[2 * STREAMS :], group[3 * STREAMS :], a, b, c, n, a, b, c, n
        )


@inline
def next_word(streams: Words, column: int) -> np.uint64:
    own = streams[:, column]
    word, own[0], own[1], own[2], own[3] = _round(own[0], own[1], own[2], own[3])
    return word
