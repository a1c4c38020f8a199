"""Terms as Python expressions, which the string reader reads back."""

import keyword
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from typing import TypeAlias

from flint import fmpq

from fubini.model import terms
from fubini.model.arithmetic import linear
from fubini.model.numbers import decimal_text
from fubini.model.terms import Term

MAX_SHOWN = 1_000_000  # characters: a term with shared parts can be exponentially long when written out

Layout: TypeAlias = Sequence[str | Term]
"""The text of one term, with its subterms still to be written."""


class _Binding(IntEnum):
    """Python's precedences, loosest first."""

    IF, OR, AND, NOT, COMPARISON, XOR, SUM, PRODUCT, POWER, NAME = range(10)


_INFIX: dict[type, tuple[str, _Binding]] = {
    terms.Or: (" or ", _Binding.OR),
    terms.And: (" and ", _Binding.AND),
    terms.Xor: (" ^ ", _Binding.XOR),
    terms.Add: (" + ", _Binding.SUM),
    terms.Mul: (" * ", _Binding.PRODUCT),
}
_OPPOSITE = {"<=": ">", "<": ">=", "==": "!="}


def show(term: Term, limit: int = MAX_SHOWN) -> str:
    """Return a term in Python's syntax, cut off with `...` after `limit` characters."""
    pieces, length = [], 0
    for piece in spell([term], _layout):
        pieces.append(piece)
        length += len(piece)
        if length > limit:
            return "".join(pieces)[:limit] + "..."
    return "".join(pieces)


def spell(start: Layout, layout: Callable[[Term], Layout]) -> Iterator[str]:
    """Yield a text piece by piece, since written out a DAG can be exponentially long."""
    layouts: dict[Term, Layout] = {}
    pending = list(start)[::-1]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        else:
            if item not in layouts:
                layouts[item] = layout(item)[::-1]
            pending += layouts[item]


def _layout(term: Term) -> Layout:
    match term:
        case terms.Truth():
            return [str(term.value)]
        case terms.Boolean():
            return [_name(term.name)]
        case terms.Polynomial():
            return [_polynomial(term.coefficients.items())]
        case terms.Parameter():
            return [f"parameter({_name(term.name)}, {term.number})"]
        case terms.Atom() | terms.Comparison():
            return _comparison(term, term.relation)
        case terms.Not(args=(terms.Atom() | terms.Comparison() as inner,)):
            return _comparison(inner, _OPPOSITE[inner.relation])
        case terms.Not():
            return ["not ", *_operand(term.args[0], _Binding.NOT)]
        case terms.Call():
            return [f"{term.function.name}(", *[piece for arg in term.args for piece in (", ", arg)][1:], ")"]
        case terms.Power():
            return [*_operand(term.args[0], _Binding.POWER), f"**{term.exponent}"]
        case terms.Ite(args=(condition, then, otherwise)):
            return [*_operand(then, _Binding.IF), " if ", *_operand(condition, _Binding.IF), " else ", otherwise]
    symbol, binding = _INFIX[type(term)]
    first, *rest = term.args
    pieces = [first] if type(first) is type(term) else _operand(first, binding)  # a left spine needs no brackets
    return [*pieces, *[piece for arg in rest for piece in (symbol, *_operand(arg, binding))]]


def _comparison(term: terms.Atom | terms.Comparison, relation: str) -> Layout:
    if isinstance(term, terms.Atom):
        return [linear(term.form), f" {relation} {_number(term.bound)}"]
    return [*_operand(term.args[0], _Binding.COMPARISON), f" {relation} 0"]


def _operand(term: Term, outer: _Binding) -> Layout:
    return [term] if _binding(term) > outer else ["(", term, ")"]


def _binding(term: Term) -> _Binding:
    match term:
        case terms.Atom() | terms.Comparison() | terms.Not(args=(terms.Atom() | terms.Comparison(),)):
            return _Binding.COMPARISON
        case terms.Not():
            return _Binding.NOT
        case terms.Ite():
            return _Binding.IF
        case terms.Call():
            return _Binding.NAME
        case terms.Polynomial() if len(term.coefficients) > 1:
            return _Binding.SUM
        case terms.Polynomial() | terms.Power():
            return _Binding.POWER  # a lone monomial is never a base, and needs no brackets anywhere else
    return _INFIX[type(term)][1] if term.args else _Binding.NAME


def _polynomial(summands: Iterable[tuple[terms.Monomial, fmpq]]) -> str:
    pieces = []
    for monomial, coefficient in summands:
        factors = [_name(name) + (f"**{k}" if k > 1 else "") for name, k in monomial]
        if abs(coefficient) != 1 or not factors:
            factors.insert(0, _number(abs(coefficient)))
        pieces += [" - " if coefficient < 0 else " + ", "*".join(factors)]
    return ("-" if pieces[0] == " - " else "") + "".join(pieces[1:]) if pieces else "0"


def _number(value: fmpq) -> str:
    text = decimal_text(value) or str(value)
    # Python's parser refuses a long integer, but not a long decimal.
    return "/".join([part + ".0" if len(part) > 600 and "." not in part else part for part in text.split("/")])


def _name(name: str) -> str:
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"var({name!r})"


# Set here, not in `terms`, so that terms need not import their own printer.
Term.__repr__ = show  # type: ignore[method-assign, assignment]
