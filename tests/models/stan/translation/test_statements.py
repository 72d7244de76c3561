"""Loops, branches and functions, beside stanli."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chainsweep.compiler.program import compile_density
from chainsweep.models.library.comparing import LibraryComparer
from chainsweep.models.stan.loading import checked_source, stan_model

N = 40
DATA = {"y": np.sin(np.arange(N)), "g": np.arange(N) % 3 + 1, "sizes": [25, 1, 14]}
TEMPLATE = """
functions {
  real halved(real x, int n) { return n == 0 ? x : halved(x / 2, n - 1); }
  real own_lpdf(real y, real mu) { if (y > mu) return mu - y; return 2 * (y - mu); }
  void prior_lp(real x) { x ~ normal(0, 3); }
}
data { int N; vector[N] y; array[N] int g; array[3] int sizes; }
parameters { real a; vector[3] b; }
model { vector[N] h = rep_vector(0, N); real s = 0; BODY target += h' * y + s; }
"""
AT_ONCE = [
    "for (n in 1:N) y[n] ~ normal(b[g[n]], exp(a));",
    "for (n in 1:N) h[g[n]] += b[g[n]] * y[n];",
    "for (n in 1:N) { if (y[n] < 0) continue; for (k in 1:g[n]) s += sin(b[k] * y[n]); }",
    "for (n in 1:N) target += own_lpdf(y[n] | a);",
    "for (n in 1:N) h[n] = y[n] > a ? b[1] : square(b[2]);",
    "int at = 1; for (k in 1:3) { segment(y, at, sizes[k]) ~ normal(b[k], 1); at += sizes[k]; }",
    "for (n in 1:N - 1) h[n] = h[n + 1] + a * y[n];",
    "int n = 1; while (y[n] < 0.95) { s += a * y[n]; n += 1; }",
    "prior_lp(a); s = halved(b[1], 3);",
    'if (is_nan(target())) print("lost"); s = a;',
]
RECURSIONS = [
    "for (n in 2:N) h[n] = a * h[n - 1] + y[n];",
    "for (n in 3:N) h[n] = tanh(b[1] * h[n - 1] + b[2] * h[n - 2] + y[n]);",
    "for (n in 1:N) { y[n] ~ normal(s, exp(a)); s = s + b[1] / 2 * (y[n] - s); }",
    "for (k in 1:N - 1) { int n = N - k; h[n] = sin(h[n + 1] + a); }",
    "vector[3] v = b; for (n in 1:N) { s += v[g[n]]; v[g[n]] += a / 2 * (y[n] - v[g[n]]); }",
    "for (n in 2:N) h[n] = h[n - 1] > a ? y[n] : h[n - 1] + b[1];",
    "for (n in 1:N) { if (s > 2 + a) break; s += exp(b[1]) / 9; }",
    "for (k in 1:3) { real u = b[k]; for (n in 1:N) { u = a * u + y[n]; s += cos(u); } }",
]


def program_of(body):
    return TEMPLATE.replace("BODY", body)


def has_scan(model):
    return any(row[0] == "scan" for row in model.traced.graph.rows)


@pytest.mark.parametrize("body", AT_ONCE)
def test_turns_that_need_not_wait_are_taken_at_once(agrees, body):
    model = agrees(program_of(body), DATA)
    assert not has_scan(model)
    assert len(model.traced.graph.rows) < 3 * N


@pytest.mark.parametrize("body", RECURSIONS)
def test_a_recursion_is_a_scan(agrees, body):
    assert has_scan(agrees(program_of(body), DATA))


@pytest.mark.slow
@given(st.integers(-3, 3), st.integers(-3, 3), st.sampled_from(["=", "+=", "*="]), st.booleans())
def test_a_loop_may_read_and_write_anywhere_near_its_counter(
    assert_agrees, tmp_path_factory, written, read, sign, is_guarded
):
    guard = "if (g[n] != 2) " * is_guarded
    body = (
        f"h += a; for (n in 4:N - 3) {guard}h[n + {written}] {sign} sin(h[n + {read}] + b[g[n]]);"
    )
    (file := tmp_path_factory.mktemp("loop") / "m.stan").write_text(program_of(body))
    points = np.random.default_rng(0).uniform(-1, 1, (2, 4))
    assert assert_agrees(stan_model(checked_source(file), DATA, None), points).all()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("s = h[a > 0 ? 1 : 2];", "an index depends on the parameters"),
        ("while (s < exp(a)) s += 1;", "the end of a `while` depends on the parameters"),
        ("if (a > 0) b ~ normal(0, 2);", "a density that drops its constants"),
        ("s = owens_t(a, 1);", "owens_t is not covered"),
    ],
)
def test_what_is_left_to_stanli_is_named_with_its_line(load, body, cause):
    compiled = load(program_of(body), **DATA).function()
    assert compiled.route == "stanli"
    assert f"m.stan, line 8: {cause}" in compiled.notice


def test_stans_approximate_slope_is_no_mismatch_but_a_wrong_one_is(load):
    model = load("parameters { real a; } model { target += 1000 * (normal_lcdf(a | 0, 1) - a); }")
    points, traced = np.linspace(-6, 3, 40)[:, None], compile_density(model.traced)
    assert not LibraryComparer(model.by_library(), traced, False).at(points)

    class Steeper:
        log_density = traced.log_density

        def value_and_grad(x, out):
            value = traced.value_and_grad(x, out)
            out *= 1.01
            return value

    assert LibraryComparer(model.by_library(), Steeper, False).at(points)


def test_outputs_are_traced_unless_they_are_random(load):
    code = """parameters { matrix<lower=0>[2, 3] m; } transformed parameters { real t = sum(m); }
        generated quantities { real<upper=7> capped = t;
        array[2] vector[2] rows = {m[:, 1], m[:, 2]}; }"""
    model, x = load(code), np.linspace(-1, 0, 6)
    function, places, is_seeded = model.extras["recorder"](np.arange(12))
    assert (places == np.arange(12)).all() and not is_seeded  # stanli's come in another order
    function.values(x, out := np.empty(12))
    m = np.exp(x).reshape(3, 2).T
    assert np.allclose(out, np.r_[m.ravel(), m.sum(), m.sum(), m.T[:2].ravel()])
    function.values(x + 1, out)
    assert np.isfinite(out[:7]).all() and np.isnan(out[7:]).all()
    assert load(code.replace("= t;", "= normal_rng(0, 1);")).extras["recorder"](places)[2]
