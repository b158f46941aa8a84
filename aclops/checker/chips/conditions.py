"""The `when` of a rule: a Python expression, of a subset that can only compare what it is given."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from aclops.core import dtypes
from aclops.core.view import View

Facts = Mapping[str, Any]
Term = Callable[[Facts], Any]
MAX_LENGTH = 500
ATTRIBUTES = "shape", "ndim", "size", "dtype", "is_contiguous"
DTYPES = frozenset(dtype.name for dtype in (*dtypes.EVERY, *dtypes.CODED))
_ARITHMETIC: dict[type, Any] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod,
}  # fmt: skip
_COMPARISONS: dict[type, Any] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge, ast.In: lambda a, b: a in b,
    ast.NotIn: lambda a, b: a not in b,
}  # fmt: skip


def _attribute(name: str, owner: Term, facts: Facts) -> Any:
    """A list of tensors has those of its first."""
    view = owner(facts)
    view = view[0] if type(view) is tuple else view
    if not isinstance(view, View):
        raise TypeError
    return view.dtype.name if name == "dtype" else getattr(view, name)


def _computed(function: Any, left: Term, right: Term, facts: Facts) -> Any:
    a, b = left(facts), right(facts)
    if not (isinstance(a, int | float) and isinstance(b, int | float)):
        raise TypeError  # a repeated string or tuple could have any size
    return function(a, b)


def _compared(functions: list[Any], terms: list[Term], facts: Facts) -> bool:
    values = [term(facts) for term in terms]
    is_present = all(value is not None for value in values)
    return is_present and all(map(operator.call, functions, values, values[1:]))


def _check_dtypes(node: ast.Compare) -> None:
    sides = [node.left, *node.comparators]
    if any(isinstance(side, ast.Attribute) and side.attr == "dtype" for side in sides):
        for part in ast.walk(node):
            is_text = isinstance(part, ast.Constant) and isinstance(part.value, str)
            if is_text and ast.literal_eval(part) not in DTYPES:
                raise ValueError(f"has {ast.unparse(part)}, which is not a dtype")


def _term(node: ast.expr) -> Term:
    match node:
        case ast.Constant(int() | float() | str() as value):
            return lambda _: value
        case ast.Name(name):
            return lambda facts: facts.get(name)
        case ast.Tuple(entries) | ast.List(entries):
            terms = list(map(_term, entries))
            return lambda facts: tuple([term(facts) for term in terms])
        case ast.Attribute(owner, name) if name in ATTRIBUTES:
            return partial(_attribute, name, _term(owner))
        case ast.Subscript(owner, index):
            whole, place = _term(owner), _term(index)
            return lambda facts: whole(facts)[place(facts)]
        case ast.UnaryOp(ast.Not(), operand):
            negated = _term(operand)
            return lambda facts: not _holds(negated, facts)
        case ast.UnaryOp(ast.USub(), operand):
            return partial(_computed, operator.sub, lambda _: 0, _term(operand))
        case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
            return partial(_computed, _ARITHMETIC[type(op)], _term(left), _term(right))
        case ast.BoolOp(op, values):
            terms, combine = list(map(_term, values)), all if isinstance(op, ast.And) else any
            return lambda facts: combine(_holds(term, facts) for term in terms)
        case ast.Compare(left, ops, others) if all(type(op) in _COMPARISONS for op in ops):
            _check_dtypes(node)
            functions = [_COMPARISONS[type(op)] for op in ops]
            return partial(_compared, functions, list(map(_term, [left, *others])))
    raise ValueError(f"has {ast.unparse(node)}, which a condition cannot use")


def _holds(term: Term, facts: Facts) -> bool:
    """What is said of an absent argument, or of an axis that it lacks, is false."""
    try:
        return bool(term(facts))
    except (TypeError, LookupError, ArithmeticError):
        return False


class Condition:
    """Raises ValueError for a text that is not one."""

    def __init__(self, text: str) -> None:
        self.text = " ".join(text.split())
        if len(self.text) > MAX_LENGTH:
            raise ValueError(f"has more than {MAX_LENGTH} characters")
        try:
            tree = ast.parse(self.text, mode="eval").body
            self._term = _term(tree)
        except (SyntaxError, RecursionError, MemoryError):
            raise ValueError(f"is {self.text!r}, which is not an expression") from None
        names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
        self.names = [*dict.fromkeys(n.id for n in sorted(names, key=lambda n: n.col_offset))]

    def holds(self, facts: Facts) -> bool:
        return _holds(self._term, facts)

    def shown(self, facts: Facts) -> str:
        """The values that it looked at."""
        parts = []
        for name in self.names:
            value = facts.get(name)
            value = value[0] if type(value) is tuple and value and type(value[0]) is View else value
            if isinstance(value, View):
                parts.append(f"{name} is {value.dtype.name} {value.shape}")
            elif value is not None:
                parts.append(f"{name} is {value}")
        return ", ".join(parts)
