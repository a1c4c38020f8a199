"""Variables. Each is a domain with a measure, and a model's integral is over the product of those measures."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

from flint import fmpq


class Real(NamedTuple):
    """An interval of rationals, measured by length. Until a model is prepared, an end may be None, which is open."""

    low: Any
    high: Any

    @property
    def mass(self) -> fmpq:
        """The measure of the whole domain."""
        return fmpq(self.high - self.low)


class Discrete(NamedTuple):
    """Some values, measured by counting."""

    values: tuple[Any, ...]

    @property
    def mass(self) -> fmpq:
        """The measure of the whole domain."""
        return fmpq(len(self.values))


Variable: TypeAlias = Real | Discrete
Variables: TypeAlias = dict[str, Variable]

BOOLEAN = Discrete((True, False))


def declare(bounds: Mapping[str, Any], booleans: Iterable[str] = ()) -> Variables:
    """Return some reals with their bounds, and then some Booleans."""
    return {**{name: Real(*ends) for name, ends in bounds.items()}, **dict.fromkeys(booleans, BOOLEAN)}


def bounds_of(variables: Variables) -> dict[str, Any]:
    """Return the two ends of each real."""
    return {name: tuple(variable) for name, variable in variables.items() if type(variable) is Real}


def booleans_of(variables: Variables) -> tuple[str, ...]:
    """Return the names of the Booleans."""
    return tuple([name for name, variable in variables.items() if variable is BOOLEAN])
