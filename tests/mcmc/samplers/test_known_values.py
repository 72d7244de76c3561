"""Proposals, ratios and acceptance rates against independent values.

A rate is allowed five standard errors: a false alarm once in a million.
"""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernels import GAUSSIAN, INVERSE, LASSO, build_run
from scipy import stats

import chainsweep
from chainsweep.compiler.jit import jit
from chainsweep.compiler.simd.random import generator
from chainsweep.diagnostics import mcse_mean
from chainsweep.errors import InputError
from chainsweep.mcmc.metric import Diagonal
from chainsweep.mcmc.samplers.base import ValueAndGradient
from chainsweep.mcmc.samplers.gibbs import draw_conditional
from chainsweep.mcmc.samplers.mala import LangevinProposal
from chainsweep.mcmc.samplers.pcn import GaussianDrift
from chainsweep.mcmc.samplers.rwm import WalkProposal
from chainsweep.mcmc.state import new_state

pytestmark = pytest.mark.slow  # each case compiles a loop of its own


def proposal_and_ratio(proposal, density, scale, x, y, h):
    """The mean and variances of the proposal from x, and the log ratio for going to y."""
    state = new_state(x, Diagonal(scale), with_grad=not isinstance(proposal, WalkProposal))
    proposal.evaluate(density, state, state.current)
    proposal.propose(state, h, np.zeros(len(x)))
    mean, sd = state.proposed.x.copy(), proposal.spread(h) * scale
    proposal.propose(state, h, (y - mean) / sd)
    proposal.evaluate(density, state, state.proposed)
    rise = state.proposed.lp[0] - state.current.lp[0]
    return mean, sd**2, rise + proposal.log_proposal_ratio(state, h, (y - mean) / sd)


class Example(NamedTuple):
    """A reference case, in the eigenbasis of its Q."""

    case: dict
    basis: np.ndarray
    with_psi_gradient: bool

    def value_and_grad(self, w, out):
        self.gradient(w, out)
        return self.log_density(w)

    def log_density(self, w):
        c, x = self.case, self.basis @ w
        gamma = c["lambda1"] * (x @ x + c["delta"]) ** c["beta"] - x @ c["c"]
        return -x @ c["Q"] @ x / 2 - gamma - c["psi_amplitude"] * np.cos(x @ c["psi_direction"])

    def gradient(self, w, out):
        c, x = self.case, self.basis @ w
        pull = 2 * c["beta"] * c["lambda1"] * (x @ x + c["delta"]) ** (c["beta"] - 1)
        psi = -c["psi_amplitude"] * np.sin(x @ c["psi_direction"]) * np.array(c["psi_direction"])
        out[:] = -(c["Q"] @ x + pull * x - c["c"] + self.with_psi_gradient * psi) @ self.basis


def test_proposals_and_log_ratios_match_the_reference(langevin_reference):
    for case in langevin_reference["steps"]:
        q, basis = np.linalg.eigh(case["Q"])
        proposals = {
            "rwm_identity": (WalkProposal(), 1.0),
            "rwm_Qinv": (WalkProposal(), q**-0.5),
            "mala_identity": (LangevinProposal(ValueAndGradient(), 0.0), 1.0),
            "mala_Qinv": (LangevinProposal(ValueAndGradient(), 0.0), q**-0.5),
            "pcn": (LangevinProposal(GaussianDrift(q, case["c"] @ basis / q), 0.25), q**-0.5),
            "eimala": (LangevinProposal(ValueAndGradient(), 0.25), q**-0.5),
        }
        for name, expected in case["samplers"].items():
            (proposal, scale), density = proposals[name], Example(case, basis, name != "eimala")
            mean, variances, log_ratio = proposal_and_ratio(
                proposal, density, scale, case["x"] @ basis, case["y"] @ basis, case["h"]
            )
            assert basis @ mean == pytest.approx(expected["proposal_mean"], rel=1e-9)
            covariance = np.array(expected["proposal_cov"])
            assert basis * variances @ basis.T == pytest.approx(covariance, rel=1e-9, abs=1e-12)
            assert log_ratio == pytest.approx(expected["log_ratio"], rel=1e-9)


points = st.lists(st.floats(-3, 3), min_size=3, max_size=3).map(np.array)


@given(x=points, y=points, h=st.floats(0.05, 2))
def test_ei_mala_has_the_generic_metropolis_hastings_ratio(x, y, h):
    A, data = np.array(INVERSE["A"]), np.array(INVERSE["y"])
    Q = A.T @ A + np.eye(3)

    def log_flow(x, y):
        energy = ((A @ x - data) ** 2).sum() / 2 + x @ x / 2 + (x @ x + 1) ** 0.75
        g = 1.5 * (x @ x + 1) ** -0.25 * x - A.T @ data
        mean = (1 - h / 2) * x - h / 2 * np.linalg.solve(Q, g)
        return (
            stats.multivariate_normal(mean, (h - h * h / 4) * np.linalg.inv(Q)).logpdf(y) - energy
        )

    setup = build_run(INVERSE, "ei_mala").setup
    density, transform = setup.target.density(True), setup.target.transform(True)
    ends = map(transform.from_target, (x, y))
    proposal, scale = (
        setup.sampler.kernel(setup.target).proposal,
        setup.sampler.metric(setup.target).scale,
    )
    log_ratio = proposal_and_ratio(proposal, density, scale, *ends, h)[2]
    assert log_ratio == pytest.approx(log_flow(y, x) - log_flow(x, y), abs=1e-9)


