"""Rewrite a user's arithmetic as calls of the hooks in `integers`.

a * b           hooks.operate("mul", a, b)
a[i] = b        hooks.into(a)[i] = b
a[i] += b       hooks.update(a, i, "iadd", b)
f(a)            hooks.callee(f)(a)
"""

import ast
import copy
from typing import Any

from chainsweep.usercode.inspection.rewriting import hook

OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Pow: "pow", ast.MatMult: "matmul"}
UPDATES = OPERATORS | {ast.Div: "truediv"}


def with_hooks(module: ast.Module, file: str) -> ast.Module:
    return _Rewriter().visit(module)


class _Rewriter(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        name = OPERATORS.get(type(node.op))
        return hook("operate", node, name, node.left, node.right) if name else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        negates = isinstance(node.op, ast.USub) and not isinstance(node.operand, ast.Constant)
        return hook("operate", node, "neg", node.operand) if negates else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        node.func = hook("callee", node, node.func)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Store):
            node.value = hook("into", node, node.value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        read: Any = copy.copy(node.target)
        read.ctx = ast.Load()
        read, node.value = self.visit(read), self.visit(node.value)
        if not (name := UPDATES.get(type(node.op))):
            return node
        if isinstance(read, ast.Subscript):
            call = hook("update", node, read.value, read.slice, f"i{name}", node.value)
            return ast.copy_location(ast.Expr(call), node)
        result = hook("operate", node, f"i{name}", read, node.value)
        return ast.copy_location(ast.Assign([node.target], result), node)

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.pattern:
        return node  # a pattern cannot hold a call
