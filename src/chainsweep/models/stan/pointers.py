"""stanli's C interface, which is BridgeStan's, behind the pointer of a `CompiledFunction`."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from chainsweep.compiler.callbacks import vector_callback
from chainsweep.compiler.emit import machine
from chainsweep.compiler.emit.layout import HEADER
from chainsweep.compiler.function import CompiledFunction, keep_alive
from chainsweep.settings import Floats

_FUNCTIONS = (
    "log_density",
    "log_density_gradient",
    "param_constrain",
    "rng_construct",
    "rng_destruct",
)
_WORDS = (*_FUNCTIONS, "model", "unused_rng", "in_python")  # of the workspace, after its header
_ARGUMENTS = "ptr %x, i64 %n, ptr %out, i64 %m, ptr %workspace"
_MODEL = "ptr %model, i1 zeroext true, i1 zeroext true, ptr %x"  # with both of a call's options

_LOG_DENSITY = """
  %rejected = icmp ne i32 %status, 0
  br i1 %rejected, label %outside, label %inside
inside:
  %value = load double, ptr %lp
  ret double %value
outside:
  CLEAR
  ret double 0xFFF0000000000000
"""
_CLEAR = """
  %bytes = mul i64 %n, 8
  call void @llvm.memset.p0.i64(ptr %out, i8 0, i64 %bytes, i1 false)
"""
_CONSTRAINED = f"""
  %failed = icmp ne i32 %status, 0
  br i1 %failed, label %ask, label %done
ask:
  call double %in_python({_ARGUMENTS})
  br label %done
done:
  ret double 0.0
"""
_BODIES = {
    "value": f"""
  %lp = alloca double
  %status = call i32 %log_density({_MODEL}, ptr %lp, ptr null)
  {_LOG_DENSITY.replace("CLEAR", "")}""",
    "gradient": f"""
  %lp = alloca double
  %status = call i32 %log_density_gradient({_MODEL}, ptr %lp, ptr %out, ptr null)
  {_LOG_DENSITY.replace("CLEAR", _CLEAR)}""",
    "plain": f"""
  %status = call i32 %param_constrain({_MODEL}, ptr %out, ptr %unused_rng, ptr null)
  {_CONSTRAINED}""",
    "seeded": f"""
  %given = load double, ptr %out
  %seed = fptoui double %given to i32
  %rng = call ptr %rng_construct(i32 %seed, ptr null)
  %status = call i32 %param_constrain({_MODEL}, ptr %out, ptr %rng, ptr null)
  call void %rng_destruct(ptr %rng)
  {_CONSTRAINED}""",
}
_LOADS = "\n".join(
    f"%{name}.at = getelementptr ptr, ptr %workspace, i64 {at}\n%{name} = load ptr, ptr %{name}.at"
    for at, name in enumerate(_WORDS, HEADER)
)
_TEXT = "declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)\n" + "\n".join(
    f"define double @{name}({_ARGUMENTS}) {{\n{_LOADS}{body}}}" for name, body in _BODIES.items()
)


def density_pointer(model: Any) -> CompiledFunction:
    """The log density of a `bridgestan.StanModel`. It is -inf wherever Stan rejects a point."""
    addresses = machine.address(_TEXT, "value"), machine.address(_TEXT, "gradient")
    dimension = model.param_unc_num()
    return CompiledFunction(*addresses, dimension, dimension, _workspace(model, None))


def outputs_pointer(
    model: Any, is_seeded: bool, after_failure: Callable[[Floats], Floats]
) -> CompiledFunction:
    """Its `values` writes a program's outputs in Stan's order, or else those of `after_failure`.

    If it `is_seeded`, it first reads a seed from the first entry of `out`.
    """
    address = machine.address(_TEXT, "seeded" if is_seeded else "plain")
    sizes = model.param_unc_num(), model.param_num(include_tp=True, include_gq=True)
    return CompiledFunction(
        address, address, *sizes, _workspace(model, vector_callback(after_failure))
    )


def _workspace(model: Any, in_python: CompiledFunction | None) -> Floats:
    library, rng = ctypes.CDLL(model.lib_path), model.new_rng(0)
    functions = (ctypes.cast(library[f"bs_{name}"], ctypes.c_void_p).value for name in _FUNCTIONS)
    words = [*functions, model.model, rng.ptr, in_python.vector_address if in_python else 0]
    header = in_python.workspace if in_python else np.zeros(HEADER)
    workspace = np.concatenate([header, np.array(words, np.uint64).view(float)])
    keep_alive(workspace, (model, rng, in_python))
    return workspace
