"""Moved: import these from `store.verification` and `store.garbage`."""

from chainsweep.store.garbage import clear_leftovers
from chainsweep.store.verification import damaged_outputs, damaged_runs

__all__ = ["clear_leftovers", "damaged_outputs", "damaged_runs"]
