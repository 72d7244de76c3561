"""Write the reference page, the list of what is traced and the JSON Schemas, from the code."""

import builtins
import json
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import typer
from scipy import special

from chainsweep.cli import app
from chainsweep.compiler import recording  # noqa: F401, which fills the tables
from chainsweep.compiler.operations import sparse, spectral
from chainsweep.compiler.record import complex_ufuncs, dispatch
from chainsweep.compiler.record.library import (
    distributions,
    reductions,
    scipy_functions,
    signatures,
    sparse_functions,
)
from chainsweep.compiler.record.library.complex_functions import MAX_ELIMINATED
from chainsweep.compiler.record.stand_ins import BUILTINS
from chainsweep.compiler.record.ufuncs import FORMULAS, ON_BOOLEANS
from chainsweep.diagnostics.error import ErrorMeasure
from chainsweep.experiment.schema import Budget, ExperimentFile, SamplerOptions, TargetOptions
from chainsweep.mcmc.chain.options import Coupling, Criterion, Record
from chainsweep.mcmc.samplers.catalogue import SAMPLERS
from chainsweep.mcmc.targets.catalogue import TARGETS
from chainsweep.pipeline.workflow import WorkflowConfig
from chainsweep.store import vocabulary as words

ROOT = Path(__file__).resolve().parents[1]
TABLE_KEYS = {
    "data": "A [regression table](data.md). Then `y` names a column, `A` lists columns (default:"
    " all others), and `noise` is required.",
    "standardize": "With `data`: whether the penalty acts on columns of unit sd. Default true.",
}
# These have no handler, since NumPy's own source is traced. Listing them has them tested.
THROUGH_SOURCE = {
    "numpy": "angle diag_indices_from diff fill_diagonal isclose iscomplexobj isrealobj isscalar"
    " iterable outer polyval tensordot tril_indices_from triu_indices_from",
    "numpy.linalg": "cond matrix_power matrix_rank multi_dot",
}
RESULTS = {
    "Each run (`sampler`, `dimension`, `h`, `seed`)": words.PER_RUN | words.RUN_EFFICIENCY,
    "Each run and `coordinate`": words.PER_COORDINATE,
    "Each run and `criterion`": words.PER_CRITERION,
    "Each run and `cost`": words.PER_COST,
    "Each cell (`sampler`, `dimension`, `h`)": words.ACROSS_SEEDS
    | words.CELL_EFFICIENCY
    | words.TRUST
    | words.JUMPS
    | words.ERROR,
    "Each `sampler` and `dimension`": words.BEST | words.BEST_ERROR | words.PER_SETUP,
    "Each `sampler`": words.PER_SAMPLER | words.SCALING,
    "Comparing methods (`method_name`)": words.METHOD_ESS
    | words.METHOD_ERROR
    | words.METHODS
    | words.OVERALL_ESS
    | words.OVERALL_ERROR,
    "With `coupling`: each run, then each cell": words.PER_PAIR | words.ACROSS_PAIRS,
    "Each cell of a model with a pointwise log likelihood": words.LOO,
    "With `replicates`: each fit, by `replicate`": words.FIT_TEXTS | words.PER_FIT,
    "With `replicates`: each fit and `coordinate`": words.PER_ESTIMATE,
    "With `replicates`: each cell, and for a measure each `coordinate` and any `level`": (
        words.STUDY_ANSWERS | words.EXPONENTS
    ),
}
INTRODUCTION = """\
# Reference

<!-- `make docs` writes this page. Edit the models, or docs/generate.py. -->

## Commands

Exit status: 0 done; 1 some runs failed, or the disk or cluster did (finished runs are kept);
2 bad input (nothing was started); 130 interrupted.
"""
FILE_RULES = """\
The file is YAML 1.2, and paths in it are relative to it. Names ignore case and take `-` for `_`.
A number may be written `1e5` or `-1/3`.

- A list for a target's number, such as `penalty: [0.5, 1, 2]`, is swept and becomes a dim of the
  summary. Where a list already means a vector, write `{sweep: [...]}`.
- Any target may name a Python file as its `simulator`, for [a simulation study](studies.md).
- A list for a sampler's own key gives several samplers, labelled like `hmc(steps=5)`.
- For completion in an editor, point its YAML plugin at
  [the JSON Schema](../workflow/schemas/experiment.schema.json).
"""
PYTHON = """\
## Python

| Call | Returns |
|---|---|
| `chainsweep.run(experiment, results="results", workers=None, cluster=None, verbose=False)` | the summary, as an `xarray.Dataset`. `experiment` is a file or [a dict](python.md). `cluster` is a file or a Dask `Client`, and `workers=0` runs in this process. Failed runs are marked in it and do not raise |
| `chainsweep.sample(target=, sampler=, dimension=, h=, seed=0, ...)` | one chain, or one for each of `seeds`, run in this process, as an `xarray.DataTree` in ArviZ's layout. It takes the keys of `run` with single values, by name or as a dict |
| `chainsweep.export(file, output, results="results", runs=False, include=())` | nothing; it writes [the study as an archive](export.md) |
| `chainsweep.open_summary(folder)` | a stored summary, as `run` returned it |
| `chainsweep.open_trace(folder, sampler=, target=, dimension=, h=, seed=None)` | a cell's stored draws in the same layout, with seeds as chains |
| `chainsweep.diagnostics.ess_bulk(draws)`, `ess_tail`, `ess_mean`, `mcse_mean`, `rhat` | a number, from an array of shape (chain, draw) |
| `chainsweep.plots` | [the report's figures](reports.md) |
| `chainsweep.theory` | [the papers' bounds](theory.md) |

Bad input raises `chainsweep.errors.InputError`, which is a `ValueError`.

## Results

These are the variables of `summary.zarr`. Swept keys, or a list of targets, add dims to all of them.
A sampler may add [statistics of its own](samplers.md), such as `swap_rate_0`. `coordinate` is a
position among the recorded coordinates, followed by the functions; `coordinate_index` and
`coordinate_name` say which. Numbers are NaN where a run is failed, pending or absent. A time that
was not reached is +inf, so take quantiles of times with `method="inverted_cdf"`.
"""  # noqa: E501
TRACED = f"""\
# Functions that can be traced

<!-- `make docs` writes this page from the tracer's tables. Edit those, or docs/generate.py. -->

These may be given values that depend on [a model's parameters](models.md#what-can-be-traced). On data alone,
any function may be used. Other names for the same function, such as `np.abs`, are traced too. So is a function
that NumPy writes in Python from those below, such as `np.average`, `np.ptp` or `np.meshgrid`.

An option means what it does in NumPy or SciPy. If it cannot be traced, as `sorter` of `np.searchsorted` cannot, the
notice names it.

- `sort` and `median` take up to {reductions.MAX_SORTED} entries along their axis.
- An array, but not a list or a Series, may be read by an index that depends on the parameters. Such an index has no slope, and
  one that is out of range raises `IndexError`.
- An interpolant's points and values may depend on the parameters, wherever it was built. So may its knots, except
  in a grid, a B-spline, `CubicSpline`, or a quadratic or cubic `interp1d`. It has its call, `derivative`,
  `antiderivative`, and `integrate` or `integral`. A spline that is fitted to such values needs `s=0` or given
  knots. A grid's method is `linear` or `nearest`.
- The bitwise functions take only booleans, `cross` vectors of three entries, and `polygamma` the orders 0 and 1.
- The incomplete gamma and beta functions, and the tails that are made of them, keep 11 digits for shapes from 10⁻³
  to 10⁶, and their logarithms do not underflow where SciPy's do. Smaller shapes leave an absolute error of 10⁻¹⁴. Beyond 10¹⁰ they may be
  NaN near the mean. A tail of `betabinom` adds up all `n` masses, and `n` must be data.
- `allow_singular=True` costs a dozen products of matrices, so leave it out for a positive definite covariance.
- An angle beyond 10¹⁴ has under three digits left of its place in the circle, so its sine is NaN.
- `simpson`, `savgol_filter`, `detrend` and the filters of `scipy.ndimage` take up to 4,096 entries along their axis, and only
  their first argument may depend on the parameters.
- An FFT may have any length. It is quickest if that has only small prime factors.
"""  # noqa: E501
MATRICES = f"""\
## Matrices

- **Eigenvalues and singular values may repeat**, if the result is smooth there, as `V * f(w) @ V.T` is. Its gradient then has about
  seven digits. For this the gradient computes what depends on `w` three times. Within a `scan`, use `w` and `V` in the step that finds them.
  - An `f` that cancels, as `np.log(1 + w)` does at a tiny `w`, is safe unless the model then magnifies its tiny result, as by inverting it.
    Then write `np.log1p(w)` or `np.expm1(w)`.
  - Where more than {spectral.MAX_COPIED:,} operations depend on `w`, as in an unrolled filter, the repeats stop at the next decomposition.
    That is exact if `w` and `V` reach it only as a matrix such as `V * f(w) @ V.T`. If they reach it apart, the gradient may be wrong
    where values repeat.
- **The signs of eigenvectors and singular vectors are arbitrary**, so a model that depends on them, such as `V * np.sqrt(w) @ z`, is
  not traced. Use a Cholesky factor, or fix them with `V * np.sign(V[0])`. `qr` and `lu_factor` follow LAPACK.
- `sqrtm` takes symmetric matrices, and is NaN for others. Where a traced matrix lacks full rank, the residuals of `lstsq` are NaN,
  and not empty.
- **A sparse matrix** has a pattern from data, and any values. It takes `+`, `-`, `*`, `/`, `@`, `**`, `.T`, `.data`, indexing,
  assignment, changes of format, and `copy`, `diagonal`, `dot`, `multiply`, `power`, `setdiag`, `sum`, `toarray` and `trace`.
  What would be an `np.matrix` is an array.
- **Sparse solves** pivot as the values require, and choose their own order. So of `splu`, use only `.solve` and the determinant, as
  `np.log(abs(lu.U.diagonal())).sum()`. The factors have room for any choice of pivots, unless that could take over
  {sparse.MOST_ROOM:,} entries. Then they get that many, or 1.5 times what random values need if that is more, and a matrix that overfills them gives NaN.
- A constant banded or sparse matrix is factorised only once. `eigh_tridiagonal` works on the dense matrix, and so do the sparse
  `inv`, `expm` and `expm_multiply`, up to {sparse_functions.MAX_DENSE} rows.
"""  # noqa: E501
COMPLEX = f"""\
## Complex numbers

Write them as NumPy does: `a + 1j * b`, `complex(a, b)` or `np.zeros(n, complex)`. Complex [data](data.md) may be
arrays, or come from an `.npz` or `.npy` file.

- They must be complex128. A cast to float drops the imaginary part, as NumPy's does.
- Where a part is infinite, the result may be NaN though NumPy's is not, or the reverse.
- `det` and `slogdet` take up to {MAX_ELIMINATED} rows.

All that only makes or moves entries takes them, as do the FFTs, `real`, `imag` and these functions. Any other is refused.
"""  # noqa: E501


