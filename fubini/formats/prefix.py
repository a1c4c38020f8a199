"""Terms in the prefix notations of density files and of SMT-LIB, which differ mostly in spelling."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from typing import Any, ClassVar

from flint import fmpq

from fubini.errors import ModelError
from fubini.model import terms
from fubini.model.arithmetic import linear
from fubini.model.numbers import decimal_text
from fubini.model.printing import Layout
from fubini.model.terms import Term

_OPERATORS = terms.Not, terms.And, terms.Or, terms.Ite, terms.Add, terms.Mul, terms.Power
_SPELT_OUT = 16  # the highest power that is written as a product, which any reader takes, but which grows with it
_SIMPLE_SYMBOL = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)
_RESERVED = {"_", "as", "exists", "forall", "let", "match", "par", "assert", "echo", "exit", "pop", "push", "reset"}


class Notation(ABC):
    """Lays out a term as `(operator operand ...)`."""

    symbols: ClassVar[dict[Any, str]]

    def __init__(self, integers: Collection[str]) -> None:
        self.integers = frozenset(integers)

    def layout(self, term: Term) -> Layout:
        """Return the text of a term around its subterms."""
        match term:
            case terms.Truth():
                return [self.truth(term.value)]
            case terms.Boolean():
                return [self.variable(term.name, "bool")]
            case terms.Polynomial():
                return [self._polynomial(term)]
            case terms.Atom():
                return _list(_relation(term), [self._polynomial(linear(term.form)), self.number(term.bound)])
            case terms.Comparison():
                return _list(_relation(term), [term.args[0], self.number(fmpq(0))])
            case terms.Power():
                return self.power(term.args[0], term.exponent)
            case terms.Xor():
                return self.xor(*term.args)
            case terms.Call():
                return _list(term.function.name, term.args)
        return _list(self.symbols[type(term)], term.args)

    def power(self, base: str | Term, exponent: int) -> Layout:
        return _list(self.symbols[terms.Power], [base, self.number(fmpq(exponent))])

    def _polynomial(self, polynomial: terms.Polynomial) -> str:
        summands = [self._summand(*summand) for summand in polynomial.coefficients.items()]
        return _joined("+", summands or [self.number(fmpq(0))])

    def _summand(self, monomial: terms.Monomial, coefficient: fmpq) -> str:
        factors = [] if monomial and coefficient == 1 else [self.number(coefficient)]
        for name, k in monomial:
            variable = self.variable(name, "int" if name in self.integers else "real")
            factors.append(variable if k == 1 else "".join(map(str, self.power(variable, k))))
        return _joined("*", factors)

    @abstractmethod
    def truth(self, value: bool) -> str: ...

    @abstractmethod
    def variable(self, name: str, kind: str) -> str: ...

    @abstractmethod
    def number(self, value: fmpq) -> str: ...

    @abstractmethod
    def xor(self, left: Term, right: Term) -> Layout: ...


class DensityNotation(Notation):
    """The notation inside a density file."""

    symbols: ClassVar = dict(zip(_OPERATORS, ["~", "&", "|", "ite", "+", "*", "^"]))

    def truth(self, value: bool) -> str:
        return "(const bool True)" if value else "(~ (const bool True))"  # other tools read `False` as true

    def variable(self, name: str, kind: str) -> str:
        return f"(var {kind} {name})"

    def number(self, value: fmpq) -> str:
        if text := decimal_text(value):
            return f"(const real {text})"
        return f"(* (const real {value.p}) (^ (const real {value.q}) (const real -1)))"  # pywmi cannot read `1/3`

    def xor(self, left: Term, right: Term) -> Layout:
        once, twice = (right, left) if right.args and not left.args else (left, right)  # keeps a parity chain linear
        return ["(ite ", once, " (~ ", twice, ") ", twice, ")"]


class SmtNotation(Notation):
    """The notation of SMT-LIB."""

    symbols: ClassVar = dict(zip(_OPERATORS, ["not", "and", "or", "ite", "+", "*", "pow"]))

    def power(self, base: str | Term, exponent: int) -> Layout:
        if exponent <= _SPELT_OUT:  # `pow` is not in the standard
            return _list("*", [base] * exponent)
        return super().power(base, exponent)

    def truth(self, value: bool) -> str:
        return "true" if value else "false"

    def variable(self, name: str, kind: str) -> str:
        return f"(to_real {smt_symbol(name)})" if kind == "int" else smt_symbol(name)

    def number(self, value: fmpq) -> str:
        if value < 0:
            return f"(- {self.number(-value)})"
        text = decimal_text(value)
        return f"(/ {value.p}.0 {value.q}.0)" if text is None else text if "." in text else f"{text}.0"

    def xor(self, left: Term, right: Term) -> Layout:
        return ["(not (= ", left, " ", right, "))"]


def smt_symbol(name: str) -> str:
    """Return a name as SMT-LIB spells it."""
    if "|" in name or "\\" in name or name in ("true", "false") or not name.isprintable():
        raise ModelError(f"SMT-LIB cannot spell the name {name!r}: save as .json, or rename the variable")
    return name if _SIMPLE_SYMBOL.fullmatch(name) and name not in _RESERVED else f"|{name}|"


def _relation(term: terms.Atom | terms.Comparison) -> str:
    return "=" if term.relation == "==" else term.relation


def _list(symbol: str, operands: Iterable[str | Term]) -> Layout:
    return [f"({symbol}", *[piece for operand in operands for piece in (" ", operand)], ")"]


def _joined(symbol: str, operands: list[str]) -> str:
    return operands[0] if len(operands) == 1 else f"({symbol} {' '.join(operands)})"
