"""The page's sections, in order."""

from chainsweep.papers.ei_mala.basics import accept_reject, cauchy
from chainsweep.papers.ei_mala.bounds import drift_and_distance, rate
from chainsweep.papers.ei_mala.inverse import high_dimension, inverse_problem, rivals
from chainsweep.papers.study import Paper

EI_MALA = Paper(
    title="EI-MALA, reproduced",
    source="Durmus and Moulines' 2014 talk on EI-MALA and its convergence in Wasserstein distance",
    experiments=("rejection", "cauchy", "contraction", "inverse", "mixing", "scaling"),
    assumed=[
        "Accept-reject: a standard normal target, and normal proposals 1.2 times as wide.",
        "Cauchy: both chains start at 0, and both proposals have variance 1.",
        "The talk gives no constants for its rate. We derived explicit ones, and assume Γ = 0,"
        " h = 0.1, and a perturbation Ψ whose range ω and Lipschitz constant are both 1.",
        "The talk gives no values for its inverse problem, only the dimensions and the 10,000"
        " burn-in and 10,000 kept steps. We observe ten cosine coefficients with gains from 10 down"
        " to 0.01, and take λ₁ = λ₂ = δ = 1, β = 0.75 and h = 0.5. Chains start far out.",
        "The talk's assumption M1 is checked. Its assumption M2, a floor on acceptance far out,"
        " is assumed.",
    ],
    topics=lambda study: {
        "Accept-reject": accept_reject(study),
        "Two chains on the Cauchy law": cauchy(study),
        "Drift, small sets and the theorem": drift_and_distance(),
        "The rate against dimension": rate(study["contraction"]),
        "The inverse problem": inverse_problem(study),
        "Against other samplers": rivals(study["inverse"], study["mixing"]),
        "Higher dimensions": high_dimension(study["scaling"]),
    },
)
