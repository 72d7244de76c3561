"""A run's recorded columns, as the named values that a simulator takes."""

from chainsweep.compiler.packing import Packing
from chainsweep.mcmc.chain.run import Setup

IN_PART = " in part"  # ends the name of a variable that is not recorded whole, so none takes it


def packing_of(setup: Setup, point: str) -> Packing:
    """`point` names the vector of a target that has no named parameters."""
    recorded, forms = setup.recorded, dict[str, tuple[tuple[int, ...], str]]()
    if len(recorded.of_x):
        is_whole = recorded.of_x.tolist() == list(range(setup.target.dimension))
        forms[point + IN_PART * (not is_whole)] = (len(recorded.of_x),), "f"
    for each in recorded.variables:
        shape = each.shape if each.is_whole else (len(each.entries),)
        forms[each.name + IN_PART * (not each.is_whole)] = shape, "f"
    return Packing(forms)


def has_every_parameter(setup: Setup, values: Packing, point: str) -> bool:
    parameters = setup.target.transform().parameters
    return values.forms.keys() >= set(parameters.by_name if parameters else [point])
