"""The file of a `reference` key: the truth, as a table of means and sds or as draws."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chainsweep.errors import InputError
from chainsweep.experiment.tables.files import read_table
from chainsweep.experiment.tables.memory import (
    NamedArrays,
    has_named_entries,
    is_array,
    is_frame,
    numbers,
)
from chainsweep.experiment.tables.named import ARCHIVES, NamedData
from chainsweep.experiment.tables.source import locate, naming
from chainsweep.experiment.tables.spelling import matches
from chainsweep.experiment.tables.table import DataTable, listed
from chainsweep.models.parameters.declaration import entry_name
from chainsweep.prose import counted
from chainsweep.settings import Floats

FEWEST_DRAWS = 20
# As ArviZ, CmdStan and R's posterior name them.
SD_COLUMNS = ("sd", "std", "stddev")
MCSE_COLUMNS, ESS_COLUMNS = ("mcse_mean", "mcse", "se_mean"), ("ess", "ess_bulk", "n_eff")
_INDEXED = re.compile(r"(.+?)\s*(?:\[\s*(\d+(?:\s*,\s*\d+)*)\s*\]|\.(\d+(?:\.\d+)*))")


class Reference(NamedTuple):
    """What is known of each named quantity."""

    names: tuple[str, ...]
    mean: Floats
    sd: Floats
    ess: Floats  # of a table's means; +inf where it does not say
    draws: Floats | None = None  # a row for each name
    reading: str = ""


def read_reference(value: object, folder: Path, wanted: Sequence[str]) -> Reference:
    """Read what a file knows of the `wanted` names, such as `sigma` and `beta[0]`.

    In place of the file may stand a DataFrame, a dict of arrays, or an array with a row a draw.
    """
    if is_array(value) or has_named_entries(value):
        return _from_memory(value, wanted)
    source = locate(value, folder, ARCHIVES)
    if source.suffix in ARCHIVES:
        data = NamedData(value, folder)
        return _from_arrays({name: data.entry(name) for name in data.names}, wanted)
    keys = value if isinstance(value, Mapping) else {"file": value}
    return _from_table(read_table({"row_names": False, **keys}, folder), wanted)


def _from_memory(value: Any, wanted: Sequence[str]) -> Reference:
    if has_named_entries(value):
        data = NamedArrays(value)
        if is_frame(value) or (data.has("mean") and "mean" not in wanted):
            return _from_table(data.table, wanted)
        return _from_arrays({name: data.entry(name) for name in data.names}, wanted)
    if np.ndim(draws := numbers(value)) not in (2, 3) or draws.shape[-1] != len(wanted):
        raise InputError(
            f"expected a row for each draw and a column for each of {listed(wanted)}, got the shape"
            f" {np.shape(draws)}; a dict can give draws by name"
        )
    return _from_draws(tuple(wanted), draws.reshape(-1, len(wanted)).T * 1.0, listed(wanted))


def _from_table(table: DataTable, wanted: Sequence[str]) -> Reference:
    with naming(table.source):
        if table.names is None:
            raise InputError("expected a header: `name`, `mean` and `sd`, or the draws' names")
        if _column(table, ["mean"]) is not None and "mean" not in wanted:
            return _from_summary(table, wanted)
        found, reading = _match(table.names, wanted)
        reading += "".join(f"; left out {part}" for part in table.left_out)
        draws = table.numbers([table.names[at] for at in found.values()])
        return _from_draws(tuple(found), draws.T, reading)


def _from_arrays(arrays: Mapping[str, np.ndarray], wanted: Sequence[str]) -> Reference:
    """Each array has an axis of draws, or of chains and draws, before those of its quantity."""
    axes = {name: len(index) for name, index in map(_split, wanted)}
    names, rows = [], []
    for name, values in arrays.items():
        own = axes.get(name, 0)
        if name in axes and np.asarray(values).dtype.kind not in "biuf":
            raise InputError(f"{name}: expected numbers, got {values!r:.40}")
        if name in axes and np.ndim(values) - own not in (1, 2):
            raise InputError(f"{name}: expected draws along a first axis, got {np.shape(values)}")
        shape = np.shape(values)[np.ndim(values) - own :]
        names += [entry_name(name, shape, at) for at in range(math.prod(shape))]
        rows += list(np.reshape(values, (-1, math.prod(shape))).T)
    found, reading = _match(names, wanted)
    if len(lengths := {len(rows[at]) for at in found.values()}) > 1:
        raise InputError(f"its arrays hold different numbers of draws: {sorted(lengths)}")
    return _from_draws(tuple(found), np.array([rows[at] for at in found.values()], float), reading)


def _from_draws(names: tuple[str, ...], draws: Floats, reading: str) -> Reference:
    if (count := draws.shape[1]) < FEWEST_DRAWS:
        raise InputError(f"{counted(count, 'draw')} cannot show a truth; give thousands")
    if not (is_finite := np.isfinite(draws).all(axis=1)).all():
        raise InputError(f"{names[is_finite.argmin()]}: a draw is not a finite number")
    moments = draws.mean(axis=1), draws.std(axis=1), np.full(len(names), float(count))
    reading = f"{counted(count, 'draw')} of {reading}"
    return Reference(names, *moments, np.ascontiguousarray(draws), reading)


def _column(table: DataTable, spellings: Sequence[str]) -> str | None:
    return next((name for name in spellings if matches(name, table.names or ())), None)


def _from_summary(table: DataTable, wanted: Sequence[str]) -> Reference:
    if (spread := _column(table, SD_COLUMNS)) is None:
        raise InputError(
            f"expected the columns `name`, `mean` and `sd`, got {listed(table.names or ())}"
        )
    # The names' column has many headings, or none, and may follow one that numbers the rows.
    ours = {_split(name)[0] for name in wanted} | {f"x[{name}]" for name in wanted}
    columns = table.body.text.T.tolist()
    written = max(columns, key=lambda entries: sum(_split(entry)[0] in ours for entry in entries))
    if not any(written):
        raise InputError(f"column {table.body.columns[0]} is empty; write the names in it")
    found, reading = _match(written, wanted)
    rows = DataTable(table.source, table.body.take_rows(np.array([*found.values()])), table.names)
    mean, sd = rows.numbers(["mean", spread]).T
    ess = np.full(len(found), math.inf)
    if mcse := _column(table, MCSE_COLUMNS):
        with np.errstate(all="ignore"):
            ess = np.fmin(ess, (sd / rows.numbers([mcse])[:, 0]) ** 2)
    if stated := _column(table, ESS_COLUMNS):  # an MCSE may have been rounded to 0
        ess = np.where(np.isinf(ess), rows.numbers([stated])[:, 0], ess)
    if (is_wrong := (sd < 0) | ((ess <= 0) & (sd > 0))).any():
        name = written[[*found.values()][is_wrong.argmax()]]
        raise InputError(f"{name}: its sd or ESS is not positive")
    if not sd.any():
        raise InputError("every sd is 0; write them with more digits")
    return Reference(tuple(found), mean, sd, ess, None, f"the means and sds of {reading}")


def _split(name: str) -> tuple[str, tuple[int, ...]]:
    """`L[1, 0]` and Stan's `L.1.0` are the variable `L` and an index."""
    if not (parts := _INDEXED.fullmatch(name.strip())):
        return name.strip(), ()
    return parts[1], tuple(map(int, re.findall(r"\d+", parts[2] or parts[3])))


