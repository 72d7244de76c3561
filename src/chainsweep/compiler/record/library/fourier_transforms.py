"""The Fourier, cosine and sine transforms of NumPy and SciPy, as formulas over one operation."""

import functools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from chainsweep.compiler.operations import fourier
from chainsweep.compiler.record.arrays import (
    as_tensor,
    asarray,
    entries_of,
    from_parts,
    is_complex,
    traced,
)
from chainsweep.compiler.record.dispatch import apply_ufunc, dispatch
from chainsweep.compiler.record.library.scipy_functions import BY_MODULE
from chainsweep.compiler.record.library.signatures import Handler, takes_complex
from chainsweep.compiler.record.wrappers import plain

# Each type sums x[j] times the cosine or sine of π (j + a/2) (k + b/2) / (n + c). Here are a, b, c.
SHIFTS = {
    "dct": {1: (0, 0, -1), 2: (1, 0, 0), 3: (0, 1, 0), 4: (1, 1, 0)},
    "dst": {1: (2, 2, 1), 2: (1, 2, 0), 3: (2, 1, 0), 4: (1, 1, 0)},
}


def _quick_length(n: int) -> int:
    """One that is at least n, and has few factors but 2."""
    return min(odd << (math.ceil(n / odd) - 1).bit_length() for odd in (1, 3, 5, 9))


def _resized(z: Any, n: int, axis: int) -> Any:
    """Cut, or padded with zeros."""
    if n < 1:
        raise ValueError(f"it has {n} points")
    entries = entries_of(z)[(slice(None),) * axis + (slice(n),)]
    padding = [(0, n - side if at == axis else 0) for at, side in enumerate(entries.shape)]
    return traced(np.pad(entries, padding) if padding[axis][1] else entries)


def _weighted(z: Any, weights: Any, axis: int) -> Any:
    # Not `*`, which would leave constants to NumPy, whose complex products differ between CPUs.
    return apply_ufunc("multiply", z, weights.reshape(-1, *[1] * (z.ndim - 1 - axis)))


def _clockwise(k: Any, n: int) -> Any:
    """exp(-2πi k / n)."""
    return from_parts(*fourier.cos_and_sin(-k, n))


def _dft(z: Any, n: int, axis: int, inverse: bool = False) -> Any:
    """Along one axis, with no scale."""
    entries, order = entries_of(_resized(z, n, axis)), -1 if inverse else 1
    shape = math.prod(entries.shape[:axis]), n, math.prod(entries.shape[axis + 1 :])
    if not fourier.is_quick(*shape[1:]):
        return _by_convolution(traced(entries), axis, order)
    parts = entries.real.reshape(shape), entries.imag.reshape(shape)
    return from_parts(*fourier.transform(*parts[::order])[::order].reshape(2, *entries.shape))


def _by_convolution(z: Any, axis: int, sign: int) -> Any:
    """Bluestein's, for any length. Since 2jk = j² + k² - (k - j)², it convolves with a chirp."""
    n = z.shape[axis]
    length = _quick_length(2 * n - 1)
    chirp = _clockwise(sign * np.arange(n) ** 2, 2 * n)
    lags = np.minimum(np.arange(length), length - np.arange(length))
    response = _dft(_clockwise(-sign * lags**2, 2 * n), length, 0)
    spectrum = _dft(_weighted(z, chirp, axis), length, axis)
    spectrum = _weighted(spectrum, apply_ufunc("divide", response, length), axis)
    return _weighted(_resized(_dft(spectrum, length, axis, inverse=True), n, axis), chirp, axis)


def _lengths(shape: tuple[int, ...], s: Any, axes: Any, halved: bool = False) -> dict[int, int]:
    """The length of the transform along each axis. The last may be given `halved`."""
    s = None if s is None else np.atleast_1d(plain(s)).tolist()
    if axes is None:
        axes = range(-len(shape if s is None else s), 0)
    axes = normalize_axis_tuple(plain(axes), len(shape))
    lengths = {}
    for axis, n in zip(axes, [None] * len(axes) if s is None else s, strict=True):
        usual = 2 * (shape[axis] - 1) if halved and axis == axes[-1] else shape[axis]
        lengths[axis] = usual if n is None else shape[axis] if n == -1 else n
    return lengths


