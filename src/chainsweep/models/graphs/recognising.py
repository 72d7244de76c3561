"""Tell which library a user's object belongs to, without importing any."""

import sys
from types import FunctionType
from typing import Any

from chainsweep.compiler.primitive import Primitive
from chainsweep.errors import InputError
from chainsweep.models.python.functions import DENSITY, JOINT
from chainsweep.usercode.inspection.bytecode import mentions
from chainsweep.usercode.inspection.introspection import package_of, reached
from chainsweep.usercode.loading.members import Members

MODEL = "model"
SIGNS = {("numpyro", "sample"), ("pymc", "Model")}  # a function that names one of these is a model


def is_pymcs(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("pymc"), "Model", ()))


def packages_of(value: Any) -> set[str]:
    """Those that some code uses, outside of any `primitive`."""
    found = reached([value], lambda at: isinstance(at, Primitive))
    return {package_of(each) for at in found for each in (at, type(at))}


def uses_jax(function: Any) -> bool:
    return "jax" in sys.modules and bool({"jax", "jaxlib", "numpyro"} & packages_of(function))


def _is_model(value: Any) -> bool:
    """As opposed to a log density, which may well use these libraries."""
    if is_pymcs(value) or (package_of(type(value)) == "numpyro" and hasattr(value, "fn")):
        return True  # the second is a model inside a handler, such as `reparam`
    if not isinstance(function := getattr(value, "func", value), FunctionType):
        return False
    named = {
        (package_of(at), getattr(at, "__name__", ""))
        for _, at in mentions(function)
        if callable(at)
    }
    return bool(named & SIGNS) and function.__name__ not in (DENSITY, JOINT)


def gathered(entry: dict[str, Any]) -> Members | None:
    """Take from an entry a PyMC or NumPyro model that is given as an object, if it has one."""
    if _is_model(entry.get("name")):
        model = entry.pop("name")
    elif callable(entry.get(MODEL)) and not {"name", DENSITY, JOINT} & entry.keys():
        model = entry.pop(MODEL)
    else:
        return None
    if others := [name for name, value in entry.items() if callable(value)]:
        raise InputError(f"{others[0]}: functions cannot be added to a PyMC or NumPyro model")
    title = getattr(getattr(model, "func", model), "__name__", MODEL)
    return Members({MODEL: model}, title if title.isidentifier() else MODEL)
