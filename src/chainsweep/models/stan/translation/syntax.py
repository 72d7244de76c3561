"""Read a Stan program as a tree. stanli has accepted it, so the grammar may be lenient.

Whatever has a plainer equal is rewritten: `segment` and its like become indices, `x = x + y`
becomes `x += y`, and `return`, `break` and `continue` set a flag that guards the statements after.
"""

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import lark

from chainsweep.compiler.errors import TraceError

GRAMMAR = r"""
start: section*
section: SECTION "{" statement* "}" | FUNCTIONS "{" function* "}"
function: unsized NAME "(" parameters ")" (block | ";")
parameters: (parameter ("," parameter)*)?
parameter: "data"? unsized NAME
unsized: [RANK] kind
!kind: "void" | "int" | "real" | "vector" | "row_vector" | "matrix" | "simplex" | "unit_vector"
     | "ordered" | "positive_ordered" | "sum_to_zero_vector" | "sum_to_zero_matrix"
     | "cholesky_factor_corr" | "cholesky_factor_cov" | "corr_matrix" | "cov_matrix"
     | "row_stochastic_matrix" | "column_stochastic_matrix"

?statement: block
    | type declared ("," declared)* ";" -> declarations
    | postfix ASSIGN expression ";" -> assign
    | expression "~" NAME "(" arguments ")" [truncation] ";" -> tilde
    | postfix ";" -> effect
    | "if" "(" expression ")" statement ["else" statement] -> branch
    | "for" "(" NAME "in" expression ":" expression ")" statement -> loop
    | "for" "(" NAME "in" expression ")" statement -> each
    | "while" "(" expression ")" statement -> repeat
    | "profile" "(" STRING ")" block -> profile
    | "return" [expression] ";" -> give
    | "break" ";" -> leave
    | "continue" ";" -> skip
    | ";" -> block
block: "{" statement* "}"
type: ["array" sizes] kind [bounds] [sizes]
sizes: "[" arguments "]"
bounds: "<" bound ("," bound)* ">"
bound: NAME "=" sum
declared: NAME ["=" expression]
truncation: "T" "[" [expression] "," [expression] "]"

?expression: either | either "?" expression ":" expression -> choice
?either: both | either OR both -> operation
?both: equality | both AND equality -> operation
?equality: order | equality EQUALS order -> operation
?order: sum | order compares sum -> operation
!compares: "<" | "<=" | ">" | ">="
?sum: product | sum SIGN product -> operation
?product: solution | product TIMES solution -> operation
?solution: unary | solution UNDER unary -> operation
?unary: power | (SIGN | NOT) unary -> prefixed
?power: postfix | postfix HAT unary -> operation
?postfix: atom | postfix "'" -> transposed | postfix "[" index ("," index)* "]" -> indexed
?index: expression | [expression] ":" [expression] -> span | -> span
?atom: NUMBER -> number | STRING -> text | NAME -> name | "(" expression ")"
    | NAME "(" arguments ")" -> call | "{" arguments "}" -> array | "[" arguments "]" -> row
arguments: (expression (("," | "|") expression?)*)?

FUNCTIONS: "functions"
SECTION: /(transformed\s+)?(data|parameters)|model|generated\s+quantities/
RANK.2: /array\s*\[[\s,]*\]/
ASSIGN.2: /([-+*\/]|\.[*\/])?=(?!=)/
OR: "||"
AND: "&&"
NOT: "!"
EQUALS: "==" | "!="
SIGN: /[-+]/
TIMES: /\.?[*\/]|%(?!\/%)/
UNDER: "\\" | "%/%"
HAT: /\.?\^/
NAME: /[A-Za-z]\w*/
NUMBER: /(\d[\d_]*\.?[\d_]*|\.\d[\d_]*)([eE][-+]?\d+)?/
STRING: "\"\""
%ignore /\s+/
"""
UNREAD = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?\*/', re.DOTALL)
# Stan reserves these words, so they can name variables of our own.
RESULT, RETURNED, BROKEN, CONTINUED = "return", "void", "break", "continue"


