"""The keys of an experiment file."""

import os
import unicodedata
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    StrictStr,
    WithJsonSchema,
    model_validator,
)

from chainsweep.diagnostics.error import ErrorMeasure
from chainsweep.experiment.lengths import FULL_LENGTH
from chainsweep.experiment.units import to_seconds
from chainsweep.mcmc.chain.options import Coupling, Criterion, Record, Start, is_word
from chainsweep.settings import Count, Index, Number, Settings, as_list, to_number, to_whole
from chainsweep.store.results import RESERVED_FOLDERS, RESERVED_INSIDE


def _is_one_line(text: str) -> bool:
    """Unlike `isprintable`, this allows the joiners of Persian and of emoji."""
    return not {"Cc", "Cs", "Zl", "Zp"} & set(map(unicodedata.category, text))


def check_name(name: str) -> str:
    """An experiment's name is a folder under the results."""
    parts = name.lower().split("/")
    if not _is_one_line(name) or "\\" in name or len(os.fsencode(name)) > 200:
        raise ValueError(f"{name!r:.60} must be one short line, with no backslash")
    if any(part[:1] in ("", ".", "-", "~") or part != part.strip() for part in parts):
        raise ValueError(f"no part of {name!r} may be empty, or start with a dot, dash or space")
    if parts[0] in RESERVED_FOLDERS or RESERVED_INSIDE & set(parts[1:]):
        raise ValueError(f"{name!r} is a folder that chainsweep uses; choose another `name`")
    return name


def _check_label(label: str) -> str:
    if not label.strip() or not _is_one_line(label) or len(label) > 200:
        raise ValueError(f"expected one line of up to 200 characters, got {label!r:.60}")
    return label


def _to_step_sizes(value: object) -> str | tuple[float, ...]:
    values: Any = as_list(value)
    for word in "auto", "search":
        if any(is_word(item, word) for item in values):
            if len(values) > 1:
                raise ValueError(
                    f"`{word}` stands alone; give a second sampler entry for fixed step sizes"
                )
            return word
    sizes = tuple(sorted(set(map(to_number, values))))
    if not sizes or sizes[0] <= 0:
        raise ValueError(f"expected positive numbers, `auto` or `search`, got {value!r:.60}")
    return sizes


def _to_numbers(noun: str, value: object) -> Sequence[int]:
    if isinstance(value, str) or not hasattr(value, "__len__"):
        if not 1 <= (count := to_whole(value)) < 2**63:
            raise ValueError(f"expected how many {noun}s, or a list of them, got {value!r}")
        return range(count)
    numbers = sorted(map(to_whole, as_list(value)))  # type: ignore[call-overload]
    if not numbers or not 0 <= numbers[0] <= numbers[-1] < 2**63:
        raise ValueError("expected whole numbers from 0 up to 2^63")
    if repeated := [a for a, b in pairwise(numbers) if a == b]:
        raise ValueError(f"{noun} {repeated[0]} is repeated")
    return numbers


def _numbers(noun: str) -> tuple[PlainValidator, WithJsonSchema]:
    return PlainValidator(partial(_to_numbers, noun)), WithJsonSchema({"type": ["number", "array"]})


def _to_entry(value: object) -> dict[str, Any]:
    """A bare name or function, or a mapping with `name` or with functions."""
    if isinstance(value, Mapping):
        if "name" not in value and not any(map(callable, value.values())):
            raise ValueError(
                f"`name` is missing from {value!r:.60}; write {{name: NAME, key: value}}"
            )
        return {str(key): item for key, item in value.items()}
    if isinstance(value, list | tuple) or value is None:
        raise ValueError(f"expected a name, or a mapping with `name`, got {value!r:.60}")
    return {"name": value}


def _to_targets(value: object) -> dict[str, Any] | list[dict[str, Any]]:
    if not isinstance(value, list | tuple):
        return _to_entry(value)
    if not value:
        raise ValueError("expected at least one target")
    return list(map(_to_entry, value))


def _none_as_empty(value: object) -> object:
    return [] if is_word(value, "none") else as_list(value)


StepSizes = Annotated[
    Any, PlainValidator(_to_step_sizes), WithJsonSchema({"type": ["number", "string", "array"]})
]
Entry = Annotated[Any, PlainValidator(_to_entry), WithJsonSchema({"type": ["string", "object"]})]
Targets = Annotated[
    Any, PlainValidator(_to_targets), WithJsonSchema({"type": ["string", "object", "array"]})
]
Dimensions = Annotated[list[Count], Field(min_length=1), BeforeValidator(as_list)]
File = Annotated[Any, WithJsonSchema({"type": ["string", "object"]})]
Label = Annotated[str, AfterValidator(_check_label)]
Seeds = Annotated[Any, *_numbers("seed")]
Replicates = Annotated[Any, *_numbers("replicate")]
Time = Annotated[int, PlainValidator(to_seconds), WithJsonSchema({"type": ["number", "string"]})]


