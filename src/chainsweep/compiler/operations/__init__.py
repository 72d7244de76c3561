"""Every operation of a graph, each as one record of `graph/operation.py`.

`derive` and `emit` only read these records. So a new operation is one record here, and a handler
in `record/library/` that adds its node. For one on matrices, see `cumsum` in `matrices.py`.
"""

from chainsweep.compiler.operations import (
    banded,
    dense,
    elementwise,
    fourier,
    iterated,
    lookups,
    matrices,
    ode,
    python,
    quadrature,
    recursions,
    roots,
    runs,
    solvers,
    sparse,
    spectral,
    structural,
)

__all__ = [
    "banded",
    "dense",
    "elementwise",
    "fourier",
    "iterated",
    "lookups",
    "matrices",
    "ode",
    "python",
    "quadrature",
    "recursions",
    "roots",
    "runs",
    "solvers",
    "sparse",
    "spectral",
    "structural",
]
