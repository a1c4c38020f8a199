"""The terms that supports, weights and queries are made of.

Terms are immutable and hash-consed, so equal terms are one object and compare by identity. Make them with the
functions of `logic` and `arithmetic`, which simplify, and never by calling a class.
"""

import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from operator import attrgetter
from typing import Any, Literal, TypeAlias, TypeVar

from flint import fmpq

from fubini.runtime.walk import postorder

Monomial: TypeAlias = tuple[tuple[str, int], ...]
"""Pairs of a real's name and its positive exponent, sorted by name."""
Form: TypeAlias = tuple[tuple[str, int], ...]
"""A linear form: pairs of a real's name and its coefficient, sorted by name, coprime, the first one positive."""
Relation: TypeAlias = Literal["<=", "<", "=="]
Interval: TypeAlias = tuple[fmpq, fmpq]
Box: TypeAlias = dict[str, Interval]


class Term:
    """A formula or a real expression, over the subterms `args`."""

    __slots__ = ("__weakref__",)
    args: tuple["Term", ...] = ()
    is_formula = True
    degree = 0  # of a real expression, an upper bound


class Truth(Term):
    """`TRUE` or `FALSE`."""

    __slots__ = ("value",)

    def __init__(self, value: bool) -> None:
        self.value = value


class Boolean(Term):
    """A Boolean variable."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name


class Atom(Term):
    """The linear constraint `form relation bound`."""

    __slots__ = ("bound", "form", "relation")

    def __init__(self, form: Form, relation: Relation, bound: fmpq) -> None:
        self.form, self.relation, self.bound = form, relation, bound


class Comparison(Term):
    """`args[0] relation 0`, for a piecewise-linear `args[0]`. It becomes an atom once its conditions are settled."""

    __slots__ = ("args", "relation")

    def __init__(self, difference: Term, relation: Relation) -> None:
        self.args, self.relation = (difference,), relation


class Connective(Term):
    """A formula made of formulas."""

    __slots__ = ("args",)

    def __init__(self, args: tuple[Term, ...]) -> None:
        self.args = args


class Not(Connective):
    """The negation of a formula that is not itself a negation."""

    __slots__ = ()


class And(Connective):
    """A conjunction of two or more formulas."""

    __slots__ = ()


class Or(Connective):
    """A disjunction of two or more formulas."""

    __slots__ = ()


class Xor(Connective):
    """The exclusive or of two formulas, neither of them a negation."""

    __slots__ = ()


class Ite(Term):
    """If `args[0]` then `args[1]` else `args[2]`, between formulas or between real expressions."""

    __slots__ = ("args", "degree", "is_formula")

    def __init__(self, args: tuple[Term, ...]) -> None:
        self.args, self.is_formula, self.degree = args, args[1].is_formula, max(args[1].degree, args[2].degree)


class Polynomial(Term):
    """A sum of monomials with non-zero rational coefficients; also every number and every real variable.

    Readers make many that live only for a moment, so one is hash-consed only when it passes through `shared`.
    """

    __slots__ = ("coefficients", "is_shared")
    is_formula = False

    def __init__(self, coefficients: dict[Monomial, fmpq]) -> None:
        self.coefficients, self.is_shared = coefficients, False

    @property
    def degree(self) -> int:  # type: ignore[override]
        return max([sum([power for _, power in monomial]) for monomial in self.coefficients], default=0)


class Operation(Term):
    """A real expression made of real expressions."""

    __slots__ = ("args", "degree")
    is_formula = False

    def __init__(self, args: tuple[Term, ...], degree: int) -> None:
        self.args, self.degree = args, degree


class Add(Operation):
    """A sum of two or more expressions."""

    __slots__ = ()


class Mul(Operation):
    """A product of two or more expressions, left unexpanded so that its factors can be integrated apart."""

    __slots__ = ()


class Power(Operation):
    """`args[0] ** exponent`, for an exponent of two or more."""

    __slots__ = ("exponent",)

    def __init__(self, base: Term, exponent: int) -> None:
        super().__init__((base,), base.degree * exponent)
        self.exponent = exponent


class Call(Operation):
    """A function of `functions` or `distributions` at some real expressions."""

    __slots__ = ("function",)

    def __init__(self, function: Any, args: tuple[Term, ...]) -> None:
        super().__init__(args, function.degree)
        self.function = function


class Parameter(Term):
    """A weight on the real `name` that is given when a circuit is integrated, not when it is compiled."""

    __slots__ = ("name", "number")
    is_formula = False

    def __init__(self, name: str, number: int) -> None:
        self.name, self.number = name, number


TRUE, FALSE = Truth(True), Truth(False)

T = TypeVar("T", bound=Term)


class _Entry(weakref.ref[Any]):
    """A term's place in the table. A `WeakValueDictionary` would take three times as long, for every term made."""

    __slots__ = ("key",)
    key: Hashable


_table: dict[Hashable, _Entry] = {}
_table_lock = threading.RLock()


def _forget(entry: _Entry, table: dict[Hashable, _Entry] = _table, lock: Any = _table_lock) -> None:
    """The table is an argument, since terms still die while the interpreter clears the module."""
    with lock:
        if table.get(entry.key) is entry:
            del table[entry.key]


def intern(key: Hashable, make: Callable[..., T], *fields: Any) -> T:
    """Return the one term with this key, made as `make(*fields)` if none is alive."""
    term: T | None
    if (entry := _table.get(key)) is None or (term := entry()) is None:
        made = _Entry(fresh := make(*fields), _forget)
        made.key = key
        with _table_lock:
            if (term := _table.setdefault(key, made)()) is None:
                _table[key], term = made, fresh
    return term


def shared(term: Term) -> Term:
    """Return the hash-consed twin of a polynomial, and any other term as it is."""
    if type(term) is not Polynomial or term.is_shared:
        return term
    twin = intern(frozenset([(m, c.p, c.q) for m, c in term.coefficients.items()]), lambda: term)
    twin.is_shared = True
    return twin


arguments: Callable[[Term], tuple[Term, ...]] = attrgetter("args")


def value_arguments(term: Term) -> tuple[Term, ...]:
    """Return the arguments that a term's value is made of: all but the condition of an `Ite`."""
    return term.args[1:] if type(term) is Ite else term.args


def subterms(*terms: Term) -> Iterator[Term]:
    """Yield each distinct subterm, after its own subterms."""
    return postorder(terms, arguments)


def own_reals(term: Term) -> Iterable[str]:
    """Return the reals that a term names itself, not through its `args`."""
    if type(term) is Atom:
        return [name for name, _ in term.form]
    if type(term) is Polynomial:
        return {name: None for monomial in term.coefficients for name, _ in monomial}
    return (term.name,) if type(term) is Parameter else ()


def variables(*terms: Term) -> tuple[list[str], list[str]]:
    """Return the names of the reals and of the Booleans in some terms, in order of appearance."""
    reals: dict[str, None] = {}
    booleans = []
    for term in subterms(*terms):
        if type(term) is Boolean:
            booleans.append(term.name)
        elif not term.args:
            reals.update(dict.fromkeys(own_reals(term)))
    return list(reals), booleans
