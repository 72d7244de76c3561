"""Models as scientists write them with SciPy, from a file and a table, against plain Python."""

import runpy
import textwrap

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import sweep
from users_file import slopes, traced_density

from chainsweep.models.parameters.constraints import constrain

HEAD = "import numpy as np\nfrom scipy import special, stats\nPOSITIVE = {'lower': 0}\n"
MODELS = {
    "logistic regression": """
        parameters = {"a": {}, "b": {}}
        def log_density(a, b, x, event):
            prior = stats.t(3, scale=2.5).logpdf([a, b]).sum()
            return prior + stats.bernoulli.logpmf(event, special.expit(a + b * x)).sum()
    """,
    "binomial with a complementary log-log link": """
        parameters = {"rate": POSITIVE}
        def log_density(rate, dose, count):
            chance = -np.expm1(-0.1 * rate * dose)
            return stats.binom.logpmf(count * (dose > 0), 12, chance).sum() - rate
    """,
    "negative binomial with an offset": """
        parameters = {"a": {}, "b": {}, "size": POSITIVE}
        def log_density(a, b, size, x, dose, count):
            mean = dose * np.exp(a + b * x)
            likelihood = stats.nbinom.logpmf(count * (dose > 0), size, size / (size + mean))
            return likelihood.sum() + stats.gamma.logpdf(size, 2, scale=10)
    """,
    "gamma hurdle": """
        parameters = {"zero": {"lower": 0, "upper": 1}, "shape": POSITIVE, "b": {}}
        def log_density(zero, shape, b, x, dose):
            amounts = stats.gamma.logpdf(dose, shape, scale=np.exp(b * x) / shape)
            return np.where(dose == 0, np.log(zero), np.log1p(-zero) + amounts).sum()
    """,
    "zero-inflated Poisson": """
        parameters = {"zero": {"lower": 0, "upper": 1}, "rate": POSITIVE}
        def log_density(zero, rate, count):
            chances = zero * (count == 0) + (1 - zero) * stats.poisson.pmf(count, rate)
            return np.log(chances).sum() + stats.beta.logpdf(zero, 2, 2)
    """,
    "beta regression": """
        parameters = {"b": {}, "precision": POSITIVE}
        def log_density(b, precision, x, time):
            mean = special.expit(b * x)
            share = time / (1 + time)
            return stats.beta.logpdf(share, mean * precision, (1 - mean) * precision).sum()
    """,
    "censored Weibull": """
        parameters = {"shape": POSITIVE, "a": {}, "b": {}}
        def log_density(shape, a, b, x, time, event):
            law = stats.weibull_min(shape, scale=np.exp(a + b * x))
            return np.sum(event * law.logpdf(time) + (1 - event) * law.logsf(time))
    """,
    "censored log-logistic with late entry": """
        parameters = {"shape": POSITIVE, "scale": POSITIVE}
        def log_density(shape, scale, time, event, dose):
            law, seen = stats.fisk(c=shape, scale=scale), event == 1
            exits = law.logpdf((dose + time)[seen]).sum() + law.logsf((dose + time)[~seen]).sum()
            return exits - law.logsf(dose).sum()
    """,
    "interval-censored lognormal": """
        parameters = {"mu": {}, "sigma": POSITIVE}
        def log_density(mu, sigma, time, event):
            law = stats.lognorm(sigma, scale=np.exp(mu))
            low, high = np.floor(time), np.where(event, np.floor(time) + 1, np.inf)
            return np.log(law.cdf(high) - law.cdf(low)).sum()
    """,
    "truncated normal with zeros": """
        parameters = {"mu": {}, "sigma": POSITIVE}
        def log_density(mu, sigma, dose):
            return stats.truncnorm.logpdf(dose, -mu / sigma, np.inf, mu, sigma).sum()
    """,
    "mixture": """
        parameters = {
            "shares": {"shape": 3, "constraint": "simplex"},
            "means": {"shape": 3, "constraint": "ordered"},
            "sd": {"shape": 3, "lower": 0},
        }
        def log_density(shares, means, sd, x):
            parts = stats.norm.logpdf(x[:, None], means, sd)
            prior = stats.dirichlet.logpdf(shares, np.ones(3)) + stats.halfcauchy.logpdf(sd).sum()
            return prior + special.logsumexp(parts, axis=1, b=shares).sum()
    """,
    "ordinal": """
        parameters = {"cuts": {"shape": 3, "constraint": "ordered"}, "b": {}}
        def log_density(cuts, b, x, count):
            edges, level = np.concatenate([[-np.inf], cuts, [np.inf]]), count % 4
            below, above = (stats.logistic.cdf(edges[level + at], b * x) for at in (0, 1))
            return np.log(above - below).sum()
    """,
    "multinomial rows": """
        parameters = {"b": {"shape": 2}, "spread": POSITIVE}
        def log_density(b, spread, x, count, event):
            table = np.column_stack([count, event, 1 + count % 2])
            chances = special.softmax(np.outer(x, np.r_[0, b]), axis=1)
            plain = stats.multinomial.logpmf(table, table.sum(1), chances)
            wide = stats.dirichlet_multinomial.logpmf(table, spread * chances, table.sum(1))
            return np.sum(np.logaddexp(plain, wide))
    """,
    "multivariate normal rows": """
        parameters = {
            "mean": {"shape": 3},
            "sd": {"shape": 3, "lower": 0},
            "L": {"shape": (3, 3), "constraint": "correlation_cholesky"},
        }
        def log_density(mean, sd, L, x, time, count):
            covariance = np.diag(sd) @ L @ L.T @ np.diag(sd)
            return stats.multivariate_normal(mean, covariance).logpdf(np.c_[x, time, count]).sum()
    """,
    "annual maxima": """
        parameters = {"mu": {}, "sigma": {"lower": 2}, "xi": {"lower": -0.1, "upper": 0.1}}
        def log_density(mu, sigma, xi, time):
            return stats.genextreme.logpdf(time, -xi, mu, sigma).sum()
    """,
}


