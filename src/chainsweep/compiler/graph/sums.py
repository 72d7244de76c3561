"""Take out of a sum what need not be done for each term.

Constant factors and shared offsets move outside it. A sum of squared residuals that are linear in
the data, |D s|² for data columns D and numbers s, equals |R s|² where D = QR. So a regression with
normal errors costs the same for any number of observations, and loses no accuracy, as it would
through D'D.
"""

import functools
import math
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.graph.nodes import Node, where

MAX_COLUMNS = 64
MAX_VISITS = 400  # nodes that are looked at for one sum, which keeps the search short
SCALAR_COLUMNS = 8

Linear = dict[Node, Node]  # a constant column, or the number 1, and its coefficient


class _Sum:
    def __init__(self, size: int) -> None:
        self.size, self.visits = size, 0

    def over_budget(self) -> bool:
        self.visits += 1
        return self.visits > MAX_VISITS

    def linear(self, node: Node) -> Linear | None:
        """A vector as a combination of constant columns, if it is one."""
        one = node.graph.one
        if node.size == 1 or node.op == "constant":
            return {one: node} if node.size == 1 else {node: one}
        if self.over_budget() or node.op not in (
            "add",
            "subtract",
            "negative",
            "multiply",
            "divide",
        ):
            return None
        numbers, weight, others = self.factors(node)
        if others != [node]:
            inner = self.linear(others[0]) if len(others) == 1 else None if others else {one: one}
            if inner is None:
                return None
            scale = functools.reduce(operator.mul, numbers, one)
            return _merged([(column * weight, x * scale) for column, x in inner.items()])
        if node.op not in ("add", "subtract"):
            return None
        left, right = map(self.linear, node.inputs)
        if left is None or right is None:
            return None
        signed = [(column, x if node.op == "add" else -x) for column, x in right.items()]
        return _merged([*left.items(), *signed])

    def factors(self, node: Node) -> tuple[list[Node], Node, list[Node]]:
        """A product's single numbers, the product of its constant columns, and the rest."""
        graph, numbers, others, waiting = node.graph, [], [], [node]
        weight = graph.one
        while waiting:
            x = waiting.pop()
            if x.size == 1:
                numbers.append(x)
            elif x.op == "constant":
                weight = weight * x
            elif x.op == "multiply" and not self.over_budget():
                waiting += x.inputs
            elif x.op == "negative":
                waiting += graph.minus_one, x.inputs[0]
            elif x.op == "divide" and x.inputs[1].op == "constant":
                waiting += x.inputs[0], 1.0 / x.inputs[1]
            else:
                others.append(x)
        return numbers, weight, others

    def squares(self, terms: Node) -> Node | None:
        numbers, weight, others = self.factors(terms)
        if len(others) != 2 or others[0] is not others[1]:
            return None
        linear, weights = self.linear(others[0]), np.broadcast_to(weight.value, self.size)
        if linear is None or len(linear) > min(MAX_COLUMNS, self.size // 3):
            return None
        sign = -1.0 if weights.min() < 0 else 1.0
        columns, coefficients = _centred(linear)
        triangle = _triangle([column * np.sqrt(sign * weights) for column in columns])
        if not np.isfinite(triangle).all():
            return None
        graph = terms.graph
        if len(linear) > SCALAR_COLUMNS:
            short = _added(
                [graph.data(r) * x for r, x in zip(triangle.T, coefficients, strict=True)]
            )
            total = graph.reduce("sum", short * short, len(linear))
        else:
            rows = [
                _added([x * r for x, r in zip(coefficients[at:], row[at:], strict=True)])
                for at, row in enumerate(triangle.tolist())
            ]
            total = _added([row * row for row in rows])
        return functools.reduce(operator.mul, numbers, total * sign)

    def total(self, terms: Node) -> Node:
        op, inputs = terms.op, terms.inputs
        if terms.size > 1 and not self.over_budget():
            if op == "where" and inputs[0].size == 1:
                return where(inputs[0], *map(self.total, inputs[1:]))
            if op == "negative":
                return -self.total(inputs[0])
            if op in ("multiply", "divide") and (total := self.squares(terms)) is not None:
                return total
            if op == "multiply":
                for factor, other in inputs, inputs[::-1]:
                    if factor.is_number and 1e-8 < abs(factor.value) < 1e8:
                        return factor * self.total(other)
            if op in ("add", "subtract") and _splits(*inputs):
                return terms.graph.apply(op, *map(self.total, inputs))
        return terms.graph.reduce("sum", terms, self.size)


def _splits(a: Node, b: Node) -> bool:
    """Whether to sum two parts separately: if one is free to sum and the other is rounded anyway.

    Were the other exact, as data are, its difference from the first could be worth keeping.
    """
    free = [x.size == 1 or x.op == "constant" for x in (a, b)]
    other = b if free[0] else a
    return any(free) and _is_rounded(other)


def _is_rounded(x: Node) -> bool:
    if x.op in ("add", "subtract", "negative"):
        return any(part.size > 1 and part.op in ("multiply", "divide") for part in x.inputs)
    return x.operation.is_call or x.op in ("multiply", "divide")


def _merged(pairs: list[tuple[Node, Node]]) -> Linear:
    linear: Linear = {}
    for column, coefficient in pairs:
        linear[column] = linear[column] + coefficient if column in linear else coefficient
    return linear


def _centred(linear: Linear) -> tuple[list[Any], list[Node]]:
    """Columns and coefficients, with the means moved into the constant term if there is one.

    The difference between a date and a parameter near it then stays exact.
    """
    one = next(iter(linear)).graph.one
    if one not in linear:
        return [column.value for column in linear], list(linear.values())
    others = {column: x for column, x in linear.items() if column is not one}
    means = [float(np.mean(column.value)) for column in others]
    constant = _added([linear[one], *map(operator.mul, others.values(), means)])
    centred = [column.value - mean for column, mean in zip(others, means, strict=True)]
    return [1.0, *centred], [constant, *others.values()]


def _added(terms: list[Node]) -> Node:
    half = len(terms) // 2
    return _added(terms[:half]) + _added(terms[half:]) if half else terms[0]


def _triangle(columns: list[NDArray[np.float64]]) -> NDArray[np.float64]:
    """R by modified Gram-Schmidt. LAPACK's would depend on the CPU, and NumPy's sums do not."""
    triangle = np.zeros((len(columns), len(columns)))
    for at, column in enumerate(columns):
        length = triangle[at, at] = math.sqrt((column * column).sum())
        if not 1e-140 < length < 1e140:
            if column.any():
                triangle[at, at] = math.nan
            continue
        unit = column / length
        for later in range(at + 1, len(columns)):
            triangle[at, later] = (unit * columns[later]).sum()
            columns[later] -= triangle[at, later] * unit
    return triangle


def total(terms: Node, size: int) -> Node:
    """The sum of `size` terms. A number stands for that many copies of itself."""
    return _Sum(size).total(terms)
