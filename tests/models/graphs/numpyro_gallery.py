"""Models as NumPyro's users write them."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import deterministic, plate, sample
from numpyro.contrib.control_flow import scan
from numpyro.infer.reparam import LocScaleReparam

rng = np.random.default_rng(0)
N = 12
X, y, t = rng.normal(size=(N, 3)), rng.normal(size=N), np.linspace(0, 1, N)
group, counts = np.arange(N) % 4, rng.poisson(3, N)


def hierarchical():
    mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfCauchy(2))
    with (
        numpyro.handlers.reparam(config={"a": LocScaleReparam(0)}),
        plate("groups", group.max() + 1),
    ):
        a = sample("a", dist.Normal(mu, tau))
    mean = a[group] + jnp.dot(X, sample("beta", dist.Laplace().expand([3])))
    with plate("rows", N):
        sample("y", dist.StudentT(sample("nu", dist.Gamma(2, 0.1)), mean), obs=y)


def generalised_linear():
    flat = sample("a", dist.ImproperUniform(dist.constraints.real, (), ()))
    eta = flat + X @ sample("b", dist.Normal(jnp.zeros(3)))
    eta += sample("z", dist.ZeroSumNormal(1, (4,)))[group]
    sample("hit", dist.Bernoulli(logits=eta), obs=y > 0)
    sample("hits", dist.Binomial(20, jax.scipy.stats.norm.cdf(eta / 5)), obs=counts)
    sample("n", dist.NegativeBinomial2(jnp.exp(eta), sample("k", dist.HalfNormal())), obs=counts)
    sample("zip", dist.ZeroInflatedPoisson(sample("p", dist.Beta(2, 2)), jnp.exp(eta)), obs=counts)


def categories():
    weights = sample("w", dist.Normal().expand([3, 4]).to_event(2))
    sample("c", dist.Categorical(logits=X @ weights), obs=group)
    ordered = dist.transforms.OrderedTransform()
    cuts = sample("cuts", dist.TransformedDistribution(dist.Normal().expand([3]), ordered))
    sample("o", dist.OrderedLogistic(X @ weights[:, 0], cuts), obs=group)


def mixture():
    shares = dist.Categorical(sample("w", dist.Dirichlet(jnp.ones(3))))
    parts = dist.Normal(sample("mu", dist.Normal().expand([3])), sample("s", dist.InverseGamma(3)))
    sample("y", dist.MixtureSameFamily(shares, parts), obs=y)


def correlated_effects():
    chol = sample("s", dist.LogNormal().expand([3]))[:, None] * sample("L", dist.LKJCholesky(3, 2))
    deterministic("covariance", chol @ chol.T)
    sample("y", dist.MultivariateNormal(jnp.zeros(3), scale_tril=chol), obs=X)
    sample("z", dist.MultivariateNormal(jnp.zeros(3), sample("R", dist.LKJ(3))), obs=X)


def gaussian_process():
    size, length, noise = sample("scales", dist.LogNormal().expand([3]))
    kernel = size * jnp.exp(-0.5 * ((t[:, None] - t) / length) ** 2) + noise * jnp.eye(N)
    sample("y", dist.MultivariateNormal(jnp.zeros(N), kernel), obs=y)


def time_series():
    level = sample("level", dist.GaussianRandomWalk(sample("s", dist.Exponential()), N))
    sample("returns", dist.Normal(0, jnp.exp(level / 2)), obs=y)
    rho = sample("rho", dist.Uniform(-1, 1))

    def step(last, observed):
        state = sample("state", dist.Normal(rho * last))
        return state, sample("y", dist.Normal(state), obs=observed)

    scan(step, 0.0, y)


def hidden_markov():
    moves = jnp.log(sample("moves", dist.Dirichlet(jnp.ones((2, 2)))))
    emitted = dist.Normal(sample("mu", dist.Normal().expand([2]))).log_prob(y[:, None])

    def step(last, row):
        return jax.nn.logsumexp(last[:, None] + moves, 0) + row, None

    numpyro.factor("y", jax.nn.logsumexp(jax.lax.scan(step, jnp.zeros(2), emitted)[0]))


def censoring_and_masks():
    mu = sample("mu", dist.TruncatedNormal(0, 2, low=-3, high=3))
    s = sample("s", dist.Uniform(0.1, 4 + mu))
    with numpyro.handlers.mask(mask=y < 0.5):
        sample("y", dist.Normal(mu, s), obs=y)
    numpyro.factor("beyond", jnp.log1p(-dist.Normal(mu, s + 1).cdf(0.5)) * (y >= 0.5).sum())
    sample("life", dist.Weibull(2.0, s), obs=abs(y))


def network_with_imputed_inputs():
    gaps = sample("gaps", dist.Normal().expand([2]).mask(False))
    inputs = jnp.asarray(X).at[[1, 5], 0].set(gaps)
    sample("x", dist.Normal(), obs=inputs)
    hidden = jax.nn.relu(jnp.tanh(inputs @ sample("w", dist.Normal(jnp.zeros((3, 2))))) + 0.3)
    sample("y", dist.Normal(jnp.einsum("ij->i", hidden), jax.nn.softplus(gaps[0])), obs=y)


MODELS = [hierarchical, generalised_linear, categories, mixture, correlated_effects]
MODELS += [gaussian_process, time_series, hidden_markov, censoring_and_masks]
MODELS += [network_with_imputed_inputs]
