"""Tables as CSV, in which users' text stays text."""

from pathlib import Path
from typing import Any

import pandas as pd

from chainsweep.store.files import whole_file

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    guarded = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        guarded[name] = table[name].map(_as_text)
    with whole_file(path) as file:
        guarded.rename(columns=_as_text).to_csv(file, index=False)


def _as_text(value: Any) -> Any:
    """A spreadsheet would run such an entry as a formula, unless it starts with an apostrophe."""
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS)
    return f"'{value}" if is_formula else value
