import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from chainsweep.report.typesetting.plain_text import WIDTH, aligned, in_parts


def test_keys_are_flush_left_numbers_flush_right_and_markup_stays_text():
    table = pd.DataFrame({"name": ["[b]x[/b]", "日本 :smile:"], "n": ["1", "1,000"]})
    assert aligned(table) == ["name              n", "[b]x[/b]          1", "日本 :smile:  1,000"]


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(1, 120), st.lists(st.integers(1, 30), min_size=1, max_size=12))
def test_no_number_is_cropped_or_wrapped_however_wide_the_table(label, lengths):
    numbers = {f"c{at}": [str(at % 9 + 1) * length] for at, length in enumerate(lengths)}
    table = pd.DataFrame({"key": ["日" * label]} | numbers)
    for lines in aligned(table), in_parts(table, 1):
        assert {number for [number] in numbers.values()} <= {*" ".join(lines).split()}
    assert "".join(aligned(table)).count("日") == label
    assert max(map(cell_len, in_parts(table, 1))) <= WIDTH
