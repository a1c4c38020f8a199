"""What a model says, apart from how it is read and written. `fubini.Model` adds that."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from flint import fmpq

from fubini.model.terms import Term
from fubini.model.variables import Variables, booleans_of, bounds_of

Bounds: TypeAlias = dict[str, tuple[fmpq | None, fmpq | None]]


@dataclass(eq=False, repr=False)
class Specification:
    """A weight on a support. `over` has the reals to integrate, or is None for all. No bound is in the support."""

    support: Term
    weight: Term
    variables: Variables
    over: tuple[str, ...] | None = None
    queries: tuple[Term, ...] = ()

    @cached_property
    def bounds(self) -> Bounds:
        """The declared range of every real."""
        return bounds_of(self.variables)

    @cached_property
    def reals(self) -> tuple[str, ...]:
        """The names of the real variables."""
        return tuple(self.bounds)

    @cached_property
    def booleans(self) -> tuple[str, ...]:
        """The names of the Boolean variables."""
        return booleans_of(self.variables)
