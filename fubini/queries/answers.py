"""From the engine's numbers to those that users get, or to the error that says why there is none."""

import math
import sys
from fractions import Fraction
from typing import TypeAlias

from flint import fmpq

from fubini.errors import MassError
from fubini.integration.functions import Number, centre
from fubini.model.numbers import logarithm

Answer: TypeAlias = float | Fraction

_SMALLEST, _LARGEST = (fmpq(*limit.as_integer_ratio()) for limit in (sys.float_info.min, sys.float_info.max))
_SLACK = fmpq(1, 10**9)


def answer(value: fmpq, exact: bool, what: str, advice: str = "use exact=True") -> Answer:
    """Return a rational as a `Fraction` or as a float."""
    if exact:
        return Fraction(int(value.p), int(value.q))
    if value and not _SMALLEST <= abs(value) <= _LARGEST:
        size = logarithm(abs(value)) / math.log(10)
        raise MassError(f"{what} is about {'-' * (value < 0)}10**{size:.0f}, outside the range of a float: {advice}")
    return float(value)


def positive(total: Number, what: str = "the model", advice: str = "") -> fmpq:
    """Return a mass that probabilities are shares of."""
    mass = centre(total)
    if mass > 0:
        return mass
    if what == "the model":
        raise MassError(f"the model's total mass is {'negative' if mass else 'zero'}, so it has no distribution")
    raise MassError(
        f"{what} has {'negative mass' if mass else 'probability zero'}, so nothing can be conditioned on it{advice}"
    )


def share(part: Number, whole: fmpq, exact: bool) -> fmpq:
    """Return the probability of an event with some mass."""
    value = centre(part) / whole
    if value < 0 or value > (1 if exact else 1 + _SLACK):
        side = "the query" if value < 0 else "the negation of the query"
        raise MassError(f"{side} has negative mass, so it has no probability: the weight is negative in places")
    return min(value, fmpq(1))