def described(model: type) -> dict[str, str]:
    """A model's public keys, each with its meaning and any plain default."""
    return {
        key: field.description
        + (
            f" Default {json.dumps(field.default)}."
            if isinstance(field.default, int | float | str)
            else ""
        )
        for key, field in model.model_fields.items()
        if field.description
    }


def target_options() -> dict[str, str]:
    return described(TargetOptions) | {"simulator": "A Python file that simulates its data."}


def own_keys(name: str, model: type) -> dict[str, str]:
    return described(model) | (TABLE_KEYS if name == "lasso" else {})


def table(heading: str, rows: Mapping[str, str]) -> Iterator[str]:
    yield f"| {heading} | Meaning |\n|---|---|"
    for key, meaning in rows.items():
        yield "| " + " | ".join(part.replace("|", r"\|") for part in (f"`{key}`", meaning)) + " |"
    yield ""


def commands() -> Iterator[str]:
    meanings, options = {}, {}
    for name, command in typer.main.get_command(app).commands.items():
        usage = [name]
        for option in (option for option in command.params if not option.hidden):
            is_option = option.param_type_name == "option"
            word = (
                " ".join(filter(None, [option.opts[0] * is_option, option.metavar]))
                or option.name.upper()
            )
            word += "..." * (option.nargs == -1)
            usage.append(word if option.required else f"[{word}]")
            if is_option:
                options[word] = option.help
        meanings[" ".join(usage)] = command.help
    yield from table("Command", meanings)
    yield from table("Option", options)


