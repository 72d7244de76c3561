"""stanli, which is imported only here, and only when a Stan program is first used."""

import json
import re
import shlex
import sys
import threading
from functools import cache, lru_cache
from importlib import import_module, metadata
from importlib.util import find_spec
from typing import Any

import numpy as np

from chainsweep.errors import InputError

PACKAGES = ("stanli", "bridgestan", "lark")  # those of the extra `stan`
SEED = 1  # of the random numbers in transformed data
KEPT = 32  # programs, each with its data
# Words that show the fault to be stanli's. The last are about an empty array of integers.
LACKING = (
    r"\bunsupported |requires the MIR interpreter|runtime-control region|must be a known data"
    r"|needs a nonempty vector|must be int data"
)


@cache
def stanli() -> Any:
    if missing := [name for name in PACKAGES if not find_spec(name)]:
        # This Python's pip finds chainsweep installed. Another would seek it on an index.
        command = f'{shlex.quote(sys.executable)} -m pip install "chainsweep[stan]"'
        raise InputError(f"a Stan program needs {missing[0]}, so give: {command}")
    return import_module("stanli")


@cache
def version() -> str:
    return metadata.version("stanli")


def instance(code: str, data: str) -> Any:
    """A `bridgestan.StanModel` for this thread. Stan's refusals are RuntimeErrors."""
    return _instance(code, data, threading.get_ident())


@lru_cache(KEPT)
def _instance(code: str, data: str, thread: int) -> Any:
    return stanli().bridgestan_model(
        stan_code=code, data=data, seed=SEED, capture_stan_prints=False
    )


def as_json(data: dict[str, Any]) -> str:
    """In Stan's form, where a number that is not finite is a string."""

    def written(value: Any) -> str:
        text = json.dumps(np.asarray(value).tolist())
        return text if np.isfinite(value).all() else re.sub("-?Infinity|NaN", r'"\g<0>"', text)

    return "{" + ", ".join(f'"{name}": {written(value)}' for name, value in data.items()) + "}"


def message(error: Exception) -> str:
    """Stan's own words, without the part of stanli that spoke or a dump of its insides."""
    text = re.sub(r"\bstanli [\w ]+: ", "", str(error).strip())
    if not re.search(LACKING, text):
        return re.sub(r" \| in: .*", "", text, flags=re.DOTALL)
    text = re.sub(r" \| in: \(*(\w+).*", r" (\1)", text, flags=re.DOTALL)
    return f"it is valid Stan, but stanli {version()} cannot run it: {text}"
