"""Refuse a function that depends on the signs of eigenvectors or singular vectors.

LAPACK has no rule for them, so ours may agree with Python's at the points that are compared and
differ elsewhere. A change of sign is exact, so trying other signs gives a sure answer.
"""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.function import CompiledFunction
from chainsweep.compiler.operations.spectral import with_scrambled_signs
from chainsweep.compiler.program import compile_values
from chainsweep.compiler.recording import Recording

TRIES = 16  # near each point; each gives every vector a new sign
REASON = (
    "its value depends on the signs of eigenvectors or singular vectors, which are arbitrary and "
    "jump as the parameters move; use a Cholesky factor or V * np.sqrt(w) @ V.T for a root of a "
    "matrix, or fix the signs with V * np.sign(V[0])"
)


@np.errstate(all="ignore")
def check_signs(recording: Recording, points: Iterable[Any]) -> None:
    if (scrambled := with_scrambled_signs(recording.graph)) is None:
        return
    functions = [
        compile_values(dataclasses.replace(recording, graph=graph, raised=None))
        for graph in (recording.graph, scrambled)
    ]
    rng = np.random.default_rng(0)
    for point in points:
        nearby = point + 1e-4 * (1e-4 + abs(point)) * rng.normal(size=(TRIES, len(point)))
        if any(_differ(functions, x) for x in nearby):
            raise TraceError(REASON, recording.place)


def _differ(functions: list[CompiledFunction], x: Any) -> bool:
    ours, others = results = np.empty((2, functions[0].outputs))
    try:
        for function, out in zip(functions, results, strict=True):
            function.values(x, out)
    except Exception:  # a primitive may refuse the point
        return False
    return not np.allclose(ours, others, rtol=1e-10, atol=1e-7, equal_nan=True)
