"""Variables. Each is a domain with a measure, and a model's integral is over the product of those measures."""

from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

from flint import fmpq

INFINITE = fmpq(2) ** 2048
"""Stands for an open end wherever a box must be finite."""
_LARGEST = fmpq(2) ** 1024  # beyond floats, and below any multiple of `INFINITE` by a float


class Real(NamedTuple):
    """An interval of rationals, measured by length. Until a model is prepared, an end may be None, which is open."""

    low: Any
    high: Any

    @property
    def mass(self) -> fmpq:
        """The measure of the whole domain."""
        return fmpq(self.high - self.low)


class Integer(NamedTuple):
    """The whole numbers from one rational to another, measured by counting. Terms name it as they name a real."""

    low: Any
    high: Any

    @property
    def mass(self) -> fmpq:
        """The measure of the whole domain."""
        return fmpq(self.high - self.low + 1)


class Discrete(NamedTuple):
    """Some values, measured by counting."""

    values: tuple[Any, ...]

    @property
    def mass(self) -> fmpq:
        """The measure of the whole domain."""
        return fmpq(len(self.values))


Variable: TypeAlias = Real | Integer | Discrete
Variables: TypeAlias = dict[str, Variable]

BOOLEAN = Discrete((True, False))


def declare(bounds: Mapping[str, Any], booleans: Iterable[str] = (), integers: Container[str] = ()) -> Variables:
    """Return some reals and integers with their bounds, and then some Booleans."""
    numbers: Variables = {name: (Integer if name in integers else Real)(*ends) for name, ends in bounds.items()}
    return numbers | dict.fromkeys(booleans, BOOLEAN)


def bounds_of(variables: Variables) -> dict[str, Any]:
    """Return the two ends of each real and of each integer."""
    return {name: tuple(variable) for name, variable in variables.items() if variable is not BOOLEAN}


def integers_of(variables: Variables) -> frozenset[str]:
    """Return the names of the integers."""
    return frozenset([name for name, variable in variables.items() if type(variable) is Integer])


def is_infinite(end: fmpq) -> bool:
    """Tell whether a bound stands for none."""
    return bool(abs(end) > _LARGEST)


def closed(ends: tuple[Any, Any]) -> tuple[fmpq, fmpq]:
    """Return some bounds with `INFINITE` for each open end."""
    return -INFINITE if ends[0] is None else ends[0], INFINITE if ends[1] is None else ends[1]


def booleans_of(variables: Variables) -> tuple[str, ...]:
    """Return the names of the Booleans."""
    return tuple([name for name, variable in variables.items() if variable is BOOLEAN])
