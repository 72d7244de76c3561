"""Every function, distribution and type that is translated, beside stanli's own."""

import re
from pathlib import Path

import pytest

from chainsweep.models.stan.translation import constraints, distributions
from chainsweep.models.stan.translation.functions import CONSTANTS, FUNCTIONS
from chainsweep.models.stan.translation.solvers import SOLVERS
from chainsweep.models.stan.translation.syntax import SLICES

# Each turn has its own values. `total` weighs every entry differently, so that its place counts.
TEMPLATE = """
functions {
  real total(real x) { return x; }
  real total(vector x) { real s = 0; for (i in 1:rows(x)) s += x[i] * sqrt(i); return s; }
  real total(row_vector x) { return 2 * total(x'); }
  real total(array[] real x) { return 3 * total(to_vector(x)); }
  real total(matrix x) { return 4 * total(to_vector(x)); }
  real total(array[,] real x) { return 5 * total(to_matrix(x)); }
  real total(array[] vector x) { return sum(x[1]) + x[size(x)][2] + 7 * x[1][3]; }
}
transformed data {
  array[3] int ks = {2, 1, 3};
  array[3] int bits = {1, 0, 1};
  vector[3] given = [0.5, 0.1, 0.3]';
  matrix[3, 3] design = [[1, 2, 3], [0.5, -1, 0], [2, 0.1, 1]];
}
parameters { array[TURNS] vector[40] free; }
model {
  for (turn in 1:TURNS) {
    vector[40] f = free[turn];
    real x = f[1], y = f[2], a = exp(f[3]), b = exp(f[4]), c = exp(f[5]);
    real p = inv_logit(f[6]), q = inv_logit(f[7]);
    int k = ks[turn];
    vector[3] u = f[8:10], v = f[11:13], w = exp(f[14:16]);
    row_vector[3] r = f[17:19]';
    array[3] real xs = to_array_1d(f[20:22]);
    matrix[3, 3] A = to_matrix(f[23:31], 3, 3) + 3 * identity_matrix(3);
    matrix[3, 2] B = to_matrix(f[32:37], 3, 2);
    BODY
  }
}
"""
DERIVED = {
    "S": "matrix[3, 3] S = tcrossprod(A);",
    "L": "matrix[3, 3] L = [[a, 0, 0], [f[38], b, 0], [f[39], f[40], c]];",
    "C": "matrix[3, 3] C = quad_form_diag(tcrossprod(A), inv_sqrt(rows_dot_self(A)));",
}


def calls(names, *arguments):
    return [f"{name}({each})" for name in names.split() for each in arguments]


