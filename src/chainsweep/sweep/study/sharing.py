"""Compile a problem once for all its replicates, and check that on a second data set."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.packing import Packing
from chainsweep.compiler.simd.random import generator
from chainsweep.errors import ChainsweepError
from chainsweep.mcmc.chain.replay import recorded_at
from chainsweep.mcmc.chain.run import Run
from chainsweep.mcmc.chain.start import starting_point
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.targets.user import user_target
from chainsweep.models.any_data import SharedCode, agree
from chainsweep.models.simulator import Values
from chainsweep.usercode.compiling.fallback import TRACER, FallbackError

COMPARED_POINTS = 4


class Form:
    """What the data sets have in common: which entries vary, their shapes, and the others' values.

    `data` are the first few, and `own` has the values that the model was built with.
    """

    def __init__(self, data: Sequence[Values], own: Values) -> None:
        self.fixed = {
            name: value
            for name, value in data[0].items()
            if all(_equal(value, each.get(name)) for each in (own, *data[1:]))
        }
        self.varying = Packing.of({k: at for k, at in data[0].items() if k not in self.fixed})

    def fits(self, data: Values) -> bool:
        varying = {name: value for name, value in data.items() if name not in self.fixed}
        is_alike = all(_equal(value, data.get(name)) for name, value in self.fixed.items())
        return is_alike and Packing.of(varying) == self.varying

    def among(self, data: Values) -> Values:
        return {name: data[name] for name in self.varying.forms}


def _equal(one: object, other: object) -> bool:
    is_float = np.asarray(one).dtype.kind == np.asarray(other).dtype.kind == "f"
    return np.array_equal(one, other, equal_nan=is_float)  # type: ignore[arg-type]


def only(names: Collection[str], data: Values) -> Values:
    return {name: value for name, value in data.items() if name in names}


def shared_code(run: Run, form: Form, other: Values | None) -> SharedCode | str:
    """Text says why each data set must be compiled anew. `other` is one more that fits the form."""
    setup = run.setup
    if not (model := setup.target.model) or setup.target.compiled_by != TRACER:
        return "it is not traced"
    if other is None:
        return "its data differ in shape"
    if texts := [name for name, (_, kind) in form.varying.forms.items() if kind not in "biuf"]:
        return f"{texts[0]} is text"
    offered = model.extras.get("monitor", {})
    monitored = {name: offered[name] for name in setup.functions if name in offered}
    try:
        shared = SharedCode(model, form.varying, monitored)
        given = user_target(shared.with_data(form.among(other)), None)
        exact = setup.target.with_data(only(setup.target.data_names, other))
        if _differ(run, given, exact, shared.tolerance):
            return "the model does more with its data than the tracer can see"
    except TraceError as error:
        return error.cause.replace("the parameters", "the parameters or the simulated data")
    except (ChainsweepError, FallbackError) as error:
        return str(error)
    return shared


@np.errstate(all="ignore")
def _differ(run: Run, given: Target, exact: Target, tolerance: float) -> bool:
    """In the log density up to a constant, its gradient, or what is recorded."""
    rng, found = generator("comparing"), []
    points = np.array([starting_point(exact, "far", rng) for _ in range(COMPARED_POINTS)])
    if given.dimension != exact.dimension:
        return True
    for target in given, exact:
        density, gradients = target.density(), np.zeros_like(points)
        values = np.array([*map(density.value_and_grad, points, gradients)])
        rows = recorded_at(run._replace(setup=replace(run.setup, target=target)), points)
        found.append([values - values[0], *gradients, *rows.T])
    floor = max(tolerance, 1e-12 * abs(values).max())
    return not all(agree(one, other, floor) for one, other in zip(*found, strict=True))
