"""The answers of `fubini query`, in which a value that does not exist is None rather than an error."""

import contextlib
import math
import sys
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple, cast

from fubini.errors import MassError
from fubini.integration.precision import TOLERANCE
from fubini.model.terms import Term
from fubini.queries.answers import Answer, Estimate
from fubini.queries.circuit import Circuit


class Reply(NamedTuple):
    """The answers to one query."""

    query: str
    wmi: Answer | None
    probability: Answer | None


class Results:
    """A circuit's integral and its answers to some queries. `reasons` says why any value is missing."""

    def __init__(self, circuit: Circuit, queries: Sequence[tuple[str, Term]]) -> None:
        self._circuit, self.method = circuit, circuit.method
        self.is_rough = circuit.method != "exact" or (circuit.tolerance or 0) > TOLERANCE
        self.reasons: list[str] = []
        self.wmi = self._mass(None)
        self.log_wmi = self._logarithm()
        probabilities = self._probabilities([formula for _, formula in queries])
        self.rows = [Reply(text, self._share(formula, p), p) for (text, formula), p in zip(queries, probabilities)]

    def method_of(self, reply: Reply) -> str:
        """Return the way in which a query was answered."""
        return reply.probability.method if isinstance(reply.probability, Estimate) else self.method

    def _mass(self, query: Term | None) -> Answer | None:
        return _if_defined(self._circuit.wmi, query, [])  # all that can be wrong is its size

    def _logarithm(self) -> Estimate | None:
        with contextlib.suppress(MassError):
            if math.isfinite(value := self._circuit.log_wmi()):
                return value
        return None

    def _probabilities(self, formulas: list[Term]) -> list[Answer | None]:
        with contextlib.suppress(MassError):
            return list(self._circuit.probabilities(formulas))  # in one batch, which workers can share
        return [_if_defined(self._circuit.probability, formula, self.reasons) for formula in formulas]

    def _share(self, query: Term, probability: Answer | None) -> Answer | None:
        """Return a query's integral, from its probability where that saves integrating it again."""
        if isinstance(probability, Estimate) and isinstance(self.wmi, Estimate):
            mass, tolerance = probability.times(self.wmi), self._circuit.tolerance or math.inf
            if not probability or (mass >= sys.float_info.min and mass.error <= tolerance * mass):
                return mass
        elif probability is not None and self.wmi is not None:
            return cast(Fraction, probability * self.wmi)
        return self._mass(query)


def _if_defined(ask: Callable[[Term | None], Answer], query: Term | None, reasons: list[str]) -> Answer | None:
    try:
        return ask(query)
    except MassError as error:
        if str(error) not in reasons:
            reasons.append(str(error))
        return None
