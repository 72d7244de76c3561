"""WALNUTS samples funnels that NUTS cannot. Each estimate is held to 4.5 standard errors, so a
false alarm has a chance of under 1 in 10,000."""

import numpy as np
import pandas as pd
import pytest
from support import ROOT, sweep

pytestmark = pytest.mark.slow
CENTRED = """
import numpy as np

parameters = {"mu": {}, "tau": {"lower": 0}, "theta": {"shape": 8}}
Y, ERROR = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])

def log_density(mu, tau, theta):
    prior = -0.5 * (mu / 5) ** 2 - np.log1p((tau / 5) ** 2)
    schools = -0.5 * np.sum(((theta - mu) / tau) ** 2) - 8 * np.log(tau)
    return prior + schools - 0.5 * np.sum(((Y - theta) / ERROR) ** 2)
"""


def both_samplers(folder, **keys):
    summary = sweep(folder, samplers=["walnuts", "nuts"], **keys).squeeze()
    walnuts, nuts = (summary.sel(sampler=name) for name in ("walnuts", "nuts"))
    assert walnuts.trusted and not nuts.trusted
    assert "use the sampler walnuts" in nuts.trust_remedy.item()
    return walnuts


def test_it_is_trusted_and_right_on_neals_funnel(tmp_path):
    neck = both_samplers(tmp_path, target="funnel", dimension=10).isel(coordinate=0)
    assert abs(neck.pooled_posterior_mean) < 4.5 * neck.pooled_mcse
    assert abs(neck.pooled_posterior_sd / 3 - 1) < 4.5 / np.sqrt(2 * neck.total_ess)


def test_it_is_trusted_and_right_on_the_centred_eight_schools(tmp_path):
    (tmp_path / "centred.py").write_text(CENTRED)
    found = both_samplers(tmp_path, target="centred.py").isel(coordinate=[0, 1])
    by_quadrature = pd.read_csv(ROOT / "config/examples/schools_reference.csv")["mean"][:2]
    assert (
        abs(found.pooled_posterior_mean - by_quadrature.to_numpy()) < 4.5 * found.pooled_mcse
    ).all()
