"""Renamed to `config`."""

from chainsweep.sweep.dask.config import NOT_CANCELLED, PYTHON_OPTIONS

__all__ = ["NOT_CANCELLED", "PYTHON_OPTIONS"]