def reference() -> Iterator[str]:
    yield INTRODUCTION
    yield from commands()
    yield f"## The experiment file\n\n{FILE_RULES}"
    yield from table("Key", described(ExperimentFile))
    for title, model in {
        "`record`": Record,
        "An entry of `criteria`": Criterion,
        "`coupling`": Coupling,
        "`budget`": Budget,
        "`error`": ErrorMeasure,
        "Any entry of a list of targets": TargetOptions,
        "Any entry of `samplers`": SamplerOptions,
    }.items():
        yield f"### {title}\n"
        yield from table("Key", described(model))
    for kind, catalogue in ("Target", TARGETS), ("Sampler", SAMPLERS):
        yield f"### {kind}s' own keys\n\nSee also [their formulas]({kind.lower()}s.md).\n"
        keys = {
            f"{name}: {key}": text
            for name, model in catalogue.items()
            for key, text in own_keys(name, model).items()
        }
        yield from table(f"{kind} and key", keys)
    yield PYTHON
    for title, meanings in RESULTS.items():
        yield f"### {title}\n"
        yield from table("Variable", meanings)


def traced_functions() -> dict[str, list[str]]:
    """The names in the tracer's tables, by the module or class that has them."""
    found = {module: set(names) for module, names in scipy_functions.BY_MODULE.items()}
    for function in dispatch.HANDLERS:
        module = getattr(function, "__module__", None) or "numpy"
        if getattr(function, "__objclass__", None) is np.ufunc:
            module = "numpy.ufunc"
        if not module.startswith("scipy"):  # those are added as they are met
            found.setdefault(module, set()).add(function.__name__)
    for name in FORMULAS | ON_BOOLEANS:
        for module in np, special:
            if isinstance(getattr(module, name, None), np.ufunc):
                found[module.__name__].add(name)
                break
    for module, names in THROUGH_SOURCE.items():
        found[module] |= set(names.split())
    found["numpy.ndarray"] = dispatch.MOVES | dispatch.FUNCTIONS
    public = [name for name in BUILTINS if not name.startswith("_")]
    found["builtins"] = {name for name in public if BUILTINS[name] is not getattr(builtins, name)}
    return {module: sorted(found[module], key=str.lower) for module in sorted(found)}


