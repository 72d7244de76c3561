"""Every method of a distribution in docs/traced.md, through a user's file, against SciPy."""

import numpy as np
import pytest
from scipy import stats
from users_file import MANUAL, check

LISTED = MANUAL["traced_distributions"]()
# The shapes at which each is tried. A whole number stays data, and the others become parameters.
SHAPES = {
    **dict.fromkeys(["norm", "halfnorm", "cauchy", "halfcauchy", "laplace", "logistic"], ()),
    **dict.fromkeys(["gumbel_r", "gumbel_l", "uniform", "expon", "rayleigh"], ()),
    **dict.fromkeys(["lognorm", "skewnorm", "exponnorm", "t", "gennorm", "vonmises"], (1.7,)),
    **dict.fromkeys(["gamma", "invgamma", "chi", "invgauss", "weibull_min", "gompertz"], (1.7,)),
    **dict.fromkeys(["fisk", "pareto", "lomax", "chi2", "poisson"], (2.6,)),
    **dict.fromkeys(["genextreme", "genpareto"], (-0.2,)),
    **dict.fromkeys(["beta", "f"], (2.6, 2.6)),
    **dict.fromkeys(["bernoulli", "geom"], (0.4,)),
    "truncnorm": (-1.3, 2.1),
    "loguniform": (0.6, 7.5),
    "binom": (9, 0.4),
    "betabinom": (9, 1.7, 1.7),
    "nbinom": (2.6, 0.4),
}
JOINT = {
    "multivariate_normal": [
        "f(rows, mean, cov)",
        "f(rows[0], cov=cov)",
        "f(rows > 0, mean, cov[0, 0])",
        "f(counts, mean, np.diag(cov))",
        "f(rows - mean, cov=COV)",
        "f(rows[:, 0], mean[0], cov[0, 0])",
        "f(rows, mean, np.tril(cov))",
        "f(rows, mean, cov, allow_singular=True)",
        "tamed(f(np.vstack([rows @ FLAT, rows]), mean @ FLAT, FLAT, True))",
        "f(rows @ FLAT, mean @ FLAT, FLAT @ cov @ FLAT, allow_singular=True)",
        "family(mean, cov, seed=1).METHOD(x=rows)",
        "family(None, COV).METHOD(mean)",
        "SINGULAR.METHOD(mean @ FLAT)",
    ],
    "multivariate_t": [
        "f(rows, mean, cov, 4 + p[9])",
        "f(counts, mean, cov[0, 0], df=3)",
        "family(mean, cov, np.inf).METHOD(rows)",
        "f(rows[:, 0], mean[0], cov[0, 0], 4 + p[9])",
        "family(mean, cov, 5).METHOD(rows)",
        "family(mean, cov[0, 0] * FLAT, 5, allow_singular=True).METHOD(rows)",
    ],
    "dirichlet": [
        "f(shares.T, alpha)",
        "f(shares.T[:2], alpha)",
        "f(chances, [1, 2, 3])",
        "f([0, 0.3, 0.7], [1, alpha[0], 2])",
        "family(alpha).METHOD(chances)",
    ],
    "multinomial": [
        "f(counts, counts.sum(axis=1), chances)",
        "f(counts, counts.sum(axis=1), special.softmax(rows * mean, axis=1))",
        "f(np.eye(3, dtype=bool), n=1, p=chances)",
        "f(counts * [1, 0, 1], counts @ [1, 0, 1], [chances[0], 0, 1 - chances[0]])",
        "tamed(family(4, chances).METHOD(counts))",
    ],
    "dirichlet_multinomial": [
        "f(counts, alpha, counts.sum(axis=1))",
        "f(counts, alpha * shares, n=counts.sum(axis=1))",
        "f([[1, 2, 0], [0, 3, 0]], [alpha[0], 1, 2], 3)",
        "tamed(family(alpha, 4).METHOD(counts))",
    ],
    **{
        name: [
            "f(COV, 4 + p[9], cov)",
            "f(cov, df=5, scale=COV)",
            "f(np.dstack([COV + np.outer(row, row) for row in rows]), 4 + p[9], alpha)",
            "f(np.dstack([cov, cov @ cov]), 3, COV), f(alpha, 3, cov), f(alpha[0], 3, cov)",
            "f(shares[:, 0], 2 + p[9], alpha[0])",
            "family(4 + p[9], cov).METHOD(COV), family(scale=cov, df=3.5).METHOD(cov)",
            f"{name.upper()}.METHOD(cov)",
        ]
        for name in ("wishart", "invwishart")
    },
}
QUICK = {"poisson", "gamma", "dirichlet_multinomial"}


