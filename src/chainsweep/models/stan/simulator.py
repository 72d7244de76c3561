"""What a Stan program's generated quantities say of its observations."""

import math
from typing import NamedTuple

import numpy as np

from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.packing import Packing
from chainsweep.compiler.recording import Recording
from chainsweep.models.simulator import Simulator, Values
from chainsweep.models.stan.program import StanProgram

LOG_LIK, REPLICATED = "log_lik", "_rep"  # as Stan's manual names them


class StanLikelihood(NamedTuple):
    program: StanProgram

    def pointwise(self, values: Values) -> Values:
        return _generated(self.program, values, [LOG_LIK], 0)

    def recording(self, values: Packing, data: Packing) -> Recording:
        from chainsweep.models.stan.translation import record_quantity  # it needs the extra

        if LOG_LIK in values.forms:
            raise TraceError("it is recorded already", None)
        return record_quantity(self.program.source.code, self.program.data, LOG_LIK, values, data)


def stan_simulator(program: StanProgram) -> Simulator:
    """`y_rep` stands for new data `y` if it has their shape. It gives no prior."""
    copies = {
        name + REPLICATED: name
        for name, value in program.data.items()
        if program.shapes.get(name + REPLICATED) == np.shape(value)
    }

    def draw_data(rng: np.random.Generator, values: Values) -> Values:
        found = _generated(program, values, [*copies], int(rng.integers(2**32)))
        return {name: found[copy] for copy, name in copies.items()}

    return Simulator(
        draw_data=draw_data if copies else None,
        likelihood=StanLikelihood(program) if LOG_LIK in program.shapes else None,
        observed=lambda: program.data,
    )


def _generated(program: StanProgram, values: Values, names: list[str], seed: int) -> Values:
    """Some outputs at these parameters. Those among the values are not worked out again."""
    if values.keys() >= set(names):
        return {name: values[name] for name in names}
    flat = [np.ravel(values[name], "F") for name in program.parameters.by_name]
    outputs, function = np.full(len(program.order), math.nan), program.outputs(len(program.order))
    try:
        x = program.whole.param_unconstrain(np.concatenate(flat, dtype=float))
    except RuntimeError:  # they lie outside their bounds
        pass
    else:
        outputs[0] = seed  # where a function with random numbers looks for it
        function.values(x, outputs)
    shapes = Packing({name: (shape, "f") for name, shape in program.shapes.items()})
    every = shapes.unpacked(outputs[program.order])
    return {name: every[name] for name in names}
