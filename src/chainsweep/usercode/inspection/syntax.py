"""What Python source says, apart from its comments and layout."""

import ast
import functools
import hashlib
import linecache
import re
import warnings
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

LONGEST_QUOTATION = 60
UNREADABLE = SyntaxError, ValueError, RecursionError  # a very long sum is a deep tree
PLACE = re.compile(r" \(([^()\n]+), line (\d+)\)")


def parsed(source: bytes) -> ast.Module | None:
    """None if it is not Python. Any warnings are left for when it is run."""
    with suppress(*UNREADABLE), warnings.catch_warnings(action="ignore"):
        return ast.parse(source)
    return None


def parsed_file(path: Path) -> ast.Module:
    """Empty if there is no source."""
    return parsed(source_of(path)) or ast.Module([], [])


@functools.lru_cache(maxsize=1024)
def meaning(source: bytes) -> str:
    """Hash source without its comments, docstrings and layout."""
    if (module := parsed(source)) is None:
        return hashlib.sha256(source).hexdigest()
    waiting, words = list[Any]([module]), []
    for node in waiting:  # not by `ast.dump`, whose recursion fails at a long sum
        if isinstance(node, ast.AST):
            words.append(type(node).__name__)
            waiting += (field for _, field in ast.iter_fields(node))
        elif isinstance(node, list):
            words.append(f"list {len(kept := [at for at in node if not _does_nothing(at)])}")
            waiting += kept
        else:
            words.append(hex(node) if type(node) is int else ascii(node))
    return hashlib.sha256("\n".join(words).encode()).hexdigest()


def _does_nothing(node: Any) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, ast.Pass)


def texts_in(sources: Iterable[bytes]) -> set[str]:
    """Their string literals."""
    nodes = (node for source in sources for node in ast.walk(parsed(source) or ast.Pass()))
    return {at.value for at in nodes if isinstance(at, ast.Constant) and type(at.value) is str}


def declares(path: Path, name: str) -> bool:
    """Whether a file says `name = True`. If its own code reads that, it is only a variable."""
    module = parsed_file(path) if name.encode() in source_of(path) else ast.Module([], [])
    uses = [node for node in ast.walk(module) if isinstance(node, ast.Name) and node.id == name]
    for line in module.body if len(uses) == 1 else ():
        if isinstance(line, ast.Assign | ast.AnnAssign):
            sides = line.targets[0] if isinstance(line, ast.Assign) else line.target, line.value
            for target, value in zip(*(getattr(at, "elts", [at]) for at in sides), strict=False):
                if target is uses[0]:
                    return isinstance(value, ast.Constant) and value.value is True
    return False


def quoted(message: str, sources: Collection[Path]) -> str:
    """Put the code at each "(model.py, line 8)" of a message in front of that place.

    A stored message outlives an edit that moves lines, and the quotation still finds the place.
    """

    def quote(place: re.Match[str]) -> str:
        trees = (parsed_file(path) for path in sources if path.name == place[1])
        there = [
            node
            for tree in trees
            for node in ast.walk(tree)
            if isinstance(node, ast.expr | ast.stmt) and not hasattr(node, "body")
            if node.lineno == int(place[2])
        ]
        # A simple statement if the line begins one, and otherwise its outermost expression.
        node = min(there, key=lambda at: isinstance(at, ast.expr), default=None)
        return f", in `{_quotation(node)}`{place[0]}" if node else place[0]

    return PLACE.sub(quote, message)


def source_of(path: Path) -> bytes:
    """A notebook's cell has a file's name, but only `linecache` has its text."""
    return path.read_bytes() if path.is_file() else "".join(linecache.getlines(str(path))).encode()


def _quotation(node: ast.AST) -> str:
    """It holds nothing that a CSV file would escape."""
    with suppress(RecursionError):
        text = re.sub(r'["`\n]', "'", ast.unparse(node))
        return text[:LONGEST_QUOTATION] + "..." * (len(text) > LONGEST_QUOTATION)
    return "..."
