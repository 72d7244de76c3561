"""Functions of `scipy.special`, written as those of `ieee` are and good to about 14 digits.

Near a root of `digamma`, and of `gammaln` below zero, it is the absolute error that is so small.
"""

import math
from typing import Any

from chainsweep.compiler.simd.elementary import circle, polynomial
from chainsweep.compiler.simd.ieee import (
    copysign,
    equal,
    exp,
    exp_of_sum,
    head,
    isinf,
    log,
    log1p,
    portable,
    rint,
    sqrt,
)
from chainsweep.compiler.simd.lanes import where

# log Γ(2 + t) / t, for |t| <= 1/2
LOG_GAMMA = (
    0.42278433509846713, 0.3224670334241132, -0.06735230105319563,
    0.02058080842778338, -0.007385551028935545, 0.002890510330865901,
    -0.0011927539009983087, 0.0005096695196526673, -0.00022315497746292723,
    9.945761692157133e-05, -4.4923727564247656e-05, 2.050601970174762e-05,
    -9.45628851510172e-06, 4.3828545383846665e-06, -1.9743106888421067e-06,
    9.242852225162277e-07, -5.811277768921246e-07, 2.7475390051909663e-07,
)  # fmt: skip
# erf(x) / x, in x² <= 1
ERF = (
    1.1283791670955126, -0.37612638903183543, 0.11283791670945006,
    -0.02686617064323777, 0.0052239776071164225, -0.0008548325975389692,
    0.00012055294904839707, -1.492473690741966e-05, 1.6447424703317362e-06,
    -1.6208483801871705e-07, 1.3720064546777686e-08, -7.795898827002142e-10,
)  # fmt: skip
# (x + 1/2) erfcx(x), in (x - 4) / (x + 4) for x >= 0
ERFCX = (
    0.6164975593127763, -0.06981055842028125, 0.007689826051305081,
    0.0340485271273431, -0.05051953301792647, 0.04686641749932586,
    -0.033165182910251834, 0.0185837577659216, -0.00809886698996213,
    0.0025159850162743474, -0.00037888685709194423, -9.962850206092407e-05,
    7.531155892581035e-05, -1.2199058971039975e-05, -5.612570177224829e-06,
    2.8536197868466286e-06, 1.4902980276613844e-07, -4.109010327406522e-07,
    3.5559562140052115e-08, 5.341721463372293e-08, -8.178691991062384e-09,
    -6.272412701927759e-09, 7.856076819159532e-10, 4.827704112741432e-10,
)  # fmt: skip
# ndtri(p) / (p - 1/2), in w / 3 - 1 for w = -log(4 p (1 - p)) <= 6
QUANTILE_CENTRE = (
    4.592070249249979, 2.050301967920841, -0.146069075740984,
    -0.06385713891379076, 0.044689056017402994, -0.008740096356867896,
    -0.003604246373231349, 0.002783506395744485, -0.0004395991186926038,
    -0.0003043683829690811, 0.00018552112645952676, -1.5745807303585485e-05,
    -2.604873900479993e-05, 1.2171091921719618e-05, 8.724914699450065e-08,
    -2.1486705926664187e-06, 7.662906069505022e-07, 1.0069282150335956e-07,
    -1.723801757346007e-07, 4.190935914640955e-08, 1.6340442721696934e-08,
    -1.142089901252005e-08, 5.321066437668936e-10, 1.1259047806274454e-09,
    -2.3888654402656073e-10,
)  # fmt: skip
# |ndtri(p)| / √w, in (w^(-1/4) - 0.415) / 0.225 between -1 and 1
QUANTILE_TAIL = (
    1.3796363462116918, -0.052495064030535804, -0.018504188790153243,
    0.006074845842120661, 0.0038395349663098324, -7.15284297697478e-05,
    -0.00023318841451082, -2.879826170462305e-05, 8.4901246219876e-06,
    4.979551257106393e-06, -3.7723906017479582e-06, -1.2129573858553028e-05,
    -2.2790144701877654e-05, -6.778299025909797e-05, -0.00022066441476810083,
    -0.00027926691551580885, 0.00038984508353258964, 0.0013655339327640927,
    0.00025425237549819293, -0.002729591073003827, -0.001918556873815697,
    0.0034577427803128688, 0.0037730775959984933, -0.0030326352409911434,
    -0.004557211418453594, 0.0018215443129797207, 0.0037899416564900696,
    -0.0006645135535240244, -0.0021972949582802753, 6.826369088050143e-05,
    0.0008545857998187578, 5.959373222977549e-05, -0.0002011870687362682,
    -2.8972833449942572e-05, 2.171360828810695e-05, 4.3603156611836845e-06,
)  # fmt: skip

BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)  # B2, B4...
STIRLING = tuple(b / (2 * n * (2 * n - 1)) for n, b in enumerate(BERNOULLI, 1))
DIGAMMA = tuple(b / (2 * n) for n, b in enumerate(BERNOULLI, 1))
SHIFT = 10  # from here on the series in Bernoulli numbers are exact to rounding
BESSEL_SWITCH = 20.0  # where the asymptotic series takes over from the power series
ROOT_HALF, LOG_ROOT_TAU = math.sqrt(0.5), 0.9189385332046728


def _cos_and_sin_of_pi_times(x: Any) -> tuple[Any, Any]:
    """Up to a sign that they share."""
    return circle(0.5 * (x - rint(x)))


