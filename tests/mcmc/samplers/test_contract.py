"""What every exact sampler must do. Each test of a law has a false-alarm rate of 1e-5."""

import numpy as np
import pytest
from broken import Forgetful
from kernels import GAUSSIAN, INVERSE, LASSO, build_run, build_target, same_law, step_each

from chainsweep.compiler.simd.random import generator
from chainsweep.mcmc.samplers.catalogue import SAMPLERS

ALARM = 1e-5
DRAWS, STEPS = 40_000, 12
PERTURBED = {"name": "perturbed_gaussian", "omega": 3}
slow = pytest.mark.slow


def case(sampler, target, h=1.0, marks=(), **keys):
    name = "-".join([sampler, *keys, target["name"]])
    return pytest.param({"name": sampler, **keys}, target, h, id=name, marks=marks)


def tempered(around, target, h=1.0, marks=(), **keys):
    sampler = {"name": "tempering", "around": around, "rungs": 3, "hottest": 0.2, **keys}
    return pytest.param(sampler, target, h, id=f"tempering-{around}", marks=marks)


CASES = [
    case("rwm", GAUSSIAN),
    case("rwm", GAUSSIAN, preconditioned=True),
    case("rwm", LASSO, marks=slow),
    case("rwm", {"name": "cauchy"}, 4.0, marks=slow),
    case("imh", LASSO),
    case("imh", LASSO, proposal="normal", scale=2.5),
    case("imh", INVERSE, marks=slow),
    case("rejection", LASSO),
    case("rejection", GAUSSIAN, scale=1.5, marks=slow),
    case("rejection", GAUSSIAN, proposal="laplace", marks=slow),
    case("rejection", INVERSE | {"y": [0.3, -0.2]}, marks=slow),
    case("mala", INVERSE, 0.4),
    case("mala", INVERSE, preconditioned=True),
    case("mala", LASSO, marks=slow),
    case("mala", {"name": "cauchy"}, marks=slow),
    case("mala", PERTURBED, marks=slow),
    case("ei_mala", INVERSE),
    case("ei_mala", INVERSE, 1.9, shifted=True),
    case("ei_mala", PERTURBED, marks=slow),
    case("pcn", INVERSE),
    case("barker", GAUSSIAN),
    case("barker", GAUSSIAN, preconditioned=True),
    case("barker", INVERSE, marks=slow),
    case("hmc", GAUSSIAN, 0.6, steps=3),
    case("hmc", GAUSSIAN, steps=4, preconditioned=True),
    case("hmc", INVERSE, 0.5, steps=3, preconditioned=True, marks=slow),
    case("nuts", GAUSSIAN, 0.6, preconditioned=False),
    case("nuts", LASSO, 0.5, preconditioned=False, max_depth=2, marks=slow),
    case("nuts", INVERSE, 1.5, preconditioned=True, marks=slow),
    case("walnuts", GAUSSIAN, 1.2, preconditioned=False, max_error=0.3),
    case("walnuts", LASSO, 1.5, preconditioned=False, max_depth=2, marks=slow),
    case("mams", GAUSSIAN, 2.5, preconditioned=False),
    case("mams", INVERSE, 2.5, preconditioned=True, marks=slow),
    case("malt", GAUSSIAN, 0.6, steps=4, friction=0.7, preconditioned=False),
    case("malt", INVERSE, 0.8, preconditioned=True, marks=slow),
    case("barker", INVERSE, 1.5, preconditioned=True, marks=slow),
    case("elliptical_slice", INVERSE),
    case("elliptical_slice", GAUSSIAN, preconditioned=False, marks=slow),
    tempered("rwm", GAUSSIAN),
    tempered("mala", INVERSE, preconditioned=True, marks=slow),
    tempered("pcn", INVERSE, marks=slow),
    tempered("ei_mala", INVERSE, marks=slow),
    tempered("barker", GAUSSIAN, marks=slow),
    tempered("hmc", GAUSSIAN, 0.6, steps=3, marks=slow),
    tempered("nuts", GAUSSIAN, 0.6, preconditioned=False, marks=slow),
    tempered("walnuts", GAUSSIAN, 1.2, preconditioned=False, marks=slow),
    tempered("mams", GAUSSIAN, 2.5, preconditioned=False, marks=slow),
    tempered("malt", GAUSSIAN, 0.6, preconditioned=False, marks=slow),
    tempered("elliptical_slice", INVERSE, marks=slow),
    tempered("proximal_mala", LASSO, marks=slow),
    case("proximal_mala", LASSO),
    case("gibbs", LASSO),
    case("mixture_gibbs", LASSO),
]


def exact(target, key):
    return target.draw(generator(key), DRAWS)


def test_every_exact_sampler_is_in_the_suite():
    covered = {param.values[0]["name"] for param in CASES if not param.marks}
    assert covered == {name for name, sampler in SAMPLERS.items() if not sampler.biased}


@pytest.mark.parametrize(("sampler", "target", "h"), CASES)
def test_steps_leave_the_law_unchanged_and_a_wrong_target_does_not(sampler, target, h):
    right = build_run(target, sampler, h=h, dimension=3)
    starts, reference = exact(right.setup.target, "starts"), exact(right.setup.target, "reference")
    ends, acceptance = step_each(right, starts, STEPS)
    assert same_law(ends, reference) > ALARM
    assert (ends != starts).any(axis=1).mean() > 0.5
    always_moves = sampler.get("around", sampler["name"]).endswith(("gibbs", "slice"))
    assert acceptance == 1 if always_moves else acceptance < 0.995

    # The same test must notice a kernel whose target is slightly off.
    changes = {"lasso": {"penalty": 0.95}, "inverse_problem": {"lambda1": 1.5}}
    changes |= {"gaussian": {"precision": [0.5, 1.3, 3.0]}, "perturbed_gaussian": {"omega": 2}}
    if target["name"] in changes:
        wrong = build_run(target | changes[target["name"]], sampler, h=h, dimension=3)
        assert same_law(step_each(wrong, starts, STEPS)[0], reference) < ALARM


def test_a_missing_proposal_ratio_is_caught():
    mala = build_run(GAUSSIAN, "mala")
    target, kernel = mala.setup.target, mala.setup.sampler.kernel(mala.setup.target)
    broken = kernel._replace(proposal=Forgetful(kernel.proposal))
    ends, _ = step_each(mala, exact(target, "starts"), STEPS, kernel=broken)
    assert same_law(ends, exact(target, "reference")) < ALARM


def test_myula_is_biased_and_less_so_at_a_smaller_step():
    target = build_target(LASSO)
    starts, truth = exact(target, "starts"), (exact(target, "reference") ** 2).sum(axis=1).mean()
    bias = [
        (step_each(build_run(LASSO, "myula", h=h), starts, round(20 / h))[0] ** 2)
        .sum(axis=1)
        .mean()
        / truth
        - 1
        for h in (1.0, 0.05)
    ]
    # Each ratio has a standard error of 0.008.
    assert bias[0] > 0.1
    assert abs(bias[1]) < 0.045


@pytest.mark.parametrize("sampler", ["gibbs", "mixture_gibbs"])
def test_gibbs_handles_a_tall_matrix_with_an_empty_column(sampler):
    rng = np.random.default_rng(1)
    matrix = rng.standard_normal((6, 3)) * [0.6, 0.0, 0.4]
    tall = build_run({"name": "lasso", "A": matrix, "y": rng.standard_normal(6)}, sampler)
    ends, _ = step_each(tall, np.zeros((DRAWS, 3)), 30)
    assert same_law(ends, exact(tall.setup.target, "reference")) > ALARM
