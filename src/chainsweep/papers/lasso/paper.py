"""The page's sections, in order."""

from chainsweep.papers.lasso.concentration import concentration
from chainsweep.papers.lasso.geometry import radial_law, unit_balls
from chainsweep.papers.lasso.means import estimates_of_the_mean, growing_dimension
from chainsweep.papers.lasso.partition import partition_function
from chainsweep.papers.study import Paper

LASSO = Paper(
    title="The Bayesian lasso, reproduced",
    source="Dermoune, Ounaissi and Rahmania, “Bayesian Lasso: Concentration and MCMC Diagnosis”",
    experiments=("chains", "dimensions"),
    assumed=[
        "The density is exp(−|Ax − y|²/2 − |x|₁)/Z. The paper's chains have p = 7 coefficients."
        " We had only part of its text, so its formulas were derived afresh.",
        "We assume n = 4 observations and y = 0, so that the lasso and the exact mean are both 0.",
        "The paper's matrix is unknown. We draw many of random signs, in two scalings:"
        " ±1/√n, which gives columns of unit length, and ±1.",
        "We assume a million steps from x = 0 with no burn-in, and a random walk of variance 0.5."
        " The criterion sees every step; the means use every fourth.",
        "The rays and unit balls in the plane use matrices of our choice.",
    ],
    topics=lambda study: {
        "The radial law": radial_law(),
        "Unit balls": unit_balls(),
        "Z and the uniform rate": partition_function(study["chains"].problem_seed.values),
        "Concentration and hit times": concentration(study),
        "Two estimates of the mean": estimates_of_the_mean(study["chains"]),
        "Where the ranking turns over": growing_dimension(study["dimensions"]),
    },
)
