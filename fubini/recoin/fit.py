"""What makes a relaxed circuit stand for the user's model, and how that is saved."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from flint import fmpq

from fubini.circuits.encoding import require
from fubini.integration.functions import Univariate, Value, centre
from fubini.integration.functions.piecewise import Piecewise
from fubini.integration.functions.values import decode_number, encode_value
from fubini.model.arithmetic import real
from fubini.model.rewriting import substitute
from fubini.model.terms import Box, Term, variables
from fubini.recoin.report import Report


class Fit(NamedTuple):
    """The result of ReCoIn, apart from the circuit.

    `renamings` gives, for the reals of each cut edge, the copies that the edge uses. Only there do those reals still
    meet, so that is where a query about them belongs.
    """

    report: Report
    correction: fmpq
    renamings: dict[tuple[str, ...], dict[str, str]]

    def edge_of(self, *terms: Term) -> tuple[str, ...]:
        """Return the smallest cut edge that has all the reals of some terms, if they are two or more, or else ()."""
        reals = set(variables(*terms)[0])
        return min([edge for edge in self.renamings if len(reals) > 1 and reals.issubset(edge)], key=len, default=())

    def spans_cut(self, *terms: Term) -> bool:
        """Tell whether some terms have two reals of a cut edge, and others besides."""
        reals = set(variables(*terms)[0])
        return not self.edge_of(*terms) and any(len(reals.intersection(edge)) > 1 for edge in self.renamings)

    def on_copies(self, terms: Sequence[Term]) -> list[Term]:
        """Move terms about one cut edge to its copies: all together, or they would mix a variable and its copy."""
        copies = self.renamings.get(self.edge_of(*terms))
        return substitute(terms, {name: real(copy) for name, copy in copies.items()}) if copies else list(terms)


def encode_fit(fit: Fit, parameters: Mapping[int, Value]) -> dict[str, Any]:
    """Return a fit and its step functions as JSON data."""
    return {
        **fit.report._asdict(),
        "correction": encode_value(fit.correction),
        "renamings": list(fit.renamings.items()),
        "parameters": [encode_value(parameters[number]) for number in range(len(parameters))],
    }


def decode_fit(data: dict[str, Any], box: Box) -> tuple[Fit, dict[int, Univariate]]:
    """Return what `encode_fit` wrote."""
    require(all(row[0] == "line" for row in data["parameters"]), "a parameter is not a step function")
    parameters = {number: Piecewise.decode(box, *row[1:]) for number, row in enumerate(data["parameters"])}
    correction = centre(decode_number(data["correction"]))
    cuts = [(variable, tuple(others)) for variable, others in data["cuts"]]
    report = Report(cuts, int(data["literals"]), list(map(float, data["history"])))
    renamings = {tuple(reals): dict(copies) for reals, copies in data["renamings"]}
    return Fit(report, correction, renamings), dict(parameters)
