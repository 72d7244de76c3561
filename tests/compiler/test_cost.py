"""The count of a graph's work."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from chainsweep.compiler.graph.cost import work_of
from chainsweep.compiler.graph.operation import OPERATIONS
from chainsweep.compiler.recording import record
from chainsweep.usercode.inspection.libraries import is_library


def graph_of(function, size):
    return record(function, size, is_library).graph


def test_a_sum_of_squares_takes_two_operations_an_entry():
    assert work_of(graph_of(lambda x: np.sum(x * x), 1000)) == 2000


def test_work_grows_with_the_data_and_not_with_what_is_unused():
    def work(rows, wasteful=False):
        y = np.arange(float(rows))
        return work_of(
            graph_of(lambda x: (wasteful and np.sin(x[0] * y), np.exp(x[0] * y).sum())[1], 1)
        )

    assert work(10_000) == pytest.approx(10 * work(1000), rel=0.01)
    assert work(1000, wasteful=True) == work(1000)


def test_a_record_may_give_its_own_cost_which_a_pickled_graph_meets_too(monkeypatch):
    graph = pickle.loads(pickle.dumps(graph_of(lambda x: np.sum(x * x), 1000)))
    monkeypatch.setitem(OPERATIONS, "sum", OPERATIONS["sum"])  # so that it is put back
    replace(OPERATIONS["sum"], cost=lambda node: 7 * node.inputs[0].size)
    assert work_of(graph) == 8000
