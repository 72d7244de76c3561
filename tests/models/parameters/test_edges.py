"""Fits with very wide bounds, and with poles at a bound. Means are held to 5 standard errors."""

import numpy as np
import pytest
from support import sweep

pytestmark = pytest.mark.slow


def fit(folder, source, samplers="nuts", draws=2000):
    (folder / "model.py").write_text(f"import numpy as np\nfrom scipy import stats\n{source}")
    summary = sweep(folder, target="model.py", samplers=samplers, burn_in=2000, draws=draws)
    return summary.squeeze()


def assert_means(summary, means):
    error = (summary["mcse"] ** 2).mean("seed") ** 0.5 / 2
    assert (abs(summary["posterior_mean"].mean("seed") - means) < 5 * error).all()


@pytest.mark.parametrize("samplers", ["nuts", {"name": "rwm", "h": "auto"}], ids=str)
def test_wide_bounds_change_nothing(tmp_path, samplers):
    source = """
parameters = {
    "a": {"lower": -1e16, "upper": 1e16},
    "b": {"lower": -1e9},
    "c": {"lower": -1e300, "upper": 1e12},
}
def log_density(a, b, c):
    return stats.norm.logpdf([a, b, c], [0.3, -0.1, 0.7], 0.05).sum()
"""
    summary = fit(tmp_path, source, samplers, draws=10_000)
    assert summary["trusted"]
    assert_means(summary, [0.3, -0.1, 0.7])
    assert summary["posterior_sd"].mean("seed").values == pytest.approx(0.05, rel=0.1)


def test_a_pole_that_only_stray_paths_reach_is_harmless(tmp_path):
    source = """
parameters = {"p": {"lower": 0, "upper": 1}}
def log_density(p):
    return stats.beta.logpdf(p, 0.5, 0.5) + stats.binom.logpmf(6, 6, p)
"""
    summary = fit(tmp_path, source)
    assert summary["trusted"]
    assert_means(summary, 6.5 / 7)


def test_mass_that_floats_cannot_hold_is_named_by_its_parameter(tmp_path):
    source = """
parameters = {"level": {}, "rate": {"lower": 0}}
def log_density(level, rate):
    return stats.norm.logpdf(level) + stats.gamma.logpdf(rate, 0.001) - 3 * rate
"""
    summary = fit(tmp_path, source)
    assert (summary["status"] == "ok").all() and not summary["trusted"]
    assert "rate is so near 0 that it rounds to it" in summary["trust_reason"].item()
    assert np.isfinite(summary["posterior_mean"]).all()
