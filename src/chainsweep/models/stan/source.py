"""A Stan program's text: its included files, its blocks and its declarations.

Nothing here judges a program, which is stanli's job. It reads only the outline of a sound one.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from chainsweep.errors import InputError
from chainsweep.models.stan.supplements import supplemented
from chainsweep.settings import digest

DATA, PARAMETERS, GENERATED = "data", "parameters", "generated quantities"
TRANSFORMED = "transformed parameters"
SQUARE = ("cov_matrix", "corr_matrix", "cholesky_factor_cov", "cholesky_factor_corr")

_TEXT = r'"[^"\n]*"'
_COMMENT = re.compile(rf"({_TEXT})|//[^\n]*|/\*.*?\*/", re.DOTALL)
_INCLUDE = re.compile(rf"""{_TEXT}|#include\s+(?:"(.+?)"|<(.+?)>|'(.+?)'|(\S+))""")
_PRINT = re.compile(rf'({_TEXT})|\bprint\s*\((?:{_TEXT}|[^;"])*;')
_NAMES = re.compile(r"(?<=[\s>\])])[A-Za-z]\w*(\s*,\s*\w+)*\s*$")


class Declaration(NamedTuple):
    name: str
    type: str  # of an element, such as `real` or `simplex`
    sizes: tuple[str, ...]  # as written: an array's, and then its element's
    text: str  # all that comes before its name
    line: int  # of the whole text


@dataclass(frozen=True)
class StanSource:
    """`text` has the included files and any supplements, and blanks in place of comments."""

    path: Path
    text: str
    places: tuple[str, ...]  # the file and line behind each of its lines
    included: tuple[Path, ...]

    @cached_property
    def code(self) -> str:
        """The text without `print`, which would speak at every step. Its lines are the same."""
        return _PRINT.sub(lambda at: at[1] or "{}" + "\n" * at[0].count("\n"), self.text)

    @cached_property
    def hash(self) -> str:
        return digest(re.findall(rf"{_TEXT}|\w+|\S", self.code))

    def place(self, line: int) -> str:
        return self.places[min(line, len(self.places)) - 1]

    @cached_property
    def _bare(self) -> str:
        """The code with blank strings, so that every bracket counts."""
        return re.sub(_TEXT, lambda at: " " * len(at[0]), self.code)

    @cached_property
    def _blocks(self) -> dict[str, slice]:
        """Where the inside of each lies."""
        found, end = {}, 0
        for span in _outermost(self._bare, "{", "}"):
            found[" ".join(self._bare[end : span.start - 1].split())], end = span, span.stop + 1
        return found

    def block(self, name: str) -> str:
        return self._bare[self._blocks.get(name, slice(0))]

    def up_to(self, name: str) -> str:
        """A program of the blocks that come before that one, which is the last if it is absent."""
        if name not in self._blocks:
            return self.code
        last = [*self._blocks].index(name)
        return self.code[: [*self._blocks.values()][last - 1].stop + 1] if last else ""

    def through(self, name: str) -> str:
        return self.code[: self._blocks[name].stop + 1]

    def declarations(self, block: str) -> list[Declaration]:
        """Those of the data or of the parameters."""
        found: list[Declaration] = []
        for statement in re.finditer(r"[^;\s][^;]*", self.block(block)):
            if names := _NAMES.search(statement[0]):
                text = statement[0][: names.start()].strip()
                line = self._bare.count("\n", 0, self._blocks[block].start + statement.start()) + 1
                kind, sizes = _type_and_sizes(text)
                found += (
                    Declaration(name, kind, sizes, text, line)
                    for name in re.findall(r"\w+", names[0])
                )
        return found


def read_source(path: Path) -> StanSource:
    files: dict[Path, None] = {}
    texts, places = zip(*_lines([path], files), strict=True)
    return StanSource(path, supplemented("\n".join(texts)), places, (*files,))


def read_text(path: Path) -> str:
    try:  # only comments and strings may be other than ASCII
        return path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _lines(stack: list[Path], included: dict[Path, None]) -> Iterator[tuple[str, str]]:
    """Each line of the last file, with its place. The files before it are including it."""
    path = stack[-1]
    text = _COMMENT.sub(lambda at: at[1] or " " + "\n" * at[0].count("\n"), read_text(path))
    for number, line in enumerate(text.split("\n"), 1):
        place, end = f"{path.name}, line {number}", 0
        for found in (at for at in _INCLUDE.finditer(line) if at.lastindex):
            yield line[end : found.start()], place
            file, end = _included(found[found.lastindex or 0], stack, place), found.end()
            included[file] = None
            yield from _lines([*stack, file], included)
        yield line[end:], place


def _included(name: str, stack: list[Path], place: str) -> Path:
    """It is sought beside the program, as Stan does, and then beside the file that names it."""
    folders = stack[0].parent, stack[-1].parent
    candidates = [*(folder / name.lstrip("/") for folder in folders), stack[0].parent / name]
    if not (file := next(filter(Path.is_file, candidates), None)):
        raise InputError(f"{place}: there is no file {candidates[0]} to include")
    if any(map(file.samefile, stack)):
        raise InputError(f"{place}: {name} includes itself")
    return file


def _outermost(text: str, opening: str, closing: str) -> Iterator[slice]:
    """The insides of the brackets that lie within no others of their kind."""
    depth = start = 0
    for found in re.finditer(f"[{re.escape(opening + closing)}]", text):
        depth += 1 if found[0] == opening else -1
        if (found[0], depth) == (opening, 1):
            start = found.end()
        elif (found[0], depth) == (closing, 0):
            yield slice(start, found.start())


def _type_and_sizes(text: str) -> tuple[str, tuple[str, ...]]:
    """Of `array[N] vector<lower=a[1]>[K]`, they are `vector` and `N, K`."""
    brackets, outer = list(_outermost(text, "[", "]")), []
    if re.match(r"array\s*\[", text) and brackets:
        outer, element = _sizes(text[brackets[0]]), text[brackets[0].stop + 1 :]
    else:
        element = text
    kind = "".join(re.findall(r"^\s*(\w+)", element))
    own = _sizes(text[brackets[-1]]) if element.endswith("]") and brackets else []
    return kind, (*outer, *(own * 2 if kind in SQUARE and len(own) == 1 else own))


def _sizes(text: str) -> list[str]:
    sizes, depth = [""], 0
    for letter in text:
        depth += (letter in "([{") - (letter in ")]}")
        if letter == "," and not depth:
            sizes.append("")
        else:
            sizes[-1] += letter
    return [size.strip() for size in sizes]
