import math
import re
from pathlib import Path

import numpy as np
import pytest

from chainsweep import theory
from chainsweep.errors import InputError

A, Y = [[1, 1]], [0]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("lasso", ([1, 1], Y), "A must be a matrix"),
        ("lasso", ([[1, 1], [1]], Y), "equal length"),
        ("lasso", ([["a"]], Y), "real numbers"),
        ("lasso", ([[1j]], Y), "real numbers"),
        ("lasso", (A, None), "y must be real numbers"),
        ("lasso", ([[]], Y), "A is empty"),
        ("lasso", (A, [0, 0]), "per row of A"),
        ("lasso", (A, [math.nan]), "y must be finite"),
        ("radial_mode", (A, Y, [1, 2, 3]), "per column of A"),
        ("radial_mode", (A, Y, [0, 0]), "names no ray"),
        ("radial_mode", ([[1]], Y, [1]), "2 or more columns"),
        ("rho", (A, Y, [1, 2], [[0, 0]]), "one point"),
        ("radial_density", (A, Y, [1, 2], -1), "r must be at least 0"),
        ("log_partition", (A, Y, "polr"), "did you mean 'polar'"),
        ("log_partition", (A, Y, "prior", 1), "draws must be at least"),
        ("log_partition", (A, Y, "prior", 1000, -1), "seed"),
        ("log_partition", (np.eye(5), np.zeros(5), "deterministic"), "more than 4 rows"),
        ("log_partition", (1e3 * np.eye(4), np.zeros(4), "deterministic"), "too fine"),
        ("log_concentration_bound", (2, 1), "dimension must be at least 2"),
        ("log_concentration_bound", (2, 2.5), "whole number"),
        ("log_concentration_bound", ([2, 3], [2, 3, 4]), "do not broadcast"),
        ("log_natalini_bound", (1, 7), "q must be above 1"),
        ("wasserstein_bound", (0.3, 0.5, 1, 1), "log_epsilon must be below 0"),
        ("wasserstein_bound", (-1, 1, 1, 1), "lambda_ must be below 1"),
        ("wasserstein_bound", (-1, 0.5, 0.4, 1), "at least 1 - lambda_"),
        ("wasserstein_bound", (-1, 0.5, 1, [1, 2]), "single number"),
        ("rate_against_dimension", (10, 1, 1, 2), "h must be below 2"),
        ("gaussian_acceptance", ("hmc", 1, 1), "unknown sampler"),
        ("gaussian_acceptance", ("pcn", 1, 2.5), "h must be at most 2"),
        ("log_rejection_constant", (1, 0.9), "scale must be at least 1"),
        ("admissible_steps", (-1,), "c_gamma must be at least 0"),
        ("drift_ratio", (np.negative, np.abs, 1, 0), "V must be at least 1"),
        ("drift_ratio", (math.cos, np.cosh, 1, 0), "array of points"),
        ("small_set_constant", (np.cos, 1, (1, -1)), "low < high"),
    ],
)
def test_bad_arguments_are_refused_by_name(name, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(theory, name)(*arguments)


def test_the_manual_names_everything_and_its_example_runs():
    page = (Path(__file__).parents[2] / "docs/theory.md").read_text(encoding="utf-8")
    assert [name for name in theory.__all__ if f"`{name}" not in page] == []
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(example, {})
