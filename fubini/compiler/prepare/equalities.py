"""Equalities on integrated reals. They hold on no volume, which is seldom what their author meant."""

from collections.abc import Collection

from fubini.compiler.prepare.equations import equalities, weaken
from fubini.compiler.prepare.measure import between, difference, nonzero
from fubini.compiler.prepare.problem import eliminated
from fubini.compiler.prepare.whole import halfway, value_names
from fubini.geometry.smt import Solver
from fubini.model.cases import branches
from fubini.model.comparisons import sign_test
from fubini.model.logic import conjoin, negate
from fubini.model.rewriting import transform
from fubini.model.specification import Specification
from fubini.model.terms import FALSE, Atom, Comparison, Term, subterms, variables

_MAX_CASES = 256


def removed_case(model: Specification) -> list[str]:
    """Return the reals of an equality that a whole case of a model needs, or [] if there is none.

    Such a case has a point that is not on the boundary of what the model allows without the equality.
    """
    if model.laws or not any(equalities(model.support, model.weight)):
        return []
    factors, integrated, _ = eliminated(model, {})
    own, reals = set(equalities(model.support, model.weight)), set(integrated).difference(model.integers)
    region = transform(list(map(nonzero, factors)), lambda term: halfway(term, model.integers))
    suspects = [e for e in equalities(*region) if (e in own or len(variables(e)[0]) > 1) and _is_flat(e, reals)]
    if not suspects:
        return []
    sides = {part: _closures(part) for part in subterms(*region) if isinstance(part, Atom | Comparison)}
    closure = weaken(conjoin(region), {}, sides=sides | dict.fromkeys(suspects, (FALSE, FALSE)))
    ranges = [literal for name in integrated for literal in between(name, *model.bounds[name])]
    solver = Solver(*region, *ranges, negate(closure))
    suspects.sort(key=lambda equality: -len(variables(equality)[0]))  # which may be a definition
    return next((variables(equality)[0] for equality in suspects if solver.allows(equality)), [])


def _is_flat(equality: Atom | Comparison, reals: Collection[str]) -> bool:
    """Tell whether each case of an equality has a real. If one has none, it may hold on a volume."""
    cases = branches(difference(equality), _MAX_CASES)
    return all(not value_names(value).isdisjoint(reals) for _, value in cases) if cases else False


def _closures(constraint: Atom | Comparison) -> tuple[Term, Term]:
    """Return a constraint with its boundary, and without it."""
    if constraint.relation == "==":
        return constraint, constraint
    return sign_test(difference(constraint), "<="), sign_test(difference(constraint), "<")
