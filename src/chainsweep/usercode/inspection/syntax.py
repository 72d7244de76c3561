"""What Python source says, apart from its comments and layout."""

import ast
import bisect
import functools
import hashlib
import linecache
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import Any

from chainsweep.usercode.inspection.bytecode import code_within

LONGEST_QUOTATION = 60
PLACE = re.compile(r" \(([^()\n]+), line (\d+)\)")


def parsed(source: bytes) -> ast.Module | None:
    """None if it is not Python."""
    with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # running it gives them
        return ast.parse(source)
    return None


def parsed_file(path: Path) -> ast.Module:
    """Empty if there is no source."""
    return parsed(source_of(path)) or ast.Module([], [])


@functools.lru_cache(maxsize=1024)
def meaning(source: bytes) -> str:
    """Hash source without its comments, docstrings and layout, alike in every Python version."""
    module = parsed(source)
    return _tree_hash(module) if module else hashlib.sha256(source).hexdigest()


def function_hashes(file: str) -> dict[CodeType, str]:
    """Hash each function of a file by the top-level statement that defines it.

    Code objects are equal only if they were compiled from the same text, so a function whose file
    has since been edited is not found here.
    """
    module, hashes, counts = parsed_file(Path(file)), {}, Counter[tuple[int, str]]()
    ends = [statement.end_lineno or 0 for statement in module.body]
    statement_hash = functools.cache(lambda at: _tree_hash(module.body[at]))
    with suppress(SyntaxError, RecursionError), warnings.catch_warnings(action="ignore"):
        _, *functions = code_within(compile(module, file, "exec", dont_inherit=True))
        for code in functions:
            at = bisect.bisect_left(ends, code.co_firstlineno)
            last = max(line or 0 for *_, line in code.co_lines())
            if at + 1 < len(ends) and module.body[at + 1].lineno <= last:
                continue  # it shares a line with another statement
            counts[at, code.co_name] += 1  # one statement may hold several lambdas
            hashes[code] = f"{statement_hash(at)} {code.co_name} {counts[at, code.co_name]}"
    return hashes


def _tree_hash(tree: ast.AST) -> str:
    words, waiting = [], list[Any]([tree])
    while waiting:  # not by recursion, since a long sum is a deep tree
        node = waiting.pop()
        if isinstance(node, ast.Constant):
            words.append(hex(node.value) if type(node.value) is int else ascii(node.value))
        elif isinstance(node, ast.AST):
            fields = {name: _said(value) for name, value in ast.iter_fields(node)}
            fields = {name: value for name, value in fields.items() if value not in (None, [])}
            words.append(f"{type(node).__name__}{list(fields)}")
            waiting += fields.values()
        elif isinstance(node, list):
            words.append(f"list{len(node)}")
            waiting += node
        else:
            words.append(f"={node!a}")
    return hashlib.sha256("\n".join(words).encode()).hexdigest()


def _said(field: Any) -> Any:
    """Leave out the statements that do nothing."""
    if not isinstance(field, list):
        return field
    return [
        node
        for node in field
        if not isinstance(node, ast.Pass)
        and not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
    ]


def texts_in(sources: Iterable[bytes]) -> set[str]:
    """Their string literals."""
    nodes = (node for source in sources for node in ast.walk(parsed(source) or ast.Pass()))
    return {at.value for at in nodes if isinstance(at, ast.Constant) and type(at.value) is str}


def declares(path: Path, name: str) -> bool:
    """Whether a file says `name = True`. If its own code reads that, it is only a variable."""
    module = parsed_file(path)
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
