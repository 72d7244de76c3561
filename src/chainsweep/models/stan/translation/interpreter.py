"""Run a program's statements, for all the turns that are side by side. Each form has a method."""

import functools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.models.stan.translation import distributions, loops, solvers
from chainsweep.models.stan.translation.constraints import Declared, declared_as
from chainsweep.models.stan.translation.functions import FUNCTIONS, array_of, row_of
from chainsweep.models.stan.translation.indexing import IndexSpan, Indices, indexed, is_single
from chainsweep.models.stan.translation.syntax import RESULT, RETURNED, Syntax, flag
from chainsweep.models.stan.translation.target import LogDensity, itself
from chainsweep.models.stan.translation.turns import StanVariable, Turns
from chainsweep.models.stan.translation.values import (
    Ragged,
    RandomNumbers,
    StanValue,
    Untranslatable,
    computed,
    is_known,
    scalar,
    size_of,
    whole_numbers,
)

MOST_STATEMENTS = 200_000  # that are run one by one, which takes some seconds
UNDER_A_CONDITION = (
    "a density that drops its constants is under a condition on the parameters; "
    "write it as `target += ..._lpdf(...)`"
)
SIZES = ("size", "rows", "cols", "num_elements", "dims")
UNNORMALISED = re.compile(r"_lu(p[dm]f)$")


