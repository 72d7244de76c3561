"""A cell's pooled statistics, against ArviZ on its stored traces and against closed forms."""

import arviz as az
import numpy as np
import pytest
from support import SMALL, sweep

from chainsweep import open_trace
from chainsweep.sweep import pooling

ANTITHETIC = """
import numpy as np

def sample(x, burn_in, draws, target, rng, at=0, walkers=1):
    rho = np.where(np.arange(len(x)) == at, -0.9, 0.0)
    out = rng.standard_normal((draws, walkers, len(x)))
    for t in range(1, draws):
        out[t] = rho * out[t - 1] + np.sqrt(1 - rho * rho) * out[t]
    return out if walkers > 1 else out[:, 0]
"""
STEPWISE = """
import numpy as np

def transition(x, state, h, target, rng):
    y = rng.standard_normal(len(x))
    y[1] = -0.9 * x[1] + 0.19**0.5 * y[1]
    return y, state
"""
# Independent draws, but for one coordinate that stays on the side where it began.
ONE_SIDED = """
import numpy as np

def sample(x, burn_in, draws, target, rng):
    out = rng.standard_normal((draws, len(x)))
    out[:, 1] += 20 * np.sign(x[1])
    return out
"""
SQUARES_PER_DRAW = (1 - 0.81) / (1 + 0.81)  # an AR(1)'s square has the coefficient's square
BARE = {"target": "gaussian", "dimension": 3, "seeds": 4, "burn_in": 200, "criteria": []}


@pytest.mark.parametrize("length", [{"draws": 501}, {"budget": {"calls": 3000}}])
def test_the_summary_has_arvizs_statistics_of_the_trace(tmp_path, length):
    summary = sweep(tmp_path, **BARE | length, samplers="nuts").squeeze()
    trace = open_trace(tmp_path / "results/trial")
    least = az.ess(lp := trace["sample_stats/lp"].values)
    for at, x in enumerate(trace["posterior/x"].values.transpose(2, 0, 1)):
        expected = dict(zip(["q05", "q50", "q95"], np.quantile(x, [0.05, 0.5, 0.95]), strict=True))
        expected |= {"posterior_mean": x.mean(), "posterior_sd": x.std(ddof=1), "rhat": az.rhat(x)}
        expected |= {"ess_bulk": az.ess(x), "ess_of_squares": az.ess(x, method="sd")}
        for name, value in (expected | {"mcse": az.mcse(x).item()}).items():
            assert summary[f"pooled_{name}"][at].item() == pytest.approx(value, rel=1e-9), name
        least = min(least, expected["ess_bulk"], expected["ess_of_squares"])
    assert summary["pooled_ess_lp"].item() == pytest.approx(az.ess(lp))
    assert summary["total_ess"].item() == pytest.approx(least)


@pytest.mark.parametrize("recorded", ["all", [0]])
def test_seeds_that_sit_apart_have_only_a_few_effective_draws(tmp_path, recorded):
    (tmp_path / "sided.py").write_text(ONE_SIDED)
    keys = {"samplers": "sided.py", "draws": 500, "record": {"coordinates": recorded}}
    summary = sweep(tmp_path, **BARE | keys | {"seeds": 8, "start": "stationary"}).squeeze()
    assert summary["ess"].min() > 200
    assert summary["total_ess"] < 30
    if recorded == "all":
        assert summary["pooled_q05"][1] < -19 and summary["pooled_q95"][1] > 19


@pytest.mark.slow
@pytest.mark.parametrize("recorded", ["all", [0]])
@pytest.mark.parametrize(
    ("code", "keys"),
    [(ANTITHETIC, {"at": 1}), (ANTITHETIC, {"at": 1, "walkers": 4}), (STEPWISE, {})],
    ids=["library", "ensemble", "compiled"],
)
def test_an_antithetic_coordinate_has_the_ess_of_its_square(tmp_path, code, keys, recorded):
    """A mean of four seeds errs by under 7%, so 30% fails by chance under once in 10,000.

    The ESS of the coordinate's mean is 180 times as large, and that of `lp` over twice.
    """
    (tmp_path / "mine.py").write_text(code)
    samplers, draws = {"name": "mine.py", **keys}, 20_000 // keys.get("walkers", 1)
    record = {"coordinates": recorded}
    summary = sweep(tmp_path, **BARE, samplers=samplers, draws=draws, record=record).squeeze()
    exact = 20_000 * SQUARES_PER_DRAW
    assert summary["ess"].mean().item() == pytest.approx(exact, rel=0.3)
    assert summary["mean_ess_per_step"].item() * draws == pytest.approx(exact, rel=0.3)
    assert summary["total_ess"].item() == pytest.approx(4 * exact, rel=0.3)


def test_thinning_a_huge_cell_hides_none_of_its_ess(tmp_path, monkeypatch):
    monkeypatch.setattr(pooling, "COLUMN_ENTRIES", 400)
    summary = sweep(tmp_path, **SMALL | {"samplers": "mala", "h": 1.5, "draws": 4000}).squeeze()
    np.testing.assert_allclose(summary["pooled_ess_bulk"], summary["ess_bulk"].sum("seed"))
    assert summary["total_ess"] > 1000


@pytest.mark.slow
def test_a_discrete_coordinate_may_keep_the_value_that_all_seeds_find(tmp_path):
    (tmp_path / "bits.py").write_text(
        "import numpy as np\n"
        "discrete = True\ndimension = 3\n"
        "def start(d, rng):\n    return 1.0 * (rng.random(3) < 0.5)\n"
        "def log_density(x):\n    return 40 * x[0] + 0.3 * x[1]\n"
    )
    (tmp_path / "flip.py").write_text(
        "def propose(x, h, target, rng):\n"
        "    y, at = x.copy(), rng.integers(0, 3)\n"
        "    y[at] = 1 - y[at]\n"
        "    return y, 0.0\n"
    )
    summary = sweep(tmp_path, target="bits.py", samplers="flip.py", draws=2000).squeeze()
    assert summary["pooled_posterior_mean"][0] == 1
    assert summary["ess"].min() > 200 and summary["total_ess"] > 1000
    assert summary["rhat"] < 1.05 and summary["rhat_all"] < 1.05
    assert not summary["heavy_tailed_sd"].any()
