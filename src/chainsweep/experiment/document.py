"""A YAML 1.2 file as a plain mapping."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode

from chainsweep.errors import InputError

TEXT_KEYS = {"name", "label", "account", "queue"}


class _Constructor(SafeConstructor):
    def construct_mapping(self, node: MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                continue
            if key.value in seen:
                raise InputError(f"line {key.start_mark.line + 1}: {key.value}: repeated key")
            seen.add(key.value)
            # `label: 010` is text, and must not come back as "10".
            if key.value in TEXT_KEYS and isinstance(value, ScalarNode) and value.value:
                value.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a file of keys and values, or raise an InputError naming the file and the line."""
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = _Constructor
    try:
        document = reader.load(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = " (indent with spaces, not tabs)" if "'\\t'" in str(error.problem) else ""
        raise InputError(f"{path}: {line}{error.problem}{hint}") from None
    except YAMLError as error:
        raise InputError(f"{path}: save it as UTF-8 text: {str(error).splitlines()[0]}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None
    if not isinstance(document, dict):
        raise InputError(f"{path}: expected lines of the form `key: value`")
    return document
