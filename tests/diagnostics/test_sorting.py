import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chainsweep.diagnostics import ess_bulk, ess_tail, rhat, run_lengths

EXTREMES = [-(2**63), -(2**62), -1, 0, 1, 2**62, 2**63 - 1]


@pytest.mark.parametrize("position_bits", range(6, 33))
@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.sampled_from(EXTREMES), max_size=63))
def test_the_radix_sort_is_numpys(position_bits, numbers):
    keys = np.array(numbers, np.int64) >> position_bits << position_bits | np.arange(len(numbers))
    assert run_lengths.radix_sort(keys.copy(), position_bits).tolist() == np.sort(keys).tolist()


@pytest.mark.parametrize("offset", [0, 1e12])  # far from 0, draws differ only in their low bits
def test_statistics_have_the_same_bits_by_either_sort(monkeypatch, offset):
    rng = np.random.default_rng(0)
    draws = offset + np.repeat(rng.standard_normal((4, 5000)), rng.integers(1, 4, 5000), axis=1)

    def statistics(radix):
        monkeypatch.setattr(run_lengths, "PREFER_RADIX", radix)
        return [estimate(draws) for estimate in (ess_bulk, ess_tail, rhat)]

    assert statistics(radix=True) == statistics(radix=False)
