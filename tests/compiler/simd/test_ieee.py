"""The portable functions against NumPy and SciPy, and compiled against uncompiled."""

import ctypes

import llvmlite.binding as llvm
import numpy as np
import pytest
import scipy.special
from llvmlite import ir

from chainsweep.compiler.simd import ieee, special, trigonometry
from chainsweep.compiler.simd.lanes import FLOAT, Lanes

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EDGES = np.array([0, 5e-324, 1e-310, 2.0**-1022, 0.5, 1, 2, 3, 709.78, 710, 745, 1.7e308, np.inf])
EDGES = np.concatenate([EDGES, -EDGES, [np.nan]])
UNARY = """exp expm1 log log1p log2 log10 cbrt sqrt sin cos tan arctan arcsin arccos sinh cosh
tanh arcsinh arccosh arctanh floor ceil trunc rint sign""".split()  # noqa: SIM905
BINARY = ["power", "arctan2", "hypot", "maximum", "minimum", "copysign"]
SPECIAL = """gammaln digamma trigamma erf erfc erfcx ndtr log_ndtr ndtri i0e
i1e""".split()  # noqa: SIM905
OURS = vars(ieee) | vars(special) | vars(trigonometry)


def points(seed=0):
    rng = np.random.default_rng(seed)
    spread = [rng.uniform(-reach, reach, 4000) for reach in (1, 3, 30, 750)]
    sizes = 10 ** np.concatenate([rng.uniform(-20, 14, 4000), rng.uniform(-323, 308, 4000)])
    return np.concatenate([*spread, sizes, -sizes, 1 + sizes, 1 - sizes, EDGES])


def assert_close(found, expected, ulps, slack=0.0):
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(found[~finite], expected[~finite])
    excess = (abs(found - expected) - slack) / np.spacing(abs(expected))
    assert excess[finite].max() <= ulps


@pytest.mark.parametrize("name", UNARY)
def test_functions_of_one_number_are_numpys(name):
    x = points()
    if name in ("sin", "cos", "tan"):
        x = np.append(x[~(abs(x) >= 1e14) | np.isinf(x)], np.pi / 2 * np.arange(3000))
    found, expected = OURS[name](x), getattr(np, name)(x)
    assert_close(found, expected, ulps=4)
    assert (np.signbit(found) == np.signbit(expected))[expected == 0].all()


@pytest.mark.parametrize("name", BINARY)
def test_functions_of_two_numbers_are_numpys(name):
    pairs = [(points(), points(1)), np.meshgrid(EDGES, EDGES), (points(), np.rint(points(1)))]
    for x, y in pairs:
        found, expected = OURS[name](x, y), getattr(np, name)(x, y)
        slack = abs(np.log(abs(expected) + 5e-324)) / 26 * np.spacing(abs(expected))
        assert_close(found, expected, 4, slack if name == "power" else 0.0)


def test_a_sine_that_would_be_noise_is_nan():
    assert np.isnan(trigonometry.sin(1e15))


@pytest.mark.parametrize("name", SPECIAL)
def test_special_functions_are_scipys(name):
    x = points()
    x = x[~((abs(x) > 1e300) | (abs(x) < 1e-300)) | (x == 0) | np.isinf(x)]  # SciPy gives up
    if name == "trigamma":
        x = x[~(x < -30) & ((x >= 0) | (abs(x - np.rint(x)) > 1e-3))]
        expected = scipy.special.polygamma(1, x)
    else:
        expected = getattr(scipy.special, name)(x)
    slack = 1e-307  # SciPy flushes subnormal results to zero
    if name in ("gammaln", "digamma"):
        slack = np.where(x < 0, 1e-14, 1e-15)
    if name == "digamma":  # SciPy rounds πx, which matters near the poles
        slack += np.where(x < 0, 1e-15 * (100 + expected**2), 0)
    if name in ("erfc", "ndtr", "log_ndtr", "erfcx"):  # SciPy rounds x² before its exponential
        slack += np.minimum(x * x, 1500) * 3e-16 * abs(expected)
    assert_close(getattr(special, name)(x), expected, 32, slack)


def compiled(function, arity):
    """`function` on four lanes of machine code, and the engine that owns it."""
    module, vector = ir.Module(), ir.VectorType(FLOAT, 4)
    entry = ir.Function(module, ir.FunctionType(ir.VoidType(), [vector.as_pointer()] * 3), "f")
    builder = ir.IRBuilder(entry.append_basic_block())
    inputs = [Lanes(builder, builder.load(pointer, align=8)) for pointer in entry.args[:arity]]
    builder.store(function(*inputs).value, entry.args[2], align=8)
    builder.ret_void()
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(
        features=llvm.get_host_cpu_features().flatten()
    )
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(module)), machine)
    engine.finalize_object()
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(engine.get_function_address("f")), engine


@pytest.mark.parametrize("name", UNARY + BINARY + SPECIAL)
def test_lanes_arrays_and_numbers_give_the_same_bits(name):
    function = OURS[name]
    arity = 1 + (name in BINARY)
    x = np.concatenate([EDGES, points()[::100]])[:500]
    y, out = np.random.default_rng(0).permutation(x), np.empty(500)
    call, _engine = compiled(function, arity)
    for at in range(0, 500, 4):
        call(x[at:].ctypes.data, y[at:].ctypes.data, out[at:].ctypes.data)
    np.testing.assert_array_equal(out, function(*(x, y)[:arity]))
    np.testing.assert_array_equal(out[:30], list(map(function, *(x[:30].tolist(), y)[:arity])))
