"""Stand-ins for the classes, functions and objects of `scipy.interpolate`."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from chainsweep.compiler.graph.nodes import refuse
from chainsweep.compiler.record.arrays import asarray, is_traced, wrapped
from chainsweep.compiler.record.dispatch import HANDLERS, emulate, fail_where, run_handler
from chainsweep.compiler.record.library.interpolation import curves
from chainsweep.compiler.record.library.interpolation.grids import GridInterpolant, on_grid
from chainsweep.compiler.record.library.interpolation.pieces import Pieces
from chainsweep.compiler.record.wrappers import TABLES, Labelled, plain

METHODS = {"__call__", "derivative", "antiderivative", "integrate", "integral"}
Form = Pieces | GridInterpolant


def _form_of(real: Any) -> Form:
    """One of SciPy's objects, which holds only data, in a form that can be traced."""
    kinds = {kind.__name__ for kind in type(real).__mro__}
    if "PPoly" in kinds:
        return replace(curves.polynomials(real.c, real.x, real.extrapolate), axis=real.axis)
    if "BSpline" in kinds:
        return replace(curves.b_spline(real.t, real.c, real.k, real.extrapolate), axis=real.axis)
    if "UnivariateSpline" in kinds:
        knots, c = real.get_knots(), real.get_coeffs()
        k = len(c) - len(knots) + 1
        return curves.b_spline(np.pad(knots, k, "edge"), c, k).with_ext(real.ext)
    if "interp1d" in kinds:  # it does not publish its kind, but SciPy has frozen the class
        kind = real._spline.k if real._kind == "spline" else real._kind
        fill = "extrapolate" if real._extrapolate else real.fill_value
        return curves.interp1d(real.x, real.y, kind, real.axis, True, real.bounds_error, fill)
    if "RegularGridInterpolator" in kinds:
        return on_grid(real.grid, real.values, real.method, real.bounds_error, real.fill_value)
    raise TypeError("only data may be given to it")


class Interpolant(Labelled):
    """Stands for any such object. While it meets only data, SciPy does all the work."""

    def __init__(self, real: Any, form: Form | None = None, name: str = "", **known: Any) -> None:
        self._real, self.traced_values, self._name = real, form, name or type(real).__name__
        vars(self).update(known)

    def unwrapped(self) -> Any:
        if self._real is None:
            refuse(f"this use of a {self._name} that depends on the parameters is not covered")
        return self._real

    @functools.cached_property
    def form(self) -> Any:
        return self.traced_values or run_handler(self._name, _form_of, self._real)

    def meet(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        if function not in HANDLERS:
            refuse(f"the function {function.__name__} is not covered")
        name = ".".join([*function.__module__.split(".")[:2], function.__name__])
        return emulate(name, HANDLERS[function], *args, **kwargs)

    def _call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        if not is_traced((self, args, kwargs)):
            return wrapped(getattr(self._real, method)(*plain(args), **plain(kwargs)))
        name = f"{self._name}.{method}".removesuffix(".__call__")
        if method not in METHODS or not hasattr(self.form, method):
            refuse(f"{name} is not covered")
        if "Univariate" in self._name:  # FITPACK's names, and its order of arguments
            kwargs = {"nu" if key == "n" else key: value for key, value in kwargs.items()}
            args, kwargs = args[:2], kwargs | dict(zip(["ext"], args[2:], strict=False))
        if method == "__call__":
            error = ValueError("A value is outside the interpolation range.")
            fail_where(run_handler(name, self.form.refuses, *args, **kwargs), error)
        result = run_handler(name, getattr(self.form, method), *args, **kwargs)
        return Interpolant(None, result, self._name) if isinstance(result, Pieces) else result

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call("__call__", *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in METHODS or callable(found := getattr(self.unwrapped(), name)):
            return functools.partial(self._call, name)
        return wrapped(found)


def _made_by(name: str, make: Callable[..., Form]) -> Callable[..., Interpolant]:
    @functools.wraps(make)  # whose signature says which options are traced
    def construct(*args: Any, **kwargs: Any) -> Interpolant:
        return Interpolant(None, make(*args, **kwargs), name)

    return construct


def _b_spline(t: Any, c: Any, k: int, extrapolate: Any = True, axis: int = 0) -> Interpolant:
    form, t, c = (
        curves.b_spline(t, c, k, extrapolate, axis),
        asarray(t),
        np.moveaxis(asarray(c), axis, 0),
    )
    return Interpolant(None, form, "BSpline", t=t, c=c, k=k, tck=(t, c, k))


@functools.wraps(curves.interpolating)
def _make_interp_spline(*args: Any, **kwargs: Any) -> Interpolant:
    return _b_spline(*curves.interpolating(*args, **kwargs))


def _univariate(x: Any, y: Any, w: Any = None, k: int = 3, s: Any = None, ext: Any = 0) -> Pieces:
    return curves.b_spline(*curves.splrep(x, y, w, k=k, s=len(y) if s is None else s)).with_ext(ext)


def _interpolated(x: Any, y: Any, w: Any = None, k: int = 3, ext: Any = 0) -> Pieces:
    return _univariate(x, y, w, k, 0, ext)


def _least_squares(x: Any, y: Any, t: Any, w: Any = None, k: int = 3, ext: Any = 0) -> Pieces:
    return curves.b_spline(*curves.splrep(x, y, w, k=k, t=t)).with_ext(ext)


def _splev(x: Any, tck: Any, der: int = 0, ext: int = 0) -> Any:
    if isinstance(tck, Interpolant):
        return tck(x, der, extrapolate=True)
    t, c, k = tck
    if isinstance(c, list | tuple) and np.ndim(c[0]):  # a curve in several dimensions
        return [_splev(x, (t, each, k), der, ext) for each in c]
    return Interpolant(None, curves.b_spline(t, c, k), "splev")(x, der, ext=ext)


def _interpn(points: Any, values: Any, xi: Any, **options: Any) -> Any:
    return Interpolant(None, on_grid(points, values, **options), "interpn")(xi)


CLASSES: dict[str, Callable[..., Form]] = {
    "interp1d": curves.interp1d,
    "PPoly": curves.polynomials,
    "CubicSpline": curves.cubic_spline,
    "CubicHermiteSpline": curves.hermite,
    "PchipInterpolator": curves.pchip,
    "Akima1DInterpolator": curves.akima,
    "UnivariateSpline": _univariate,
    "InterpolatedUnivariateSpline": _interpolated,
    "LSQUnivariateSpline": _least_squares,
    "RegularGridInterpolator": on_grid,
}
IN_SCIPY: dict[str, Any] = {name: _made_by(name, make) for name, make in CLASSES.items()} | {
    "BSpline": _b_spline,
    "make_interp_spline": _make_interp_spline,
    "splrep": curves.splrep,
    "splev": _splev,
    "interpn": _interpn,
}
TABLES["scipy.interpolate"] = Interpolant
