"""Diagnostics of chains, as plain functions of arrays."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from chainsweep.diagnostics.estimates import *  # noqa: F403

__all__ = [  # noqa: F405
    "COLUMN_STATISTICS",
    "MIN_DRAWS",
    "autocorrelation",
    "ess_bulk",
    "ess_mean",
    "ess_tail",
    "mcse_mean",
    "rhat",
    "split_rhat",
    "table_statistics",
]


def __getattr__(name: str) -> Any:
    """Import Numba, and SciPy with it, only when one of these is asked for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.estimates"), name)


def __dir__() -> list[str]:
    return __all__
