"""A model made ready for the search: one product of normalised factors over a finite box."""

from collections.abc import Mapping
from dataclasses import dataclass

from flint import fmpq
from fubini.model.model import Model

from fubini.errors import ModelError
from fubini.model.arithmetic import ZERO, atom, form_range
from fubini.model.logic import signed
from fubini.model.rewriting import factorize, rewrite
from fubini.model.terms import FALSE, TRUE, Atom, Box, Term


@dataclass(frozen=True)
class Problem:
    """The sum over `booleans` of the integral over `box` of the product of `factors`."""

    factors: tuple[Term, ...]
    box: Box
    booleans: tuple[str, ...]
    definitions: dict[str, Term]

    def restate(self, term: Term) -> Term:
        """Return a query or an expression in the problem's own variables, normalised as the factors are."""
        return rewrite([term], lambda leaf: _normal(leaf, self.box))[0]


def _normal(leaf: Term, box: Box) -> Term:
    if type(leaf) is not Atom:
        return leaf
    least, greatest = form_range(leaf.form, box)
    if leaf.relation == "==" or leaf.bound <= least:
        return FALSE
    if leaf.bound >= greatest:
        return TRUE
    return leaf if leaf.relation == "<=" else atom(leaf.form, "<=", leaf.bound)


def prepare(model: Model, values: Mapping[str, Term] = {}) -> Problem:
    """Return the problem that a model poses."""
    factors = factorize((model.support, model.weight))
    bounds = dict(model.bounds)
    for factor in factors:
        leaf, holds = signed(factor)
        if type(leaf) is Atom and len(leaf.form) == 1 and leaf.relation != "==":
            low, high = bounds[name := leaf.form[0][0]]
            if holds and (high is None or leaf.bound < high):
                bounds[name] = low, leaf.bound
            elif not holds and (low is None or leaf.bound > low):
                bounds[name] = leaf.bound, high
    box: Box = {}
    for name, (low, high) in bounds.items():
        if low is None or high is None:
            raise ModelError(f"{name} is unbounded")
        box[name] = low, high
    if any(low >= high for low, high in box.values()):
        return Problem((FALSE,), dict.fromkeys(box, (fmpq(0), fmpq(1))), tuple(model.booleans), {})
    factors = factorize(rewrite(factors, lambda leaf: _normal(leaf, box)))
    if FALSE in factors or ZERO in factors:
        factors = [FALSE]
    return Problem(tuple(factors), box, tuple(model.booleans), {})
