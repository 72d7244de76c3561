"""Build a model from a Stan file and its data, and refuse what Stan refuses, in Stan's words."""

import io
import re
from collections.abc import Mapping
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.recording import Recording
from chainsweep.errors import InputError
from chainsweep.models.library.comparing import trial_points
from chainsweep.models.stan.data import NamedEntries, gathered
from chainsweep.models.stan.library import SEED, message, stanli
from chainsweep.models.stan.model import StanModel
from chainsweep.models.stan.program import StanProgram, stan_program
from chainsweep.models.stan.source import DATA, GENERATED, StanSource, read_source, read_text

PRINTED_LINES, PRINTED_WIDTH = 5, 200


def checked_source(path: Path) -> StanSource:
    """Read a program, and refuse a fault in its syntax or its types."""
    library, source = stanli(), read_source(path)
    try:
        library.stan_to_mir(source.text)
    except RuntimeError as error:
        cause = str(error)
    else:
        return source
    folders = [file.parent for file in (path, *source.included)]
    try:  # again as it was written, for its own files and lines
        library.stan_to_mir(read_text(path), folders)
    except RuntimeError as error:
        cause = str(error)
    raise InputError(cause.replace("'string'", repr(path.name)).strip())


def stan_model(
    source: StanSource, keys: Mapping[str, Any], entries: NamedEntries | None
) -> StanModel:
    """`keys` and `entries` hold its data."""
    data = gathered(source, keys, entries)
    try:
        program = stan_program(source, data)
    except RuntimeError as error:
        raise InputError(_located(message(error), source)) from None
    if not program.whole.param_unc_num():
        raise InputError(f"{source.path.name} has no parameters, so there is nothing to sample")
    for name in re.findall(r"\bcomplex\w*[^;=]*?(\w+)\s*[;=]", _outputs_code(source)):
        if name in program.shapes:  # stanli would give only its real part
            raise InputError(f"{source.path.name}: {name} is complex; give its parts as reals")
    return StanModel(program, _printed(program), stan_model, recording=_recorded(program))


def _outputs_code(source: StanSource) -> str:
    return source.block("transformed parameters") + source.block("generated quantities")


def _located(cause: str, source: StanSource) -> str:
    """Put before a message the line of the declaration that it names."""
    named = re.search(r"variable name=(\w+)|^(\w+)(?:\[[\d, \[\]]*\])? is ", cause)
    lines = [at.line for at in source.declarations(DATA) if named and at.name in named.groups()]
    return f"{source.place(lines[0]) if lines else source.path.name}: {cause}"


def _recorded(program: StanProgram) -> Recording | str:
    """Its log density as the tracer records it, or why it cannot be traced."""
    from chainsweep.models.stan.translation import record_density  # it needs the extra

    try:
        code = program.source.up_to(GENERATED)
        return record_density(code, program.data, program.parameters.dimension)
    except TraceError as error:
        line = re.search(r"line (\d+)$", error.place or "")
        return f"{program.source.place(int(line[1]))}: {error.cause}" if line else error.cause


def _printed(program: StanProgram) -> str:
    """What `print` says as the program is loaded and evaluated once."""
    source = program.source
    if source.text == source.code:
        return ""
    with redirect_stdout(io.StringIO()) as heard, suppress(RuntimeError):
        model = stanli().bridgestan_model(stan_code=source.text, data=program.json, seed=SEED)
        model.log_density(x := trial_points(model.param_unc_num())[0])
        model.param_constrain(x, include_tp=True, include_gq=True, rng=model.new_rng(SEED))
    lines = [f"  {line:.{PRINTED_WIDTH}}" for line in dict.fromkeys(heard.getvalue().splitlines())]
    opening = f"`print` in {source.path.name} is silent while it is sampled."
    shown = [*lines[:PRINTED_LINES], *["  ..."] * (len(lines) > PRINTED_LINES)]
    return "\n".join([opening + " At a trial point it says:" * bool(lines), *shown])
