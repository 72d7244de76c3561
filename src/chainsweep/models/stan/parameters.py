"""A Stan program's parameters, as far as naming its free coordinates goes. stanli has the maps."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from chainsweep.models.parameters.declaration import Parameter, Parameters

STAN_TYPE = "stan_type"  # a key of their outline


@dataclass(frozen=True, eq=False)
class StanParameter(Parameter):
    """Its `constraint` is the Stan type of an element. Its bounds are not known here."""

    origin: ClassVar[int] = 1

    @cached_property
    def partners(self) -> NDArray[np.int64]:
        """Stan's free coordinates take an array's elements in turn, and most matrices by column."""
        entries = np.arange(self.size).reshape(self.shape)
        match self.constraint:
            case "simplex" | "sum_to_zero_vector":
                entries = entries[..., :-1]
            case "matrix":
                entries = entries.mT
            case "sum_to_zero_matrix":
                entries = entries[..., :-1, :-1].mT
            case "cov_matrix" | "cholesky_factor_cov":
                entries = entries[..., *np.tril_indices(self.shape[-2], 0, self.shape[-1])]
            case "cholesky_factor_corr":
                entries = entries[..., *np.tril_indices(self.shape[-1], -1)]
            case "corr_matrix":
                entries = entries.mT[..., *np.triu_indices(self.shape[-1], 1)]
        return entries.ravel()


class StanParameters(Parameters):
    """From a dict of the `shape` and the `stan_type` of each name."""

    origin = StanParameter.origin

    @staticmethod
    def _read(name: str, keys: Mapping[str, Any]) -> Parameter:
        endless = np.array(np.inf)
        return StanParameter(name, tuple(keys["shape"]), -endless, endless, keys[STAN_TYPE])

    def outline(self) -> str:
        return json.dumps({p.name: {"shape": p.shape, STAN_TYPE: p.constraint} for p in self})


def is_stan(outline: str) -> bool:
    """Whether the `parameters` of a manifest or a summary are those of a Stan program."""
    return f'"{STAN_TYPE}": "' in outline
