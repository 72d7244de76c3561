"""Find where a pollutant is emitted, from its concentration u at sixteen stations.

On a periodic square, u solves the steady equation of advection, diffusion and decay,

    wind · grad u - diffusivity Δu + u = exp(f).

The unknowns x are the Fourier coefficients of f, one for each point of the mesh. Its prior is a
Matérn field, so the posterior has a limit as the mesh is refined.
"""

import math

import numpy as np

WIND, DIFFUSIVITY = (0.3, 0.1), 0.01
READINGS = np.array(  # on a regular grid
    [
        [0.9, 0.8, 1.3, 1.1],
        [1.0, 1.9, 1.4, 0.8],
        [0.8, 2.3, 2.0, 1.0],
        [0.7, 1.4, 1.8, 1.2],
    ]
)


def wavenumbers(dimension):
    side = math.isqrt(dimension)
    k = 2 * np.pi * np.fft.fftfreq(side, 1 / side)
    return np.meshgrid(k, k, indexing="ij")


def precision(dimension):
    kx, ky = wavenumbers(dimension)
    return 16 * (1 + (kx**2 + ky**2) / 100).ravel() ** 3


def concentration(x):
    kx, ky = wavenumbers(len(x))
    waves = np.fft.fft2(x.reshape(kx.shape))
    source = np.exp(waves.real + waves.imag)  # each coefficient weighs a real wave, cos - sin
    operator = 1j * (WIND[0] * kx + WIND[1] * ky) + DIFFUSIVITY * (kx**2 + ky**2) + 1
    return np.fft.ifft2(np.fft.fft2(source) / operator).real


def log_density(x, noise):
    u = concentration(x)
    stations = u[:: len(u) // 4, :: len(u) // 4]
    misfit = np.sum((stations - READINGS) ** 2) / noise**2
    return -0.5 * (np.sum(precision(len(x)) * x**2) + misfit)


def start(dimension, rng):
    return rng.standard_normal(dimension) / np.sqrt(precision(dimension))
