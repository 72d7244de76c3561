"""Turn random words into normal, Laplace or uniform numbers.

Marsaglia and Tsang's ziggurat covers a density with layers of equal area. A word's low bits
choose a layer, and the word, read as signed, is a position in it. With 1024 layers, more than
99% of words need one multiplication and one comparison.
"""

import functools
import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from chainsweep.compiler.jit import inline, jit_noalloc
from chainsweep.compiler.simd.elementary import exp, log
from chainsweep.compiler.simd.lanes import WORD, Lanes, gather_pairs, signed_to_float
from chainsweep.compiler.simd.loops import elementwise
from chainsweep.compiler.simd.vectors import zeros
from chainsweep.compiler.simd.words import SPARE, Words, fill_with_words, next_word
from chainsweep.settings import Floats

NORMAL, LAPLACE, UNIFORM = range(3)
SPANS, HEIGHTS = range(2)
LAYERS = 1024
BATCH = 512  # words are turned into numbers while still in the first-level cache

# By law: where the tail starts, and the area of a layer. They make the top layer end at 1.
TAIL_START = (4.038849846109505, 9.256164544265545)
LAYER_AREA = (0.0012263246463530852, 0.00097967899066202)


@functools.cache
def layer_tables() -> Floats:
    """Two pairs for each law and layer.

    In SPANS are its half-width over 2^63, and as a word the half-width of its core, which lies
    wholly under the curve. In HEIGHTS are its floor and its ceiling.
    """
    widths, heights = np.zeros((2, 2, LAYERS + 1))
    _stack_layers(widths, heights)
    tables = zeros(2, 2, LAYERS, 2)
    tables[:, SPANS, :, 0] = widths[:, :-1] * 2.0**-63
    tables[:, SPANS, :, 1] = widths[:, 1:] / widths[:, :-1] * 2.0**63
    tables[:, HEIGHTS, :, 0], tables[:, HEIGHTS, :, 1] = heights[:, :-1], heights[:, 1:]
    return tables


@inline
def _density(law: int, x: float) -> float:
    return exp(-0.5 * x * x if law == NORMAL else -abs(x))


@jit_noalloc
def _stack_layers(widths: Floats, heights: Floats) -> None:
    for law in (NORMAL, LAPLACE):
        width, height, area = widths[law], heights[law], LAYER_AREA[law]
        width[1], height[1] = TAIL_START[law], _density(law, TAIL_START[law])
        width[0], height[LAYERS] = area / height[1], 1.0
        for k in range(2, LAYERS):
            height[k] = height[k - 1] + area / width[k - 1]
            width[k] = math.sqrt(-2.0 * log(height[k])) if law == NORMAL else -log(height[k])


@inline
def _uniform(word: np.uint64) -> Any:
    return np.int64(word >> 11) * 2.0**-53


@elementwise
def _uniforms(word: Any) -> Any:
    return signed_to_float(word >> 11) * 2.0**-53


@inline
def _settle(streams: Words, law: int, table: Floats, word: np.uint64) -> float:
    """The number that a word leads to, with more words if it falls outside its layer's core."""
    while True:
        layer = word & np.uint64(LAYERS - 1)
        x, core = (
            np.int64(word) * table[SPANS, layer, 0],
            np.uint64(np.int64(table[SPANS, layer, 1])),
        )
        if word + core < core + core:
            return x
        if layer == 0:
            break
        low, high = table[HEIGHTS, layer, 0], table[HEIGHTS, layer, 1]
        if low + _uniform(next_word(streams, SPARE)) * (high - low) < _density(law, x):
            return x
        word = next_word(streams, SPARE)
    while True:
        rate = TAIL_START[law] if law == NORMAL else 1.0
        excess = -log(1.0 - _uniform(next_word(streams, SPARE))) / rate
        if law == LAPLACE or _uniform(next_word(streams, SPARE)) < _density(law, excess):
            return math.copysign(TAIL_START[law] + excess, x)


@intrinsic
def _take_cores(_: Any, numbers: Any, first: Any, spans: Any) -> Any:
    """Turn four words into numbers, in place, if all lie in their cores. Return whether they do."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        numbers, spans = (
            context.make_array(signature.args[at])(context, builder, arguments[at]).data
            for at in (0, 2)
        )
        start = builder.bitcast(builder.gep(numbers, [arguments[1]]), WORD.as_pointer())
        words = (builder.load(builder.gep(start, [WORD(lane)])) for lane in range(4))
        width, core = gather_pairs(
            builder, spans, [builder.and_(w, WORD(LAYERS - 1)) for w in words]
        )
        four = builder.bitcast(start, ir.VectorType(WORD, 4).as_pointer())
        position = signed_to_float(Lanes(builder, builder.load(four, align=8)))
        with builder.if_then(inside := (abs(position) < core).all(), likely=True):
            builder.store((position * width).cast(WORD).value, four, align=8)
        return inside

    return types.boolean(numbers, types.int64, spans), emit


@jit_noalloc
def fill(streams: Words, tables: Floats, law: int, out: Floats) -> None:
    """Fill an array whose length is a multiple of `words.GROUP`."""
    for at in range(0, len(out), BATCH):
        numbers = out[at : at + BATCH]
        words = numbers.view(np.uint64)
        fill_with_words(streams, words)
        if law == UNIFORM:
            _uniforms(numbers, words)
            continue
        table = tables[law]
        for quad in range(len(words) // 4):
            if not _take_cores(numbers, 4 * quad, table[SPANS]):
                for lane in range(4):
                    k = np.uint64(4 * quad + lane)
                    numbers[k] = _settle(streams, law, table, words[k])
