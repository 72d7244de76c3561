"""Turn random words into normal, Laplace or uniform numbers.

Marsaglia and Tsang's ziggurat covers a density with layers of equal area. With 1024 layers,
more than 99% of words need one multiplication and one comparison.
"""

import functools
import math

import numpy as np

from chainsweep.compiled.elementary import exp, log
from chainsweep.compiled.jit import generic, native
from chainsweep.compiled.words import Words, fill_with_words, spare_word
from chainsweep.settings import Floats

NORMAL, LAPLACE, UNIFORM = range(3)
LAYERS = 1024
BATCH = 512  # words are turned into numbers while still in the first-level cache

# By law: where the tail starts, and the area of a layer. They make the top layer end at 1.
TAIL_START = (4.038849846109505, 9.256164544265545)
LAYER_AREA = (0.0012263246463530852, 0.00097967899066202)


@functools.cache
def layer_edges() -> Floats:
    """Each layer's half-width, from the base up, in a row for each ziggurat."""
    edges = np.zeros((2, LAYERS + 1))
    _stack_layers(edges)
    return edges


@generic
def _density(law: int, x: float) -> float:
    return exp(-0.5 * x * x if law == NORMAL else -abs(x))


@native
def _stack_layers(edges: Floats) -> None:
    for law in (NORMAL, LAPLACE):
        edge, area = edges[law], LAYER_AREA[law]
        edge[1] = TAIL_START[law]
        height = _density(law, edge[1])
        edge[0] = area / height
        for layer in range(2, LAYERS):
            height += area / edge[layer - 1]
            edge[layer] = math.sqrt(-2.0 * log(height)) if law == NORMAL else -log(height)


@generic
def _uniform(word: np.uint64) -> float:
    return np.int64(word >> 11) * 2.0**-53


@generic
def _point(word: np.uint64, edge: Floats) -> tuple[int, float]:
    """The low bits choose a layer, and the high bits a signed position in it."""
    layer = np.int64(word) & (LAYERS - 1)
    return layer, (np.int64(word) >> 11) * 2.0**-52 * edge[layer]


@native
def _settle(streams: Words, law: int, edge: Floats, layer: int, x: float) -> float:
    """Finish a draw that fell outside the core of its layer."""
    while layer > 0:
        low, high = _density(law, edge[layer]), _density(law, edge[layer + 1])
        if low + _uniform(spare_word(streams)) * (high - low) < _density(law, x):
            return x
        layer, x = _point(spare_word(streams), edge)
        if abs(x) < edge[layer + 1]:
            return x
    while True:
        excess = -log(1.0 - _uniform(spare_word(streams))) / (edge[1] if law == NORMAL else 1.0)
        if law == LAPLACE or _uniform(spare_word(streams)) < _density(law, excess):
            return math.copysign(edge[1] + excess, x)


@native
def fill(streams: Words, edges: Floats, law: int, out: Floats) -> None:
    """Fill an array whose length is a multiple of `words.GROUP`."""
    for at in range(0, len(out), BATCH):
        numbers = out[at : at + BATCH]
        words = numbers.view(np.uint64)
        fill_with_words(streams, words)
        if law == UNIFORM:
            for i in range(len(words)):
                numbers[i] = _uniform(words[i])
            continue
        edge = edges[law]
        for i in range(len(words)):
            layer, x = _point(words[i], edge)
            numbers[i] = x if abs(x) < edge[layer + 1] else _settle(streams, law, edge, layer, x)
