"""The algebra of point masses. A defined variable meets its definition in one, and integrating it is a substitution."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
from flint import fmpq

from fubini.circuits import nodes
from fubini.circuits.nodes import Node
from fubini.integration.algebras.interface import Algebra
from fubini.integration.algebras.wrapper import Wrapper
from fubini.integration.choices import choose_by_log, log_sum
from fubini.integration.functions.interface import Function
from fubini.integration.functions.values import Value, is_zero, logs_at, names_of
from fubini.model.arithmetic import as_number, constant, real, scale, subtract
from fubini.model.comparisons import atom, primitive
from fubini.model.functions import DIRAC
from fubini.model.numbers import EPSILON, Array, Columns, Random
from fubini.model.polynomials import expanded
from fubini.model.rewriting import substitute
from fubini.model.terms import Atom, Call, Polynomial, Term, own_reals, shared
from fubini.model.variables import integers_of
from fubini.runtime.budget import tick

Zeros: TypeAlias = tuple[Polynomial, ...]
"""Linear polynomials, which stand for the product of the unit masses where each is zero."""

_INFINITELY = 1e6  # nats by which a point mass outweighs a density, at a draw that lies on it


class Impulses(Function):
    """The sum of some values, each times the masses at some zeros."""

    is_exact, names = False, tuple[str, ...]()

    def __init__(self, parts: Mapping[Zeros, Value], integers: frozenset[str]) -> None:
        self.parts, self._integers = parts, integers
        names = [own_reals(zero) for zeros in parts for zero in zeros] + list(map(names_of, parts.values()))
        self.names = tuple(sorted(set(itertools.chain(*names))))

    def encode(self) -> None:
        return None

    def logs(self, columns: Columns) -> Array:
        found = []
        for zeros, value in self.parts.items():
            logs = logs_at(value, columns)
            for zero in zeros:
                terms = _terms(zero, columns)
                is_on = abs(sum(terms)) <= 8 * EPSILON * sum(map(abs, terms))
                logs = logs + np.where(is_on, _INFINITELY * (not self._integers.issuperset(own_reals(zero))), -np.inf)
            found.append(logs)
        return log_sum(list(np.broadcast_arrays(*found)))


def parts_of(value: Value) -> Mapping[Zeros, Value]:
    """Return any value as a sum of multiples of masses."""
    return value.parts if isinstance(value, Impulses) else {(): value}


class Diracs(Wrapper):
    """The operations on sums of point masses times the values of another algebra."""

    def __init__(self, inner: Algebra) -> None:
        super().__init__(inner)
        self.integers = integers_of(self.variables)

    def is_own(self, node: Node) -> bool:
        return type(node) is nodes.Call and node.term.function is DIRAC

    def _value(self, parts: Iterable[tuple[Iterable[Term], Value]]) -> Value:
        """Return a sum. A mass without variables is that of integers, and so is one or zero."""
        sums: dict[Zeros, list[Value]] = {}
        for zeros, value in parts:
            zeros = cast(Zeros, tuple(map(shared, zeros)))
            if not is_zero(value) and not any(map(as_number, zeros)):
                sums.setdefault(tuple([zero for zero in zeros if zero.degree]), []).append(value)
        total = {zeros: self.inner.sum(values) for zeros, values in sums.items()}
        return Impulses(total, self.integers) if any(total) else total.get((), fmpq(0))

    def leaf(self, term: Polynomial) -> Value:
        return self.inner.leaf(term)

    def call(self, term: Call) -> Value:
        if term.function is not DIRAC:
            return self.inner.call(term)
        return self._value([([expanded(term.args[0])], fmpq(1))])

    def select(self, atom: Atom, then: Value, otherwise: Value) -> Value:
        ours, theirs, zero = parts_of(then), parts_of(otherwise), fmpq(0)
        return self._value(
            [(z, self.inner.select(atom, ours.get(z, zero), theirs.get(z, zero))) for z in {**ours, **theirs}]
        )

    def add(self, left: Value, right: Value) -> Value:
        return self.sum([left, right])

    def sum(self, values: Sequence[Value]) -> Value:
        return self._value([part for value in values for part in parts_of(value).items()])

    def multiply(self, left: Value, right: Value) -> Value:
        pairs = itertools.product(parts_of(left).items(), parts_of(right).items())
        return self._value([(ours + theirs, self.inner.multiply(a, b)) for (ours, a), (theirs, b) in pairs])

    def integrate(self, factors: list[Value], name: str) -> Value:
        return self.sum([self._integral(*term, name) for term in _multiplied_out(factors)])

    def _pivot(self, zeros: Zeros, name: str) -> Polynomial | None:
        """Return a zero that settles a variable. One with a real leaves an integer free."""
        usable = (z for z in zeros if name not in self.integers or self.integers.issuperset(own_reals(z)))
        return next((zero for zero in usable if name in own_reals(zero)), None)

    def _integral(self, zeros: Zeros, factors: Sequence[Value], name: str) -> Value:
        """The integral of `f(x)` against the mass at `a * x + b = 0` is `f(-b / a) / |a|`, or without |a| for a sum."""
        if pivot := self._pivot(zeros, name):
            slope = pivot.coefficients[((name, 1),)]
            unit = fmpq(1) if name in self.integers else 1 / abs(slope)
            return self._at([zero for zero in zeros if zero is not pivot], [*factors, unit], name, _root(pivot, name))
        if not any(name in own_reals(zero) for zero in zeros):
            return self._value([(zeros, self.inner.eliminate(factors, [name]))])
        low, high = self.box[name]
        return self.sum([self._at(zeros, factors, name, constant(k)) for k in range(int(low), int(high) + 1)])

    def _at(self, zeros: Sequence[Term], factors: Sequence[Value], name: str, image: Polynomial) -> Value:
        tick()
        alone = [factor for factor in factors if names_of(factor) == (name,)]
        others = [f for f in factors if names_of(f) != (name,)]
        moved = [self.inner.substituted(f, name, image) if name in names_of(f) else f for f in others]
        product = self.inner.product([self.inner.substituted(self.inner.product(alone), name, image), *moved])
        return self._value([(substitute(zeros, {name: image}), product)])

    def lightened(self, value: Value) -> Value:
        """A mass at one value of an integer is an entry of a table, where it adds up with the others."""
        parts = []
        for zeros, part in parts_of(value).items():
            alone = tuple([z for z in zeros if len(names := list(own_reals(z))) == 1 and names[0] in self.integers])
            parts.append(([zero for zero in zeros if zero not in alone], self._spelt_out(alone, part)))
        return self._value([(z, self.inner.lightened(part)) for z, part in parts_of(self._value(parts)).items()])

    def univariate(self, value: Value, name: str) -> Any:
        """Only an integer's masses can be part of its function."""
        return self.inner.univariate(self.inner.sum([self._spelt_out(*part) for part in parts_of(value).items()]), name)

    def _spelt_out(self, zeros: Zeros, value: Value) -> Value:
        for zero in zeros:
            form, unit = primitive([(m[0][0], a) for m, a in zero.coefficients.items() if m])
            level, none = -zero.coefficients.get((), fmpq(0)) / unit, fmpq(0)
            value = self.inner.select(atom(form, "<=", level.ceil() - fmpq(1, 2)), none, value)
            value = self.inner.select(atom(form, "<=", level.floor() + fmpq(1, 2)), value, none)
        return value

    def substituted(self, value: Value, name: str, image: Polynomial) -> Value:
        return self.sum([self._at(zeros, [part], name, image) for zeros, part in parts_of(value).items()])

    def draw(self, factors: Sequence[Value], name: str, given: Columns, count: int, generator: Random) -> Array:
        terms, drawn, picks = _multiplied_out(factors), np.full(count, np.nan), np.zeros(count, int)
        if name in self.integers and not all(self._pivot(zeros, name) for zeros, _ in terms):
            return self.inner.draw(factors, name, given, count, generator)
        if len(terms) > 1:
            masses = [logs_at(self._integral(*term, name), given) for term in terms]
            picks = choose_by_log([np.broadcast_to(logs, count) for logs in masses], generator)
        for index, (zeros, values) in enumerate(terms):
            columns = {other: column[picks == index] for other, column in given.items()}
            if pivot := self._pivot(zeros, name):
                root = sum(_terms(_root(pivot, name), columns))
                drawn[picks == index] = np.rint(root) if name in self.integers else root
            elif size := int(np.count_nonzero(picks == index)):
                drawn[picks == index] = self.inner.draw(values, name, columns, size, generator)
        return drawn


def _multiplied_out(factors: Sequence[Value]) -> list[tuple[Zeros, list[Value]]]:
    """Return the terms of a product, with their values still apart."""
    choices = itertools.product(*[parts_of(factor).items() for factor in factors])
    return [(tuple([z for zeros, _ in choice for z in zeros]), [value for _, value in choice]) for choice in choices]


def _root(zero: Polynomial, name: str) -> Polynomial:
    return cast(Polynomial, subtract(real(name), scale(zero, 1 / zero.coefficients[((name, 1),)])))


def _terms(polynomial: Polynomial, columns: Columns) -> list[Any]:
    return [float(a) * (columns[m[0][0]] if m else 1.0) for m, a in polynomial.coefficients.items()]
