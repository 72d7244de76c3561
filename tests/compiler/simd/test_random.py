"""The generator. Each test of a law has a false-alarm rate of 1e-5."""

import numpy as np
import pytest
from scipy import stats

from chainsweep.compiler.simd.random import generator, variates
from chainsweep.compiler.simd.words import STREAMS, seeded_streams
from chainsweep.compiler.simd.ziggurat import (
    HEIGHTS,
    LAPLACE,
    LAYER_AREA,
    NORMAL,
    SPANS,
    TAIL_START,
    UNIFORM,
    layer_tables,
)

LAWS = {NORMAL: stats.norm, LAPLACE: stats.laplace, UNIFORM: stats.uniform}


def test_each_stream_is_numpys_sfc64():
    rng = generator("streams")
    states = rng.streams[:, :STREAMS].T.copy()
    for state, ours in zip(states, variates(rng, UNIFORM, 100, STREAMS).T, strict=True):
        theirs = np.random.SFC64()
        theirs.state = theirs.state | {"state": {"state": state}}
        assert (ours == np.random.Generator(theirs).random(100)).all()


def test_streams_and_seeds_differ():
    words = [seeded_streams(np.random.SeedSequence(seed))[:3, : STREAMS + 1] for seed in range(9)]
    assert len(np.unique(words)) == np.size(words)


@pytest.mark.parametrize(("law", "total"), [(NORMAL, (np.pi / 2) ** 0.5), (LAPLACE, 1)])
def test_every_layer_has_the_same_area(law, total):
    widths = layer_tables()[law, SPANS, :, 0] * 2.0**63
    floors, ceilings = layer_tables()[law, HEIGHTS].T
    assert widths * (ceilings - floors) == pytest.approx(LAYER_AREA[law], rel=1e-9)
    tail = 2 * total * LAWS[law].sf(TAIL_START[law])
    assert TAIL_START[law] * floors[1] + tail == pytest.approx(LAYER_AREA[law], rel=1e-12)


def fit(x, law):
    """A chi-squared p-value, on bins that reach far into both tails."""
    tail = np.geomspace(2e-6, 1e-3, 12)
    levels = np.unique([0, *tail, *np.linspace(0.002, 0.998, 499), *(1 - tail), 1])
    return stats.chisquare(np.histogram(x, law.ppf(levels))[0], np.diff(levels) * len(x)).pvalue


@pytest.mark.parametrize("law", LAWS)
def test_numbers_have_their_law(law):
    x = variates(generator("law"), law, 10_000_000)
    assert fit(x, LAWS[law]) > 1e-5
    assert fit(1.005 * x if law != UNIFORM else x**1.005, LAWS[law]) < 1e-5


def test_numbers_are_uncorrelated_along_and_across_streams():
    x = variates(generator("lags"), NORMAL, 1_000_000)
    for values in x, x * x:
        for lag in 1, 2, 4, STREAMS, 4 * STREAMS, 512:
            assert abs(np.corrcoef(values[lag:], values[:-lag])[0, 1]) < 5 / len(x) ** 0.5


def test_more_than_the_stock_cannot_be_reserved():
    with pytest.raises(ValueError, match="more numbers were reserved"):
        generator("small").reserve(NORMAL, 2000)


@pytest.mark.parametrize("law", [NORMAL, LAPLACE])
def test_a_word_in_its_core_gives_the_product_that_numpy_does(law):
    rng, count = generator("cores"), 64_000
    words = np.empty((count // STREAMS, STREAMS), np.uint64)
    for stream, state in enumerate(rng.streams[:, :STREAMS].T.copy()):
        theirs = np.random.SFC64()
        theirs.state = theirs.state | {"state": {"state": state}}
        words[:, stream] = theirs.random_raw(len(words))
    positions = words.ravel().view(np.int64).astype(float)
    widths, cores = layer_tables()[law, SPANS, words.ravel() % 1024].T
    inside = abs(positions) < cores
    assert 0.99 < inside.mean() < 1
    assert (variates(rng, law, count)[inside] == (positions * widths)[inside]).all()
