"""A `Likelihood` at many draws: compiled, if the tracer agrees with its source."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from chainsweep.compiler.any_data import AnyDataProgram
from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.function import CompiledFunction
from chainsweep.compiler.jit import jit_noalloc
from chainsweep.compiler.packing import Packing
from chainsweep.compiler.program import values_module
from chainsweep.errors import ChainError
from chainsweep.models.any_data import agree, raising, results
from chainsweep.models.simulator import Likelihood
from chainsweep.models.support import spaced
from chainsweep.settings import Floats

COMPARED_DRAWS = 4
Terms = Callable[[Floats], Floats]  # from packed values to each observation's log likelihood


@np.errstate(all="ignore")
def terms_by_source(likelihood: Likelihood, values: Packing, row: Floats) -> Floats:
    return np.concatenate([[], *likelihood.pointwise(values.unpacked(row)).values()], axis=None)


def traced_likelihood(
    likelihood: Likelihood, values: Packing, varying: Packing
) -> AnyDataProgram | None:
    with suppress(TraceError):
        return AnyDataProgram(likelihood.recording(values, varying), values_module, raising)
    return None


def agrees(function: CompiledFunction, source: Terms, rows: Floats) -> bool:
    with suppress(ChainError):
        return all(agree(results(function, at), source(at)) for at in spaced(rows, COMPARED_DRAWS))
    return False


def fastest_terms(likelihood: Likelihood, values: Packing, rows: Floats) -> Terms:
    """For the model's own data. `rows` are draws at which to compare."""

    def source(row: Floats) -> Floats:
        return terms_by_source(likelihood, values, row)

    if not (program := traced_likelihood(likelihood, values, Packing({}))):
        return source
    function = program.given(np.empty(0))

    def compiled(row: Floats) -> Floats:
        try:
            return results(function, row)
        except ChainError:
            return source(row)

    return compiled if agrees(function, source, rows) else source


def totals(function: CompiledFunction, rows: Floats) -> Floats:
    """The sum of a function's results at each row."""
    _add_up(function, rows, np.empty(function.outputs), out := np.zeros(len(rows)))
    return out


@jit_noalloc
def _add_up(function: CompiledFunction, rows: Floats, terms: Floats, out: Floats) -> None:
    for row in range(len(rows)):
        function.values(rows[row], terms)
        for term in terms:
            out[row] += term
