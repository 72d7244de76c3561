"""The built-in samplers by name."""

from chainsweep.samplers.barker import Barker
from chainsweep.samplers.base import Sampler
from chainsweep.samplers.ei_mala import EiMala
from chainsweep.samplers.gibbs import Gibbs
from chainsweep.samplers.hmc import Hmc
from chainsweep.samplers.imh import Imh
from chainsweep.samplers.mala import Mala
from chainsweep.samplers.mixture_gibbs import MixtureGibbs
from chainsweep.samplers.myula import Myula
from chainsweep.samplers.pcn import Pcn
from chainsweep.samplers.proximal_mala import ProximalMala
from chainsweep.samplers.rejection import Rejection
from chainsweep.samplers.rwm import Rwm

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
        Rejection,
        Gibbs,
        MixtureGibbs,
        ProximalMala,
        Myula,
    )
}
