"""A routine whose body is a Numba function."""

import numpy as np

from chainsweep.compiler.emit.native import array_at, native
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.frozen import freeze
from chainsweep.compiler.graph.nodes import CURRENT, Graph
from chainsweep.compiler.operations import matrices as m
from chainsweep.compiler.program import compile_values
from chainsweep.compiler.recording import Recording, in_own_context


@native
def _row_maxima(out, matrix, rows, columns):
    entries, down, across = matrix
    maxima = array_at(out, (rows, 1))
    maxima[:] = -np.inf
    for i in range(rows):
        for j in range(columns):
            maxima[i, 0] = max(maxima[i, 0], entries[i * down + j * across])


row_maxima = m.matrix_routine("row_maxima", lambda rows, columns: (rows,), None, _row_maxima)


def test_it_gets_addresses_integers_and_tuples_of_them():
    def graph():
        CURRENT.set(Graph(12))
        matrix = t.tensor_of(CURRENT.get().input).reshape(4, 3).T
        maxima = row_maxima([matrix], [m.place(matrix, by_rows=False)], 3, 4)
        return freeze(12, np.append(maxima, 0.0))

    recording = Recording("", 12, 3, False, None, None, None, in_own_context(graph))
    x, out = np.random.default_rng(0).normal(size=12), np.empty(3)
    compile_values(recording).values(x, out)
    np.testing.assert_array_equal(out, x.reshape(4, 3).max(axis=0))
