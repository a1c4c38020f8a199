"""The functions that a weight may call, beyond sums and products. None of them is ever negative."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
from flint import fmpq

from fubini.errors import ModelError
from fubini.model.arithmetic import ONE, ZERO, as_number, constant, of_variables
from fubini.model.cases import indexed
from fubini.model.logic import ite
from fubini.model.numbers import Array, rounded
from fubini.model.terms import TRUE, Call, Term, intern, shared, subterms


class Function:
    """What a `Call` applies.

    Attributes:
        degree: Above one, so that no constraint can take a call.
        is_smooth: Whether its values may be irrational, which rules out exact arithmetic.
    """

    name: str
    degree, is_smooth = 2, True

    def __call__(self, *args: Term) -> Term:
        """Return the call, simplified."""
        args = tuple(map(shared, args))
        return intern((Call, self, args), Call, self, args)

    def logs(self, *args: Any) -> Array:
        """Return the logarithms of the values at some arrays of floats."""
        raise NotImplementedError

    def values(self, *args: Any) -> Array:
        """Return the values at some arrays of floats."""
        return np.exp(self.logs(*args))

    def domain(self, *args: Term) -> Term:
        """Return a formula outside which the function is zero."""
        return TRUE


class _Exp(Function):
    name = "exp"

    def __call__(self, *args: Term) -> Term:
        if args[0].degree > 2 or Call in map(type, subterms(args[0])):
            raise ModelError(f"exp takes a polynomial of degree 2 at most, unlike this one{of_variables(args[0])}")
        return ONE if as_number(args[0]) == 0 else super().__call__(*args)

    def logs(self, *args: Any) -> Array:
        return np.asarray(args[0], float)


class _Dirac(Function):
    """The unit mass where a linear expression is zero. If that has only integers, it is the indicator of zero."""

    name, is_smooth = "dirac", False


EXP, DIRAC = _Exp(), _Dirac()


class Table(Function):
    """An array of rationals, which takes an index for each axis. As a law, it sums to one along its first."""

    name, is_smooth = "table", False

    def __init__(self, entries: Array) -> None:
        self.entries = entries
        self._slices: dict[tuple[int | None, ...], Table] = {}

    @cached_property
    def floats(self) -> Array:
        """The entries, rounded."""
        return rounded(self.entries)

    def __call__(self, *args: Term) -> Term:
        numbers = list(map(as_number, args))
        if all(number is None for number in numbers):
            return super().__call__(*args)
        if any(n is not None and not (n.q == 1 and 0 <= n < size) for n, size in zip(numbers, self.entries.shape)):
            return ZERO
        key = tuple([None if number is None else int(number) for number in numbers])
        if None not in key:
            return constant(self.entries.item(cast(tuple[int, ...], key)))
        if key not in self._slices:
            self._slices[key] = Table(self.entries[tuple([slice(None) if i is None else i for i in key])])
        return self._slices[key](*[arg for arg, number in zip(args, numbers) if number is None])

    def values(self, *args: Any) -> Array:
        return self.floats[_indices(args)]

    def logs(self, *args: Any) -> Array:
        return np.log(self.values(*args))

    def quantile(self, shares: Array, *parents: Any) -> Array:
        """Return the first index at which the running total of a law exceeds each share."""
        totals = np.moveaxis(self.floats.cumsum(axis=0), 0, -1)[_indices(parents)]
        return (totals[..., :-1] <= shares[..., None] * totals[..., -1:]).sum(axis=-1) * 1.0  # type: ignore[no-any-return]

    def spelt_out(self, *args: Term) -> Term:
        """Return a call as a choice among numbers."""
        level: list[Term] = list(map(constant, self.entries.flat))
        for index, size in zip(args[::-1], self.entries.shape[::-1]):
            level = [indexed(index, level[start : start + size]) for start in range(0, len(level), size)]
        return level[0]


def _indices(arrays: Sequence[Any]) -> tuple[Array, ...]:
    return tuple([np.rint(array).astype(np.intp) for array in arrays])


def calls(*terms: Term) -> Iterable[Call]:
    """Yield the distinct calls within some terms."""
    return (term for term in subterms(*terms) if type(term) is Call)


def table(entries: Iterable[fmpq], shape: Sequence[int]) -> Table:
    """Return the table with some entries, of which the last index runs fastest."""
    return Table(np.fromiter(entries, object).reshape(shape))


def called(function: Function, args: Sequence[Any]) -> tuple[Array, int]:
    """Return a function at some arrays, as values up to one and the power of two that multiplies them."""
    with np.errstate(all="ignore"):
        logs = np.fmax(function.logs(*args), -np.inf)
    exponent = math.ceil(np.max(logs, where=logs < np.inf, initial=-1e15) / math.log(2))
    return np.exp(np.minimum(logs - exponent * math.log(2), 0)), exponent


def on_domain(term: Term) -> Term:
    """Return for a call the indicator of where it may be other than zero, and any other term as it is."""
    return ite(term.function.domain(*term.args), ONE, ZERO) if type(term) is Call else term
