"""The model of pumps.stan, in NumPyro."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist


def model(hours, failures):
    mu = numpyro.sample("mu", dist.Normal(0, 2))
    tau = numpyro.sample("tau", dist.HalfNormal(2))
    with numpyro.plate("pump", len(hours)):
        log_rate = numpyro.sample("log_rate", dist.Normal(mu, tau))
        rate = numpyro.deterministic("rate", jnp.exp(log_rate))
        numpyro.sample("failures", dist.Poisson(rate * hours), obs=failures)
