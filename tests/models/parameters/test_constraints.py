"""Declarations, and the maps against numerical Jacobians and the constraints' definitions."""

import json
import re
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chainsweep.errors import InputError
from chainsweep.models.parameters.constraints import (
    constrain,
    flattened,
    rounded_to_an_edge,
    unconstrain,
)
from chainsweep.models.parameters.declaration import Parameters

ORDERED = {"shape": (2, 3), "constraint": "ordered"}
KINDS = [
    {},
    {"lower": 1},
    {"upper": -2, "shape": 2},
    {"lower": -0.1, "upper": 0.2, "shape": (2, 2)},
    {"lower": [0, -np.inf, -np.inf, 3, 1], "upper": [np.inf, 2, np.inf, 7, np.inf]},
    {"lower": -3, "shape": 2},
    {"lower": [-1, -9, -np.inf, -1e9, 0, -1e9], "upper": [5, -2, 3, 1e9, 1e9, 0]},
    {"lower": -1e15},
    ORDERED,
    ORDERED | {"lower": -2},
    ORDERED | {"lower": 1, "upper": 4},
    ORDERED | {"lower": -5, "upper": -1},
    ORDERED | {"lower": -1e15, "upper": 1e15},
    ORDERED | {"lower": -1e15, "upper": 0},
    ORDERED | {"lower": 1},
    ORDERED | {"upper": 1},
    ORDERED | {"lower": -1, "upper": 4},
    {"shape": 2, "constraint": "simplex"},
    {"shape": (2, 4), "constraint": "simplex"},
    {"shape": 4, "constraint": "correlation_cholesky"},
    {"shape": (2, 3, 3), "constraint": "correlation_cholesky"},
]


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_a_map_keeps_its_constraint_and_has_its_inverse_and_jacobian(kind):
    parameters = Parameters({"before": {}, "p": kind, "after": {"lower": 0}})
    x = np.random.default_rng(1).normal(size=parameters.dimension)
    values, log_jacobian = constrain(parameters, x)
    p, constraint = values["p"], kind.get("constraint")
    assert np.all((kind.get("lower", -np.inf) < p) & (p < kind.get("upper", np.inf)))
    if constraint == "ordered":
        assert (np.diff(p) > 0).all()
    if constraint == "simplex":
        assert (p > 0).all() and p.sum(axis=-1) == pytest.approx(1)
    if constraint == "correlation_cholesky":
        correlation = p @ np.swapaxes(p, -1, -2)
        assert np.diagonal(correlation, 0, -2, -1) == pytest.approx(1)
        assert np.linalg.cholesky(correlation) == pytest.approx(p)
    assert unconstrain(parameters, values, 0 * x) == pytest.approx(x)

    def partners(x):
        return flattened(constrain(parameters, x)[0].values())[parameters.partners]

    jacobian = [(partners(x + step) - partners(x - step)) / 2e-6 for step in 1e-6 * np.eye(len(x))]
    assert log_jacobian == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-7)
    for far in -700.0, 700.0:
        values, log_jacobian = constrain(parameters, np.full(len(x), far))
        assert np.isfinite([*flattened(values.values()), log_jacobian]).all()


WIDE = [1.0, 1e3, 1e8, 1e15, 1e100, sys.float_info.max, np.inf]


@given(
    lower=st.sampled_from([0.0, *WIDE]),
    upper=st.sampled_from(WIDE),
    value=st.floats(1e-25, 0.4),
    sign=st.sampled_from([1, -1]),
    is_ordered=st.booleans(),
)
@settings(max_examples=300)
def test_wide_bounds_keep_every_digit_of_a_small_value(lower, upper, value, sign, is_ordered):
    lower, upper = sorted([-sign * lower, sign * upper])
    kind = {
        "lower": lower,
        "upper": upper,
        "shape": 2,
        "constraint": "ordered" * is_ordered or None,
    }
    parameters, values = Parameters({"p": kind}), np.sort(sign * np.array([value, 2 * value]))
    free = unconstrain(parameters, {"p": values}, np.zeros(2))
    assert constrain(parameters, free)[0]["p"] == pytest.approx(values, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("far", "absent"),
    [
        ({"lower": -1e15, "upper": 1e15}, {}),
        ({"lower": -1e12}, {}),
        ({"lower": 0, "upper": 1e15}, {"lower": 0}),
        ({"lower": -5, "upper": 1e15}, {"lower": -5}),
    ],
)
def test_a_far_bound_leaves_the_free_coordinate_as_it_would_be_without_it(far, absent):
    u = np.array([-2, -0.3, 0, 1.5])
    with_it, without = (constrain(Parameters({"p": at | {"shape": 4}}), u) for at in (far, absent))
    assert with_it[0]["p"] == pytest.approx(without[0]["p"])
    assert with_it[1] == pytest.approx(without[1])


@pytest.mark.parametrize(
    ("kind", "x", "message"),
    [
        ({"lower": 0}, [-800], "p is so near 0 that it rounds to it"),
        ({"lower": 0, "upper": 1, "shape": 2}, [0, 40], "p[1] is so near 1 that it rounds to it"),
        (
            {"shape": 3, "constraint": "simplex"},
            [0, -800],
            "p[1] is so near 0 that it rounds to it",
        ),
        ({"lower": 0, "upper": 1, "shape": 2}, [-700, 30], ""),
    ],
)
def test_an_entry_that_rounds_to_its_edge_is_named(kind, x, message):
    assert rounded_to_an_edge(Parameters({"p": kind}), np.array(x, float)) == message


def test_free_coordinates_take_the_names_of_their_partners():
    declared = {
        "w": {"shape": 3, "constraint": "simplex"},
        "sigma": {"lower": 0},
        "L": {"shape": 3, "constraint": "correlation_cholesky"},
    }
    for parameters in Parameters(declared), Parameters(json.loads(Parameters(declared).outline())):
        names = list(map(parameters.name, range(parameters.dimension)))
        assert names == ["w[0]", "w[1]", "sigma", "L[1, 0]", "L[2, 0]", "L[2, 1]"]


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        (["a"], "expected a dict"),
        ({"a": 3}, "a: expected a dict"),
        ({"a b": {}}, "'a b' cannot name"),
        ({"chain": {}}, "chain: this name is taken"),
        ({"a": {"lowr": 0}}, "a: unknown key 'lowr'; did you mean 'lower'"),
        ({"a": {"constraint": "simplx"}}, "did you mean 'simplex'"),
        ({"a": {"shape": 2.5}}, "a: shape: expected whole numbers"),
        ({"a": {"shape": (10**6, 10**6)}}, "past the limit"),
        ({"a": {"constraint": "simplex"}}, "a: shape: `simplex` needs a vector"),
        ({"a": {"shape": (2, 3), "constraint": "correlation_cholesky"}}, "is square"),
        ({"a": {"lower": 1, "upper": 0}}, "a: lower (1) must be below upper (0)"),
        ({"a": {"lower": [0, 2], "upper": 2}}, "below upper (2) for a[1]"),
        ({"a": {"shape": 3, "lower": [0, 2]}}, "a: lower: its shape (2,) does not fit"),
        ({"a": {"lower": "b"}}, "by another parameter"),
        ({"a": {"shape": 2, "constraint": "simplex", "lower": 0.1}}, "sets its own bounds"),
    ],
)
def test_a_bad_declaration_is_refused_by_name(declared, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Parameters(declared)


@pytest.mark.parametrize(
    ("kind", "value", "message"),
    [
        ({"shape": 2, "lower": 0}, [1, 0], "p[1] is 0, but must lie strictly between 0 and inf"),
        ({}, np.nan, "p is nan"),
        ({"shape": 2}, [1, 2, 3], "p has the shape (2,), but got (3,)"),
        (ORDERED, 1, "p is ordered"),
        ({"shape": 2, "constraint": "simplex"}, [0.5, 0.6], "p is a simplex"),
        ({"shape": 2, "constraint": "correlation_cholesky"}, [[1, 0.5], [0.5, 1]], "p is the Chol"),
    ],
)
def test_a_value_outside_its_constraint_is_refused_by_name(kind, value, message):
    parameters = Parameters({"p": kind})
    with pytest.raises(InputError, match=re.escape(message)):
        unconstrain(parameters, {"p": value}, np.zeros(parameters.dimension))
