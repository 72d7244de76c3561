"""Put a graph's nodes in order, and fuse those on vectors into as few loops as it allows.

Time alternates. At even times come operations on single numbers and calls to routines; at odd
times, loops. A loop holds all the elementwise operations, gathers and sums of one size that are
due then, whether they belong to the value or to the gradient.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from chainsweep.compiler.graph.nodes import Node, needed
from chainsweep.compiler.graph.operation import Elementwise, Gather, InMemory, Reduction

BATCH = 4
MAX_WEIGHT = 400  # of a loop's body, so that compiling stays linear


class Loop(NamedTuple):
    size: int
    nodes: list[Node]
    stored: set[Node]  # those that something outside the loop reads


class ScalarStep(tuple[Node, ...]):
    """An operation on single numbers, or up to four calls of one function, made as one."""


Step = ScalarStep | Loop | Node  # the last is a call to a routine


def nodes_of(step: Step) -> Sequence[Node]:
    return (
        step if isinstance(step, ScalarStep) else step.nodes if isinstance(step, Loop) else [step]
    )


def _loop_size(node: Node) -> int:
    """The length of the loop that computes a node, or 0 if none does."""
    if isinstance(node.operation, Reduction):
        return node.inputs[0].size
    return node.size if node.size > 1 and isinstance(node.operation, (Elementwise, Gather)) else 0


def _fusable(source: Node, user: Node) -> bool:
    """Whether `user` can take its input from a register, in the loop that computes it."""
    is_alike = source.size > 1 and _loop_size(source) == _loop_size(user) > 0
    return is_alike and not isinstance(user.operation, Gather)


def _times(nodes: list[Node], users: dict[Node, list[Node]], outputs: set[Node]) -> dict[Node, int]:
    time: dict[Node, int] = {}
    for node in nodes:
        inputs = [x for x in node.inputs if x in time]
        if _loop_size(node):
            due = [time[x] if _fusable(x, node) else (time[x] + 1) | 1 for x in inputs]
            time[node] = max(due, default=1)
        else:
            time[node] = (max([time[x] for x in inputs], default=0) + 1) & ~1
    # A vector waits for its first user, since in that loop it need not be stored.
    for node in reversed(nodes):
        if node.size > 1 and _loop_size(node) and node not in outputs:
            time[node] = min(
                time[user] if _fusable(node, user) else (time[user] - 2) | 1 for user in users[node]
            )
    return time


def _weight(node: Node) -> int:
    return 20 if node.operation.is_call or isinstance(node.operation, Gather) else 1


def _bodies(nodes: list[Node]) -> list[list[Node]]:
    """Split what is too much for one loop: into unconnected parts, and those into pieces."""
    if sum(map(_weight, nodes)) <= MAX_WEIGHT:
        return [nodes]
    leader = {node: node for node in nodes}

    def find(node: Node) -> Node:
        while leader[node] is not node:
            leader[node] = node = leader[leader[node]]
        return node

    for node in nodes:
        for source in node.inputs:
            if source in leader:
                leader[find(source)] = find(node)
    parts: dict[Node, list[list[Node]]] = defaultdict(lambda: [[]])
    weights: dict[Node, int] = defaultdict(int)
    for node in nodes:
        part = find(node)
        if weights[part] >= MAX_WEIGHT:
            weights[part] = 0
            parts[part].append([])
        weights[part] += _weight(node)
        parts[part][-1].append(node)
    return [piece for pieces in parts.values() for piece in pieces]


def _singles(nodes: list[Node]) -> list[Step]:
    """Order the nodes outside loops by how many calls they wait for, and batch the calls."""
    waits: dict[Node, int] = {}
    rounds: dict[tuple[int, str], list[Node]] = defaultdict(list)
    for node in nodes:
        waited = max([waits.get(x, 0) for x in node.inputs], default=0)
        waits[node] = waited + node.operation.is_call
        if not isinstance(node.operation, InMemory):
            rounds[waited, node.op if node.operation.is_call else ""].append(node)
    steps: list[Step] = []
    for (_, function), alike in sorted(rounds.items()):
        if function:
            steps += [ScalarStep(alike[at : at + BATCH]) for at in range(0, len(alike), BATCH)]
        else:
            steps += [
                ScalarStep((x,)) if isinstance(x.operation, Elementwise) else x for x in alike
            ]
    return steps


def schedule(outputs: Iterable[Node], body: list[Node] | None = None) -> list[Step]:
    """The steps that compute some nodes. With a `body`, all that is not in it is known already."""
    wanted = set(outputs)
    nodes = needed(wanted) if body is None else body
    users: dict[Node, list[Node]] = defaultdict(list)
    for node in nodes:
        for source in node.inputs:
            users[source].append(node)
    time = _times(nodes, users, wanted)
    due: dict[tuple[int, int], list[Node]] = defaultdict(list)
    for node in nodes:
        due[time[node], _loop_size(node)].append(node)
    steps: list[Step] = []
    for (_, size), together in sorted(due.items()):
        if not size:
            steps += _singles(together)
            continue
        for body in _bodies(together):
            inside = set(body)
            stored = {x for x in body if x in wanted or not inside.issuperset(users[x])}
            steps.append(Loop(size, body, stored))
    return steps
