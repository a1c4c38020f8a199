"""Statements that hold up to null sets, put as formulas that a solver can decide.

Whether a polynomial is zero on a whole cell is read from its value at one pseudo-random point with 64-bit
coordinates. By the Schwartz-Zippel lemma, that errs with a probability of its degree in 2**64.
"""

import hashlib
from collections.abc import Container, Iterable, Mapping, Sequence

from flint import fmpq

from fubini.geometry.smt import is_satisfiable
from fubini.model.arithmetic import ZERO, constant, linear, real
from fubini.model.comparisons import compare, sign_test
from fubini.model.functions import calls, on_domain
from fubini.model.logic import conjoin, disjoin, implies, ite, truth
from fubini.model.rewriting import map_values, rebuild, substitute, transform
from fubini.model.terms import Add, Atom, Comparison, Ite, Parameter, Polynomial, Term, subterms, variables
from fubini.model.variables import is_infinite
from fubini.runtime.budget import tick


def between(name: str, low: fmpq | None, high: fmpq | None) -> list[Term]:
    """Return the literals that keep a real between its bounds, of which either may be missing."""
    return [compare(real(name), op, constant(end)) for op, end in ((">=", low), ("<=", high)) if end is not None]


def unit_mass(variable: Term, low: fmpq, high: fmpq) -> Term:
    """Return a density within some bounds, for a real that stands for nothing in some case."""
    start = low if not is_infinite(low) else min(high - 1, fmpq(0))
    end = high if not is_infinite(high - start) else start + 1
    inside = conjoin([compare(variable, ">=", constant(start)), compare(variable, "<=", constant(end))])
    return ite(inside, constant(1 / (end - start)), ZERO)


def nonzero(factor: Term) -> Term:
    """Return the formula that holds where a factor is not zero, up to a null set."""
    if factor.is_formula:
        return factor
    return map_values(transform([factor], on_domain)[0] if any(calls(factor)) else factor, _nonzero)


def _nonzero(term: Term, parts: list[Term]) -> Term:
    if type(term) is Add:  # the disjunction is implied, but shows bounds to methods that are cheaper than Z3
        return conjoin((disjoin(parts), compare(_frozen(term, _generic_point([term])), "!=", ZERO)))
    if type(term) is Ite:
        return ite(*parts)
    return truth(bool(term.coefficients)) if type(term) is Polynomial else conjoin(parts)


def in_general_position(formulas: Sequence[Term], dependent: Container[str] = ()) -> list[Term]:
    """Return the formulas, with more that cut out every solution that is part of no set of positive measure.

    The measure is on the reals that are not `dependent`. A constraint may be tight at a solution only if the same
    piece of it can be tight at a generic point too.
    """
    point = _generic_point(formulas, dependent)
    tight = [implies(sign_test(d, "=="), sign_test(_frozen(d, point), "==")) for d in _differences(formulas)]
    return [*formulas, *tight]


def has_measure(formulas: Sequence[Term], dependent: Container[str] = ()) -> bool:
    """Return whether the formulas hold together on a set of positive measure, for some values of the `dependent`."""
    return is_satisfiable(*in_general_position(formulas, dependent))


def along_a_ray(formulas: Sequence[Term]) -> list[Term]:
    """Return formulas that say: no constraint changes its truth on the ray from the reals through their twins."""
    point = {name: twin(name) for name in variables(*formulas)[0]}
    conditions = []
    for here in _differences(formulas):
        there = _frozen(here, point)
        conditions += [implies(compare(here, op, ZERO), compare(there, op, here)) for op in ("<=", ">=")]
    return conditions


def approached(terms: Sequence[Term], name: str, value: fmpq, side: int) -> list[Term]:
    """Return the limits of some terms as a real tends to a value from above (1) or from below (-1).

    A constraint d <= 0 becomes d(value) < 0, or d(value) = 0 and d(value + side) <= 0 on the same piece.
    """
    here: dict[Term, Term] = {}
    ahead: dict[Term, Term] = {}
    for term in subterms(*terms):
        tick()
        if not term.args:
            leaf = difference(term) if type(term) is Atom else term
            at, beyond = (substitute([leaf], {name: constant(x)})[0] for x in (value, value + side))
        elif type(term) is Comparison:
            at, beyond = here[term.args[0]], ahead[term.args[0]]
        else:
            at, beyond = (rebuild(term, [image[arg] for arg in term.args]) for image in (here, ahead))
        if isinstance(term, Atom | Comparison):
            holds = sign_test(at, term.relation)
            at = beyond = holds if at is beyond else ite(sign_test(at, "=="), sign_test(beyond, term.relation), holds)
        here[term], ahead[term] = at, beyond
    return [here[term] for term in terms]


def twin(name: str, number: int = 0) -> Term:
    """Return a second real to go with this one, under a name that no model has."""
    return real(f"{name}\0{number}")


def _differences(formulas: Iterable[Term]) -> Iterable[Term]:
    """Yield the expression that each constraint compares with zero."""
    for term in subterms(*formulas):
        tick()
        if isinstance(term, Atom | Comparison):
            yield difference(term)


def difference(constraint: Atom | Comparison) -> Term:
    """Return the expression that a constraint compares with zero."""
    return linear(constraint.form, -constraint.bound) if isinstance(constraint, Atom) else constraint.args[0]


def _generic_point(terms: Sequence[Term], dependent: Container[str] = ()) -> dict[str, Term]:
    return {name: twin(name) if name in dependent else _generic(name) for name in variables(*terms)[0]}


def _generic(seed: object) -> Term:
    return constant(fmpq(int.from_bytes(hashlib.blake2b(ascii(seed).encode(), digest_size=8).digest())))


def _frozen(expression: Term, point: Mapping[str, Term]) -> Term:
    """Return an expression whose conditions still choose the piece, but whose pieces are taken at another point."""

    def image_of(term: Term, args: list[Term]) -> Term:
        if type(term) is Parameter:
            return _generic((term.name, term.number))
        return rebuild(term, args) if args else substitute([term], point)[0]

    return map_values(expression, image_of)