EXPRESSIONS = [
    *(f"{name}() * x" for name in ("pi", "e", "sqrt2", "log2", "log10", "machine_precision")),
    "x * is_nan(not_a_number()) * is_inf(positive_infinity()) + fmax(y, negative_infinity())",
    *calls("exp exp2 expm1 square sin cos tan sinh cosh tanh atan asinh erf erfc abs", "u"),
    *calls("inv_logit inv_cloglog log_inv_logit log1m_inv_logit log1p_exp Phi Phi_approx", "u"),
    *calls("log log2 log10 log1p sqrt cbrt inv inv_sqrt inv_square lgamma tgamma", "w"),
    *calls("digamma trigamma", "a"),
    *calls("asin acos atanh logit log1m inv_Phi std_normal_qf", "p"),
    *(f"y * {name}(3 * x)" for name in ("floor", "ceil", "round", "trunc", "step")),
    *calls("hypot atan2 fmin fmax fdim fmod log_sum_exp", "x, y"),
    *calls("pow beta lbeta lmultiply log_rising_factorial gamma_p gamma_q", "a, b"),
    *calls("lchoose log_falling_factorial", "a + b, b"),
    *calls("log_diff_exp log_inv_logit_diff", "x + a, x"),
    *("acosh(1 + a)", "log1m_exp(-a)", "fma(x, y, a)"),
    "log_mix(p, x, y)",
    *(f"x * ({k})" for k in ("7 %/% k", "-7 / k", "-7 % k", "choose(5, k)")),
    *(f"x * ({k}) / 2" for k in ("min(k, 2) / 2", "max(ks) / 2", "sum(ks) / 4", "abs(-k) / 2")),
    *(f"a * (x {sign} y)" for sign in ("<", "<=", ">", ">=", "==", "!=")),
    *("a * (x > 0 && y > 0)", "a * (x > 0 || k == 1)", "a * !(x > 0)", "x > y ? u : v"),
    *("-a ^ 2", "a ^ b ^ c", "2 ^ -k * x", "w .^ u", "u .* v ./ w", "1 ./ w", "+u - x", "x - A"),
    *("A * u", "r * A", "r * u", "u * r", "A * B", "x * B'", "A / a", "A \\ u", "r / A", "B' / A"),
    *("design * u", "A * given", "design * B", "given' * A", "A' * design"),
    *calls("add subtract elt_multiply elt_divide dot_product squared_distance", "u, w"),
    *("minus(u)", "multiply(A, u)", "divide(u, a)", "transpose(B)"),
    *calls("sum min max mean variance sd log_sum_exp", "u", "xs", "B"),
    *calls("softmax log_softmax cumulative_sum sort_asc sort_desc reverse", "u"),
    *calls("dot_self prod diag_matrix", "u"),
    *("u[sort_indices_asc(given)]", "u[sort_indices_desc(given)]"),
    *(f"x * {name}({z})" for name in ("size", "num_elements", "rows", "cols") for z in "urB"),
    *("x * dims(B)[2]", "x * size(dims(u))", "x * size({u, v})", "x * dims(r)[1]"),
    *calls("to_vector to_row_vector to_array_1d to_matrix", "B", "r"),
    *calls("to_matrix", "B, 2, 3", "B, 2, 3, 0", "{r, r * x}", "u"),
    *("to_array_1d({xs, xs})", "append_array(xs, {x, 1})"),
    *calls("append_row", "u, v", "x, u", "A, r", "r, r * x"),
    *calls("append_col", "r, r * x", "r, x", "B, u", "u, v"),
    *("rep_vector(x, 2)", "rep_row_vector(x, k)", "rep_array(u, 2)", "rep_array(x, 2, 3)"),
    *calls("rep_matrix", "x, 2, 3", "u, 2", "r, 2"),
    *("head(u, k)", "tail(xs, k)", "segment(r, 2, 2)", "row(B, k)", "col(A, k)"),
    *("sub_col(A, 2, k, 2)", "block(A, 2, 1, 2, k)"),
    *("u[ks]", "A[ks, {3, 3}]", "A[k, 2:]", "A[:2, k]", "A[ks][k]", "{u, v}[2, ks]", "A[, k]"),
    *(f"x * {make}_{kind}({n})" for kind in ("vector", "row_vector")
      for make, n in (("zeros", 2), ("ones", 2), ("one_hot", "3, k"), ("linspaced", "4, 1, 2"))),
    *(f"x * total({make}_{kind}({n}))" for kind in ("array", "int_array")
      for make, n in (("zeros", 2), ("ones", 2), ("one_hot", "3, k"), ("linspaced", "4, 1, 9"))),
    *("x * identity_matrix(2)", "x * total(linspaced_int_array(7, 1, 3))"),
    *calls("mdivide_left mdivide_left_tri_low", "A, u", "A, B"),
    *calls("mdivide_right mdivide_right_tri_low", "r, A", "B', A"),
    *("mdivide_left_spd(S, B)", "mdivide_right_spd(r, S)"),
    *calls("rows_dot_product columns_dot_product", "A, design"),
    *calls("rows_dot_self columns_dot_self crossprod tcrossprod", "B"),
    *calls("multiply_lower_tri_self_transpose diagonal inverse matrix_exp", "A"),
    *calls("log_determinant", "A"),
    *calls("cholesky_decompose inverse_spd eigenvalues_sym", "S"),
    *("square(eigenvectors_sym(S))", "quad_form(A, u)", "quad_form(A, B)", "quad_form_sym(S, B)"),
    *("quad_form_diag(A, u)", "diag_pre_multiply(u, B)", "diag_post_multiply(A, r)"),
    *calls("add_diag", "A, x", "A, u"),
    "csr_matrix_times_vector(2, 3, u, {1, 3, 2}, {1, 3, 4}, v)",
    *calls(
        "gp_exp_quad_cov gp_exponential_cov gp_matern32_cov gp_matern52_cov",
        *("to_array_1d(given), a, b", "{u, v}, a, b"),
    ),
]  # fmt: skip

