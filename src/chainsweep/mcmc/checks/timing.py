"""Moved."""

from chainsweep.mcmc.checks.suite import seconds_per_step

__all__ = ["seconds_per_step"]