@dataclass(frozen=True)
class Syntax:
    form: str
    parts: tuple[Any, ...]
    line: int = field(default=0, compare=False)

    def walk(self) -> Iterator["Syntax"]:
        yield self
        for part in self.parts:
            if isinstance(part, Syntax):
                yield from part.walk()

    @functools.cached_property
    def assigned(self) -> frozenset[str]:
        return frozenset(root(x.parts[0]) for x in self.walk() if x.form == "assign")

    @functools.cached_property
    def only_added_to(self) -> frozenset[str]:
        """The variables that appear nowhere but on the left of `+=` and `-=`."""
        added = [
            root(x.parts[0]) for x in self.walk() if x.form == "assign" and x.parts[1] in ("+", "-")
        ]
        named = [x.parts[0] for x in self.walk() if x.form == "name"]
        return frozenset(name for name in added if added.count(name) == named.count(name))


def root(place: Syntax) -> str:
    """The variable that is indexed."""
    return place.parts[0] if place.form == "name" else root(place.parts[0])


def _tree(form: str, *parts: Any) -> Syntax:
    return Syntax(form, parts)


def _run(first: Syntax, count: Syntax) -> Syntax:
    return _tree("span", first, _tree("call", "+", first, _tree("call", "-", count, ONE)))


def _tail(x: Syntax, count: Syntax) -> list[Syntax]:
    before = _tree("call", "-", _tree("call", "size", x), count)
    return [_run(_tree("call", "+", before, ONE), count)]


ZERO, ONE, WHOLE = _tree("number", 0), _tree("number", 1), _tree("span", None, None)
SLICES: dict[str, Callable[..., list[Syntax]]] = {
    "head": lambda x, n: [_tree("span", ONE, n)],
    "tail": _tail,
    "segment": lambda x, i, n: [_run(i, n)],
    "row": lambda x, i: [i],
    "col": lambda x, j: [WHOLE, j],
    "sub_col": lambda x, i, j, n: [_run(i, n), j],
    "block": lambda x, i, j, m, n: [_run(i, m), _run(j, n)],
}


def flag(name: str) -> Syntax:
    return _tree("declare", name, _tree("type", None, "int", None, None), ZERO)


def _raised(name: str) -> Syntax:
    return _tree("assign", _tree("name", name), "", ONE)


def _unless(flags: frozenset[str], statement: Syntax) -> Syntax:
    for name in sorted(flags):
        statement = _tree("branch", _tree("call", "!", _tree("name", name)), statement, None)
    return statement


def _jumps(statement: Syntax) -> frozenset[str]:
    """The flags that it may raise, other than those of its own loops."""
    if statement.form == "assign":
        return statement.assigned & {RETURNED, BROKEN, CONTINUED}
    inner = [_jumps(x) for x in statement.parts if isinstance(x, Syntax)]
    found = frozenset[str]().union(*inner)
    return found & {RETURNED} if statement.form in ("loop", "each", "repeat") else found


def _added_to(place: Syntax, value: Syntax) -> Syntax | None:
    """The y for which `value` is `place + y`."""
    if value.form != "call" or value.parts[0] not in ("+", "-") or len(value.parts) != 3:
        return None
    sign, left, right = value.parts
    if left == place:
        return _tree("call", sign, right)
    before = _added_to(place, left)
    return before and _tree("call", sign, before, right)