def _match(written: Sequence[str], wanted: Sequence[str]) -> tuple[dict[str, int], str]:
    """Where each wanted name lies among those written, if it does, and words for how."""
    ours = {_split(name): name for name in wanted}
    origin = min((k for _, index in ours for k in index), default=0)  # 1 for a Stan program
    ours = {(name, tuple(k - origin for k in index)): at for (name, index), at in ours.items()}
    ours |= {(f"x[{name}]", ()): name for name, index in ours if not index}  # as ArviZ shows them
    variables = {variable for variable, _ in ours}
    theirs: dict[str, dict[tuple[int, ...], int]] = defaultdict(dict)
    for name, count in Counter(map(_split, written)).most_common():
        if count > 1 and name[0] in variables:
            raise InputError(f"{written[[*map(_split, written)].index(name)]!r:.40} is repeated")
    for at, (variable, index) in enumerate(map(_split, written)):
        theirs[variable][index] = at
    used = {variable: entries for variable, entries in theirs.items() if variable in variables}
    if not used:
        has = f"; it has {listed(written)}"
        raise InputError(f"none of its names is the target's, which are {listed(wanted)}{has}")

    def strays(first: int) -> list[str]:
        return [
            written[at]
            for variable, entries in used.items()
            for index, at in entries.items()
            if (variable, tuple(k - first for k in index)) not in ours
        ]

    first = int(len(strays(1)) < len(strays(0)) + origin)  # Stan and R count from 1
    if unknown := strays(first):
        raise InputError(f"the target has no {unknown[0]!r:.40}; its names are {listed(wanted)}")
    has_indices = any(index for entries in used.values() for index in entries)
    if has_indices and not (origin or strays(1 - first)):
        raise InputError("its indices may count from 0 or from 1; add a first entry, or a last")
    found = {
        ours[variable, tuple(k - first for k in index)]: at
        for variable, entries in used.items()
        for index, at in entries.items()
    }
    words = [listed(list(used)) + ", counted from 1" * first]
    if others := [variable for variable in theirs if variable not in variables and variable]:
        words.append(f"left out {listed(others)}, which the target lacks")
    return found, "; ".join(words)
