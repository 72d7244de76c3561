"""Imported once on a machine, before its workers fork, so that they share the cost of starting."""

from chainsweep.compiler.simd.random import generator, variates
from chainsweep.compiler.simd.ziggurat import NORMAL
from chainsweep.sweep import cross_seed, provenance  # noqa: F401
from chainsweep.sweep.dask.tasks import source_hash

source_hash()  # of the files as they were imported
variates(generator("warm"), NORMAL, 1)  # Numba sets itself up on its first call
provenance.versions()
