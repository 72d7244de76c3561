"""The posteriors of languages.py, in PyMC. Each function fills the model that is open around it."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt


def eight_schools(y, sigma, **_):
    mu, tau = pm.Normal("mu", sigma=5), pm.HalfCauchy("tau", beta=5)
    offset = pm.Normal("offset", shape=len(y))
    pm.Normal("observed", mu + tau * offset, sigma, observed=y)


def kidiq(kid_score, mom_hs, mom_iq, **_):
    predictors = np.stack([np.ones_like(mom_iq), mom_hs, mom_iq, mom_hs * mom_iq], axis=1)
    beta, sigma = pm.Flat("beta", shape=4), pm.HalfCauchy("sigma", beta=2.5)
    pm.Normal("observed", predictors @ beta, sigma, observed=kid_score)


def sblrc(X, y, **_):
    beta, sigma = pm.Normal("beta", sigma=10, shape=X.shape[1]), pm.HalfNormal("sigma", sigma=10)
    pm.Normal("observed", X @ beta, sigma, observed=y)


def diamonds(X, Y, **_):
    predictors = X[:, 1:] - X[:, 1:].mean(axis=0)
    b = pm.Normal("b", shape=predictors.shape[1])
    intercept = pm.StudentT("Intercept", nu=3, mu=8, sigma=10)
    sigma = pm.HalfStudentT("sigma", nu=3, sigma=10)
    pm.Normal("observed", intercept + predictors @ b, sigma, observed=Y)


def garch(y, sigma1, **_):
    mu, alpha0 = pm.Flat("mu"), pm.HalfFlat("alpha0")
    alpha1, share = pm.Uniform("alpha1"), pm.Uniform("share")
    initial = pt.constant(sigma1**2, dtype="float64")
    variance = pytensor.scan(
        lambda shock, previous, beta1: shock + beta1 * previous,
        sequences=alpha0 + alpha1 * (y[:-1] - mu) ** 2,
        outputs_info=initial,
        non_sequences=share * (1 - alpha1),
        return_updates=False,
    )
    pm.Potential("flat_beta1", pt.log1p(-alpha1))
    pm.Normal("observed", mu, pt.sqrt(pt.concatenate([initial[None], variance])), observed=y)


def mixture(y, **_):
    ordered = pm.distributions.transforms.ordered
    mu = pm.Normal("mu", sigma=2, shape=2, default_transform=ordered, initval=[-1.0, 1.0])
    sigma, theta = pm.HalfNormal("sigma", sigma=2, shape=2), pm.Beta("theta", alpha=5, beta=5)
    pm.NormalMixture("observed", pt.stack([theta, 1 - theta]), mu, sigma, observed=y)


def gp_counts(x, k, **_):
    rho, alpha = pm.Gamma("rho", alpha=25, beta=4), pm.HalfNormal("alpha", sigma=2)
    covariance = alpha**2 * pt.exp(-(((x[:, None] - x) / rho) ** 2) / 2) + 1e-10 * np.eye(len(x))
    factor = pt.linalg.cholesky(covariance, on_error="nan")
    pm.Poisson("observed", pt.exp(factor @ pm.Normal("white", shape=len(x))), observed=k)


def hidden_markov(y, **_):
    transition = pm.Dirichlet("theta", np.ones((2, 2)))
    mu = pt.cumsum(pm.HalfFlat("gaps", shape=2, initval=[3.0, 7.0]))
    emission = -((y[:, None] - mu) ** 2) / 2
    forward = pytensor.scan(
        lambda now, before, moves: now + pt.logsumexp(before[:, None] + moves, axis=0),
        sequences=emission[1:],
        outputs_info=emission[0],
        non_sequences=pt.log(transition),
        return_updates=False,
    )
    pm.Potential("observed", pt.logsumexp(forward[-1]) - pt.sum((mu - np.array([3, 10])) ** 2) / 2)


def german_credit(table):
    features, bad = table[:, :-1], table[:, -1] - 1
    standard = (features - features.mean(axis=0)) / features.std(axis=0)
    predictors = np.hstack([standard, np.ones((len(table), 1))])
    weights = pm.Normal("weights", shape=predictors.shape[1])
    pm.Bernoulli("observed", logit_p=predictors @ weights, observed=bad)