UNIVARIATE = {
    "normal student_t cauchy double_exponential logistic gumbel": "u | x, w",
    "student_t": "u | a, x, w",
    "std_normal": "u |",
    "skew_normal exp_mod_normal": "u | x, w, b",
    "lognormal": "w | u, a",
    "chi_square inv_chi_square exponential rayleigh": "w | a",
    "scaled_inv_chi_square gamma inv_gamma weibull frechet loglogistic": "w | a, b",
    "pareto": "w + a | a, b",
    "pareto_type_2": "w + c | c, a, b",
    "beta": "p | w, a",
    "beta_proportion": "p | q, w",
    "uniform": "x | x - a, x + w",
    "von_mises": "u | x, a",
    "bernoulli": "{0, 0} | p",
    "bernoulli_logit": "bits | u",
    "binomial": "ks | 4, p",
    "binomial_logit": "ks | 4, u",
    "beta_binomial": "ks | 4, a, w",
    "poisson": "ks | w",
    "poisson_log": "bits | u",
    "neg_binomial neg_binomial_2": "bits | w, a",
    "neg_binomial_2_log": "bits | u, a",
}
ARGUMENTS = {name: given for names, given in UNIVARIATE.items() for name in names.split()}
DENSITIES = [
    *(f"{name}({ARGUMENTS[name.rpartition('_')[0]]})" for name in distributions.UNIVARIATE),
    "normal_cdf(u | x, a)",
    *calls("multi_normal_lpdf multi_normal_prec_lpdf", "u | v, S", "{u, w} | r, S"),
    "multi_normal_cholesky_lpdf({u, w} | {v, u}, L)",
    "multi_student_t_lpdf({u, w} | a, v, S)",
    "multi_student_t_cholesky_lpdf(u | a, v, L)",
    "lkj_corr_lpdf(C | a)",
    "lkj_corr_cholesky_lpdf(cholesky_decompose(C) | a)",
    *calls("wishart_lpdf inv_wishart_lpdf", "S | 3 + a, tcrossprod(L)"),
    "dirichlet_lpdf(softmax(u) | w)",
    "multinomial_lpmf(ks | softmax(u))",
    "multinomial_logit_lpmf(bits | u)",
    "dirichlet_multinomial_lpmf(ks | w)",
    *calls("categorical_lpmf", "k | softmax(u)", "{1, 1, 3} | softmax(u)"),
    *calls("categorical_logit_lpmf", "k | u", "{1, 1, 3} | u"),
    *calls(
        "ordered_logistic_lpmf ordered_probit_lpmf",
        *("k | x, [y, y + a]'", "{1, 4, 2} | u, cumulative_sum(w)"),
    ),
    *calls("normal_id_glm_lpdf", "u | design, x, v, a", "given | A, u, v, w"),
    *calls("bernoulli_logit_glm_lpmf poisson_log_glm_lpmf", "bits | design, x, v"),
    "binomial_logit_glm_lpmf(ks | {3, 4, 5}, design, x, v)",
    "neg_binomial_2_log_glm_lpmf(ks | design, u, v, a)",
    "categorical_logit_glm_lpmf(ks | design, u, A)",
    "ordered_logistic_glm_lpmf(ks | design, u, [y, y + a]')",
]
# Stan sums series for these slopes, and stops early.
ROUGH = r"gamma_[pq]|trigamma|inv_Phi|_qf|_lc?cdf|_cdf|probit"


def cases(expressions):
    """One in twelve is quick."""
    return [
        pytest.param(each, marks=[pytest.mark.slow] * bool(at % 12))
        for at, each in enumerate(expressions)
    ]


def in_loop(expression, turns):
    derived = [text for name, text in DERIVED.items() if re.search(rf"\b{name}\b", expression)]
    body = " ".join([*derived, f"target += turn * total({expression});"])
    return TEMPLATE.replace("TURNS", str(turns)).replace("BODY", body)


