"""The built-in samplers by name."""

from chainsweep.mcmc.samplers.barker import Barker
from chainsweep.mcmc.samplers.base import Sampler
from chainsweep.mcmc.samplers.elliptical_slice import EllipticalSlice
from chainsweep.mcmc.samplers.gibbs import Gibbs, MixtureGibbs
from chainsweep.mcmc.samplers.hmc import Hmc
from chainsweep.mcmc.samplers.imh import Imh, Rejection
from chainsweep.mcmc.samplers.mala import Mala
from chainsweep.mcmc.samplers.malt import Malt
from chainsweep.mcmc.samplers.mams import Mams
from chainsweep.mcmc.samplers.mclmc import Mclmc
from chainsweep.mcmc.samplers.nuts import Nuts
from chainsweep.mcmc.samplers.pcn import EiMala, Pcn
from chainsweep.mcmc.samplers.proximal import Myula, ProximalMala
from chainsweep.mcmc.samplers.rwm import Rwm
from chainsweep.mcmc.samplers.tempering import Tempering
from chainsweep.mcmc.samplers.unadjusted import Ula
from chainsweep.mcmc.samplers.walnuts import Walnuts

SAMPLERS: dict[str, type[Sampler]] = {
    sampler.name: sampler
    for sampler in (
        Rwm,
        Imh,
        Mala,
        Pcn,
        EiMala,
        Barker,
        Hmc,
        Nuts,
        Walnuts,
        Malt,
        Mams,
        Ula,
        Mclmc,
        EllipticalSlice,
        Tempering,
        Rejection,
        Gibbs,
        MixtureGibbs,
        ProximalMala,
        Myula,
    )
}