def mostly_slow(names):
    return [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in names]


def test_every_listed_distribution_is_tried():
    assert LISTED.keys() == SHAPES.keys() | JOINT.keys()


def spelled(name, rows):
    """The shapes as arguments: numbers if `rows` is None, and else arrays."""
    return "".join(
        f"{shape}, "
        if isinstance(shape, int)
        else f"{shape} + p[{at if rows is None else f'{at}:{at + rows}'}], "
        for at, shape in enumerate(SHAPES[name])
    )


def calls(name, method):
    """With numbers and arrays for parameters, short and long data of each type, and edges."""
    family, f, number = f"stats.{name}", f"stats.{name}.{method}", spelled(name, None)
    if "pmf" in LISTED[name]:
        if (name, method) == ("bernoulli", "logsf"):  # which is -inf at 1
            return [f"tamed({f}(edges, {number}))", f"{f}(0 * long, {spelled(name, 11)})"]
        return [
            f"np.sum({f}(long, {number}))",
            f"np.sum({f}(long.astype(int), {spelled(name, 11)}))",
            f"{family}({number} loc=-1).{method}(short - 1)",
            f"tamed({f}(short > 0, {spelled(name, 3)}))",
            f"tamed({f}(edges, {number}))",
            f"tamed({f}(edges[:4], {spelled(name, 4)}))",
        ]
    if method == "ppf":
        return [
            f"np.sum({f}(levels, {number} p[3], 1.5 + p[4]))",
            f"{f}(levels + p[:11], {spelled(name, 11)} scale=1.5 + p[5:16])",
            f"FROZEN.ppf(0.3 + p[0]), tamed({f}([0, 0.5, 1, 2], {number} p[3]))",
        ]
    return [
        f"np.sum({f}(1.5 * long, {number} scale=1.5 + p[4]))",
        f"np.sum({f}(2 + 1.5 * long, {spelled(name, 11)} 2 + p[3:14], 1.5 + p[5:16]))",
        f"{family}({number} loc=p[3], scale=1.5 + p[4]).{method}(1.5 * short)",
        f"tamed({f}((9 * short).astype(int), {spelled(name, 3)} scale=9.5 + p[:3]))",
        f"FROZEN.{method}(long + p[:11]), FROZEN.{method}(long[5] + p[0])",
        f"tamed({f}(edges, {number} scale=1.3 + p[4]))",
        f"tamed({f}(np.array([False, True]), {number} scale=1.3 + p[4]))",
        f"tamed({f}(ends * (1 + 0 * p[0]), *{SHAPES[name]}))",
    ]


@pytest.mark.parametrize("name", mostly_slow(SHAPES))
def test_distributions_of_numbers(name, tmp_path):
    frozen = getattr(stats, name)(*SHAPES[name])
    ends = [float(end) for end in frozen.support() if np.isfinite(end)]
    if name == "genextreme":  # SciPy's end and ours are an ulp apart
        ends = []
    edges = "0, 1, 4, -1, 0.5, 0, 2, 3, 1e-3, -4.3, 5.5"
    if name == "invgamma":  # SciPy's logcdf underflows sooner
        edges = edges.replace("1e-3", "1e-2")
    constants = f"""
FROZEN = stats.{name}(*{SHAPES[name]})
levels = np.linspace(0.1, 0.93, 11)
long = np.array({frozen.ppf(np.linspace(0.1, 0.93, 11)).tolist()})
short, edges, ends = long[::5], np.array([{edges}]), np.array({[*ends, 0.5]})
"""
    check(tmp_path, [("", calls(name, method)) for method in LISTED[name]], constants)


@pytest.mark.parametrize("name", mostly_slow(JOINT))
def test_distributions_of_vectors(name, tmp_path):
    constants = """
rng = np.random.default_rng(0)
ROWS, COUNTS = rng.normal(size=(11, 3)), rng.poisson(1.3, (11, 3))
SHARES = rng.dirichlet([2, 2, 2], 11)
COV, FLAT = np.array([[2, 0.5, 0], [0.5, 1, -0.3], [0, -0.3, 3]]), np.eye(3) - 1 / 3
SINGULAR = stats.multivariate_normal(np.zeros(3), FLAT, allow_singular=True)
WISHART, INVWISHART = stats.wishart(4, COV), stats.invwishart(4, COV)
"""
    statements = """
        rows, counts, shares = ROWS[:{0}], COUNTS[:{0}], SHARES[:{0}]
        family, f = stats.{1}, stats.{1}.{2}
        mean, cov = p[:3] + [0.3, 0, -1], COV + np.outer(1 + p[3:6], 1 + p[3:6])
        alpha, chances = p[6:9] + [1.5, 1.5, 3], special.softmax(mean)
    """
    blocks = [
        (statements.format(rows, name, method), [x.replace("METHOD", method) for x in JOINT[name]])
        for method in LISTED[name]
        for rows in (2, 11)
    ]
    check(tmp_path, blocks, constants)


