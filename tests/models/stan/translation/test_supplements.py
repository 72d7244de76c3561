"""The functions that we supply to stanli, against NumPy and SciPy."""

from itertools import pairwise, product

import numpy as np
import pytest
from scipy import linalg, special
from scipy.spatial.distance import cdist

from chainsweep.models.stan.supplements import SUPPLEMENTS

CODE = """parameters {{ matrix[3, 3] A; }}
transformed parameters {{
  vector[3] u = A[:, 1]; real p = inv_logit(A[1, 2]);
  matrix[3, 3] S = tcrossprod(A) + 3 * identity_matrix(3);
  vector[{size}] found = {flat};
}}
model {{ target += dot_product(found, linspaced_vector({size}, 1, 2)); }}"""


def by_paths(A, u):
    moves, first = np.array([[0.6, 0.4, 0], [0.2, 0.5, 0.3], [0.1, 0.1, 0.8]]), special.softmax(u)
    chances = (
        first[z[0]] * np.prod([moves[at] for at in pairwise(z)]) * np.exp(A[z, range(3)].sum())
        for z in product(range(3), repeat=3)
    )
    return np.log(sum(chances))


def positive_qr(A):
    q, r = np.linalg.qr(A[:, :2])
    return q * np.sign(np.diag(r)), r * np.sign(np.diag(r))[:, None]


TRUTHS = {
    "norm1(u')": "abs(u).sum()",
    "norm2(to_array_1d(u))": "linalg.norm(u)",
    "distance(u, A[:, 2])": "linalg.norm(u - A[:, 1])",
    "chol2inv(cholesky_decompose(S))": "linalg.inv(S)",
    "determinant(A)": "linalg.det(A)",
    "determinant(A[:2, :2])": "linalg.det(A[:2, :2])",
    "gp_periodic_cov(to_array_1d(u), p, 2, 3)": (
        "p**2 * np.exp(-2 * np.sin(np.pi * abs(u - u[:, None]) / 3) ** 2 / 4)"
    ),
    "hmm_marginal(A, [[.6, .4, 0], [.2, .5, .3], [.1, .1, .8]], softmax(u))": "by_paths(A, u)",
    "inc_beta(2, 3, p)": "special.betainc(2, 3, p)",
    "p * int_step(u[1])": "p * (u[0] > 0)",
    "log_determinant_spd(S)": "np.log(linalg.det(S))",
    "matrix_exp_multiply(A, S)": "linalg.expm(A) @ S",
    "matrix_power(A, 3)": "A @ A @ A",
    "qr_thin_Q(A[:, :2])": "positive_qr(A)[0]",
    "qr_thin_R(A[:, :2])": "positive_qr(A)[1]",
    "scale_matrix_exp_multiply(p, A, S)": "linalg.expm(p * A) @ S",
    "sub_row(A, 2, 2, 2)": "A[1, 1:]",
    "symmetrize_from_lower_tri(A)": "np.tril(A) + np.tril(A, -1).T",
    "to_matrix(to_array_2d(A))": "A",
    "trace(A)": "A.trace()",
    "trace_quad_form(A, S)": "(S.T @ A @ S).trace()",
}
KERNELS = {
    "gp_exp_quad_cov": lambda r: np.exp(-r * r / 2),
    "gp_exponential_cov": lambda r: np.exp(-r),
    "gp_matern32_cov": lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
    "gp_matern52_cov": lambda r: (1 + 5**0.5 * r + 5 * r * r / 3) * np.exp(-(5**0.5) * r),
}
DISTANCES = {
    "to_array_1d(u), {0.5, 3}, 2, p": "abs(u[:, None] - [0.5, 3]) / p",
    "{u, A[:, 2]}, {A[:, 3]}, 2, p": "cdist(A.T[:2], A.T[2:]) / p",
    "{u, A[:, 2]}, 2, {p, 2, 3}": "cdist(A.T[:2] / [p, 2, 3], A.T[:2] / [p, 2, 3])",
    "{u}, {A[:, 2], A[:, 3]}, 2, {p, 2, 3}": "cdist(A.T[:1] / [p, 2, 3], A.T[1:] / [p, 2, 3])",
}
for name, (given, r) in product(KERNELS, DISTANCES.items()):
    TRUTHS[f"{name}({given})"] = f"4 * KERNELS[{name!r}]({r})"


@pytest.mark.parametrize("call", TRUTHS)
def test_a_supplement_has_stans_meaning_and_is_traced(agrees, call):
    A = np.cos(np.arange(9.0) ** 2).reshape(3, 3)
    names = {"A": A, "u": A[:, 0], "p": special.expit(A[0, 1]), "S": A @ A.T + 3 * np.eye(3)}
    truth = np.asarray(eval(TRUTHS[call], globals() | names | {"linalg": linalg, "cdist": cdist}))
    flat = f"to_vector({call})" if truth.ndim else f"[{call}]'"
    model = agrees(CODE.format(size=truth.size, flat=flat), tolerance=1e-6)
    outputs = model.program.whole.param_constrain(A.ravel("F"), include_tp=True)
    assert np.allclose(outputs[-truth.size :], truth.ravel("F"), 1e-9, 1e-12)


def test_each_is_tried_and_the_manual_lists_it(pytestconfig):
    page = (pytestconfig.rootpath / "docs/other-languages.md").read_text()
    assert all(f"{name}(" in " ".join(TRUTHS) and f"`{name}`" in page for name in SUPPLEMENTS)


def test_a_programs_own_function_or_variable_of_that_name_is_left_alone(load):
    code = """functions { real trace(real x) { return -x * x; } }
        parameters { real distance; } model { target += trace(distance); }"""
    assert "supplied" not in load(code).program.source.code
