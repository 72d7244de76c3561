"""The posteriors of languages.py, in NumPyro."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import factor, sample


def flat(*shape, support=dist.constraints.real):
    return dist.ImproperUniform(support, (), shape)


def eight_schools(y, sigma, **_):
    mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfCauchy(5))
    offset = sample("offset", dist.Normal().expand([len(y)]))
    sample("observed", dist.Normal(mu + tau * offset, sigma), obs=y)


def kidiq(kid_score, mom_hs, mom_iq, **_):
    predictors = np.stack([np.ones_like(mom_iq), mom_hs, mom_iq, mom_hs * mom_iq], axis=1)
    beta, sigma = sample("beta", flat(4)), sample("sigma", dist.HalfCauchy(2.5))
    sample("observed", dist.Normal(predictors @ beta, sigma), obs=kid_score)


def sblrc(X, y, **_):
    beta = sample("beta", dist.Normal(0, 10).expand([X.shape[1]]))
    sample("observed", dist.Normal(X @ beta, sample("sigma", dist.HalfNormal(10))), obs=y)


def diamonds(X, Y, **_):
    predictors = X[:, 1:] - X[:, 1:].mean(axis=0)
    b = sample("b", dist.Normal().expand([predictors.shape[1]]))
    intercept = sample("Intercept", dist.StudentT(3, 8, 10))
    sigma = sample("sigma", dist.FoldedDistribution(dist.StudentT(3, 0, 10)))
    sample("observed", dist.Normal(intercept + predictors @ b, sigma), obs=Y)


def garch(y, sigma1, **_):
    mu, alpha0 = sample("mu", flat()), sample("alpha0", flat(support=dist.constraints.positive))
    alpha1, share = sample("alpha1", dist.Uniform()), sample("share", dist.Uniform())

    def step(variance, shock):
        return shock + share * (1 - alpha1) * variance, variance

    _, variances = jax.lax.scan(step, sigma1**2, alpha0 + alpha1 * (y - mu) ** 2)
    factor("flat_beta1", jnp.log1p(-alpha1))
    sample("observed", dist.Normal(mu, jnp.sqrt(variances)), obs=y)


def mixture(y, **_):
    mu = sample("mu", flat(2, support=dist.constraints.ordered_vector))
    factor("prior", dist.Normal(0, 2).log_prob(mu).sum())
    sigma, theta = sample("sigma", dist.HalfNormal(2).expand([2])), sample("theta", dist.Beta(5, 5))
    shares = dist.Categorical(jnp.stack([theta, 1 - theta]))
    sample("observed", dist.MixtureSameFamily(shares, dist.Normal(mu, sigma)), obs=y)


def gp_counts(x, k, **_):
    rho, alpha = sample("rho", dist.Gamma(25, 4)), sample("alpha", dist.HalfNormal(2))
    covariance = alpha**2 * jnp.exp(-(((x[:, None] - x) / rho) ** 2) / 2) + 1e-10 * np.eye(len(x))
    f = jnp.linalg.cholesky(covariance) @ sample("white", dist.Normal().expand([len(x)]))
    sample("observed", dist.Poisson(jnp.exp(f)), obs=k)


def hidden_markov(y, **_):
    moves = jnp.log(sample("theta", dist.Dirichlet(np.ones((2, 2)))))
    mu = jnp.cumsum(sample("gaps", flat(2, support=dist.constraints.positive)))
    emission = -((y[:, None] - mu) ** 2) / 2

    def step(before, now):
        return now + jax.nn.logsumexp(before[:, None] + moves, axis=0), None

    last, _ = jax.lax.scan(step, emission[0], emission[1:])
    factor("observed", jax.nn.logsumexp(last) - jnp.sum((mu - np.array([3, 10])) ** 2) / 2)


def german_credit(table):
    features, bad = table[:, :-1], table[:, -1] - 1
    standard = (features - features.mean(axis=0)) / features.std(axis=0)
    predictors = np.hstack([standard, np.ones((len(table), 1))])
    weights = sample("weights", dist.Normal().expand([predictors.shape[1]]))
    sample("observed", dist.Bernoulli(logits=predictors @ weights), obs=bad)
