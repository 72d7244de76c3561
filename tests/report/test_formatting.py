import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chainsweep.report.formatting import estimate, listed, number, resolved, slope, times, written


def read(text):
    return float(text.replace(",", ""))


def test_wording():
    values = 0.012345, 99.96, 123456.7, 1.5e-7, 2.0, math.nan
    assert list(map(number, values)) == ["0.0123", "100", "123,457", "1.50e-7", "2", "–"]
    assert estimate(0.05432, 0.00111, at_least=True) == "≥ 0.0543 ± 0.0011"
    assert estimate(248_394, 92_678) == "248,000 ± 93,000"
    assert [listed("a"), listed("abc"), listed("abcde", 3)] == [
        "a",
        "a, b and c",
        "a, b and 3 more",
    ]


def test_a_slope_that_rounds_to_zero_has_no_sign():
    row = {"hit_exponent": -1e-17, "hit_exponent_low": -0.004, "hit_exponent_high": 0.25}
    assert slope(row, "hit") == "0.00 (0.00 to 0.25)"


@pytest.mark.parametrize(
    ("h", "text"),
    [(2**0.5 / 64, "0.0221"), (2.0**-12, "0.000244"), (0.125, "0.125"), (0.12345, "0.12345")],
)
def test_only_a_searched_step_size_is_rounded(h, text):
    assert written(h) == text


def test_ratios_have_two_digits():
    assert list(map(times, [21.54, 9.97, 2.04, 0.456, 1234])) == [
        "22",
        "10",
        "2.0",
        "0.46",
        "1,200",
    ]


@given(st.floats(-1, 1), st.integers(-200, 200), st.floats(-12, 3))
def test_digits_show_the_spread_and_the_error_at_any_offset_and_scale(mantissa, power, ratio):
    value, spread = mantissa * 10.0**power, 10.0 ** (power + ratio)
    assert abs(read(resolved(value, spread)) - value) <= 0.06 * spread
    mean, error = map(read, (text := estimate(value, spread)).split(" ± "))
    assert abs(mean - value) <= 0.06 * spread and abs(error - spread) <= 0.06 * spread
    assert len(text) < 45
