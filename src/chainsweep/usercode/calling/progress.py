"""Moved."""

from chainsweep.usercode.calling.hangs import reporting_progress

__all__ = ["reporting_progress"]