class Interpreter:
    def __init__(self, functions: Iterable[Syntax], density: LogDensity) -> None:
        self.density, self.turns, self.statements = density, Turns(), 0
        self.skips_random = False  # whether a variable that is given random numbers stays NaN
        self.scope: dict[str, StanVariable] = {}
        self.functions: dict[str, list[Syntax]] = {}
        for function in functions:
            if function.parts[-1].form == "block":  # and not only its declaration
                self.functions.setdefault(function.parts[1], []).append(function)

    def bind(self, name: str, value: StanValue | None) -> None:
        self.scope[name] = StanVariable(self.turns, value)

    @contextmanager
    def within(self, turns: Turns, scope: dict[str, StanVariable] | None = None) -> Iterator[None]:
        """Run for other turns, or in another scope. What is declared there ends with it."""
        outer = self.turns, self.scope
        self.turns, self.scope = turns, dict(self.scope) if scope is None else scope
        try:
            yield
        except Ragged as error:
            error.turns = error.turns or turns
            raise
        finally:
            self.turns, self.scope = outer

    def declarations(self, statements: Iterable[Syntax]) -> Iterator[tuple[str, Declared]]:
        for statement in statements:
            if statement.form == "declare":
                self.density.line = statement.line
                yield statement.parts[0], self._declared(statement.parts[1], with_bounds=True)

    def _declared(self, written: Syntax, with_bounds: bool = False) -> Declared:
        outer, name, bounds, own = written.parts
        sizes = [[size_of(self.value(n)) for n in x.parts] if x else [] for x in (outer, own)]
        pairs = [x.parts for x in bounds.parts] if bounds and with_bounds else []
        return declared_as(name, sizes[0], sizes[1], {key: self.value(x) for key, x in pairs})

    def run(self, *statements: Syntax) -> None:
        for statement in statements:
            self.density.line = statement.line or self.density.line
            self.statements += 1
            if self.statements > MOST_STATEMENTS:
                raise Untranslatable("a loop has too many turns that must be taken one by one")
            try:
                getattr(self, f"_{statement.form}")(*statement.parts)
            except RandomNumbers:
                if not (self.skips_random and statement.form in ("declare", "assign")):
                    raise

    def value(self, expression: Syntax) -> StanValue:
        return getattr(self, f"_{expression.form}")(*expression.parts)

    # Statements

    def _block(self, *statements: Syntax) -> None:
        with self.within(self.turns):
            self.run(*statements)

    def _declare(self, name: str, written: Syntax, first: Syntax | None) -> None:
        declared = self._declared(written)
        self.bind(name, StanValue(declared.kind, np.full((1, *declared.shape), math.nan)))
        if first:
            self.scope[name].write(self.turns, None, self.value(first), adds=False)

    def _assign(self, place: Syntax, sign: str, expression: Syntax) -> None:
        value, (base, groups) = self.value(expression), self._indices(place)
        variable = self.scope[base.parts[0]]
        places = functools.reduce(indexed, groups, variable.places) if groups else None
        adds = bool((draft := self.turns.draft_of(variable)) and draft.holds_sums)
        if adds:
            kind, shape = (places or variable.held).kind, (places or variable.held).shape
            value = FUNCTIONS[sign](StanValue(kind, np.zeros((1, *shape))), value)
        elif sign:
            value = FUNCTIONS[sign](self._read(variable, groups), value)
        variable.write(self.turns, places, value, adds)

    def _increment(self, expression: Syntax) -> None:
        name = expression.parts[0] if expression.form == "call" else ""
        if (name := self._normalised(name)) not in self.functions and distributions.has(name):
            self._add(name, list(map(self.value, expression.parts[1:])))
        else:
            entries = self.value(expression).entries
            self.density.add(self.turns, itself, entries.reshape(len(entries), -1))

    def _terms(self, name: str, values: Sequence[StanValue]) -> distributions.Terms:
        if name in self.functions:
            return itself, [self.called(name, values).entries[:, None]]
        return distributions.terms(name, values)

    def _add(self, name: str, values: Sequence[StanValue]) -> None:
        formula, operands = self._terms(name, values)
        self.density.add(self.turns, formula, *operands)

    def _tilde(self, left: Syntax, family: str, *rest: Any) -> None:
        *arguments, truncation = rest
        y, *values = map(self.value, (left, *arguments))
        mass = f"{family}_lpmf"
        is_discrete = mass in self.functions or distributions.has(mass)
        self._add(self._normalised(f"{family}_lup{'m' if is_discrete else 'd'}f"), [y, *values])
        if truncation and any(truncation.parts):

            def tail(suffix: str, end: StanValue) -> Tensor:
                formula, operands = self._terms(family + suffix, [end, *values])
                return computed(formula, *operands)

            low, high = (x and self.value(x) for x in truncation.parts)
            formula, operands = distributions.truncation(y, low, high, is_discrete, tail)
            self.density.add(self.turns, formula, *operands)

    def _normalised(self, name: str) -> str:
        """We keep the constants that Stan drops, which is harmless only if they always count."""
        if self.turns.guard and UNNORMALISED.search(name):
            raise Untranslatable(UNDER_A_CONDITION)
        return UNNORMALISED.sub(r"_l\1", name)

    def _effect(self, call: Syntax) -> None:
        name, *arguments = call.parts
        if name in ("reject", "fatal_error"):
            self.density.require(self.turns, itself, np.zeros((1, 1)))
        elif name != "print":
            self._own(name, list(map(self.value, arguments)))

    def _branch(self, condition: Syntax, *sides: Syntax | None) -> None:
        for turns, side in zip(self._parted(condition), sides, strict=True):
            if turns and side:
                with self.within(turns):
                    self.run(side)

    def _parted(self, condition: Syntax) -> list[Turns | None]:
        """The turns in which a condition holds, and those in which it does not."""
        entries, turns = self.value(condition).entries, self.turns
        if not is_known(entries):
            return [Turns(turns, None, x) for x in (entries, computed(np.logical_not, entries))]
        return [turns.where(entries != 0), turns.where(entries == 0)]

    def _loop(self, name: str, first: Syntax, last: Syntax, body: Syntax) -> None:
        start, end = (whole_numbers(self.value(x), "the end of a loop") for x in (first, last))
        self._turned(start, end, body, lambda index: self.bind(name, index))

    def _each(self, name: str, container: Syntax, body: Syntax) -> None:
        items, home = self.value(container), self.turns
        items = items if items.depth else FUNCTIONS["to_array_1d"](items)

        def enter(index: StanValue) -> None:
            self.bind(name, indexed(items, [index], self.turns.rows_in(home)))

        self._turned(np.array([1]), np.array(items.shape[:1]), body, enter)

    def _turned(self, first: Any, last: Any, body: Syntax, enter: Callable[..., None]) -> None:
        def run(turns: Turns, indices: Any) -> None:
            with self.within(turns):
                enter(StanValue("int", indices.astype(float)))
                self.run(body)

        assigned = sorted(body.assigned & self.scope.keys())
        written = {self.scope[name]: name in body.only_added_to for name in assigned}
        loops.StanLoop(self.turns, self.density, written, run, first, last).take()

    def _repeat(self, condition: Syntax, body: Syntax) -> None:
        with self.within(self.turns):
            while turns := self._parted(condition)[0]:
                if turns.guard is not self.turns.guard:
                    raise Untranslatable("the end of a `while` depends on the parameters")
                with self.within(turns):
                    self.run(body)
                self.turns = turns

    # Expressions

    def _number(self, number: float) -> StanValue:
        return scalar(number, "int" if isinstance(number, int) else "real")

    def _name(self, name: str) -> StanValue:
        return self.scope[name].whole(self.turns)

    def _span(self, first: Syntax | None, last: Syntax | None) -> IndexSpan:
        return IndexSpan(*(self.value(x) if x else None for x in (first, last)))

    def _array(self, *items: Syntax) -> StanValue:
        return array_of(list(map(self.value, items)))

    def _row(self, *items: Syntax) -> StanValue:
        return row_of(list(map(self.value, items)))

    def _indices(self, expression: Syntax) -> tuple[Syntax, list[Indices]]:
        """What is indexed, and its brackets in turn. `x[i][j]` counts as `x[i, j]`."""
        if expression.form != "indexed":
            return expression, []
        base, groups = self._indices(expression.parts[0])
        before = groups.pop() if groups and all(map(is_single, groups[-1])) else []
        return base, [*groups, [*before, *map(self.value, expression.parts[1:])]]

    def _indexed(self, *parts: Syntax) -> StanValue:
        base, groups = self._indices(Syntax("indexed", parts))
        if base.form == "name":
            return self._read(self.scope[base.parts[0]], groups)
        return functools.reduce(indexed, groups, self.value(base))

    def _read(self, variable: StanVariable, groups: list[Indices]) -> StanValue:
        if not groups:
            return variable.whole(self.turns)
        if self.turns.draft_of(variable):
            return variable.read(self.turns, functools.reduce(indexed, groups, variable.places))
        first = indexed(variable.held, groups[0], self.turns.rows_in(variable.home))
        return functools.reduce(indexed, groups[1:], first)

    def _choice(self, condition: Syntax, *sides: Syntax) -> StanValue:
        result, kinds = StanVariable(self.turns), set()
        for turns, side in zip(self._parted(condition), sides, strict=True):
            if turns:
                with self.within(turns):
                    result.write(turns, None, value := self.value(side), adds=False)
                kinds.add(value.kind)
            elif side.form in ("number", "name"):  # its type counts though it is not taken
                kinds.add(self.value(side).kind)
        return StanValue(max(kinds, key=lambda kind: kind != "int"), result.held.entries)

    def _call(self, name: str, *arguments: Syntax) -> StanValue:
        if name.endswith("_rng"):
            raise RandomNumbers(f"{name} is not covered")
        if name in solvers.SOLVERS and name not in self.functions:
            function, values = arguments[0].parts[0], list(map(self.value, arguments[1:]))
            return solvers.SOLVERS[name](self, self._normalised(function), *values)
        if name in SIZES and name not in self.functions and arguments[0].form == "name":
            return FUNCTIONS[name](self.scope[arguments[0].parts[0]].held)  # which reads no entry
        return self.called(self._normalised(name), list(map(self.value, arguments)))

    def called(self, name: str, values: Sequence[StanValue]) -> StanValue:
        if overload := self._overload(name, values):
            result = self._own(name, values).held
            return result._replace(kind=overload.parts[0].parts[0])
        if name in FUNCTIONS:
            return FUNCTIONS[name](*values)
        return distributions.summed(name, values)

    def _overload(self, name: str, values: Sequence[StanValue]) -> Syntax | None:
        """The program's own function that takes these, with the fewest integers promoted."""
        found = {}
        for function in self.functions.get(name, ()):
            types = [parameter.parts[0].parts for parameter in function.parts[2].parts]
            pairs = list(zip(types, values, strict=False))
            if len(types) == len(values) and all(
                depth == x.depth and (kind == x.kind or (kind, x.kind) == ("real", "int"))
                for (kind, depth), x in pairs
            ):
                found[sum(kind != x.kind for (kind, _), x in pairs)] = function
        return found[min(found)] if found else None

    def _own(self, name: str, values: Sequence[StanValue]) -> StanVariable:
        """Run one of the program's own functions, and give the variable that holds its result."""
        if not (function := self._overload(name, values)):
            raise Untranslatable(f"{name} is not covered")
        line = self.density.line
        with self.within(self.turns, {}):
            for parameter, value in zip(function.parts[2].parts, values, strict=True):
                self.bind(parameter.parts[1], value._replace(kind=parameter.parts[0].parts[0]))
            self.bind(RESULT, None)
            self.run(flag(RETURNED), function.parts[3])
            self.density.line = line
            return self.scope[RESULT]
