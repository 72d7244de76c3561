"""Say why a long loop was unrolled, and sketch the `scan` to write in its place."""

import ast
from collections.abc import Sequence
from types import CodeType

from chainsweep.compiler.record.loop_syntax import (
    appended,
    carried,
    counter,
    names,
    obstacle,
    parsed,
    subscripts,
    walk,
    windows,
    written,
)

RETURNS = (
    "The inputs are arrays with a row for each step. The step returns the next carry and an output,"
    " and the outputs are stacked"
)

Advice = tuple[str, str]  # the place of a long loop, and the scan to write for it
Reasons = dict[tuple[str, int], str]  # why each loop could not be rolled, by its file and line


def _reads(loop: ast.For | ast.While, name: str) -> bool:
    return any(isinstance(x.ctx, ast.Load) for x in subscripts(loop.body, name))


def _inputs(rows: ast.expr) -> tuple[str, str]:
    """What a loop runs over, as a scan takes it, and a sequence of the same length."""
    match rows:
        case ast.Call(ast.Name("zip"), [_, *_] as parts):
            return f"({', '.join(_inputs(x)[0] for x in parts)})", _inputs(parts[0])[1]
        case ast.Call(ast.Name("enumerate"), [part, *first], keywords):
            inputs, like = _inputs(part)
            starts = [ast.unparse(x) for x in (*first, *(x.value for x in keywords))]
            return f"({' + '.join([*starts, f'np.arange(len({like}))'])}, {inputs})", like
        case ast.Call(ast.Name("reversed"), [part]):
            return f"{ast.unparse(part)}[::-1]", ast.unparse(part)
    return ast.unparse(rows), ast.unparse(rows)


def _sketch(loop: ast.For | ast.While) -> str:
    """The `scan` to write in a loop's place."""
    counts = [counter(loop)] if isinstance(loop, ast.For) else names([loop.test])
    filled = [name for count in dict.fromkeys(counts) for name in windows(loop, count)]
    outputs = [*filled, *appended(loop)]
    ends = [f"{name}_last" for name in outputs if _reads(loop, name)]
    state = ", ".join([*carried(loop), *ends, *(x for x in written(loop) if x not in filled)])
    carry = f"({state})" if "," in state else state or "None"
    row, inputs = "_", "None, length=STEPS"
    if isinstance(loop, ast.For):
        row, inputs = ast.unparse(loop.target), _inputs(loop.iter)[0]
    output = ", ".join(f"{name}_now" for name in outputs)
    output, kept = (f"({x})" if "," in x else x for x in (output, ", ".join(outputs)))
    lines = [
        f"def step({'carry' if ',' in state else state or '_'}, {'row' if ',' in row else row}):",
        *[f"    {state} = carry"] * ("," in state),
        *[f"    {row} = row"] * ("," in row),
        "    ...  # the body of the loop",
        f"    return {carry}, {output or None}",
        f"{carry if state else '_'}, {kept or '_'} = chainsweep.scan(step, {carry}, {inputs})",
    ]
    return "".join(f"\n    {line}" for line in lines)


def _only_adds(loop: ast.For | ast.While) -> bool:
    """Whether a loop carries nothing but sums, as one over subjects does."""
    added = [x.target for x in walk(loop.body) if isinstance(x, ast.AugAssign)]
    return all(names(added).count(x) == names(loop.body).count(x) for x in carried(loop))


def long_loop(lines: Sequence[tuple[CodeType, int]], reasons: Reasons) -> Advice | None:
    """The place of the loop around some running lines, outermost first, and what to write."""
    loops = [
        (code.co_filename, node)
        for code, line in lines
        for node in walk(filter(None, [parsed(code.co_filename)]))
        if isinstance(node, ast.For | ast.While)
        and code.co_firstlineno <= node.lineno <= line <= (node.end_lineno or 0)
    ]
    if not loops:
        return None
    filename, loop = min(loops, key=lambda pair: _only_adds(pair[1]) and not written(pair[1]))
    head = ast.unparse(loop).partition(":\n")[0]
    reason = obstacle(loop) or reasons.get((filename, getattr(loop, "iter", loop).lineno))
    advice = f"the loop `{head}` at line {loop.lineno} is unrolled"
    advice += f", since {reason}" if reason else ""
    advice += f". A scan stays a loop:{_sketch(loop)}\n{RETURNS}"
    return f"{filename}, line {loop.lineno}", advice
