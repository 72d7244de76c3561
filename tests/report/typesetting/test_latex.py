import math
import random
import re
import string
import unicodedata

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typesetting import typeset

from chainsweep.report.typesetting.latex_text import ABOVE, BELOW, COMMANDS, escaped
from chainsweep.report.typesetting.table import Table

LETTERS = [
    *string.printable,
    *COMMANDS,
    *ABOVE,
    *BELOW,
    "θ\u0302",
    *"²⁻₁ᵖᵐ™ºéÅñçőžệąðΆϊЖя日本語한😀👩‍🔬א\x00\x7f\u00a0\u202e\ufeff",
]


def latex(columns, **options):
    return Table("t", "", pd.DataFrame(columns), **options).latex()


def random_table(rng):
    def text(longest):
        alphabet = rng.choice([LETTERS, "abcdefghilmnorstuw   ", rng.choice(LETTERS)])
        return "".join(rng.choices(alphabet, k=rng.randint(0, longest)))

    def column():
        if longest := rng.choice([0, 0, 0, 8, 40, 150]):
            return [text(longest) for _ in range(rows)]
        return [rng.gauss() * 10 ** rng.randint(-9, 9) for _ in range(rows)]

    rows = rng.choice([0, 1, 4, 40])
    columns = {text(30): column() for _ in range(rng.randint(1, 12))}
    return latex(columns, keys=rng.randint(1, len(columns)))


def test_a_small_table_is_one_plain_tabular():
    lines = latex({"a_b": ["5% & $x", "[β]"], "n": [-1234.5678, math.inf]}).splitlines()
    assert lines[0] == r"% Needs \usepackage{booktabs}."
    assert lines[2:] == [
        *(r"\noindent\begin{tabular}{@{}lr@{}}", r"\toprule", r"a\_b & n \\", r"\midrule"),
        *(r"5\% \& \$x & $-$1,235 \\", r"{[}$\beta$] & $\infty$ \\"),
        *(r"\bottomrule", r"\end{tabular}}"),
    ]


@given(st.text(r"\{}$&#^_~%<>[*a ", min_size=1))
def test_no_text_becomes_a_command(text):
    escapes = r"\\text(backslash|asciitilde|asciicircum|less|greater)\{\}|\\[&%$#_{}]|\{[\[*]\}"
    assert set(re.sub(escapes, "", escaped(text))) <= set("a ")


def test_labels_are_printed_as_they_were_typed(tmp_path):
    labels = {"β=θ": "β=θ", "Lévy": "Lévy", r"\input{x}": r"\input{x}", "a--b": "a--b"}
    labels |= {"日本": "[U+65E5][U+672C]", "😀": "[U+1F600]", "50%#&": "50%#&"}
    complaints, text = typeset(tmp_path, [latex({"label": list(labels)})])
    text = unicodedata.normalize("NFC", re.sub("´(.)", "\\1\u0301", text)).replace(" ", "")
    assert not complaints and text.split()[1:-1] == list(labels.values())


def test_a_long_and_wide_table_loses_no_cell_and_repeats_its_keys(tmp_path):
    columns = {f"column {at}": [f"{at}.{row:03}5" for row in range(90)] for at in range(20)}
    source = latex({"key": [f"row{row}" for row in range(90)]} | columns)
    complaints, text = typeset(tmp_path, [source])
    assert not complaints and {cell for cells in columns.values() for cell in cells} < {
        *text.split()
    }
    assert text.split().count("row89") == 3


@pytest.mark.parametrize(
    "points", [10, *(pytest.param(n, marks=pytest.mark.slow) for n in (11, 12))]
)
def test_any_table_compiles_and_fits(tmp_path, points):
    rng = random.Random(points)
    tall = latex({"a": ["word " * 3000], "b": ["W" * 3000]})
    every_letter = latex({"a": [letter * 90 for letter in LETTERS], "b": "x " * 40})
    sources = [tall, every_letter, *(random_table(rng) for _ in range(15))]
    assert typeset(tmp_path, sources, points)[0] == []


def test_a_table_that_does_not_fit_would_be_noticed(tmp_path):
    wide, tall = (
        rf"\begin{{tabular}}{{l}}{rows}\end{{tabular}}" for rows in ("x " * 90, r"x\\" * 90)
    )
    assert len(typeset(tmp_path, [wide, tall, "日"])[0]) == 3


def test_a_reports_tables_compile_and_fit(any_report, tmp_path):
    sources = [file.read_text() for file in any_report.glob("tables/*.tex")]
    assert sources and typeset(tmp_path, sources)[0] == []
