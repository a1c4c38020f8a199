"""The variables that a source may name."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Literal, TypeAlias

from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.bounds import whole_interval
from fubini.model.arithmetic import real
from fubini.model.cases import Category
from fubini.model.logic import boolean
from fubini.model.terms import Term
from fubini.model.variables import Variables, declare

Kind: TypeAlias = Literal["real", "integer", "Boolean"]


class Scope:
    """The kind of each variable. While a scope is open, using a new name declares it."""

    def __init__(self, *, is_open: bool = False) -> None:
        self.kinds: dict[str, Kind] = {}
        self.is_open = is_open
        self.may_round = False  # whether the terms so far need `integers.worked_out`
        self.categories: dict[str, Term | Category] = {}  # what each stands for, in terms of its integer
        self.signs: dict[str, frozenset[int]] = {}  # that the sympy symbols met so far assume
        self.dummies: dict[str, int] = {}  # which sympy `Dummy` has each name

    def for_query(self) -> "Scope":
        """Return a closed scope of the same variables, so that one query leaves no trace for the next."""
        scope = Scope()
        scope.kinds, scope.dummies = self.kinds, self.dummies.copy()
        scope.categories = self.categories
        return scope

    def declare(self, name: object, kind: Kind) -> None:
        """Add a variable that must be new."""
        if not isinstance(name, str) or not name:
            raise ModelError(f"a variable's name must be a non-empty string, not {name!r:.60}")
        if name in self.kinds:
            raise ModelError(f"the variable {name!r} is declared twice")
        self.kinds[name] = kind

    def variable(self, name: str, kind: Kind | None = None) -> Term:
        """Return the variable of this name, which must be of `kind` if that is given. An integer passes for a real."""
        if name not in self.kinds:
            if not self.is_open:
                raise ModelError(f"unknown variable {name!r:.80}{suggestion(name, self.kinds)}")
            self.declare(name, kind or "real")
        declared = self.kinds[name]
        if kind and kind != declared and (kind, declared) != ("real", "integer"):
            raise ModelError(f"the variable {name!r} is {declared}, but it is used as a{'n' * (kind[0] == 'i')} {kind}")
        return boolean(name) if declared == "Boolean" else real(name)

    def value(self, name: str, kind: Kind | None = None) -> Term | Category:
        """As `variable`, but a category is its value and not the integer that counts it."""
        return self.categories.get(name) or self.variable(name, kind)

    def term(self, name: str, kind: Kind | None = None) -> Term:
        """As `value`, for a source that has no strings."""
        if isinstance(value := self.value(name, kind), Category):
            raise ModelError(f"the category {name!r} can only be compared with its values, in a string")
        return value

    def variables(self, bounds: Mapping[str, tuple[fmpq | None, fmpq | None]]) -> Variables:
        """Return the variables, of which some have bounds. Those of an integer are rounded inward."""
        ranges = {name: bounds.get(name, (None, None)) for name, kind in self.kinds.items() if kind != "Boolean"}
        for name in self.names("integer"):
            ranges[name] = whole_interval(name, ranges[name])
        return declare(ranges, self.names("Boolean"), set(self.names("integer")))

    def names(self, kind: Kind) -> tuple[str, ...]:
        """Return the variables of one kind, in the order of their declaration."""
        return tuple([name for name, declared in self.kinds.items() if declared == kind])


def unsupported_type(name: str, spelling: object) -> ModelError:
    """Return the error for a variable that is not real, integer or Boolean."""
    return ModelError(
        f"the variable {name!r} has the unknown type {str(spelling)!r:.60}: "
        "only real, integer and Boolean variables are supported"
    )


def suggestion(word: str, known: Collection[str]) -> str:
    """Return the end of a message that proposes the nearest known word, if one is near."""
    close = get_close_matches(word[:80], known, n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""