class Budget(Settings):
    """The cost of each run after burn-in. A density is one call, and a gradient two."""

    gradients: Count | None = Field(None, description="So many gradients, or twice as many calls.")
    calls: Count | None = Field(None, description="So many calls.")

    @model_validator(mode="before")
    @classmethod
    def _has_one_unit(cls, given: Any) -> Any:
        if not (isinstance(given, Mapping) and len(given) == 1 and None not in given.values()):
            raise ValueError(f"expected `{{gradients: N}}` or `{{calls: N}}`, got {given!r:.60}")
        return given

    @property
    def in_calls(self) -> int:
        return self.calls or 2 * (self.gradients or 0)


class TargetOptions(Settings):
    """The keys that an entry of a list of targets may have, beside the target's own."""

    label: Label | None = Field(
        None, description="Its name in the results. Default: `name`, or the file's stem."
    )
    dimension: Dimensions | None = Field(None, description="In place of the common value.")
    start: Start | None = Field(None, description="In place of the common value.")
    burn_in: Index | None = Field(None, description="Likewise. A sampler's own comes first.")
    budget: Budget | None = Field(None, description="Likewise.")
    reference: File = Field(None, description="Its truth, as for a single target.")


class SamplerOptions(Settings):
    """The keys that any sampler's entry may have, beside the sampler's own."""

    label: Label | None = Field(
        None, description="Its name in the results. Default: `name`, or the file's stem."
    )
    h: StepSizes | None = Field(None, description="Its own step sizes, in place of the common `h`.")
    h_power: Number = Field(0.0, ge=-9, le=9, description="The step size is h × dimension^h_power.")
    burn_in: Index | None = Field(None, description="In place of the common value.")
    draws: Count | None = Field(None, description="In place of the common value.")
    length_power: Number = Field(
        0.0, ge=-9, le=9, description="Multiplies both lengths by dimension^length_power."
    )
    record: Record = Field(Record(), description="Keys given here replace the common ones.")


class ExperimentFile(Settings):
    """A grid of runs."""

    name: Annotated[StrictStr, AfterValidator(check_name)] | None = Field(
        None, description="The folder for its results. Default: the file's stem."
    )
    target: Targets = Field(
        description="A name, or a `.py` or `.stan` file; a mapping of `name` and keys; or a list."
    )
    samplers: Annotated[list[Entry], Field(min_length=1), BeforeValidator(as_list)] = Field(
        description="One entry, or a list. Each is written as the target is."
    )
    dimension: Dimensions | None = Field(
        None, description="One, or a list. Leave it out when the target's data fix it."
    )
    h: StepSizes | None = Field(
        None, description="A step size, a list of them, `auto` or `search`."
    )
    seeds: Seeds = Field(4, validate_default=True, description="How many, from 0; or a list.")
    replicates: Replicates | None = Field(
        None, description="Simulated data sets to fit in each cell: how many, from 0; or a list."
    )
    true_values: dict[str, Any] | None = Field(
        None, description="Values by name that replicates take, and do not draw from the prior."
    )
    burn_in: Index = Field(
        FULL_LENGTH,
        description="Steps before the first draw. With no length given, `nuts` may take fewer.",
    )
    draws: Count = Field(FULL_LENGTH, description="Steps after burn-in, before thinning. Likewise.")
    budget: Budget | None = Field(None, description="One cost for every run, in place of `draws`.")
    extend: Index = Field(
        0,
        le=30,
        description="Double the cells that lack only draws so many times at most."
        " With `replicates`, each fit; default 5.",
    )
    tries: Count | None = Field(
        None,
        le=100,
        description="Starts that a chain tries. Default: 1; at times 6 in `nuts`.",
    )
    reference: File = Field(
        None, description="The truth: a table of `name`, `mean` and `sd`, or draws by name."
    )
    error: ErrorMeasure = Field(
        ErrorMeasure(), description="How error against the truth is measured."
    )
    baseline: str | None = Field(
        None, description="The method that others are measured by. Default: `nuts`, or the first."
    )
    start: Start | None = Field(
        None,
        description="`far`, `stationary`, `mode`, a number, a vector, a file, or values by name."
        " Default: your target's own `start`, or else `far`.",
    )
    record: Record = Field(Record(), description="What is stored of each draw.")
    criteria: Annotated[tuple[Criterion, ...], BeforeValidator(_none_as_empty)] | None = Field(
        None, description="Tests of convergence; `[]` for none. Default: all that apply."
    )
    coupling: Coupling | None = Field(None, description="Also run a coupled pair with each run.")
    predictive: bool | None = Field(
        None,
        description="Whether a fit gives new data and LOO, where its model can. Default: yes for"
        " your own models.",
    )
    timeout: Time | None = Field(
        None, description="Fail a run that makes no progress for so long: `90s`, `10m`, `2h`."
    )
