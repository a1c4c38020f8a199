"""Evidence and observed values, from the words of a user to the solution that is conditioned on them."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from flint import fmpq

from fubini.compiler.prepare.equations import equalities
from fubini.compiler.prepare.extremes import name_of
from fubini.compiler.prepare.observations import is_continuous, observing
from fubini.compiler.prepare.whole import is_whole, step_of
from fubini.errors import FubiniError, MassError, ModelError
from fubini.formats.model import Model
from fubini.formats.places import excerpt
from fubini.inference.solution import Solution
from fubini.integration.functions.balls import Number, centre, radius
from fubini.model.arithmetic import as_number, constant, real
from fubini.model.cases import Category
from fubini.model.comparisons import compare
from fubini.model.logic import conjoin, truth
from fubini.model.numbers import rational
from fubini.model.terms import FALSE, TRUE, Atom, Boolean, Term, shared
from fubini.queries.answers import positive


def observations(model: Model, values: Mapping[str, Any] | None) -> dict[Term, Term]:
    """Return the value of each variable or expression as a constant."""
    if not isinstance(values, Mapping | None):
        raise FubiniError(f"values must be a dict from names to values, not {values!r:.60}")
    return dict([_observation(model, name, value) for name, value in (values or {}).items()])


def _observation(model: Model, name: str, value: Any) -> tuple[Term, Term]:
    if not isinstance(name, str):
        raise ModelError(f"expected the name of a variable, not {name!r:.60}")
    if isinstance(term := model.value(name), Category):
        if not isinstance(value, str) or value not in term.labels:
            raise ModelError(
                f"{name!r} is one of {excerpt(', '.join(map(repr, term.labels)), 200)}, so it cannot be {value!r:.60}"
            )
        return term.code, shared(constant(term.labels.index(value)))
    if term.is_formula and np.isscalar(value) and value in (0, 1):
        return term, truth(bool(value))
    if term.is_formula or isinstance(value, bool | np.bool_):
        raise ModelError(f"{name!r} is a {'Boolean' if term.is_formula else 'real'}, so it cannot be {value!r:.60}")
    if term.degree > 1:
        raise ModelError(f"{name!r} is not piecewise linear, so its value cannot be observed")
    return term, shared(constant(rational(value)))


def conditioned(solution: Solution, evidence: Term, values: Mapping[Term, Term]) -> Solution:
    """Return the solution given a formula and some values. Where a value has a probability, only that case is left."""
    model, observed, _, slices = solution.task
    direct, others = {}, []
    for term, value in values.items():
        name = term.name if type(term) is Boolean else name_of(term) or ""
        if observed.get(name, value) is not value:
            raise MassError(f"the evidence has probability zero: {name!r} was observed with another value")
        is_free = name in model.variables and (model.over is None or name in model.over or name not in model.reals)
        is_in_domain = name not in model.integers or cast(fmpq, as_number(value)).q == 1
        if term.is_formula or (is_free and is_in_domain and not slices):
            direct[term] = value
        elif step_of(term, model) is not None:
            evidence = conjoin([evidence, compare(term, "==", value)])
        else:
            others.append((term, value))
    if direct or evidence is not TRUE or not others:
        solution = solution.condition(evidence, direct)
    return _sliced(solution, dict(others)) if others else solution


def positive_mass(mass: Number, evidence: Term, model: Model) -> Number:
    """Return the mass of some evidence, if anything can be conditioned on it."""
    return positive(mass, "the evidence", _advice_on(evidence, model))


def _advice_on(evidence: Term, model: Model) -> str:
    """Return the way to say what an equality in some evidence was meant to say."""
    for equality in equalities(evidence):
        if type(equality) is Atom and len(equality.form) == 1 and not is_whole(real(equality.form[0][0]), model):
            value = f"{{{equality.form[0][0].partition('#')[0]!r}: {constant(equality.bound)}}}"
            return f". To observe a value, use condition(values={value}), or give a narrow interval around it"
    return ""


def _sliced(solution: Solution, values: dict[Term, Term]) -> Solution:
    """Observe expressions with reals: first all that surely have a density, then the point masses, then any others."""
    while values:
        statement, continuous = solution.task.statement(), {}
        for term, value in values.items():
            if is_continuous(statement, term, value):
                statement, continuous[term] = observing(statement, term, value), value
        points = {} if continuous else _points(solution, values)
        taken = points or continuous or dict([next(iter(values.items()))])
        solution = solution.condition(conjoin(points.values()), {}) if points else solution.condition(TRUE, taken)
        if len(points) > 1 and not _is_mass(solution.total().number):
            raise MassError(
                "several of the values have probabilities of their own, but never together: "
                "condition on one after another, to say which comes first"
            )
        values = {term: value for term, value in values.items() if term not in taken}
    return solution


def _points(solution: Solution, values: Mapping[Term, Term]) -> dict[Term, Term]:
    """Return the event of each value that has a probability."""
    events = {term: event for term, value in values.items() if (event := compare(term, "==", value)) is not FALSE}
    masses = solution.masses(list(events.values()))
    return {term: event for (term, event), mass in zip(events.items(), masses) if _is_mass(mass.number)}


def _is_mass(number: Number) -> bool:
    return bool(centre(number) > radius(number))
