"""Diagnostics of chains, as plain functions of arrays."""

from chainsweep.diagnostics.estimates import (
    COLUMN_STATISTICS,
    MIN_DRAWS,
    autocorrelation,
    column_statistics,
    ess_bulk,
    ess_mean,
    ess_tail,
    mcse_mean,
    rhat,
    split_rhat,
    table_statistics,
)

__all__ = [
    "COLUMN_STATISTICS",
    "MIN_DRAWS",
    "autocorrelation",
    "column_statistics",
    "ess_bulk",
    "ess_mean",
    "ess_tail",
    "mcse_mean",
    "rhat",
    "split_rhat",
    "table_statistics",
]
