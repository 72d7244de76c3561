"""Reasons and remedies, as arrays of text that is empty where there is nothing to say."""

import functools
import json
from collections.abc import Callable, Iterable

import numpy as np
import xarray as xr

from chainsweep.models.graphs.variables import GraphParameters, is_graphs
from chainsweep.models.parameters.declaration import Parameters
from chainsweep.models.stan.parameters import StanParameters, is_stan
from chainsweep.summary.bare import BareSummary, at_positions, largest_at

Wording = str | Callable[..., str]


def phrase(where: xr.Variable, wording: Wording, *fields: xr.Variable) -> xr.Variable:
    """Fill a template, or call a function, with the fields' values wherever `where` holds."""
    write = wording.format if isinstance(wording, str) else wording
    text = np.full(where.shape, "", object)
    if where.values.any():
        columns = [field.set_dims(where.sizes).values[where.values].tolist() for field in fields]
        text[where.values] = list(map(write, *columns)) if fields else write()
    return xr.Variable(where.dims, text, fastpath=True)


def joined(phrases: Iterable[xr.Variable]) -> xr.Variable:
    """One text from several, each said once."""
    first, *others = phrases
    columns = (part.transpose(*first.dims).values.flat for part in (first, *others))
    text = ["; ".join(dict.fromkeys(filter(None, row))) for row in zip(*columns, strict=True)]
    return xr.Variable(first.dims, np.array(text, object).reshape(first.shape))


@functools.lru_cache(16)
def _declared(outline: str) -> Parameters:
    if is_graphs(outline):
        return GraphParameters(json.loads(outline))
    return (StanParameters if is_stan(outline) else Parameters)(json.loads(outline))


def unrecorded_name(index: float, outline: str) -> str:
    """What a coordinate is called, given the summary's `parameters`."""
    return _declared(outline).name(int(index)) if outline else f"coordinate {index:.0f}"


def coordinate_named(summary: BareSummary, index: xr.Variable) -> xr.Variable:
    """The name of the coordinate with that index, whether or not it is recorded."""
    matches = summary["coordinate_index"] == index
    name = at_positions(summary["coordinate_name"], "coordinate", largest_at(matches, "coordinate"))
    unrecorded = index.notnull() & ~matches.any("coordinate")
    others = phrase(unrecorded, unrecorded_name, index, summary["parameters"])
    return name.where(~unrecorded, others)


def column_named(summary: BareSummary, position: xr.Variable) -> xr.Variable:
    """The name at a position along `coordinate`. Past what a sampler records comes `lp`."""
    last = summary.sizes["coordinate"] - 1
    recorded = position.fillna(0).clip(max=last).astype(int)
    name = at_positions(summary["coordinate_name"], "coordinate", recorded)
    return name.where((position <= last) & (name != ""), "lp")
