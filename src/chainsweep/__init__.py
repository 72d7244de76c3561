"""Sweep MCMC samplers over dimension, step and seed."""

__version__ = "0.1.0"
