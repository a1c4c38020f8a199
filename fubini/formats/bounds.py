"""The range that is declared for a real."""

from collections.abc import Collection, Mapping, Set
from typing import Any, TypeAlias

from flint import fmpq

from fubini.errors import ModelError
from fubini.model.arithmetic import constant
from fubini.model.numbers import rational
from fubini.model.printing import show
from fubini.model.terms import Atom

Range: TypeAlias = tuple[fmpq | None, fmpq | None]

_INFINITIES = ("inf", "infinity", "oo")  # as float, Decimal, JSON and sympy print it


def interval(name: str, pair: object) -> Range:
    """Return a real's lower and upper bound. None or an infinity leaves that side open."""
    if pair is None:
        return None, None
    try:
        low, high = _ends(pair)
        lower, upper = _bound(low, "-"), _bound(high, "")
    except ModelError as error:
        raise ModelError(f"the bounds of {name!r}: {error}") from None
    if lower is not None and upper is not None and lower > upper:
        shown = [show(constant(bound), 40) for bound in (lower, upper)]
        raise ModelError(f"the lower bound of {name!r}, {shown[0]}, is above its upper bound, {shown[1]}")
    return lower, upper


def whole_interval(name: str, ends: Range) -> Range:
    """Return the least and the greatest whole number in a range."""
    low = None if ends[0] is None else fmpq(ends[0].ceil())
    high = None if ends[1] is None else fmpq(ends[1].floor())
    if low is not None and high is not None and low > high:
        raise ModelError(f"no whole number lies within the bounds of the integer {name!r}")
    return low, high


def literal_range(atom: Atom, holds: bool, *, is_whole: bool) -> Range:
    """Return the bounds that an atom on one variable gives it, or that its negation does."""
    below = above = atom.bound
    if is_whole:
        below = fmpq(atom.bound.ceil() - 1 if atom.relation == "<" else atom.bound.floor())
        above = below + 1
    if atom.relation == "==":
        return (below, below) if holds and is_whole else (None, None)
    return (None, below) if holds else (above, None)


def intersection(first: Range, second: Range) -> Range:
    """Return the tighter of the lower bounds and of the upper bounds. They cross if the ranges are disjoint."""
    lows, highs = ([end for end in ends if end is not None] for ends in zip(first, second))
    return max(lows, default=None), min(highs, default=None)


def _ends(pair: Any) -> Collection[object]:
    if type(pair) in (list, tuple) or not isinstance(pair, str | bytes | Mapping | Set):
        try:
            low, high = pair
        except (TypeError, ValueError):
            pass
        else:
            return low, high
    raise ModelError(f"expected a pair (low, high), not {pair!r:.60}")


def _bound(value: object, open_sign: str) -> fmpq | None:
    if value is None:
        return None
    try:
        return rational(value)
    except ModelError:
        if str(value).lower().removeprefix("+") in [open_sign + word for word in _INFINITIES]:
            return None
        raise
