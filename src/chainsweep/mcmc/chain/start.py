"""Where a chain starts, and its state there."""

from typing import cast

import numpy as np

from chainsweep.compiler.simd.random import Random, generator, variates
from chainsweep.compiler.simd.ziggurat import NORMAL, UNIFORM
from chainsweep.errors import ChainError
from chainsweep.mcmc.chain.options import default_level, has_radial_mode
from chainsweep.mcmc.chain.run import Run
from chainsweep.mcmc.protocols import Density, Feature, Rays
from chainsweep.mcmc.state import State
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.targets.radial import radial_mode
from chainsweep.settings import Floats

FAR = 3  # times the edge of the radial criterion
MOST_TRIES = 100


def starting_point(target: Target, start: str | Floats | dict[str, Floats], rng: Random) -> Floats:
    transform = target.transform()
    if isinstance(start, np.ndarray):
        return transform.given_point(start, np.zeros(target.dimension))
    if isinstance(start, dict) or (start == "far" and transform.parameters):
        return _uniform_point(target, start if isinstance(start, dict) else {}, rng)
    if start == "mode":
        return target.mode()
    if start == "stationary":
        return target.draw(rng, 1)[0]
    return target.own_start(rng) if start == "own" else _far_point(target, rng)


@np.errstate(all="ignore")
def _uniform_point(target: Target, given: dict[str, Floats], rng: Random) -> Floats:
    """Free coordinates on (-2, 2), for the parameters without a value, at which all is finite."""
    density, transform, grad = target.density(), target.transform(), np.zeros(target.dimension)
    for _ in range(MOST_TRIES):
        x = transform.given_point(given, 4 * variates(rng, UNIFORM, target.dimension) - 2)
        with_gradient = target.offers(Feature.GRADIENT)
        lp = density.value_and_grad(x, grad) if with_gradient else density.log_density(x)
        if np.isfinite(lp) and np.isfinite(grad).all():
            return x
    return x if given else target.into_support(x)


def _far_point(target: Target, rng: Random) -> Floats:
    direction = variates(rng, NORMAL, target.dimension)
    if not has_radial_mode(target):
        return target.into_support(2 * direction)
    eigenbasis, mode = target.offers(Feature.GAUSSIAN_PART), target.mode()
    density, transform = cast(Rays, target.density(eigenbasis)), target.transform(eigenbasis)
    if eigenbasis:
        direction /= np.sqrt(target.gaussian_part().precision)
    reach = radial_mode(density, transform.from_target(mode) + direction)
    offset = FAR * default_level(target.dimension) * reach * transform.to_target(direction)
    return target.into_support(mode + offset)


def start_of(run: Run, purpose: str = "chain") -> Floats:
    """In the target's space. `purpose` tells apart the chains of a coupled pair."""
    return starting_point(run.setup.target, run.setup.start, generator(run.start_key(purpose)))


@np.errstate(all="ignore")
def initial_state(run: Run, density: Density, h: float, purpose: str) -> State:
    target, sampler = run.setup.target, run.setup.sampler
    x = target.transform(sampler.works_in_eigenbasis(target)).from_target(start_of(run, purpose))
    state = sampler.init(target, density, x, h, run.noise_key(purpose))
    insist_on_finite(run, "log_density", state.current.lp, purpose)
    insist_on_finite(run, "the gradient", state.current.grad, purpose)
    return state


def insist_on_finite(run: Run, name: str, value: Floats, purpose: str = "chain") -> None:
    """Refuse a start at which the value of that name is not finite."""
    if not np.isfinite(value).all():
        cause = run.setup.target.explain_nan(start_of(run, purpose))
        raise ChainError(
            f"{name} of {run.setup.target.title} is not finite at the start"
            f"{cause and f' [{cause}]'}; give another `start`"
        )
