import errno
import html
import math
import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from chainsweep.errors import DiskFullError
from chainsweep.report.formatting import estimate, listed, number, slope
from chainsweep.report.typesetting.fonts import literal
from chainsweep.report.typesetting.page import Chart, Listing, Section, write_page
from chainsweep.report.typesetting.style import journal_style, log_scale, panels, sampler_styles
from chainsweep.report.typesetting.table import Table

MARKUP = '<script>"a" & b</script>'


def small_figure():
    return Figure((1, 1))


def files_in(folder):
    """All but the ledger."""
    return {path.name for path in folder.rglob("*") if path.is_file() and path.suffix != ".json"}


def test_text_stays_text_in_every_kind_of_block(tmp_path):
    table = Table("t", MARKUP, pd.DataFrame({MARKUP: [MARKUP, "=1+1"]}))
    blocks = [MARKUP, [MARKUP], table, Chart("c", MARKUP, small_figure), Listing(MARKUP, MARKUP)]
    write_page(tmp_path, MARKUP, [Section(MARKUP, blocks)], "yes", MARKUP)
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page
    assert html.unescape(page).count(MARKUP) == 14
    assert (tmp_path / "tables/t.csv").read_text().endswith("'=1+1\n")


def test_empty_sections_and_stale_files_go(tmp_path):
    old = [Chart("old", "", small_figure), Table("old", "", pd.DataFrame({"a": [1]}))]
    write_page(tmp_path, "title", [Section("Old", old)], "")
    charts = [Chart(name, "", small_figure) for name in "ab"]
    write_page(tmp_path, "title", [Section("Full", charts), Section("Hollow", [[]])], "yes")
    assert "Hollow" not in (tmp_path / "report.html").read_text()
    assert files_in(tmp_path) == {"a.pdf", "a.png", "b.pdf", "b.png", "answer.txt", "report.html"}


def test_a_full_disk_is_reported_and_leaves_the_last_page(tmp_path):
    class NoRoom(Figure):
        def savefig(self, *arguments, **options):
            raise OSError(errno.ENOSPC, "No space left on device")

    charts = [Chart("fine", "", small_figure)]
    write_page(tmp_path, "earlier", [Section("All", charts)], "")
    charts.append(Chart("large", "", NoRoom))
    with pytest.raises(DiskFullError, match=r"large\.pdf"):
        write_page(tmp_path, "title", [Section("All", charts)], "")
    assert files_in(tmp_path) == {"fine.pdf", "fine.png", "answer.txt", "report.html"}
    assert "earlier" in (tmp_path / "report.html").read_text()


def test_a_long_table_is_whole_in_every_form(tmp_path):
    data = pd.DataFrame({"x": [1 / (row + 3) for row in range(2000)]})
    write_page(tmp_path, "title", [Section("All", [Table("long", "", data)])], "")
    page = (tmp_path / "report.html").read_text()
    assert page.count("<td") == 2000 and "Scroll for all 2,000 rows" in page
    assert len(re.findall(r"(?m)^0\.", (tmp_path / "tables/long.tex").read_text())) == 2000
    saved = (tmp_path / "tables/long.csv").read_text().split()
    assert list(map(float, saved[1:])) == data["x"].tolist()


@pytest.mark.filterwarnings("error")
@given(st.text("$\\^_{}a日é\n", max_size=40))
def test_any_label_can_be_drawn_with_no_missing_glyph(text):
    with journal_style():
        figure = small_figure()
        label = figure.text(0, 0, literal(text))
        figure.draw_without_rendering()
        assert label.get_window_extent().width > 0 or not text.strip()


@pytest.mark.parametrize("limits", [(1, 1.01), (0.3, 7), (2, 3000), (1e-200, 1e200)])
def test_a_log_axis_has_a_few_distinct_ticks(limits):
    _, [ax] = panels()
    log_scale(ax)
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


def test_what_is_typed_is_set_as_code_and_stays_text(tmp_path):
    text = "raise `draws`, not `<b>` or `"
    blocks = [text, [text], Table("t", text, pd.DataFrame({"remedy": [text]}))]
    write_page(tmp_path, "title", [Section("All", blocks)], "")
    page = (tmp_path / "report.html").read_text()
    assert page.startswith("<!DOCTYPE")
    assert page.count("raise <code>draws</code>, not <code>&lt;b&gt;</code> or `") == 4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [1e-3, 0.3, 7.0, 1e5])
def test_values_that_differ_by_rounding_leave_room_on_a_logarithmic_axis(ax, value):
    ax.plot([value, math.nextafter(value, math.inf)])
    log_scale(ax)
    low, high = ax.get_ylim()
    assert low < value < high and high > 2 * low


def test_a_slope_that_rounds_to_zero_has_no_sign():
    row = {"hit_exponent": -1e-17, "hit_exponent_low": -0.004, "hit_exponent_high": 0.25}
    assert slope(row, "hit") == "0.00 (0.00 to 0.25)"