def assert_rate(expected, expected_se=0.0, draws=60_000, **keys):
    tree = chainsweep.sample(
        start="stationary", burn_in=0, draws=draws, record={"coordinates": 1}, **keys
    )
    accepted = tree["sample_stats/accepted"].values
    assert abs(accepted.mean() - expected) < 5 * np.hypot(mcse_mean(accepted), expected_se), keys


def test_closed_form_acceptance_on_gaussians(langevin_reference):
    for row in langevin_reference["gaussian_acceptance"]:
        d, name = row["d"], row["sampler"].replace("eimala", "ei_mala")
        target = "gaussian"
        if row["kappa"]:  # a prior so flat at 0 that it is Gaussian, with the precision kappa
            prior = {"beta": 0.75, "delta": 1e8, "lambda1": row["kappa"] / 1.5 * 1e2}
            target = {"name": "inverse_problem", "A": np.zeros((1, d)), "y": [0], **prior}
        assert_rate(row["acceptance"], target=target, sampler=name, dimension=d, h=row["h"])


def test_a_wrong_step_fails_the_acceptance_test():
    with pytest.raises(AssertionError):
        assert_rate(0.2615, target="gaussian", sampler="rwm", dimension=10, h=0.566 * 1.15)


def test_acceptance_on_the_reference_lassos(lasso_reference):
    for case in lasso_reference["cases"]:
        target = {"name": "lasso", "A": case["A"], "y": case["y"]}
        assert_rate(*case["is_acceptance"].values(), target=target, sampler="imh")
        assert_rate(case["rejection_acceptance"], target=target, sampler="rejection")
        for sampler, rows in (
            ("rwm", case["rwm_acceptance"]),
            ("proximal_mala", case["pmala_acceptance"]),
        ):
            for row in rows:
                assert_rate(row["value"], row["se"], target=target, sampler=sampler, h=row["h"])


def test_rejection_keeps_one_in_m_and_the_independence_sampler_more(langevin_reference):
    for row in langevin_reference["rejection"][:2]:
        for name, key in ("rejection", "rejection_acceptance"), ("imh", "independence_acceptance"):
            sampler = {"name": name, "scale": row["proposal_sd"]}
            assert_rate(row[key], target="gaussian", sampler=sampler, dimension=row["d"])
    rate = langevin_reference["cauchy"]["rwm_acceptance"]
    assert_rate(rate, draws=2_000_000, target="cauchy", sampler="rwm", dimension=1, h=1)


@jit
def conditional_draws(alpha, beta, rng, out):
    for k in range(len(out)):
        out[k] = draw_conditional(alpha, beta, 1.0, rng)


def test_gibbs_conditionals(lasso_reference):
    x = np.empty(200_000)
    for row in lasso_reference["gibbs_conditionals"]:
        conditional_draws(float(row["alpha"]), float(row["beta"]), generator("conditional"), x)
        for values, key in (x > 0, "prob_positive"), (x, "mean"), (x * x, "second_moment"):
            assert abs(values.mean() - row[key]) <= 5 * (values.std() + 0.002) / len(x) ** 0.5, row


def test_ei_mala_on_its_own_gaussian_is_an_autoregression():
    tree = chainsweep.sample(target=GAUSSIAN, sampler="ei_mala", h=1, draws=100_000)
    x = tree["posterior/x"].values[0, :, 2]
    assert tree["sample_stats/accepted"].all()
    assert np.corrcoef(x[1:], x[:-1])[0, 1] == pytest.approx(0.5, abs=5 * (0.75 / len(x)) ** 0.5)


def test_only_shifted_ei_mala_keeps_its_acceptance_at_dimension_100000():
    def acceptance(h, shifted):
        sampler = {"name": "ei_mala", "shifted": shifted}
        keys = {"dimension": 100_000, "start": "stationary", "burn_in": 0, "draws": 400}
        return chainsweep.sample(target="inverse_problem", sampler=sampler, h=h, **keys).attrs[
            "acceptance"
        ]

    assert acceptance(1.9, shifted=True) > 0.9
    assert acceptance(0.5, shifted=False) < 0.4


@pytest.mark.parametrize(
    ("target", "sampler", "h", "cause"),
    [
        (LASSO, "pcn", 1, "pcn needs a Gaussian part Q, which lasso lacks"),
        (GAUSSIAN, "gibbs", 1, "gibbs needs a Lasso"),
        (GAUSSIAN, "ei_mala", 2.5, "ei_mala needs 0 < h <= 2"),
        (LASSO, {"name": "rwm", "preconditioned": True}, 1, "`preconditioned: auto`"),
        (GAUSSIAN, "rejection", 1, "needs a known M"),
        (LASSO, {"name": "rejection", "proposal": "normal"}, 1, "needs a known M"),
        (LASSO, "myula", 10, "myula diverges"),
        (LASSO, "myula", "auto", "best acceptance"),
    ],
)
def test_a_pair_that_cannot_work_is_refused_by_name(target, sampler, h, cause):
    with pytest.raises(InputError, match=cause):
        build_run(target, sampler, h=h)
