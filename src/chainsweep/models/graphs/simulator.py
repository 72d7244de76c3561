"""A PyMC or NumPyro model simulates itself."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from chainsweep.compiler.any_data import stand_ins
from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.packing import Packing
from chainsweep.compiler.recording import Recording, record
from chainsweep.models.graphs.graph import ModelGraph
from chainsweep.models.parameters.constraints import shaped
from chainsweep.models.parameters.declaration import Parameters
from chainsweep.models.simulator import Simulator, Values
from chainsweep.usercode.calling.faults import MisuseError
from chainsweep.usercode.calling.function import UserFunction
from chainsweep.usercode.inspection.libraries import is_library


class GraphSimulator(NamedTuple):
    graph: Callable[[], ModelGraph]  # so that no library is imported before it has to be
    guarded: Callable[[Callable[..., Any]], UserFunction]  # names the model in an error
    names: Mapping[str, str]  # the library's names of the parameters, by those in the trace
    parameters: Parameters

    def simulator(self, observed: Sequence[str], factors: Sequence[str]) -> Simulator:
        return Simulator(
            draw_prior=partial(self._draw_prior, factors),
            draw_data=lambda rng, values: self._simulate(rng, values, observed),
            likelihood=self,
            observed=lambda: self.graph().observed,
        )

    def _own(self, values: Values) -> Values:
        """The parameters among these, as the library has them."""
        return {
            own: np.asarray(shaped(self.parameters.by_name[name], values[name]))
            for name, own in self.names.items()
            if name in values
        }

    def _simulate(self, rng: np.random.Generator, values: Values, names: Sequence[str]) -> Values:
        return self.guarded(self.graph().simulate)(rng, self._own(values), names)

    def _draw_prior(
        self, factors: Sequence[str], rng: np.random.Generator, fixed: Values
    ) -> Values:
        if factors and fixed.keys() < self.names.keys():
            raise MisuseError(
                f"the model cannot simulate itself, since its term {factors[0]} is no variable's"
                " density; name a Python file with draw_prior(rng) as the target's `simulator`"
            )
        drawn = self._simulate(rng, fixed, [*self.names.values()])
        return dict(zip(self.names, drawn.values(), strict=True))

    def pointwise(self, values: Values) -> Values:
        return self.guarded(self.graph().pointwise)(self._own(values))

    def recording(self, values: Packing, data: Packing) -> Recording:
        try:
            examples = self._own(values.examples()), data.examples()
            function = self.graph().pointwise_on_tracer(*examples)
        except Exception as error:  # as when NumPy is given what JAX does not yet know
            raise TraceError(str(error).partition("\n")[0], None) from error

        def terms(row: Any) -> Any:
            named = values.unpacked(row)
            return function(*(named[name] for name in self.names), *stand_ins(data).values())

        return record(terms, values.size, is_library)
