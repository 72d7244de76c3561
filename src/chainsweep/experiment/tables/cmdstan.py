"""The draws in CmdStan's CSV files, whose comments say whether warm-up was saved."""

import math
import re

import numpy as np

from chainsweep.experiment.tables.layout import Found
from chainsweep.prose import counted

_SETTING = re.compile(r"(?:num_)?(samples|iter|warmup|save_warmup|thin|algorithm) ?= ?(\w+)")


def without_warm_up(found: Found) -> Found:
    """Leave out each chain's warm-up, and the headers between files that were joined."""
    body, names = found.body, found.names
    comments = {row: " ".join(entries).strip() for row, entries in body.comments.items()}
    settings = {row: match for row, text in comments.items() if (match := _SETTING.match(text))}
    ends = [row for row, text in comments.items() if text.startswith("Adaptation terminated")]
    saves = [row for row, match in settings.items() if match[1] == "save_warmup"]
    if not names or not (saves or ends or "lp__" in names):
        return found
    is_header = np.zeros(len(body.rows), bool)
    if body.parsed(-1) is None:
        text, codes = body.distinct_text(-1)
        is_header = (text == names[-1])[codes]
    rows = body.rows[~is_header]
    starts = np.unique(rows.searchsorted([0, *saves, *body.rows[is_header], math.inf]))
    kept = []
    for chain in np.split(rows, starts[1:-1]):
        stated = {match[1]: match[2].lower() for row, match in settings.items() if row < chain[0]}
        warm_up, draws = _lengths(stated)
        before = rows[rows < chain[0]].max(initial=0)
        # The line that ends adaptation overrides the settings, as rows may have been deleted.
        if end := next((row for row in ends if before < row < chain[-1]), None):
            warm_up = int(chain.searchsorted(end))
        # Further chains may follow with neither comments nor a header.
        kept += chain[np.arange(len(chain)) % (warm_up + (draws or len(chain))) >= warm_up].tolist()
    dropped = len(rows) - len(kept)
    left_out = found.left_out + [f"{counted(dropped, 'row')} of warm-up"] * bool(dropped)
    return Found(body.take_rows(body.rows.searchsorted(kept)), names, left_out)


def _lengths(stated: dict[str, str]) -> tuple[int, int]:
    """How many rows of warm-up and of draws a chain has. RStan's `iter` counts both."""
    counts = {key: int(value) for key, value in stated.items() if value.isdecimal()}
    warm_up, thin = counts.get("warmup", 0), counts.get("thin") or 1
    draws = counts.get("samples", max(counts.get("iter", 0) - warm_up, 0))
    is_saved = (
        stated.get("save_warmup") in ("1", "true") and stated.get("algorithm") != "fixed_param"
    )
    return math.ceil(warm_up / thin) * is_saved, math.ceil(draws / thin)