@pytest.mark.parametrize("expression", cases([*EXPRESSIONS, *DENSITIES]))
def test_an_expression_means_what_stan_means(agrees, expression):
    for turns in 1, 3:
        agrees(in_loop(expression, turns), tolerance=1e-4 if re.search(ROUGH, expression) else 1e-8)


def test_every_name_is_tried():
    tried = set(re.findall(r"\w+(?=\()", " ".join([*EXPRESSIONS, *DENSITIES])))
    tables = FUNCTIONS, SLICES, CONSTANTS, distributions.MULTIVARIATE, distributions.REWRITTEN
    assert {name for table in tables for name in table if name.isidentifier()} <= tried


def test_the_manual_names_only_what_is_translated():
    page = (Path(__file__).parents[4] / "docs/other-languages.md").read_text()
    covered, _, rest = page.partition("The translation covers")[2].partition("are left to stanli")
    assert {*re.findall(r"`(\w+)`", covered)} <= {*FUNCTIONS, *SLICES, *SOLVERS}
    left = re.findall(r"`(\w+)`", rest.partition(";")[0])
    assert left and not {*left} & {*FUNCTIONS, *SOLVERS}
    assert not any(distributions.has(f"{name}_lpdf") for name in left)


TYPES = [
    *("real<lower=a>", "real<upper=a>", "real<lower=-1, upper=exp(a)>", "real<offset=a>"),
    *("vector<offset=a, multiplier=exp(a)>[3]", "row_vector<multiplier=2>[3]", "matrix[2, 3]"),
    *("matrix<lower=0, upper=1>[3, 2]", "real<lower=negative_infinity(), upper=2>"),
    *("ordered[3]", "positive_ordered[3]", "unit_vector[3]", "simplex[4]", "simplex[1]"),
    *("sum_to_zero_vector[4]", "simplex[30]", "vector[0]"),
    *("cholesky_factor_corr[4]", "cholesky_factor_corr[1]", "corr_matrix[4]", "cov_matrix[3]"),
    *("cholesky_factor_cov[3]", "cholesky_factor_cov[4, 2]", "ordered[1]"),
]
WEIGHED = TEMPLATE.partition("transformed data")[0]


@pytest.mark.parametrize("written", cases(TYPES))
def test_a_type_has_stans_free_coordinates_and_passes_its_own_check(agrees, written):
    agrees(f"""{WEIGHED}
        parameters {{ real a; {written} one; array[2] {written} two; }}
        transformed parameters {{ {written} copy = one; }}
        model {{ target += total(copy) + 2 * total(two[1]) + 3 * total(two[2]); }}""")


def test_every_type_is_tried():
    assert {re.match(r"\w+", each)[0] for each in TYPES} == constraints.MAPS.keys() - {"int"}


def test_bounds_may_differ_between_entries(agrees):
    agrees(f"""{WEIGHED}
        transformed data {{ real far = positive_infinity(); }}
        parameters {{
          matrix<lower=[[0, -far, 1], [-far, 2, 3]], upper=[[1, 5, far], [far, 4, 9]]>[2, 3] m;
          vector<offset=m[1]', multiplier=exp(m[2]')>[3] v;
          array[2] real<lower={{v[1], 0}}> z;
        }}
        model {{ target += total(m) + total(v) + total(z); }}""")


@pytest.mark.parametrize(
    "declaration",
    cases([
        "real<lower=0> t = a",
        "vector<lower=-2, upper=b>[2] t = [a, -1]'",
        "ordered[2] t = [a, b]'",
        "positive_ordered[2] t = [a, 3]'",
        "simplex[2] t = [a, 1 - a]'",
        "cov_matrix[2] t = [[1, a], [a, b]]",
        "corr_matrix[2] t = [[1, 2 * a], [2 * a, 1]]",
        "cholesky_factor_cov[2] t = [[a, 0], [b, 1]]",
    ]),
)  # fmt: skip
def test_a_transformed_parameter_outside_its_type_is_rejected(agrees, declaration):
    code = "parameters { real a, b; } transformed parameters { %s; } model { a ~ normal(b, 1); }"
    agrees(code % declaration, rejects=True)
