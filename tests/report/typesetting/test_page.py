import errno
import html
import re

import pandas as pd
import pytest
from matplotlib.figure import Figure

from chainsweep.errors import DiskFullError
from chainsweep.report.typesetting.page import Chart, Listing, Section, write_page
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


def test_what_is_typed_is_set_as_code_and_stays_text(tmp_path):
    text = "raise `draws`, not `<b>` or `"
    blocks = [text, [text], Table("t", text, pd.DataFrame({"remedy": [text]}))]
    write_page(tmp_path, "title", [Section("All", blocks)], "")
    page = (tmp_path / "report.html").read_text()
    assert page.startswith("<!DOCTYPE")
    assert page.count("raise <code>draws</code>, not <code>&lt;b&gt;</code> or `") == 4
