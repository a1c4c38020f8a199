"""The range of a piecewise-linear expression, by interval arithmetic."""

from flint import fmpq

from fubini.model.terms import Add, Box, Interval, Ite, Polynomial, Power, Term
from fubini.walk import postorder


def value_range(expression: Term, box: Box) -> Interval:
    """Return an interval that holds the values of an expression on a box."""
    ranges: dict[Term, Interval] = {}
    for term in postorder((expression,), lambda t: t.args[1:] if type(t) is Ite else t.args):
        if type(term) is Polynomial:
            monomials = term.coefficients.items()
            ranges[term] = _sum([_product([(c, c), *[box[x] for x, k in m for _ in range(k)]]) for m, c in monomials])
        elif type(term) is Ite:
            ends = ranges[term.args[1]] + ranges[term.args[2]]
            ranges[term] = min(ends), max(ends)
        else:
            parts = [ranges[arg] for arg in term.args] * (term.exponent if type(term) is Power else 1)
            ranges[term] = _sum(parts) if type(term) is Add else _product(parts)
    return ranges[expression]


def _sum(parts: list[Interval]) -> Interval:
    return sum([low for low, _ in parts], fmpq(0)), sum([high for _, high in parts], fmpq(0))


def _product(parts: list[Interval]) -> Interval:
    low = high = fmpq(1)
    for part in parts:
        corners = [a * b for a in (low, high) for b in part]
        low, high = min(corners), max(corners)
    return low, high
