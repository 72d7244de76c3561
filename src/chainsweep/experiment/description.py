"""An experiment that was given as a dict, written out as its file would be, for the report."""

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from chainsweep.experiment.tables.memory import describe, is_array, is_frame

LONGEST_ARRAY = 20  # entries; a longer one is shown by its shape


def description(keys: Mapping[str, Any]) -> str:
    """The keys as YAML-like text. It holds no object's address, so every process gives the same."""
    return "".join(f"{key}: {_written(value)}\n" for key, value in keys.items())


def _written(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_written(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple | range):
        return f"[{', '.join(map(_written, value))}]"
    if callable(value):
        return f"<function {getattr(value, '__name__', type(value).__name__).strip('<>')}>"
    if is_frame(value) or (is_array(value) and np.size(value) > LONGEST_ARRAY):
        return f"<{describe(value)}>"
    if is_array(value) or isinstance(value, np.generic):
        return _written(np.asarray(value).tolist())
    if isinstance(value, str | os.PathLike):
        return text if (text := str(value)).isidentifier() else json.dumps(text, ensure_ascii=False)
    return json.dumps(value, default=lambda other: f"<{type(other).__name__}>")
