"""The model of pumps.stan, in PyMC."""

import pymc as pm


def model(hours, failures):
    with pm.Model(coords={"pump": range(1, len(hours) + 1)}) as pumps:
        mu, tau = pm.Normal("mu", 0, 2), pm.HalfNormal("tau", 2)
        log_rate = pm.Normal("log_rate", mu, tau, dims="pump")
        rate = pm.Deterministic("rate", pm.math.exp(log_rate), dims="pump")
        pm.Poisson("failures", rate * hours, observed=failures, dims="pump")
    return pumps
