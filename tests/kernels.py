"""Small problems, and ways to step their kernels directly."""

import numpy as np
from scipy import stats
from support import ROOT

from chainsweep.compiler.jit import specialise
from chainsweep.compiler.simd.random import generator
from chainsweep.compiler.simd.vectors import copy
from chainsweep.experiment.grid import build_grid
from chainsweep.mcmc.state import move

LASSO = {
    "name": "lasso",
    "A": [[1.0, 0.5, -0.5], [0.0, 1.0, 0.75]],
    "y": [2.5, 1.5],
    "noise": 1.3,
    "penalty": 0.8,
}
INVERSE = {"name": "inverse_problem", "A": [[2.0, 1.0, 0.0], [0.0, 0.5, -0.25]], "y": [1.0, -2.0]}
GAUSSIAN = {"name": "gaussian", "precision": [0.5, 1.0, 3.0]}


def build_run(target, sampler="rwm", seed=0, **keys):
    keys = {"h": 1.0, "burn_in": 0, **keys}
    return build_grid({"target": target, "samplers": [sampler], **keys}, ROOT).run(0, seed)


def build_target(target, **keys):
    return build_run(target, **keys).setup.target


def _step_each(kernel, evaluator, density, state, rng, h, points, steps):
    accepted = 0
    for row in range(len(points)):
        copy(state.current.x, points[row])
        evaluator.evaluate(density, state, state.current)
        for _ in range(steps):
            if kernel.step(density, state, h, rng).accepted:
                move(state)
                accepted += 1
        copy(points[row], state.current.x)
    return accepted / (steps * len(points))


def step_each(run, points, steps, kernel=None, density=None):
    """Run a chain from each point. Return where they end, and the acceptance rate."""
    target, sampler, h = run.setup.target, run.setup.sampler, run.step or np.nan
    eigenbasis = sampler.works_in_eigenbasis(target)
    transform, own_density = target.transform(eigenbasis), target.density(eigenbasis)
    points = transform.from_target(points)
    state = sampler.init(target, own_density, points[0], h, "test")
    rng = generator("steps", target.dimension)
    arguments = (
        kernel or sampler.kernel(target),
        getattr(sampler, "local", sampler).evaluator(target),
        density or own_density,
        state,
        rng,
        h,
        points,
        steps,
    )
    rate = specialise(_step_each, *arguments)(*arguments)
    return transform.to_target(points), rate


def same_law(first, second):
    """A Bonferroni p-value from Kolmogorov-Smirnov tests of each coordinate, their sum and norm."""
    views = [*np.eye(first.shape[1]), np.ones(first.shape[1])]
    pairs = [(first @ view, second @ view) for view in views]
    pairs.append(tuple(np.linalg.norm(points, axis=1) for points in (first, second)))
    return len(pairs) * min(stats.ks_2samp(*pair, method="asymp").pvalue for pair in pairs)
