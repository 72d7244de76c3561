"""The transforms against SciPy's, with gradients against the transposes of their matrices."""

import numpy as np
import pytest
import scipy.fft
from tracing import trace

from chainsweep.compiler.operations import fourier
from chainsweep.compiler.recording import record
from chainsweep.usercode.inspection.libraries import is_library


def agrees(shape, axis):
    """The slope by a set of weights is the transform, and that by its operand is the adjoint's."""
    size = np.prod(shape)

    def paired(x):
        z, weights = (x[:size] + 1j * x[size : 2 * size]).reshape(shape), x[2 * size :]
        y = np.fft.fft(z, axis=axis).ravel()
        return weights[:size] @ y.real + weights[size:] @ y.imag

    x, gradient = np.random.default_rng(size).normal(size=4 * size), np.empty(4 * size)
    trace(paired, 4 * size).value_and_grad(x, gradient)
    z, weights, by_z, y = (
        (real + 1j * imag).reshape(shape) for real, imag in np.reshape([x, gradient], (4, 2, -1))
    )
    errors = y - scipy.fft.fft(z, axis=axis), by_z - scipy.fft.ifft(weights, None, axis, "forward")
    return np.abs(errors).max() < 1e-14 * np.sqrt(shape[axis])


@pytest.mark.parametrize(("shape", "axis"), [((360,), 0), ((3, 29, 5), 1), ((53,), 0)])
def test_a_transform_and_its_adjoint(shape, axis):
    assert agrees(shape, axis)


@pytest.mark.slow
def test_lengths_of_every_kind():
    for n in 1, 2, 3, 4, 7, 12, 13, 17 * 19, 23 * 2, 11 * 11, 243, 1000, 1009, 2 * 37, 2**14, 10007:
        assert agrees((n,), 0), n
    for shape, axis in ((16, 9), 0), ((9, 16), 1), ((2, 6, 3), 1), ((40, 2), 1), ((191, 16), 0):
        assert agrees(shape, axis), shape


def test_constants_are_transformed_by_the_same_passes():
    rng = np.random.default_rng(0)
    for n in range(1, 50):
        real, imag = rng.normal(size=(2, rng.integers(1, 3), n, rng.integers(1, 4)))
        expected = scipy.fft.fft(real + 1j * imag, axis=1)
        assert np.abs(fourier.transform(real, imag) - [expected.real, expected.imag]).max() < 1e-13


def test_twiddle_factors_are_accurate_and_exact_at_quarter_turns():
    for n in 8, 1009, 4096:
        k = np.arange(-n, 2 * n)
        angles = 8 * np.arctan(np.longdouble(1)) * k / n
        errors = np.subtract(fourier.cos_and_sin(k, n), [np.cos(angles), np.sin(angles)])
        assert np.abs(errors).max() < 3e-16 + 16 * np.finfo(np.longdouble).eps
    assert np.array_equal(fourier.cos_and_sin(np.arange(4) * 3, 12), [[1, 0, -1, 0], [0, 1, 0, -1]])


def test_a_recording_does_not_grow_with_the_length():
    def filtered(x):
        return np.sum(np.fft.irfft(np.fft.rfft(x) / np.arange(1, len(x) // 2 + 2)) ** 4)

    short, long = (record(filtered, n, is_library).graph.rows for n in (256, 4096))
    assert len(short) == len(long)


@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
@pytest.mark.parametrize("kind", [1, 2, 3, 4])
@pytest.mark.slow
def test_cosine_and_sine_transforms_of_odd_and_even_lengths(name, kind):
    x, f = np.random.default_rng(0).normal(size=53), getattr(scipy.fft, name)
    cases = [(n, norm) for n in (1, 2, 3, 8, 53) for norm in (None, "ortho") if n > 1 or kind > 1]

    def transforms(x):
        return np.concatenate([f(x, kind, n, norm=norm) for n, norm in cases])

    found = np.empty_like(expected := transforms(x))
    trace(transforms, len(x), False).values(x, found)
    np.testing.assert_allclose(found, expected, 0, 1e-13)
