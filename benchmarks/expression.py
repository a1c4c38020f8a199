"""Expressions of density JSON, kept apart from the engine's terms so that the generators cannot share its faults."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

OPERATORS: dict[str, Callable[..., Any]] = {
    "&": lambda *args: reduce(np.logical_and, args, True),
    "|": lambda *args: reduce(np.logical_or, args, False),
    "+": lambda *args: reduce(operator.add, args, 0.0),
    "*": lambda *args: reduce(operator.mul, args, 1.0),
    "-": lambda a, b=None: -a if b is None else a - b,
    "->": lambda a, b: np.logical_or(np.logical_not(a), b),
    "~": np.logical_not,
    "ite": np.where,
    "^": operator.pow,
    "<=": operator.le,
    "<": operator.lt,
    ">=": operator.ge,
    ">": operator.gt,
    "=": operator.eq,
}


@dataclass(frozen=True)
class Expr:
    """A prefix list. The arguments of `var` and `const` are a type and a word; all others are expressions."""

    op: str
    args: tuple[Any, ...]

    def __str__(self) -> str:
        return f"({' '.join([self.op, *map(str, self.args)])})"

    def __add__(self, other: Operand) -> Expr:
        return apply("+", self, other)

    def __sub__(self, other: Operand) -> Expr:
        return apply("-", self, other)

    def __mul__(self, other: Operand) -> Expr:
        return apply("*", self, other)

    def __rmul__(self, other: Operand) -> Expr:
        return apply("*", other, self)

    def __pow__(self, exponent: int) -> Expr:
        return apply("^", self, exponent)

    def __le__(self, other: Operand) -> Expr:
        return apply("<=", self, other)

    def __ge__(self, other: Operand) -> Expr:
        return apply("<=", other, self)

    def __lt__(self, other: Operand) -> Expr:
        return apply("<", self, other)

    def __gt__(self, other: Operand) -> Expr:
        return apply("<", other, self)

    def __and__(self, other: Expr) -> Expr:
        return apply("&", self, other)

    def __or__(self, other: Expr) -> Expr:
        return apply("|", self, other)

    def __invert__(self) -> Expr:
        return apply("~", self)

    @property
    def name(self) -> str:
        """A variable's name."""
        return str(self.args[1])

    def walk(self) -> Iterator[Expr]:
        yield self
        if self.op in OPERATORS:
            for arg in self.args:
                yield from arg.walk()

    def variables(self) -> list[Expr]:
        return list(dict.fromkeys(node for node in self.walk() if node.op == "var"))

    def atoms(self) -> list[Expr]:
        return [node for node in self.walk() if node.op in ("<=", "<", ">=", ">")]

    def at(self, points: Mapping[str, Any]) -> Any:
        """The value at many points at once, given as an array for each variable's name."""
        if self.op in OPERATORS:
            return OPERATORS[self.op](*(arg.at(points) for arg in self.args))
        kind, word = self.args
        if self.op == "var":
            return points[word]
        return word.lower() == "true" if kind == "bool" else float(Fraction(word))


Operand = Expr | float


def apply(op: str, *operands: Operand) -> Expr:
    """An operator on expressions or numbers. Peers reject sums and the like with under two arguments."""
    args = tuple(arg if isinstance(arg, Expr) else Expr("const", ("real", str(arg))) for arg in operands)
    if op in "&|+*" and not args:
        return Expr(
            "const", {"&": ("bool", "True"), "|": ("bool", "False"), "+": ("real", "0"), "*": ("real", "1")}[op]
        )
    return args[0] if op in "&|+*" and len(args) == 1 else Expr(op, args)


def real(name: str) -> Expr:
    return Expr("var", ("real", name))


def boolean(name: str) -> Expr:
    return Expr("var", ("bool", name))


def reals(count: int, stem: str = "x") -> list[Expr]:
    return [real(f"{stem}{i}") for i in range(count)]


def booleans(count: int, stem: str = "b") -> list[Expr]:
    return [boolean(f"{stem}{i}") for i in range(count)]


def ite(condition: Expr, then: Operand, otherwise: Operand = 1) -> Expr:
    return apply("ite", condition, then, otherwise)


def between(low: float, value: Expr, high: float) -> Expr:
    return (value >= low) & (value <= high)


def dot(coefficients: list[float], variables: list[Expr]) -> Expr:
    return apply("+", *(a * x for a, x in zip(coefficients, variables)))


def parse(text: str) -> Expr:
    stack: list[list[Any]] = [[]]
    for token in re.findall(r"[()]|[^\s()]+", text):
        if token == "(":
            stack.append([])
        elif token == ")":
            op, *args = stack.pop()
            stack[-1].append(Expr(op, tuple(args)))
        else:
            stack[-1].append(token)
    root: Expr = stack[0][0]
    return root