class _Plainer:
    """Turns Lark's tree into ours, by a method for each form that is not kept as it is."""

    def __init__(self, own_functions: set[str], declared: set[str]) -> None:
        self.own_functions, self.has_jacobian = own_functions, "jacobian" not in declared

    def built(self, tree: Any) -> Any:
        if not isinstance(tree, lark.Tree):
            return tree and str(tree)
        parts = []
        for part in map(self.built, tree.children):
            parts += part if isinstance(part, list) else [part]
        method = getattr(self, tree.data, functools.partial(_tree, str(tree.data)))
        found, line = method(*parts), getattr(tree.meta, "line", 0)
        if isinstance(found, list):
            return [Syntax(x.form, x.parts, x.line or line) for x in found]
        return Syntax(found.form, found.parts, line) if isinstance(found, Syntax) else found

    def kind(self, word: str) -> str:
        return word

    compares = kind

    def arguments(self, *each: Syntax) -> list[Syntax]:
        return list(each)

    def number(self, text: str) -> Syntax:
        return _tree("number", int(text) if text.replace("_", "").isdigit() else float(text))

    def span(self, first: Syntax | None = None, last: Syntax | None = None) -> Syntax:
        return _tree("span", first, last)

    def unsized(self, rank: str | None, kind: str) -> Syntax:
        return _tree("unsized", kind, rank.count(",") + 1 if rank else 0)

    def operation(self, left: Syntax, sign: str, right: Syntax) -> Syntax:
        if sign not in ("&&", "||"):
            return _tree("call", sign, left, right)
        truth = _tree("call", "!=", right, ZERO)
        return _tree("choice", left, *((truth, ZERO) if sign == "&&" else (ONE, truth)))

    def prefixed(self, sign: str, operand: Syntax) -> Syntax:
        return _tree("call", sign, operand)

    def transposed(self, operand: Syntax) -> Syntax:
        return _tree("call", "transpose", operand)

    def call(self, name: str, *arguments: Syntax) -> Syntax:
        if name in SLICES and name not in self.own_functions:
            return _tree("indexed", arguments[0], *SLICES[name](*arguments))
        return _tree("call", name, *arguments)

    def declarations(self, kind: Syntax, *declared: Syntax) -> list[Syntax]:
        return [_tree("declare", x.parts[0], kind, x.parts[1]) for x in declared]

    def assign(self, place: Syntax, sign: str, value: Syntax) -> Syntax:
        if place == _tree("name", "target") or (
            place == _tree("name", "jacobian") and self.has_jacobian
        ):
            return _tree("increment", value)
        if sign == "=" and (added := _added_to(place, value)):
            return _tree("assign", place, "+", added)
        return _tree("assign", place, sign[:-1], value)

    def branch(self, condition: Syntax, *sides: Syntax | None) -> Syntax:
        """One that only guarded a `print` is dropped, with whatever its condition needs."""
        is_idle = all(x.form == "block" for side in sides if side for x in side.walk())
        return _tree("block") if is_idle else _tree("branch", condition, *sides)

    def profile(self, _: str, block: Syntax) -> Syntax:
        return block

    def block(self, *statements: Syntax) -> Syntax:
        for at, statement in enumerate(statements[:-1], 1):
            if flags := _jumps(statement):
                return _tree(
                    "block", *statements[:at], _unless(flags, self.block(*statements[at:]))
                )
        return _tree("block", *statements)

    def give(self, value: Syntax | None) -> Syntax:
        results = [_tree("assign", _tree("name", RESULT), "", value)] if value else []
        return _tree("block", *results, _raised(RETURNED))

    def leave(self) -> Syntax:
        return _raised(BROKEN)

    def skip(self) -> Syntax:
        return _raised(CONTINUED)

    def _looped(self, form: str, *parts: Any) -> Syntax:
        *head, body = parts
        stops = (flags := _jumps(body)) - {CONTINUED}
        if CONTINUED in flags:
            body = _tree("block", flag(CONTINUED), body)
        for name in sorted(stops) if form == "repeat" else ():
            head = [_tree("choice", _tree("name", name), ZERO, head[0])]
        loop = _tree(form, *head, _unless(stops, body))
        return _tree("block", flag(BROKEN), loop) if BROKEN in flags else loop

    def loop(self, *parts: Any) -> Syntax:
        return self._looped("loop", *parts)

    def each(self, *parts: Any) -> Syntax:
        return self._looped("each", *parts)

    def repeat(self, *parts: Any) -> Syntax:
        return self._looped("repeat", *parts)


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark(GRAMMAR, parser="lalr", propagate_positions=True)


def parse(code: str) -> dict[str, tuple[Syntax, ...]]:
    """The statements of each block, by its name."""
    code = UNREAD.sub(lambda x: '""' if x[0][0] == '"' else " " + "\n" * x[0].count("\n"), code)
    try:
        tree = _parser().parse(code)
    except lark.UnexpectedInput as error:
        near = code[error.pos_in_stream :].partition("\n")[0].strip()
        cause = f"the syntax at `{near:.30}` is not covered"
        raise TraceError(cause, f"line {error.line}") from None
    own = {str(function.children[1]) for function in tree.find_data("function")}
    declared = {str(each.children[0]) for each in tree.find_data("declared")}
    sections = _Plainer(own, declared).built(tree).parts
    return {" ".join(x.parts[0].split()): x.parts[1:] for x in sections}
