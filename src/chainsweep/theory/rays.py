"""The radial law of the Bayesian lasso along many rays at once."""

from functools import cached_property

import numpy as np

from chainsweep.errors import InputError
from chainsweep.settings import Floats

NODES, WEIGHTS = np.polynomial.legendre.leggauss(64)
DEPTH = 40  # the integrand is dropped where it is below e^-DEPTH of its peak
PANELS_AT_ONCE = 1024


def potential(A: Floats, y: Floats, x: Floats) -> Floats:
    """Return f(x) = |Ax - y|^2 / 2 + |x|_1 along the last axis."""
    return np.square(x @ A.T - y).sum(axis=-1) / 2 + np.abs(x).sum(axis=-1)


class LassoRays:
    """The density r^k exp(-f(centre + r s)) for each row s of `directions`, a unit vector.

    Between two kinks, f is a r^2 / 2 + b r + c. Arrays have one row per ray and one column
    per piece; rays with fewer kinks end in empty pieces at infinity.
    """

    def __init__(self, A: Floats, y: Floats, centre: Floats, directions: Floats) -> None:
        self.k = A.shape[1] - 1
        if self.k == 0:
            raise InputError("the radial law needs 2 or more columns in A, got 1")
        images = directions @ A.T
        self.a = np.square(images).sum(axis=1)
        penalty = np.where(centre == 0, np.abs(directions), directions * np.sign(centre))
        first_slope = images @ (A @ centre - y) + penalty.sum(axis=1)
        kinks, gains = _kinks(centre, directions)
        self.starts = np.pad(kinks, [(0, 0), (1, 0)])
        self.ends = np.pad(kinks, [(0, 0), (0, 1)], constant_values=np.inf)
        gained = _running_total(gains)
        self.b = first_slope[:, None] + gained
        self.mode = np.minimum(self._roots(), self.ends).max(axis=1)
        peak = centre + self.mode[:, None] * directions
        self.log_peak = self.k * np.log(self.mode) - potential(A, y, peak)
        # How far each piece, extended to the mode, lies below f there. f is the largest piece.
        lines = gained * self.mode[:, None] - _running_total(gains * np.where(gains, kinks, 0))
        self.shortfall = lines.max(axis=1, keepdims=True) - lines

    @property
    def log_integral(self) -> Floats:
        """log Z_p of each direction."""
        return self.log_peak + np.log(self._total_mass)

    def cdf(self, radius: Floats) -> Floats:
        """Return the share of each ray's mass that lies below its radius."""
        return np.minimum(self._mass_below(radius) / self._total_mass, 1)

    def _roots(self) -> Floats:
        """Solve a r^2 + b r = k on each piece, in the form that does not cancel."""
        a, b = self.a[:, None], self.b
        spread = np.abs(b) + np.sqrt(b * b + 4 * a * self.k)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return np.where(b > 0, 2 * self.k / spread, np.where(a > 0, spread / (2 * a), np.inf))

    @cached_property
    def _total_mass(self) -> Floats:
        return self._mass_below(np.full_like(self.mode, np.inf))

    def _mass_below(self, radius: Floats) -> Floats:
        """Integrate up to the radius, in units of the peak's height."""
        share = DEPTH / self.k
        with np.errstate(divide="ignore"):
            gaussian_reach = np.sqrt(2 * DEPTH) / np.sqrt(self.a)
        inward = np.minimum(self.mode * min(1, np.sqrt(2 * share)), gaussian_reach)
        outward = np.minimum(self.mode * (np.sqrt(2 * share) + share), gaussian_reach)
        rising = self._slope_mass(self.mode - inward, np.minimum(radius, self.mode))
        return rising + self._slope_mass(self.mode, np.minimum(radius, self.mode + outward))

    def _slope_mass(self, low: Floats, high: Floats) -> Floats:
        """Integrate over a stretch on one side of the mode, with one panel per piece."""
        lows, highs = np.maximum(self.starts, low[:, None]), np.minimum(self.ends, high[:, None])
        rays, pieces = np.nonzero(lows < highs)
        mass = np.zeros(len(low))
        for first in range(0, len(rays), PANELS_AT_ONCE):
            at = rays[first : first + PANELS_AT_ONCE], pieces[first : first + PANELS_AT_ONCE]
            np.add.at(mass, at[0], self._panel_mass(at, lows[at], highs[at]))
        return mass

    def _panel_mass(self, at: tuple[np.ndarray, np.ndarray], low: Floats, high: Floats) -> Floats:
        a, b, mode = self.a[at[0]], self.b[at], self.mode[at[0]]
        inner, outer = np.where(low < mode, (high, low), (low, high))
        # Past a kink the density can fall far faster than the window allows for.
        with np.errstate(divide="ignore", over="ignore"):
            reach = DEPTH / np.abs(self.k / inner - a * inner - b)
        half = np.clip(outer - inner, -reach, reach) / 2
        offset = inner - mode + half * (1 + NODES[:, None])
        with np.errstate(divide="ignore"):
            log_volume = self.k * np.log1p(offset / mode)
        rise = offset * (a * (mode + offset / 2) + b) - self.shortfall[at]
        return np.abs(half) * (WEIGHTS @ np.exp(log_volume - rise))


def _kinks(centre: Floats, directions: Floats) -> tuple[Floats, Floats]:
    """Return the sorted radii where a coordinate crosses 0, and the slope that each adds."""
    start, speed = centre[centre != 0], directions[:, centre != 0]
    crosses = start * speed < 0
    with np.errstate(divide="ignore", over="ignore"):
        kinks = np.where(crosses, -start / speed, np.inf)
    gains = np.where(np.isfinite(kinks), 2 * np.abs(speed), 0)
    order = kinks.argsort(axis=1)
    return np.take_along_axis(kinks, order, 1), np.take_along_axis(gains, order, 1)


def _running_total(steps: Floats) -> Floats:
    return np.cumulative_sum(steps, axis=1, include_initial=True)
