"""The built-in targets by name."""

from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.targets.cauchy import Cauchy
from chainsweep.mcmc.targets.curved import Banana, Funnel, Rosenbrock
from chainsweep.mcmc.targets.gaussian import Gaussian, PerturbedGaussian
from chainsweep.mcmc.targets.ill_conditioned import IllConditionedGaussian
from chainsweep.mcmc.targets.independent import Hyperbolic, Mixture, SkewNormal, StudentT
from chainsweep.mcmc.targets.inverse_problem import InverseProblem
from chainsweep.mcmc.targets.lasso import Lasso

TARGETS: dict[str, type[Target]] = {
    target.name: target
    for target in (
        *(Gaussian, Lasso, InverseProblem, Cauchy, PerturbedGaussian),
        *(IllConditionedGaussian, Funnel, Banana, Rosenbrock),
        *(StudentT, SkewNormal, Hyperbolic, Mixture),
    )
}
