"""Models as PyMC's users write them. Each function fills the model that is open around it."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

rng = np.random.default_rng(0)
N = 12
X, y, t = rng.normal(size=(N, 3)), rng.normal(size=N), np.linspace(0, 1, N)
group, counts = np.arange(N) % 4, rng.poisson(3, N)


def hierarchical():
    index = pm.Data("index", group)
    offset = pm.Normal("offset", shape=4)
    a = pm.Deterministic("a", pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 2) * offset)
    mean = a[index] + pm.math.dot(pm.Data("X", X), pm.Laplace("beta", 0, 1, shape=3))
    pm.StudentT("y", nu=pm.Gamma("nu", 2, 0.1), mu=mean, sigma=pm.Exponential("s", 1), observed=y)


def generalised_linear():
    eta = pm.Flat("a") + X @ pm.Normal("b", shape=3) + pm.ZeroSumNormal("z", shape=4)[group]
    pm.Bernoulli("hit", logit_p=eta, observed=y > 0)
    pm.Binomial("hits", 20, pm.math.invprobit(eta / 5), observed=counts)
    pm.NegativeBinomial("n", mu=pt.exp(eta), alpha=pm.HalfNormal("alpha"), observed=counts)
    pm.ZeroInflatedPoisson("zip", psi=pm.Beta("psi", 2, 2), mu=pt.exp(eta), observed=counts)


def categories():
    weights = pm.Normal("w", shape=(3, 4))
    pm.Categorical("c", p=pm.math.softmax(X @ weights, axis=-1), observed=group)
    ordered = pm.distributions.transforms.ordered
    cuts = pm.Normal("cuts", [-1, 0, 1], transform=ordered, initval=[-1, 0, 1])
    pm.OrderedLogistic("o", eta=X @ weights[:, 0], cutpoints=cuts, observed=group)
    pm.DirichletMultinomial("d", n=6, a=pm.LogNormal("a", shape=3), observed=[1, 2, 3])


def mixture():
    w = pm.Dirichlet("w", np.ones(3))
    pm.NormalMixture("y", w, pm.Normal("mu", shape=3), pm.InverseGamma("s", 3, 2), observed=y)


def correlated_effects():
    chol, _, _ = pm.LKJCholeskyCov("chol", n=3, eta=2, sd_dist=pm.Exponential.dist(1))
    pm.MvNormal("y", pm.Normal("mu", shape=3), chol=chol, observed=X)


def gaussian_processes():
    kernel = pm.HalfNormal("eta") ** 2 * pm.gp.cov.Matern52(1, pm.Gamma("ell", 2, 4))
    pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", t[:, None], y, pm.HalfNormal("s"))
    f = pm.gp.HSGP(m=[6], c=1.5, cov_func=kernel).prior("f", t[:, None])
    pm.Poisson("n", pt.exp(f), observed=counts)


def time_series():
    first = pm.Normal.dist(0, 1)
    level = pm.GaussianRandomWalk("level", sigma=pm.HalfNormal("s"), init_dist=first, steps=N - 1)
    pm.Normal("returns", 0, pt.exp(level / 2), observed=y)
    pm.AR("ar", pm.Normal("rho", 0, 0.5, shape=2), init_dist=first, ar_order=2, observed=y)


def recursion():
    pm.GARCH11("g", pm.HalfNormal("w"), pm.Uniform("a"), pm.Uniform("b"), 1.0, observed=y)
    states = pytensor.scan(
        lambda x, last, rate: last + rate * (x - last),
        sequences=[pt.as_tensor(y)],
        outputs_info=[pt.zeros(())],
        non_sequences=[pm.Beta("rate", 2, 2)],
        return_updates=False,
    )
    pm.Normal("y", pm.Deterministic("smooth", states)[:-1], observed=y[1:])


def censoring():
    mu, s = pm.TruncatedNormal("mu", 0, 2, lower=-3, upper=3), pm.HalfStudentT("s", 4, 1)
    pm.Censored("y", pm.Normal.dist(mu, s), -0.5, 0.5, observed=np.clip(y, -0.5, 0.5))
    pm.Censored("life", pm.Weibull.dist(s, 2), None, 1.0, observed=np.minimum(abs(y), 1))
    pm.Truncated("cut", pm.Gamma.dist(2, s), upper=5, observed=abs(y))


def change_point_and_dependent_bounds():
    low = pm.Uniform("low", 0, 0.5)
    when, rates = pm.Uniform("when", low, 1), pm.Exponential("rates", 1, shape=2)
    pm.Poisson("n", pm.math.switch(t < when, rates[0], rates[1]), observed=counts)
    pm.Potential("smooth", -pt.sum(pt.diff(pt.set_subtensor(pt.zeros(4)[1:3], rates)) ** 2))


def missing_values_and_own_density():
    x = pm.Normal("x", pm.VonMises("mu", 0, 1), observed=np.where(group == 0, np.nan, y))
    pm.CustomDist("y", x, logp=lambda value, mu: -abs(value - mu), observed=t)


def spatial():
    ring = np.roll(np.eye(5, dtype=int), 1, 0) + np.roll(np.eye(5, dtype=int), -1, 0)
    pm.ICAR("phi", W=ring, sigma=pm.HalfNormal("s"))
    pm.CAR("psi", mu=np.zeros(5), W=ring, alpha=pm.Beta("a", 1, 1), tau=pm.Gamma("tau", 2, 2))


def named_dims():
    import pymc.dims as pmd

    pm.modelcontext(None).add_coords({"row": range(N), "column": [*"abc"]})
    beta = pmd.Normal("beta", dims="column")
    mean = pmd.Deterministic(
        "mean", (pmd.Data("X", X, dims=("row", "column")) * beta).sum("column")
    )
    pmd.Normal("y", mean, pmd.HalfNormal("s"), observed=pmd.as_xtensor(y, dims=("row",)))


MODELS = [hierarchical, generalised_linear, categories, mixture, correlated_effects]
MODELS += [gaussian_processes, time_series, recursion, censoring, change_point_and_dependent_bounds]
MODELS += [missing_values_and_own_density, spatial, named_dims]
