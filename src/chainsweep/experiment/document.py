"""A YAML 1.2 file as a plain mapping."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from chainsweep.errors import InputError

TEXT_KEYS = {"name", "label", "account", "queue", "sheet"}
MAX_BYTES = 1_000_000
MAX_VALUES = 500_000  # with aliases written out

_TAG = "tag:yaml.org,2002:"
_FALSE_SPACES = "\xa0\u2007\u2009\u202f\u200b\u3000"
_FALSE_SPACE = re.compile(f"(^|[:-])[{_FALSE_SPACES}]|[{_FALSE_SPACES}](#|$)")
_RETYPE_SPACE = "holds a non-breaking or invisible space; retype it as a plain one"
_HINTS = {
    "'\\t'": "indent with spaces, not tabs",
    "'`'": "remove the lines of backticks around a copied example",
    "escape": "write a Windows path in single quotes, or with /",
    "another document": "a file holds one experiment; remove the `---`",
}


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a file of keys and values, or raise an InputError naming the file and the line."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        document = _load(content)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except MarkedYAMLError as error:
        raise InputError(f"{path}: {_explain(error, content)}") from None
    except YAMLError as error:
        raise InputError(f"{path}: save it as UTF-8 text: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply, or an alias holds itself") from None
    except (ValueError, LookupError, AssertionError) as error:  # as from `!!bool maybe`
        raise InputError(f"{path}: {error}") from None
    if not isinstance(document, dict):
        raise InputError(f"{path}: expected lines of the form `key: value`")
    return document


def _load(content: bytes) -> object:
    if len(content) > MAX_BYTES:
        raise InputError(f"larger than {MAX_BYTES // 10**6} MB; put arrays in .csv or .npy files")
    reader = YAML(typ="safe", pure=True)
    root = reader.compose(content)
    if reader.version not in (None, (1, 2)):
        raise InputError("remove the %YAML line: only version 1.2 is read")
    if root is None:
        raise InputError("is empty; expected lines of the form `key: value`")
    _check(root, {})
    return reader.constructor.construct_document(root)


def _check(node: Node, sizes: dict[int, int]) -> int:
    """Check each node once, and return how many values it stands for."""
    if id(node) not in sizes:
        children = []
        if isinstance(node, MappingNode):
            _check_keys(node)
            children = [child for pair in node.value for child in pair]
        elif isinstance(node, SequenceNode):
            _check_commas(node)
            children = node.value
        else:
            _check_scalar(node)
        sizes[id(node)] = 1 + sum(_check(child, sizes) for child in children)
        if sizes[id(node)] > MAX_VALUES:
            raise _fault(node, f"expands to more than {MAX_VALUES:,} values")
    return sizes[id(node)]


def _check_keys(node: MappingNode) -> None:
    seen = set()
    for key, value in node.value:
        if not isinstance(key, ScalarNode):
            raise _fault(key, "a key must be a word, not a list or {braces}")
        if key.value in seen:
            raise _fault(key, f"{key.value}: repeated key")
        seen.add(key.value)
        # `label: 010` is text, and must not come back as "10".
        if key.value in TEXT_KEYS and isinstance(value, ScalarNode) and value.value:
            value.tag = _TAG + "str"


def _check_commas(node: SequenceNode) -> None:
    """Refuse `[0,5, 1,5]` and `[10,000]`. Nothing tells `[0,5]` from two numbers."""
    pairs = [pair for pair in pairwise(node.value) if all(map(_is_bare, pair))]
    tight = [(a, b) for a, b in pairs if b.start_mark.index == a.end_mark.index + 1]
    spaced = sum(a.end_mark.line == b.start_mark.line for a, b in pairs) > len(tight)
    for a, b in tight:
        if re.fullmatch(r"-?\d+,0\d+" if not spaced else r"-?\d+,\d+", f"{a.value},{b.value}"):
            raise _fault(
                a,
                f"{a.value},{b.value} may be one number or two; write decimals with a point, "
                "no thousands mark, and a space after each comma of a list",
            )


def _check_scalar(node: Node) -> None:
    if node.tag in (_TAG + "timestamp", _TAG + "value"):  # YAML 1.2 has no dates, and `=` is text
        node.tag = _TAG + "str"
    if "\0" in node.value:  # as from "data\01.csv"
        raise _fault(node, f"holds a null character; {_HINTS['escape']}")
    if _is_bare(node) and _FALSE_SPACE.search(node.value):
        raise _fault(node, _RETYPE_SPACE)
    if _is_bare(node) and node.value.startswith(tuple("“”„‘’‚«")):
        raise _fault(node, f"{node.value:.40} has curly quotes; retype them as straight ones")


def _is_bare(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style


def _fault(node: Node, cause: str) -> InputError:
    return InputError(f"line {node.start_mark.line + 1}: {cause}")


def _explain(error: MarkedYAMLError, content: bytes) -> str:
    """Word a syntax error, with the likely slip behind it."""
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    cause = ", ".join(filter(None, [error.context, error.problem]))
    hints = [hint for sign, hint in _HINTS.items() if sign in cause]
    for number, text in enumerate(content.splitlines()[:line], 1):
        if any(space.encode() in text for space in _FALSE_SPACES):
            hints.append(f"line {number} {_RETYPE_SPACE}")
    return f"line {line}: {cause}" + (f" ({hints[0]})" if hints else "")
