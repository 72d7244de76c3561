"""The statistics of each recorded quantity over all the stored draws of a cell."""

import math
from typing import Any

import numpy as np

from chainsweep.diagnostics.moments import MEAN, VARIANCE, standard_errors, z_limit
from chainsweep.diagnostics.pooled import Pooled, pooled_statistics
from chainsweep.settings import Floats
from chainsweep.store.runs import CellFiles, Layout, Strip, columns
from chainsweep.sweep.dask.heartbeat import beat
from chainsweep.sweep.statistics import coordinate_masks, says_nothing_of_mixing

# Past these numbers of draws over all seeds, the chains are evenly thinned.
COLUMN_ENTRIES, STRIP_ENTRIES = 2**24, 2**26
OF_MIXING = ("pooled_mcse", "pooled_ess_bulk", "pooled_ess_of_squares", "pooled_rhat")


def pooled_columns(files: CellFiles, index: Floats, may_rest: bool = False) -> dict[str, Any]:
    """Each column's statistics. Runs that differ in length are cut to the shortest.

    `index` gives the coordinate behind each recorded column, or NaN if there is none. If a
    coordinate `may_rest` at one value, that is not held against the chains.
    """
    layouts, own = zip(*((run.layout, run.attributes["statistics"]) for run in files), strict=True)
    layout = min(layouts, key=lambda layout: layout.draws)
    most = min(COLUMN_ENTRIES, STRIP_ENTRIES // layout.width)
    stride = min(math.ceil(len(files) * layout.draws / most), max(layout.steps // 10, 1))
    strips = coordinate_masks(layout, index).items()
    table = np.concatenate([_of_strip(files, layout, stride, may_rest, *each) for each in strips])
    named = dict(zip(Pooled._fields, table.T, strict=True))
    if stride > 1:
        # Thinned draws that are nearly independent show that the seeds agree, but hide some ESS.
        kept = len(files) * layout.draws / stride
        for name, of_lp in ("ess_bulk", "ess_lp"), ("ess_of_squares", None):
            sizes = [[*run.get(name, index * math.nan), run.get(of_lp, math.nan)] for run in own]
            ess, total = named[f"pooled_{name}"], np.array(sizes, float).sum(axis=0)
            np.fmax(ess, total, out=ess, where=ess > kept / 4)
    rhats = np.nan_to_num(named["pooled_rhat"], posinf=math.inf)
    return {
        **{name: values[:-1] for name, values in named.items()},
        "pooled_ess_lp": named["pooled_ess_bulk"][-1],
        "rhat": rhats.max(),
        "rhat_column": rhats.argmax(),
    }


@np.errstate(all="ignore")
def pooled_unrecorded(ess: Floats, tables: list[Floats], indices: np.ndarray) -> dict[str, Any]:
    """The least ESS over all seeds among the coordinates that have only a table of moments.

    It is the sum of the runs' own, unless their means scatter more than their errors allow. Then
    it is the ESS that would give such a scatter.
    """
    unrecorded = np.delete(np.arange(ess.shape[1]), indices)
    if not len(unrecorded):
        return {}
    means, errors, variances = np.stack([table[MEAN : VARIANCE + 1] for table in tables], axis=1)
    _, within, between = standard_errors(means, errors)
    apart = between > within * z_limit(len(unrecorded))
    by_scatter = (variances.mean(axis=0) + means.var(axis=0)) / between**2
    total = np.fmin(ess.sum(axis=0), np.where(apart, by_scatter, math.inf))[unrecorded]
    slowest = unrecorded[total.argmin()]
    return {"total_ess_unrecorded": total.min(), "total_ess_unrecorded_index": slowest}


def _of_strip(
    files: CellFiles,
    layout: Layout,
    stride: int,
    may_rest: bool,
    strip: Strip,
    is_coordinate: np.ndarray,
) -> Floats:
    """The pooled statistics of a strip, with a row for each of its columns."""
    kept = math.ceil(layout.steps / stride) * layout.walkers
    stacked = np.empty((len(is_coordinate), len(files), kept))
    for seed, run in enumerate(files):
        if run.layout.draws == kept:
            columns(run, strip, out=stacked[:, seed])
            continue
        rows = columns(run, strip)[:, : layout.draws]
        steps = rows.reshape(len(rows), layout.steps, layout.walkers)[:, ::stride]
        stacked[:, seed] = steps.reshape(len(rows), -1)
    found, ignored = [], says_nothing_of_mixing(is_coordinate & (not may_rest), stacked)
    for chains, squares, skip in zip(stacked, is_coordinate, ignored, strict=True):
        beat()
        pooled = pooled_statistics(chains, layout.walkers, squares)
        found.append(pooled._replace(**dict.fromkeys(OF_MIXING, math.nan)) if skip else pooled)
    return np.array(found, float)
