"""The continued fractions of the incomplete gamma and beta functions, with slopes by the shapes.

A tail is a kernel, such as x^a e^-x / Γ(a), over a fraction K. Each function here gives K for the
lower tail or else the upper, and then its slope by each shape named in `by`. It converges quickly
on that tail's own side of the mean, and at the mean itself in about 15 ∛shape terms. Near the
mean of a large gamma, Temme's expansion takes its place.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from chainsweep.compiler.simd.ieee import sqrt
from chainsweep.compiler.simd.lanes import where
from chainsweep.compiler.simd.recurrences import Dual, repeat_while
from chainsweep.compiler.simd.special import erfcx

MOST_TERMS = 40_000  # enough at the mean for shapes up to 1e10; beyond them the result is NaN
NEGLIGIBLE = 2.0**-53
LARGE, NEAR = 100.0, 0.2  # the least shape, and the largest |x / a - 1|, for the expansion


def _fraction(first: Dual, term: Callable[[Any], tuple[Dual, Dual]], by: Sequence[str]) -> Dual:
    """first + a1 / (b1 + a2 / (b2 + ...)) by Steed's method, where `term(m)` gives am and bm."""

    def duals(parts: Sequence[Any]) -> list[Dual]:
        rows = (parts[at : at + 1 + len(by)] for at in range(0, len(parts), 1 + len(by)))
        return [Dual(value, **dict(zip(by, slopes, strict=True))) for value, *slopes in rows]

    def flat(*numbers: Dual) -> list[Any]:
        return [part for number in numbers for part in number.parts(by)]

    def unfinished(m: Any, *parts: Any) -> Any:
        # At a whole shape the fraction ends, but its slopes go on.
        total, change, _ = duals(parts)
        size = sum(map(abs, change.slopes.values()), abs(change.value))
        return (size > NEGLIGIBLE * abs(total.value)) & (m < MOST_TERMS)

    def step(m: Any, *parts: Any) -> list[Any]:
        (total, change, ratio), (above, below) = duals(parts), term(m)
        product = above * ratio
        ratio = (below + product).inverse()
        change = -(change * product) * ratio
        return [m + 1.0, *flat(total + change, change, ratio)]

    above, below = term(1.0)
    ratio = below.inverse()
    change = above * ratio
    terms, *parts = repeat_while(unfinished, step, 2.0, *flat(first + change, change, ratio))
    return duals(parts)[0].where(terms < MOST_TERMS, math.nan)


def _shape(name: str, value: Any, by: Sequence[str]) -> Dual:
    """NaN, which ends the fraction at once, if it is not positive."""
    return Dual(where(value > 0.0, value, math.nan), **({name: 1.0} if name in by else {}))


def _temme_coefficients(count: int) -> list[float]:
    """Of η / μ in powers of η, where η² / 2 = μ - log(1 + μ), and so μ μ' = η (1 + μ)."""
    mu, ratio = [0.0, 1.0], [1.0]
    for n in range(2, count + 1):
        mu.append((mu[-1] - math.fsum(k * mu[k] * mu[n + 1 - k] for k in range(2, n))) / (n + 1))
        ratio.append(-math.fsum(mu[k + 1] * ratio[-k] for k in range(1, n)))
    return ratio


def _temme(a: Dual, x: Any, lower: Any) -> Dual:
    """K by the uniform expansion, in the form that Gil, Segura and Temme give (2012)."""
    mu, inverse, square = (x - a.value) / a.value, a.inverse(), 0.0
    for k in range(23, 1, -1):
        square = 2.0 / k - mu * square  # (η / μ)², by a series that does not cancel
    stretch, root, side = sqrt(square), sqrt(0.5 * a.value), where(lower, -1.0, 1.0)
    eta = Dual(mu * stretch, **a.scaled(-inverse.value / stretch))
    width = Dual(root, **a.scaled(0.25 / root))
    total = term = previous = Dual(0.0)
    for n, coefficient in reversed(list(enumerate(_temme_coefficients(15)[1:]))):
        term, previous = previous * inverse * (n + 2.0) + coefficient, term
        total = total * eta + term
    z = eta * width * side
    scaled = erfcx(z.value)
    normal = Dual(scaled, **z.scaled(2.0 * z.value * scaled - 2 / math.sqrt(math.pi)))
    stirling = (previous * inverse + 1.0) * (math.sqrt(math.pi) / 2)
    return (stirling * normal * width.inverse() + total * inverse * side).inverse()


def gamma_fraction(by: Sequence[str], a: Any, x: Any, lower: Any) -> list[Any]:
    """Legendre's fraction for the upper tail, and Perron's for the lower.

    Perron's is taken at a + 1 and brought down by recurrence, since it cancels at a tiny shape.
    """
    a, x, lower = _shape("a", a, by), where(x > 0.0, x, math.nan), lower > 0.0
    is_near = (a.value > LARGE) & (abs(x - a.value) < NEAR * a.value)
    near, x = x, where(is_near, math.nan, x)
    first, stride = (a - x) * where(lower, 1.0, -1.0) + 1.0, where(lower, 1.0, 2.0)
    fraction = _fraction(first, lambda m: (Dual(x).where(lower, a - m) * m, first + stride * m), by)
    parts = (a * fraction * (fraction + x).inverse()).where(lower, fraction).parts(by)
    # A loop of at most one turn, so that lanes that do not need the expansion do not pay for it.
    _, *parts = repeat_while(
        lambda pending, *_: pending > 0.0,
        lambda *_: [0.0, *_temme(a, near, lower).parts(by)],
        where(is_near, 1.0, 0.0),
        *parts,
    )
    return parts


def beta_fraction(by: Sequence[str], a: Any, b: Any, x: Any, y: Any, lower: Any) -> list[Any]:
    """DiDonato and Morris's form, which loses no digits if one shape is huge. y is 1 - x."""
    a, b, lower = _shape("a", a, by), _shape("b", b, by), lower > 0.0
    a, b, x, y = a.where(lower, b), b.where(lower, a), where(lower, x, y), where(lower, y, x)
    x = where((x > 0.0) & (y > 0.0), x, math.nan)
    gap, both = a * y - b * x + 1.0, a + b

    def term(m: Any) -> tuple[Dual, Dual]:
        before, after = (a + (2.0 * m - 1.0)).inverse(), (a + (2.0 * m + 1.0)).inverse()
        shared = (b - m) * (m * x) * before
        above = (a + (m - 1.0)) * before * ((both + (m - 1.0)) * x) * shared
        return above, shared + m + (a + m) * after * (gap + m * (1.0 + y))

    return _fraction(a * (a + 1.0).inverse() * gap, term, by).parts(by)
