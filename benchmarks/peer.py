"""The same chains in BlackJAX, tuned in its favour: one compiled scan, and Q already diagonal."""

import os

import numpy as np

RECORDED = 10
# Without this XLA dispatches each operation of the scan apart, which is up to four times slower.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000"
)


def gaussian(x):
    return -(x @ x) / 2


def lasso(matrix):
    return lambda x: -((matrix @ x) ** 2).sum() / 2 - abs(x).sum()


def inverse_problem(matrix, data, lambda1):
    """The log density in the eigenbasis of Q, and Q's eigenvalues."""
    left, values, _ = np.linalg.svd(matrix, full_matrices=False)
    hidden = (0, matrix.shape[1] - len(values))
    precision, linear = 1 + np.pad(values**2, hidden), np.pad(values * (data @ left), hidden)
    return lambda w: w @ (linear - precision * w / 2) - lambda1 * (w @ w + 1) ** 0.75, precision


def algorithm(sampler, log_density, h, precision=None):
    import blackjax
    import jax

    if sampler == "mala":
        return blackjax.mala(log_density, h / 2)
    if sampler == "rwm":
        return blackjax.additive_step_random_walk(
            log_density, blackjax.mcmc.random_walk.normal(h**0.5)
        )
    if sampler == "imh":
        return blackjax.irmh(
            log_density,
            lambda key: jax.random.laplace(key, (7,)),
            lambda _, to: -abs(to.position).sum(),
        )
    sd = ((h - h * h / 4) / precision) ** 0.5

    def centre(w):
        return w + h / 2 / precision * jax.grad(log_density)(w)

    return blackjax.rmh(
        log_density,
        lambda key, w: centre(w) + sd * jax.random.normal(key, w.shape),
        lambda at, to: -(((to.position - centre(at.position)) / sd) ** 2).sum() / 2,
    )


def scan(kernel, key, start, steps):
    """The first coordinates, the log density and the verdict at every step."""
    import jax

    def step(state, key):
        state, info = kernel.step(key, state)
        return state, (state.position[:RECORDED], state.logdensity, info.is_accepted)

    return jax.lax.scan(step, kernel.init(start), jax.random.split(key, steps))[1]


def double_precision_jax():
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax
