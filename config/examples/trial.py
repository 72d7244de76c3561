"""A trial of two arms with n patients each. The treatment changes the log odds of recovery."""

from scipy import special, stats

parameters = {"control": {}, "effect": {}}


def log_density(control, effect, recovered, n):
    prior = stats.norm.logpdf(control, 0, 1.5) + stats.norm.logpdf(effect, 0, 2.5)
    chances = special.expit([control, control + effect])
    return prior + stats.binom.logpmf(recovered, n, chances).sum()


def draw_data(rng, control, effect, n):
    return {"recovered": rng.binomial(n, special.expit([control, control + effect]))}
