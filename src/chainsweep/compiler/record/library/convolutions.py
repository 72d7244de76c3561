"""Convolutions and correlations, in any number of dimensions."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from chainsweep.compiler.record.arrays import asarray
from chainsweep.compiler.record.dispatch import apply_ufunc, dispatch
from chainsweep.compiler.record.library.fourier_transforms import fftconvolve
from chainsweep.compiler.record.library.scipy_functions import BY_MODULE
from chainsweep.compiler.record.library.signatures import handles, takes_complex

PADDINGS = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}


def _directly(signal: Any, kernel: Any, mode: str, padding: str = "constant") -> Any:
    """By sums of products, which keep the digits of a tiny result as an FFT does not."""
    if mode != "same" and padding == "constant" and kernel.size > signal.size:
        signal, kernel = kernel, signal
    sides = [
        {"full": (n - 1, n - 1), "same": (n // 2, (n - 1) // 2), "valid": (0, 0)}[mode]
        for n in kernel.shape
    ]
    windows = dispatch(sliding_window_view, dispatch(np.pad, signal, sides, padding), kernel.shape)
    return dispatch(np.tensordot, windows, dispatch(np.flip, kernel), kernel.ndim)


def _mirrored(kernel: Any) -> Any:
    return apply_ufunc("conjugate", dispatch(np.flip, asarray(kernel)))


@takes_complex
def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    from scipy.signal import choose_conv_method  # which the model has imported, if it gets here

    in1, in2 = asarray(in1), asarray(in2)
    if method == "auto":
        method = choose_conv_method(np.zeros(in1.shape), np.zeros(in2.shape), mode)
    return {"fft": fftconvolve, "direct": _directly}[method](in1, in2, mode)


@takes_complex
def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    return convolve(in1, _mirrored(in2), mode, method)


@takes_complex
def convolve2d(in1: Any, in2: Any, mode: str = "full", boundary: str = "fill") -> Any:
    padding = PADDINGS["fill" if mode == "valid" else boundary]
    return _directly(asarray(in1), asarray(in2), mode, padding)


@handles(np.correlate)
@takes_complex
def correlate_vectors(a: Any, v: Any, mode: str = "valid") -> Any:
    if len(v) > len(a):  # NumPy swaps them, which decides where "same" is cut
        return _mirrored(correlate_vectors(v, a, mode))
    return _directly(asarray(a), _mirrored(v), mode)


BY_MODULE["scipy.signal"] |= {f.__name__: f for f in (convolve, correlate, convolve2d)}
