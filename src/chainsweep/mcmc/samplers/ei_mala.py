"""Durmus and Moulines' exponential-integrator MALA.

With U = x'Qx/2 + Gamma + Psi, it proposes

    y = (1 - h/2) x - (h/2) Q⁻¹ grad Gamma + √(h - h²/4) Q^-½ z,

which is MALA preconditioned by Q⁻¹, with the variance that is exact for the Gaussian part.
"""

import math

import numpy as np
from pydantic import Field

from chainsweep.errors import InputError
from chainsweep.mcmc.metric import Metric, diagonal
from chainsweep.mcmc.protocols import Differentiable, KnownGamma, LinearGamma, WithGaussianPart
from chainsweep.mcmc.samplers.base import Sampler, ValueAndGradient
from chainsweep.mcmc.samplers.gaussian_proposal import GaussianStep
from chainsweep.mcmc.samplers.mala import LangevinProposal
from chainsweep.mcmc.samplers.pcn import Pcn
from chainsweep.mcmc.targets.base import Target


class EiMala(Sampler):
    """MALA with an exponential integrator for the Gaussian part."""

    name = "ei_mala"
    needs = (WithGaussianPart, Differentiable)
    keeps_grad = True
    optimal_acceptance = 0.574
    commutes_with_rotation = True
    largest_step = 2.0
    shares = "noise"

    shifted: bool = Field(False, description="Move the prior's typical precision from Gamma to Q.")

    def check(self, target: Target, step: float | None) -> None:
        super().check(target, step)
        if self.shifted and not target.offers(KnownGamma):
            raise InputError(
                f"shifted: this needs {KnownGamma.needed_as}, which {target.title} lacks"
            )

    def metric(self, target: Target) -> Metric:
        shift = target.viewed_as(KnownGamma).shift() if self.shifted else 0.0
        precision = target.viewed_as(WithGaussianPart).gaussian_part().precision
        return diagonal(1 / np.sqrt(precision + shift))

    def kernel(self, target: Target) -> GaussianStep:
        if target.offers(LinearGamma):  # the gradient of Psi is never used, and that leaves pCN
            return Pcn().kernel(target)
        return GaussianStep(LangevinProposal(ValueAndGradient(), 0.25))

    def c_gamma(self, target: Target) -> float:
        covered = target.offers(KnownGamma) and not self.shifted
        return target.viewed_as(KnownGamma).c_gamma if covered else math.nan
