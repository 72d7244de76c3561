"""A `Model` that is written in Stan."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.function import CompiledFunction
from chainsweep.compiler.graph.cost import work_of
from chainsweep.compiler.packing import Packing
from chainsweep.models.library.model import LibraryModel
from chainsweep.models.model import Compiled, Extras, Model, OnAnyData
from chainsweep.models.parameters.constraints import by_name
from chainsweep.models.simulator import Values
from chainsweep.models.stan.library import message, version
from chainsweep.models.stan.pointers import density_pointer
from chainsweep.models.stan.program import StanProgram
from chainsweep.models.stan.simulator import LOG_LIK, stan_simulator
from chainsweep.models.stan.source import DATA, GENERATED, StanSource
from chainsweep.settings import Floats
from chainsweep.usercode.compiling.solver_error import has_solver

# stanli's operations cannot be counted, so they are guessed on the high side: a least number,
# so many for each entry of the data and the outputs, and so many for a solver or a factorisation.
LEAST_WORK, ENTRY_WORK, SOLVER_WORK = 50_000, 300, 3_000_000
SOLVERS = (
    r"\b(ode_|dae|integrate_|solve_|algebra_solver|cholesky_decompose|eigen|matrix_exp)\w*\s*\("
)


@dataclass(frozen=True, eq=False)
class StanModel(LibraryModel):
    """`loading.stan_model` builds it."""

    library = "stanli"

    program: StanProgram
    printed: str  # a sample of what its `print` statements say
    again: Callable[[StanSource, Values, None], Model]  # builds it from other data

    @property
    def title(self) -> str:  # type: ignore[override]
        return self.program.source.path.name

    @property
    def dimension(self) -> int:  # type: ignore[override]
        return self.program.parameters.dimension

    @property
    def keys(self) -> Mapping[str, Any]:  # type: ignore[override]
        return self.program.data

    @property
    def definition(self) -> Any:
        return [self.program.source.hash, self.program.data, version()]

    def by_library(self) -> CompiledFunction:
        return density_pointer(self.program.whole)

    def _recorder(self, positions: NDArray[np.int64]) -> tuple[CompiledFunction, Any, bool]:
        """See `Extras`."""
        from chainsweep.models.stan.translation import record_outputs  # it needs the extra

        program, count = self.program, int(positions.max()) + 1
        code, by_stanli = program.code_giving(count), program.outputs(count)

        def in_c_order(x: Floats) -> Floats:
            by_stanli.values(x, out := np.empty(by_stanli.outputs))
            return out[program.order[: len(out)]]

        recording = partial(record_outputs, code, program.data, self.dimension)
        is_random = program.is_random(count)
        if not is_random and (own := self.traced_values(code, recording, in_c_order)):
            return own, positions, False
        return by_stanli, program.order[positions], is_random

    def function(self) -> Compiled:
        compiled = super().function()
        notice = "\n".join(filter(None, [compiled.notice, self.printed]))
        return compiled._replace(notice=notice or None)

    def expand(self, x: Floats) -> dict[str, Any]:
        return by_name(self.program.parameters, self.program.entries(x))

    @cached_property
    def extras(self) -> Extras:  # type: ignore[override]
        program = self.program
        derived = {k: v for k, v in program.shapes.items() if k not in program.parameters.by_name}
        return Extras(
            parameters=(program.parameters, program.entries),
            unconstrain=program.unconstrain,
            monitor=derived,
            recorder=self._recorder,
            explain_nan=self.explain_nan,
            work=self._work,
            has_solver=has_solver(self.recording),
            simulator=stan_simulator(program),
            not_estimands={LOG_LIK, *program.random},
        )

    @property
    def data_names(self) -> Collection[str]:
        return self.keys.keys()

    def with_data(self, data: Values) -> Model:
        """A size that the new data show is found again."""
        declarations = self.program.source.declarations(DATA)
        sizes = {size for each in declarations if each.name in data for size in each.sizes}
        kept = {key: value for key, value in self.keys.items() if key not in sizes}
        return self.again(self.program.source, kept | data, None)

    def on_any_data(self, data: Packing, monitored: Sequence[str]) -> OnAnyData:
        from chainsweep.models.stan.translation import record_density, record_outputs

        program, names = self.program, [*self.program.parameters.by_name, *monitored]
        before = program.source.up_to(GENERATED)
        code = before if set(program.generated).isdisjoint(names) else program.source.code
        return OnAnyData(
            record_density(before, program.data, self.dimension, data),
            record_outputs(code, program.data, self.dimension, data, names),
        )

    def explain_nan(self, x: Floats) -> str:
        causes = [super().explain_nan(x)]
        try:
            self.program.whole.log_density(np.ascontiguousarray(x))
        except RuntimeError as error:
            causes.insert(0, message(error))
        return "; ".join(filter(None, causes))

    def _work(self) -> float:
        if self.traced:
            return work_of(self.traced.graph)
        entries = sum(map(np.size, self.keys.values())) + self.program.ends[1]
        solves = bool(re.search(SOLVERS, self.program.source.code))
        return LEAST_WORK + ENTRY_WORK * entries + SOLVER_WORK * solves