@portable
def gammaln(x: Any) -> Any:
    size = abs(x)
    large = size > SHIFT - 0.5
    # Γ(size) is Γ(2 + t) times `factor`, or over it if size is under 3/2.
    nearest = rint(size)
    t = size - nearest
    factor = where(nearest < 1.0, size * (size + 1.0), where(nearest < 2.0, size, 1.0))
    for k in range(2, SHIFT):
        factor = factor * where(nearest > k, t + k, 1.0)
    logarithm = log(where(large, size, factor))
    small = t * polynomial(t, LOG_GAMMA) + where(nearest < 2.0, -logarithm, logarithm)
    inverse = 1.0 / size
    series = (LOG_ROOT_TAU - 0.5) + inverse * polynomial(inverse * inverse, STIRLING)
    positive = where(large, (size - 0.5) * (logarithm - 1.0) + series, small)
    reflected = -log(abs(x * _cos_and_sin_of_pi_times(x)[1]) * (1 / math.pi)) - positive
    pole = (x <= 0.0) & equal(t, 0.0)
    return where(isinf(x), x, where(pole, math.inf, where(x < -1e-17, reflected, positive)))


@portable
def digamma(x: Any) -> Any:
    y = where(x < 0.0, 1.0 - x, x)
    inverse = 1.0 / (y + SHIFT)
    total = inverse * (0.5 + inverse * polynomial(inverse * inverse, DIGAMMA))
    for k in reversed(range(1, SHIFT)):
        total = total + 1.0 / (y + k)
    positive = (log(y + SHIFT) - total) - 1.0 / y
    cosine, sine = _cos_and_sin_of_pi_times(x)
    reflected = where(equal(sine, 0.0), math.nan, positive - math.pi * cosine / sine)
    return where(x < 0.0, reflected, positive)


@portable
def trigamma(x: Any) -> Any:
    """The derivative of `digamma`."""
    y = where(x < 0.0, 1.0 - x, x)
    inverse = 1.0 / (y + SHIFT)
    total = inverse * (1.0 + inverse * (0.5 + inverse * polynomial(inverse * inverse, BERNOULLI)))
    for k in reversed(range(SHIFT)):
        total = total + 1.0 / ((y + k) * (y + k))
    sine = _cos_and_sin_of_pi_times(x)[1]
    return where(x < 0.0, math.pi * math.pi / (sine * sine) - total, total)


def _erfcx_of_positive(x: Any) -> Any:
    return polynomial(1.0 - 8.0 / (x + 4.0), ERFCX) / (x + 0.5)


def _exp_of_square(x: Any, factor: float) -> Any:
    """e^(factor x²) for a factor of ±1 or ±1/2, without the error of rounding x²."""
    x = where(abs(x) > 40.0, 40.0, x)
    high = head(x)
    return exp_of_sum(factor * (high * high), factor * (x - high) * (x + high))


@portable
def erfcx(x: Any) -> Any:
    positive = _erfcx_of_positive(abs(x))
    return where(x < 0.0, 2.0 * _exp_of_square(x, 1.0) - positive, positive)


@portable
def erfc(x: Any) -> Any:
    tail = _erfcx_of_positive(abs(x)) * _exp_of_square(x, -1.0)
    return where(x < 0.0, 2.0 - tail, where(x <= 0.0, 1.0, tail))


@portable
def erf(x: Any) -> Any:
    tail = _erfcx_of_positive(abs(x)) * exp(-x * x)
    return where(abs(x) < 1.0, x * polynomial(x * x, ERF), copysign(1.0 - tail, x))


@portable
def ndtr(x: Any) -> Any:
    tail = 0.5 * _erfcx_of_positive(abs(x) * ROOT_HALF) * _exp_of_square(x, -0.5)
    return where(x < 0.0, tail, where(x <= 0.0, 0.5, 1.0 - tail))


@portable
def log_ndtr(x: Any) -> Any:
    scaled = 0.5 * _erfcx_of_positive(abs(x) * ROOT_HALF)
    return where(x < 0.0, log(scaled) - 0.5 * x * x, log1p(-scaled * _exp_of_square(x, -0.5)))


@portable
def ndtri(p: Any) -> Any:
    w = -log(4.0 * p * (1.0 - p))
    centre = (p - 0.5) * polynomial(w * (1 / 3) - 1.0, QUANTILE_CENTRE)
    root = sqrt(w)
    tail = root * polynomial((1.0 / sqrt(root) - 0.415) * (1 / 0.225), QUANTILE_TAIL)
    return where(w < 6.0, centre, copysign(where(isinf(w), w, tail), p - 0.5))


def _scaled_bessel(order: int, x: Any) -> Any:
    """e^-x I(x), of order 0 or 1, for x >= 0."""
    powers = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(36)]
    near = polynomial(0.25 * x * x, powers) * exp(-x)
    asymptotic = [1 / math.sqrt(math.tau)]
    for k in range(1, 24):
        asymptotic.append(asymptotic[-1] * ((2 * k - 1) ** 2 - 4 * order) / (8 * k))
    far = polynomial(1.0 / x, asymptotic) / sqrt(x)
    return where(x < BESSEL_SWITCH, 0.5 * x * near if order else near, far)


@portable
def i0e(x: Any) -> Any:
    return _scaled_bessel(0, abs(x))


@portable
def i1e(x: Any) -> Any:
    return copysign(_scaled_bessel(1, abs(x)), x)