def write(folder, source, rows):
    rng = np.random.default_rng(rows)
    columns = {"x": rng.normal(size=rows), "time": rng.gamma(2, size=rows)}
    columns |= {"count": rng.poisson(2, rows), "event": np.arange(rows) % 3 % 2}
    table = pd.DataFrame(columns | {"dose": np.resize([0, 0.5, 2, 4], rows)})
    table.to_csv(folder / "table.csv", index=False)
    (folder / "model.py").write_text(HEAD + textwrap.dedent(source))
    return table


@pytest.mark.slow
@pytest.mark.parametrize("rows", [6, 50])
@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_traced_with_pythons_value_and_slope(name, rows, tmp_path):
    table = write(tmp_path, MODELS[name], rows)
    used = MODELS[name].split("log_density(")[1].split(")")[0].split(", ")
    keys = {column: table[column].to_numpy() for column in table if column in used}
    target, density = traced_density(tmp_path / "model.py", keys)
    log_density = runpy.run_path(tmp_path / "model.py")["log_density"]

    @np.errstate(all="ignore")
    def in_python(x):
        values, log_jacobian = constrain(target.model.parameters, x)
        return log_density(**values, **keys) + log_jacobian

    rng, gradient = np.random.default_rng(0), np.empty(target.dimension)
    for x in np.zeros(target.dimension), *rng.uniform(-0.7, 0.7, (2, target.dimension)):
        value = density.value_and_grad(x, gradient)
        assert np.isfinite(value)
        assert value == pytest.approx(in_python(x), rel=1e-9)
        expected = [slopes(in_python, x, axis) for axis in np.eye(len(x))]
        np.testing.assert_allclose(gradient, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.slow
def test_a_poisson_rate_has_its_conjugate_posterior(tmp_path):
    """Held to 5 standard errors: under 1 false alarm in a million."""
    source = """
        parameters = {"rate": POSITIVE}
        def log_density(rate, count):
            return stats.gamma.logpdf(rate, 3, scale=0.5) + stats.poisson(rate).logpmf(count).sum()
    """
    table = write(tmp_path, source, 30)
    target = {"name": "model.py", "data": "table.csv"}
    summary = sweep(tmp_path, target=target, samplers="nuts", seeds=1, draws=2000)
    exact = stats.gamma(3 + table["count"].sum(), scale=1 / 32)
    assert abs(summary.posterior_mean.item() - exact.mean()) < 5 * summary.mcse.item() < 0.1
