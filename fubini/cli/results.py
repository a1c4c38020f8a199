"""The answers of `fubini query`, in which a value that does not exist is None rather than an error."""

import contextlib
import math
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fubini.errors import MassError
from fubini.model.terms import Term
from fubini.queries.answers import Answer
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
        self.reasons: list[str] = []
        self.wmi = self._mass(None)
        self.log_wmi = self._logarithm()
        probabilities = self._probabilities([formula for _, formula in queries])
        self.rows = [Reply(text, self._share(formula, p), p) for (text, formula), p in zip(queries, probabilities)]

    def _mass(self, query: Term | None) -> Answer | None:
        return _if_defined(self._circuit.wmi, query, [])  # all that can be wrong is its size

    def _logarithm(self) -> float | None:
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
        if probability is not None and self.wmi is not None:
            mass = probability * self.wmi
            if self._circuit.exact or not probability or mass >= sys.float_info.min:
                return mass
        return self._mass(query)


def _if_defined(ask: Callable[[Term | None], Answer], query: Term | None, reasons: list[str]) -> Answer | None:
    try:
        return ask(query)
    except MassError as error:
        if str(error) not in reasons:
            reasons.append(str(error))
        return None
