"""The step sizes h at which EI-MALA is proved to converge. The conditions are sufficient only."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from chainsweep.settings import Floats
from chainsweep.theory.arguments import reals, together


class Smoothness(NamedTuple):
    """The Lipschitz constants, in the norm of Q, of Q^-1 grad Gamma and Q^-1 grad Psi."""

    c_gamma: Floats
    c_psi: Floats


class TalkAndSharp(NamedTuple):
    """A value by Durmus and Moulines' argument, and by the sharper one."""

    talk: Floats
    sharp: Floats


def inverse_problem_constants(
    lambda1: ArrayLike = 1.0,
    lambda2: ArrayLike = 1.0,
    beta: ArrayLike = 0.75,
    delta: ArrayLike = 1.0,
) -> Smoothness:
    """Return the constants of M1 for the prior exp(-lambda1 (x'x + delta)^beta - lambda2 x'x/2).

    Parameters
    ----------
    lambda1
        The weight of the prior's heavier-tailed part.
    lambda2
        The precision of the prior's Gaussian part.
    beta
        The exponent, in [1/2, 1].
    delta
        The offset that smooths the prior at 0, above 0.
    """
    lambda1, lambda2, beta, delta = together(
        lambda1=reals("lambda1", lambda1, least=0),
        lambda2=reals("lambda2", lambda2, above=0),
        beta=reals("beta", beta, least=0.5, most=1),  # where Gamma is convex and smooth
        delta=reals("delta", delta, above=0),
    )
    c_gamma = 2 * beta * lambda1 * delta ** (beta - 1) / lambda2
    return Smoothness(c_gamma, 0 * c_gamma)


def admissible_steps(c_gamma: ArrayLike) -> TalkAndSharp:
    """Return the limits on h, 4 / (1 + C^2) and 4 / (1 + C), each capped at 2. M2 is assumed.

    Parameters
    ----------
    c_gamma
        The Lipschitz constant C of Q^-1 grad Gamma, in the norm of Q.
    """
    c = reals("c_gamma", c_gamma, least=0)
    return TalkAndSharp(np.minimum(2, 4 / (1 + c * c)), np.minimum(2, 4 / (1 + c)))


def proposal_contraction(h: ArrayLike, c_gamma: ArrayLike) -> TalkAndSharp:
    """Bound the Lipschitz constant of the proposal's mean. Each is below 1 in its range of h.

    `h` is at most 2, and `c_gamma` is as for `admissible_steps`.
    """
    h, c = together(h=reals("h", h, above=0, most=2), c_gamma=reals("c_gamma", c_gamma, least=0))
    a = 1 - h / 2
    return TalkAndSharp(np.hypot(a, h * c / 2), np.maximum(a, np.abs(a - h * c / 2)))
