import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

from chainsweep.report.typesetting.style import (
    journal_style,
    literal,
    panels,
    plain_log,
    sampler_styles,
    value_ticks,
    width,
)


def read(text):
    return float(text.replace(",", ""))


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.text("abWβ _(=,/", max_size=120), st.floats(0.3, 3))
def test_wrapped_text_loses_no_letter_and_fits(text, inches):
    wrapped = literal(text, inches)
    assert "".join(wrapped.split()) == "".join(text.split())
    assert width(wrapped) <= inches


@pytest.mark.filterwarnings("error")
@given(st.text("$\\^_{}a日é\n", max_size=40))
def test_any_label_can_be_drawn_with_no_missing_glyph(text):
    with journal_style():
        figure = Figure((1, 1))
        label = figure.text(0, 0, literal(text))
        figure.draw_without_rendering()
        assert label.get_window_extent().width > 0 or not text.strip()


@pytest.mark.parametrize("limits", [(1, 1.01), (0.3, 7), (2, 3000), (1e-200, 1e200)])
def test_a_log_axis_has_a_few_distinct_ticks(limits):
    _, [ax] = panels()
    ax.set_yscale(plain_log())
    ax.set_ylim(limits)
    ticks = [
        label for label in ax.get_yticklabels() if limits[0] <= label.get_position()[1] <= limits[1]
    ]
    assert 2 <= len({label.get_text() for label in ticks}) == len(ticks) <= 6


def test_twelve_samplers_differ_in_both_colour_and_marker():
    styles = sampler_styles(range(12)).values()
    assert (
        len({style["color"] for style in styles})
        == len({style["marker"] for style in styles})
        == 12
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [1e-3, 0.3, 7.0, 1e5])
def test_values_that_differ_by_rounding_leave_room_on_a_logarithmic_axis(ax, value):
    ax.plot([value, math.nextafter(value, math.inf)])
    ax.set_yscale(plain_log())
    low, high = ax.get_ylim()
    assert low < value < high and high > 2 * low


@pytest.mark.parametrize("centre", [0, 4e3, -5.2e5, 1.7e9, 3e-12, 2e30])
@pytest.mark.parametrize("share", [1, 1e-2, 1e-4, 1e-10])
def test_ticks_give_their_values(ax, centre, share):
    spread = abs(centre or 1) * share
    ax.plot([centre - spread, centre + 0.7 * spread])
    _, *shift = value_ticks(ax.yaxis, "y").split()
    base = read(shift[1]) * (1 if shift[0] == "−" else -1) if shift else 0
    for tick, label in zip(ax.get_yticks(), ax.get_yticklabels(), strict=True):
        text = label.get_text().translate(str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789"))
        if label.get_text() != text:
            text = text.replace("·10", "e") if "·" in text else f"1e{text[2:]}"
        assert base + float(text) == pytest.approx(tick, rel=0, abs=0.01 * spread)
        assert len(text) <= 10
