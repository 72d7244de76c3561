"""The built-in targets by name."""

from chainsweep.targets.base import Target
from chainsweep.targets.cauchy import Cauchy
from chainsweep.targets.gaussian import Gaussian
from chainsweep.targets.inverse_problem import InverseProblem
from chainsweep.targets.lasso import Lasso
from chainsweep.targets.perturbed_gaussian import PerturbedGaussian

TARGETS: dict[str, type[Target]] = {
    target.name: target for target in (Gaussian, Lasso, InverseProblem, Cauchy, PerturbedGaussian)
}
