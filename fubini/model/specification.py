"""What a model says, apart from how it is read and written. `fubini.Model` adds that."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

from flint import fmpq

from fubini.model.terms import Term
from fubini.model.variables import Integer, Real, Variables, booleans_of, bounds_of

Bounds: TypeAlias = dict[str, tuple[fmpq | None, fmpq | None]]


@dataclass(eq=False, repr=False)
class Specification:
    """A weight on a support. No bound is in the support.

    Attributes:
        over: The reals to integrate, or None for all. The support defines the others by equalities.
        laws: The distribution of each variable that is drawn, given those before it. Each is a factor, like `weight`.
        definitions: Further names that terms use as they use reals, each for a piecewise-linear expression.
        names: What the words of a query stand for, where that is not simply the variable of the same name.
        query_sources: The text of each query, where it is known.
    """

    support: Term
    weight: Term
    variables: Variables
    over: tuple[str, ...] | None = None
    queries: tuple[Term, ...] = ()
    laws: dict[str, Term] = field(default_factory=dict)
    definitions: dict[str, Term] = field(default_factory=dict)
    names: dict[str, Any] = field(default_factory=dict)
    query_sources: tuple[str | None, ...] = ()

    @cached_property
    def bounds(self) -> Bounds:
        """The declared range of every real and integer."""
        return bounds_of(self.variables)

    @cached_property
    def reals(self) -> tuple[str, ...]:
        """The names of the real variables."""
        return tuple([name for name, variable in self.variables.items() if type(variable) is Real])

    @cached_property
    def integers(self) -> tuple[str, ...]:
        """The names of the integer variables, which stand for the categories too."""
        return tuple([name for name, variable in self.variables.items() if type(variable) is Integer])

    @cached_property
    def booleans(self) -> tuple[str, ...]:
        """The names of the Boolean variables."""
        return booleans_of(self.variables)