def _counts(n: int) -> Any:
    """Each frequency of a real signal stands for its negative too, unless it is its own."""
    return np.where(2 * np.arange(n // 2 + 1) % n, 2.0, 1.0)


def _scale(norm: str | None, inverse: bool, size: int) -> float:
    if norm not in (None, "backward", "forward", "ortho"):
        raise ValueError(f"it has norm={norm!r}")
    if norm == "ortho":
        return 1 / math.sqrt(size)
    return 1 / size if inverse != (norm == "forward") else 1.0


@takes_complex
def _fourier(name: str, x: Any, s: Any = None, axes: Any = None, norm: str | None = None) -> Any:
    """Any of `fftn`, `rfftn`, `hfftn` and their inverses."""
    z, inverse, to_real = asarray(x), name.startswith("i"), name in ("irfft", "hfft")
    lengths = _lengths(z.shape, s, axes, to_real)
    scale = _scale(norm, inverse, math.prod(lengths.values()))
    if name in ("rfft", "ihfft"):
        last, n = lengths.popitem()
        z = _resized(_dft(traced(as_tensor(z)), n, last, inverse), n // 2 + 1, last)
    elif to_real:
        last, n = lengths.popitem()
        z = _resized(z, n // 2 + 1, last)
    for axis, length in lengths.items():
        z = _dft(z, length, axis, inverse)
    if not to_real:
        return apply_ufunc("multiply", z, scale)
    return _dft(_weighted(z, scale * _counts(n), last), n, last, inverse).real


def _cosine_or_sine(
    name: str,
    x: Any,
    type: int = 2,
    s: Any = None,
    axes: Any = None,
    norm: Any = None,
    orthogonalize: Any = None,
) -> Any:
    """`dctn`, `dstn` or an inverse: a part of a shifted Fourier transform.

    Its angles are 2π u v / (4 period), with u = 2j + a and v = 2k + b. Where one of these is odd,
    every other value and its mirror image cover them all, which halves the length (Makhoul).
    """
    x, inverse, is_sine = asarray(x), name.startswith("i"), "dst" in name
    a, b, excess = SHIFTS[name[-3:]][type]
    a, b = (b, a) if inverse else (a, b)
    strides = (4, 2) if a == 1 else (2, 4) if b == 1 else (2, 2)
    # A point on an axis of symmetry counts by half. Orthogonal types share that between the sides.
    is_orthogonal = norm == "ortho" if orthogonalize is None else orthogonalize
    before, after = (math.sqrt(0.5),) * 2 if is_orthogonal else (0.5, 1.0)
    for axis, n in _lengths(x.shape, s, axes).items():
        period, j, front = 2 * (n + excess), np.arange(n), (slice(None),) * axis
        u, v = strides[0] * j + a, strides[1] * j + b
        # The places past the period's end stand for their mirror images, up to a sign.
        signs = (np.where(w > period, (-1.0) ** (c + is_sine), 1) for w, c in ((u, b), (v, a)))
        taken, given = (np.minimum(w, 2 * period - w) // 2 - c // 2 for w, c in ((u, a), (v, b)))
        weights = np.where(u % period, next(signs), before) * 2 * _scale(norm, inverse, period)
        weights = apply_ufunc("multiply", weights, _clockwise((u - a) * b, 4 * period))
        z = _weighted(_resized(x, n, axis)[*front, taken], weights, axis)
        z = _resized(_dft(z, 4 * period // math.prod(strides), axis), n, axis)
        turns = a * v - period * is_sine  # a sine lags by a quarter turn
        weights = np.where(v % period, next(signs), after)
        z = _weighted(z, apply_ufunc("multiply", weights, _clockwise(turns, 4 * period)), axis)
        x = z.real[*front, np.argsort(given)]
    return x


@takes_complex
def fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Any:
    a, b = asarray(in1), asarray(in2)
    axes = list(_lengths(a.shape, None, axes))
    full, valid = [], []
    for axis, (m, n) in enumerate(zip(a.shape, b.shape, strict=True)):
        full.append(m + n - 1 if axis in axes else max(m, n))
        valid.append(abs(m - n) + 1 if axis in axes else max(m, n))
    s = [_quick_length(full[axis]) for axis in axes]
    name = "fft" if is_complex((a, b)) else "rfft"
    spectrum = apply_ufunc("multiply", _fourier(name, a, s, axes), _fourier(name, b, s, axes))
    kept = {"full": full, "same": a.shape, "valid": valid}[mode]
    middle = (slice((m - n) // 2, (m + n) // 2) for m, n in zip(full, kept, strict=True))
    return _fourier(f"i{name}", spectrum, s, axes)[tuple(middle)]


def hilbert(x: Any, N: Any = None, axis: int = -1) -> Any:
    ((axis, n),) = _lengths(asarray(x).shape, N, axis).items()
    return _dft(_weighted(_fourier("rfft", x, n, axis), _counts(n) / n, axis), n, axis, True)


@takes_complex
def freqz(
    b: Any,
    a: Any = 1,
    worN: Any = 512,
    whole: bool = False,
    fs: float = math.tau,
    include_nyquist: bool = False,
) -> tuple[Any, Any]:
    from scipy import signal  # which the caller has imported

    b, a = (dispatch(np.atleast_1d, asarray(x)) for x in (b, a))
    if b.ndim > 1 or a.ndim > 1:
        raise ValueError("its coefficients are not vectors")
    w = dispatch(signal.freqz, 1, 1, plain(worN), whole, None, plain(fs), include_nyquist)[0]
    delay = apply_ufunc("exp", from_parts(0.0, w * (-math.tau / fs)))
    return w, dispatch(np.polyval, b[::-1], delay) / dispatch(np.polyval, a[::-1], delay)


def _frequencies(numpys: Handler, n: int, d: Any = 1.0) -> Any:
    return dispatch(numpys, n, d)  # which is traced through its source


@takes_complex
def _fourier_in_one(name: str, x: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _fourier(name, x, [n], [axis], norm)


def _cosine_or_sine_in_one(
    name: str,
    x: Any,
    type: int = 2,
    n: Any = None,
    axis: int = -1,
    norm: Any = None,
    orthogonalize: Any = None,
) -> Any:
    return _cosine_or_sine(name, x, type, [n], [axis], norm, orthogonalize)


_rows: dict[str, Handler | None] = dict.fromkeys(["fftshift", "ifftshift"])  # which only move
for _name in "fft", "ifft", "rfft", "irfft", "hfft", "ihfft":
    _rows[_name] = functools.partial(_fourier_in_one, _name)
    _rows[f"{_name}2"] = functools.partial(_fourier, _name, axes=(-2, -1))
    _rows[f"{_name}n"] = functools.partial(_fourier, _name)
for _name in "dct", "idct", "dst", "idst":
    _rows[_name] = functools.partial(_cosine_or_sine_in_one, _name)
    _rows[f"{_name}n"] = functools.partial(_cosine_or_sine, _name)

BY_MODULE["scipy.fft"] = _rows
BY_MODULE["numpy.fft"] = {name: row for name, row in _rows.items() if hasattr(np.fft, name)}
for _name in "fftfreq", "rfftfreq":  # for a spacing that depends on the parameters
    _rows[_name] = functools.partial(_frequencies, getattr(np.fft, _name))
BY_MODULE["scipy.signal"] |= dict.fromkeys(["fftconvolve", "oaconvolve"], fftconvolve)
BY_MODULE["scipy.signal"] |= {"hilbert": hilbert, "freqz": freqz}
# The older module packs its real transforms in another way, and does not scale `idct` or `idst`.
BY_MODULE["scipy.fftpack"] = {x: _rows[x] for x in ("fft", "ifft", "fft2", "ifft2", "dct", "dst")}
for _name in "idct", "idst":
    BY_MODULE["scipy.fftpack"][_name] = functools.partial(
        _cosine_or_sine_in_one, _name, norm="forward"
    )