def complex_functions() -> list[str]:
    names = complex_ufuncs.COMPLEX_VALUED | complex_ufuncs.REAL_VALUED | signatures.ON_COMPLEX
    return sorted([*names, "angle", "diff", "outer", "polyval", "select", "tensordot", "where"])


def traced_distributions() -> dict[str, list[str]]:
    return {family.name: list(family.methods) for family in distributions.STAND_INS.values()}


def traced() -> Iterator[str]:
    def listed(names: list[str]) -> str:
        return ", ".join(f"`{name}`" for name in names)

    yield TRACED
    yield "## `scipy.stats`\n\nFrozen or not, and with `loc` and `scale` where SciPy has them.\n"
    by_methods: dict[str, list[str]] = {}
    for name, methods in sorted(traced_distributions().items()):
        by_methods.setdefault(listed(methods), []).append(name)
    yield "| Distributions | Methods |\n|---|---|"
    for methods in sorted(by_methods, key=len, reverse=True):
        yield f"| {listed(by_methods[methods])} | {methods} |"
    yield f"\n{MATRICES}".rstrip()
    yield f"\n{COMPLEX}\n{textwrap.fill(listed(complex_functions()), 116)}"
    for module, names in traced_functions().items():
        yield f"\n## `{module}`\n\n{textwrap.fill(listed(names), 116)}"
    yield ""


def entry_schema(catalogue: Mapping[str, type], common: dict[str, str]) -> dict:
    """A name, or a mapping. Values stay open, since any may be a fraction, a file or a sweep."""
    name = {"anyOf": [{"enum": list(catalogue)}, {"type": "string"}]}
    by_name = [
        {
            "if": {"properties": {"name": {"const": key}}},
            "then": {
                "properties": {"name": {}}
                | {k: {"description": text} for k, text in (common | own_keys(key, model)).items()},
                "additionalProperties": False,
            },
        }
        for key, model in catalogue.items()
    ]
    return {
        "anyOf": [
            name,
            {
                "type": "object",
                "properties": {"name": name},
                "required": ["name"],
                "allOf": by_name,
            },
        ]
    }


def experiment_schema() -> dict:
    """The models' own schema, widened to the short forms that the reader also takes."""
    schema = ExperimentFile.model_json_schema()
    keys, sampler = schema["properties"], entry_schema(SAMPLERS, described(SamplerOptions))
    criterion = {"anyOf": [{"type": "string"}, {"$ref": "#/$defs/Criterion"}]}
    text = {"type": "string"}

    def one_or_many(item: dict) -> dict:
        return {"anyOf": [item, {"type": "array", "items": item}]}

    for properties, key, form in (
        (keys, "target", one_or_many(entry_schema(TARGETS, target_options()))),
        (keys, "samplers", one_or_many(sampler)),
        (keys, "criteria", one_or_many(criterion)),
        (keys, "dimension", one_or_many({"type": "integer", "minimum": 1})),
        (schema["$defs"]["Record"]["properties"], "functions", one_or_many(text)),
    ):
        properties[key] = {"description": properties[key]["description"], **form}
    for model in schema, *schema["$defs"].values():
        model["additionalProperties"] = False
    return schema


def documents() -> dict[Path, str]:
    schemas = {"experiment": experiment_schema(), "config": WorkflowConfig.model_json_schema()}
    pages = {ROOT / f"docs/{page.__name__}.md": "\n".join(page()) for page in (reference, traced)}
    return pages | {
        ROOT / f"workflow/schemas/{name}.schema.json": json.dumps(
            schema, indent=1, ensure_ascii=False
        )
        + "\n"
        for name, schema in schemas.items()
    }


if __name__ == "__main__":
    for path, content in documents().items():
        path.write_text(content, encoding="utf-8")
