"""From the engine's numbers to those that users get, or to the error that says why there is none."""

import math
import sys
from fractions import Fraction
from typing import Any, NamedTuple, Self, TypeAlias

from flint import fmpq

from fubini.errors import MassError
from fubini.inference.solution import UNCHECKED, Finding
from fubini.integration.functions.balls import Ball, Number, centre, radius
from fubini.model.numbers import binary_value, logarithm, nearest_float

_SMALLEST, _LARGEST = binary_value(sys.float_info.min), binary_value(sys.float_info.max)


class Estimate(float):
    """A float that knows how far it may be from the truth. It prints and computes as a plain one.

    Attributes:
        error: The truth lies within this distance.
        method: "exact" if the model's own circuit was integrated to the tolerance, or else "recoin" or "sampling".
    """

    __slots__ = ("error", "method")
    error: float
    method: str

    def __new__(cls, value: float, error: float, method: str) -> Self:
        estimate = super().__new__(cls, value)
        estimate.error, estimate.method = error, method
        return estimate

    def times(self, other: "Estimate") -> "Estimate":
        """Return a product, with its error."""
        error = self.error * (abs(other) + other.error) + abs(self) * other.error if self or self.error else 0.0
        return Estimate(
            self * other, (math.inf if math.isnan(error) else error) + math.ulp(self * other) * bool(self), self.method
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Estimate, (float(self), self.error, self.method)


def estimate(value: float, error: float, method: str) -> Estimate:
    """Return the estimate for any method of a `Finding`."""
    return Estimate(value, math.inf, "recoin") if method == UNCHECKED else Estimate(value, error, method)


Answer: TypeAlias = Estimate | Fraction


class Answers(NamedTuple):
    """The form of a circuit's answers: fractions if it is `exact`, and otherwise estimates by some method."""

    exact: bool
    method: str

    def number(self, number: Number, what: str, advice: str = "use exact=True") -> Answer:
        """Return a number, which must be within the range of a float unless it is a fraction."""
        value = centre(number)
        if self.exact:
            return Fraction(int(value.p), int(value.q))
        if value and not _SMALLEST <= abs(value) <= _LARGEST:
            size = logarithm(abs(value)) / math.log(10)
            raise MassError(
                f"{what} is about {'-' * (value < 0)}10**{size:.0f}, outside the range of a float: {advice}"
            )
        rounded = float(value)
        error = radius(number) + abs(binary_value(rounded) - value)
        return estimate(rounded, math.nextafter(nearest_float(error), math.inf) if error else 0.0, self.method)

    def found(self, finding: Finding, what: str, advice: str = "use exact=True") -> Answer:
        """Return a number that has a method of its own."""
        return self._replace(method=finding.method).number(finding.number, what, advice)

    def logarithm(self, finding: Finding) -> Estimate:
        """Return the natural logarithm of a number that is not negative. A relative error r moves it by -log(1 - r)."""
        number, method = finding
        value = logarithm(centre(number))
        share = float(min(radius(number) / centre(number), fmpq(1))) if centre(number) else float(bool(number))
        error = -math.log1p(-share) if share < 1 else math.inf
        return estimate(value, error + 2 * math.ulp(value) if centre(number) else error, method)


def positive(total: Number, what: str = "the model", advice: str = "") -> Number:
    """Return a mass that probabilities are shares of."""
    mass = centre(total)
    if mass > 0:
        return total
    if what == "the model":
        raise MassError(f"the model's total mass is {'negative' if mass else 'zero'}, so it has no distribution")
    raise MassError(
        f"{what} has {'negative mass' if mass else 'probability zero'}, so nothing can be conditioned on it{advice}"
    )


def probability(share: Number) -> Number:
    """Return an event's share of the mass as its probability."""
    value, error = centre(share), radius(share)
    if value < -error or value > 1 + 2 * error:
        side = "the query" if value < 0 else "the negation of the query"
        raise MassError(f"{side} has negative mass, so it has no probability: the weight is negative in places")
    return share if 0 <= value <= 1 else Ball.around(int(value > 1), error)