@pytest.mark.parametrize(
    "expression",
    [
        # Rates and chances that the data make 0 or 1.
        "stats.poisson.logpmf(k * used, used * a), stats.poisson.pmf(k, used * a)",
        "stats.binom.logpmf(k * used, 9, used * a), stats.binom.pmf(k, 9, 1 - used * a)",
        "stats.binom.logpmf(9 - k * used, 9, 1 - used * a), stats.binom.logpmf(0 * k, k, a)",
        "stats.bernoulli.logpmf(used * (k > 1), used * a), stats.bernoulli.pmf(k > 1, used * a)",
        "stats.nbinom.logpmf(k * used, b, b / (b + used * a)), stats.geom.logpmf(1, a**used)",
        # Shapes at which the density is finite at the end of its support.
        "stats.gamma.logpdf(k, 1, scale=a), stats.weibull_min.logpdf(k, 1, scale=a)",
        "stats.beta.logpdf(used * 0.5, 1, b), stats.beta.logpdf(1 - used * 0.5, b, 1)",
        "stats.chi2.logpdf(k, 2, scale=a), stats.chi.logpdf(k, 1, 0, a), stats.f.logpdf(k, 2, b)",
        "stats.gamma.pdf(k * a, b), stats.weibull_min.pdf(k * a, b), stats.chi.pdf(k * a, b)",
        "stats.lognorm.cdf(k * a, b), stats.fisk.cdf(k * a, b), stats.gompertz.pdf(k * 1e5, a)",
        # Shapes and points at which a formula changes its form.
        "stats.t.logpdf(k, np.inf, a, b), stats.t.logpdf(k, np.where(used, b, np.inf), a)",
        "stats.genpareto.logpdf(k, p[0], 0, b), stats.genextreme.logcdf(k, p[0] + 1e-11, a, b)",
        "stats.gennorm.logpdf(k, b, 0, b), stats.logistic.logpdf(k, p[0]), stats.t.pdf(k, b, p[0])",
        # Data at a point of truncation, and censoring with no upper limit.
        "[stats.truncnorm.logpdf(k, -m / b, (5 - m) / b, m, b) for m in a + np.arange(9) / 7]",
        "stats.truncnorm.logpdf(k, -a / b, np.inf, a, b), stats.truncnorm.sf(k, -a, np.inf, a)",
        "stats.truncnorm.logpdf(k, (-np.inf - a) / b, (5 - a) / b, a, b)",
        "stats.norm.cdf(upper, a, b), stats.logistic.sf(-upper, a, b), stats.cauchy.cdf(upper, a)",
        "stats.weibull_min.cdf(upper, b, 0, b), stats.lognorm.sf(upper, a, 0, b)",
        "stats.genpareto.cdf(upper, a, 0, b), stats.fisk.sf(upper, b), stats.gompertz.sf(upper, a)",
        # Far tails.
        "stats.norm.logcdf(far, a, b), stats.norm.logsf(far, a, b), stats.norm.cdf(far, a, b)",
        "stats.logistic.logsf(far, a, b), stats.logistic.logpdf(far, a), stats.laplace.cdf(far, a)",
        "stats.gumbel_r.cdf(far, a), stats.gumbel_l.sf(far, a), stats.gumbel_r.pdf(far, a)",
        "stats.weibull_min.logsf(far, b), stats.weibull_min.cdf(far, b), stats.gompertz.sf(far, a)",
        "stats.truncnorm.logpdf(40 + k, 39 + a, np.inf), stats.skewnorm.logpdf(far, b, a)",
    ],
)
@pytest.mark.slow
def test_where_the_density_is_finite_so_is_the_gradient(expression, tmp_path):
    statements = """
        k, a, b = np.resize([0, 2, 0, 5, 1], {}), 0.4 + p[1], 1.7 + p[2]
        used, upper, far = np.resize([0, 1, 1], len(k)), np.where(k > 1, np.inf, k), 900 * (k - 2)
    """
    check(tmp_path, [(statements.format(rows), [expression]) for rows in (5, 11)])
