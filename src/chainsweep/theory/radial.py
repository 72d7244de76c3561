"""The Bayesian lasso exp(-f), f(x) = |Ax - y|^2 / 2 + |x|_1, seen along rays.

Each point `x` names the ray from the centre through it.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy

from chainsweep.errors import InputError
from chainsweep.mcmc.targets.fista import fista
from chainsweep.settings import Floats
from chainsweep.theory.arguments import points, reals, regression, together
from chainsweep.theory.rays import LassoRays, potential


def lasso(A: ArrayLike, y: ArrayLike) -> Floats:
    """Return a minimiser of f, for an n by p `A` and n responses `y`. It may not be unique."""
    return fista(*regression(A, y))


def lasso_objective(A: ArrayLike, y: ArrayLike, x: ArrayLike) -> Floats:
    """Return f(x). `A`, `y` and `x` are as for `radial_mode`."""
    A, y = regression(A, y)
    return potential(A, y, points("x", x, A))


def radial_mode(
    A: ArrayLike, y: ArrayLike, x: ArrayLike, centre: ArrayLike | None = None
) -> Floats:
    """Return the likeliest distance from the centre along the ray through x.

    Parameters
    ----------
    A, y
        The n by p design matrix, and the n responses.
    x
        One point, or many along the leading axes.
    centre
        Where the rays start. By default, the lasso.
    """
    polar = _Polar(A, y, x, centre).away_from_centre()
    return polar.shaped(polar.rays.mode)


def rho(A: ArrayLike, y: ArrayLike, x: ArrayLike, centre: ArrayLike | None = None) -> Floats:
    """Return the distance of x from the centre, in units of its ray's radial mode.

    `A`, `y`, `x` and `centre` are as for `radial_mode`.
    """
    polar = _Polar(A, y, x, centre)
    return polar.radius / polar.shaped(polar.rays.mode)


def radial_cdf(A: ArrayLike, y: ArrayLike, x: ArrayLike, centre: ArrayLike | None = None) -> Floats:
    """Return U(x), the mass of its ray's law that lies nearer than x. It is exactly uniform.

    `A`, `y`, `x` and `centre` are as for `radial_mode`.
    """
    polar = _Polar(A, y, x, centre)
    return polar.shaped(polar.rays.cdf(polar.radius.ravel()))


def log_radial_integral(
    A: ArrayLike, y: ArrayLike, x: ArrayLike, centre: ArrayLike | None = None
) -> Floats:
    """Return log Z_p(s), the integral of r^(p-1) exp(-f(centre + r s)), for the unit s.

    `A`, `y`, `x` and `centre` are as for `radial_mode`.
    """
    polar = _Polar(A, y, x, centre).away_from_centre()
    return polar.shaped(polar.rays.log_integral)


def log_radial_integral_bounds(A: ArrayLike, y: ArrayLike, x: ArrayLike) -> tuple[Floats, Floats]:
    """Return a lower and an upper bound on log Z_p(s). They hold for rays from the lasso only.

    `A`, `y` and `x` are as for `radial_mode`.
    """
    polar = _Polar(A, y, x, None).away_from_centre()
    k = polar.rays.k
    log_scale = polar.shaped(polar.rays.log_peak + np.log(polar.rays.mode))
    return log_scale - math.log(k + 1), log_scale + k + math.lgamma(k + 1) - (k + 1) * math.log(k)


def radial_density(
    A: ArrayLike, y: ArrayLike, x: ArrayLike, r: ArrayLike, centre: ArrayLike | None = None
) -> Floats:
    """Return the normalised density of the distance r along the ray through x.

    `r` broadcasts against the rays. The other arguments are as for `radial_mode`.
    """
    polar = _Polar(A, y, x, centre).away_from_centre()
    r, log_integral = together(r=reals("r", r, least=0), rays=polar.shaped(polar.rays.log_integral))
    f = potential(polar.A, polar.y, polar.centre + r[..., None] * polar.directions)
    return np.exp(xlogy(polar.rays.k, r) - f - log_integral)


def seminorm(A: ArrayLike, y: ArrayLike, x: ArrayLike) -> Floats:
    """Return Z_p(x)^(-1/p) about 0: convex, positively homogeneous, and a norm when y = 0.

    `A`, `y` and `x` are as for `radial_mode`.
    """
    polar = _from_origin(A, y, x)
    return polar.radius * polar.shaped(np.exp(-polar.rays.log_integral / len(polar.centre)))


def unit_ball_boundary(A: ArrayLike, y: ArrayLike, x: ArrayLike) -> Floats:
    """Return the point of semi-norm 1 on the ray from 0 through x.

    `A`, `y` and `x` are as for `radial_mode`.
    """
    polar = _from_origin(A, y, x).away_from_centre()
    radius = polar.shaped(np.exp(polar.rays.log_integral / len(polar.centre)))
    return radius[..., None] * polar.directions


class _Polar:
    """Checked arguments, with the points in polar form about the centre."""

    def __init__(self, A: ArrayLike, y: ArrayLike, x: ArrayLike, centre: ArrayLike | None) -> None:
        self.A, self.y = regression(A, y)
        x = points("x", x, self.A)
        self.centre = fista(self.A, self.y) if centre is None else points("centre", centre, self.A)
        if self.centre.ndim != 1:
            raise InputError(f"centre must be one point, got shape {self.centre.shape}")
        offsets = x - self.centre
        self.radius = np.hypot.reduce(offsets, axis=-1, initial=0)
        # At the centre any direction will do: whatever is defined there is 0.
        offsets[..., 0] += self.radius == 0
        self.directions = offsets / np.where(self.radius == 0, 1, self.radius)[..., None]
        self.rays = LassoRays(self.A, self.y, self.centre, self.directions.reshape(-1, x.shape[-1]))

    def away_from_centre(self) -> "_Polar":
        if not self.radius.all():
            raise InputError("x is the centre itself, so it names no ray")
        return self

    def shaped(self, per_ray: Floats) -> Floats:
        return per_ray.reshape(self.radius.shape)[()]


def _from_origin(A: ArrayLike, y: ArrayLike, x: ArrayLike) -> _Polar:
    A, y = regression(A, y)
    return _Polar(A, y, x, np.zeros(A.shape[1]))
