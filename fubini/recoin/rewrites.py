"""The steps of ReCoIn that turn one model into another.

They follow Zeng, Morettin, Yan, Vergari and Van den Broeck, "Probabilistic Inference with Algebraic Constraints:
Theoretical Limits and Practical Approximations", NeurIPS 2020: Example A.1, and Algorithms 2 and 3.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.model import Model
from fubini.model.arithmetic import ONE, ZERO, multiply, real
from fubini.model.comparisons import compare
from fubini.model.logic import conjoin
from fubini.model.rewriting import factorize, substitute
from fubini.model.specification import Specification
from fubini.model.terms import Term, variables
from fubini.model.variables import declare


class Cut(NamedTuple):
    """Some factors of a model, which are to use a copy of `variable` instead of it."""

    variable: str
    factors: tuple[Term, ...]


class Augmented(NamedTuple):
    """A model with copies, and the variable that each of them copies."""

    model: Model
    copies: dict[str, str]


class Relaxed(NamedTuple):
    """A model whose copies are free, and for each copy the *remaining* model that ties it to its variable."""

    model: Model
    remaining: dict[str, Model]


def fresh_name(wanted: str, taken: Container[str]) -> str:
    """Return a name like `wanted` that is not taken."""
    while wanted in taken:
        wanted += "_"
    return wanted


def with_factors(model: Specification, factors: Sequence[Term], **changes: Any) -> Model:
    """Return a model whose support and weight are the product of some factors."""
    support, weight = conjoin([f for f in factors if f.is_formula]), multiply([f for f in factors if not f.is_formula])
    return Model.of(model, support=support, weight=weight, **changes)


def booleans_to_reals(model: Model) -> Model:
    """Replace each Boolean `b` by the sign of a new real `T_b` on [-1, 1], in the queries too. WMI is unchanged."""
    bounds, signs = dict(model.bounds), {}
    for name in model.booleans:
        twin = fresh_name(f"T_{name}", bounds)
        bounds[twin], signs[name] = (fmpq(-1), fmpq(1)), compare(real(twin), ">", ZERO)
    support, weight, *queries = substitute([model.support, model.weight, *model.queries], signs)
    over = None if model.over is None else (*model.over, *list(bounds)[len(model.bounds) :])
    return Model.of(Specification(support, weight, declare(bounds), over, tuple(queries)))


def own_constraints(factors: Iterable[Term]) -> dict[str, list[Term]]:
    """Return the constraints on each real alone."""
    found: dict[str, list[Term]] = {}
    for factor in factors:
        reals, booleans = variables(factor) if factor.is_formula else ([], [])
        if len(reals) == 1 and not booleans:
            found.setdefault(reals[0], []).append(factor)
    return found


def augment(model: Model, edges: Iterable[Sequence[str] | Cut]) -> Augmented:
    """Move each edge `(x, y)` to a new copy of x, which an equality ties to x. WMI is unchanged.

    The edge's factors are those that mention both. The equality has a Dirac weight, which is what `over` means.
    A copy gets its variable's bounds and own constraints, but not its weights, which must count once.
    """
    factors = factorize([model.support, model.weight])
    own, bounds, added = own_constraints(factors), dict(model.bounds), []
    copies: dict[str, str] = {}
    renamed: dict[Term, dict[str, Term]] = {}
    taken = {*bounds, *model.booleans}  # copies differ from each other by their numbers
    for edge in edges:
        variable, moved = edge if isinstance(edge, Cut) else _cut(factors, edge)
        copy = fresh_name(f"{variable}_copy{len(copies) + 1}", taken)
        bounds[copy], copies[copy] = bounds[variable], variable
        added += [*substitute(own.get(variable, []), {variable: real(copy)}), _equality(variable, copy)]
        for factor in moved:
            renamed.setdefault(factor, {})[variable] = real(copy)
    factors = [substitute([factor], renamed[factor])[0] if factor in renamed else factor for factor in factors]
    over = model.reals if model.over is None else model.over
    return Augmented(with_factors(model, factors + added, variables=declare(bounds, model.booleans), over=over), copies)


def _cut(factors: Iterable[Term], edge: Sequence[str]) -> Cut:
    moved = tuple([factor for factor in factors if set(edge) <= set(variables(factor)[0])])
    if not moved or len(set(edge)) < 2:
        raise ModelError(f"{edge!r} is not an edge: it must name reals that one constraint or weight has together")
    return Cut(edge[0], moved)


def _equality(variable: str, copy: str) -> Term:
    return compare(real(variable), "==", real(copy))


def relax(model: Model, copies: Mapping[str, str]) -> Relaxed:
    """Drop the equalities of an augmented model. Each becomes a remaining model, over one variable and one copy."""
    equalities = {_equality(variable, copy) for copy, variable in copies.items()}
    factors = [factor for factor in factorize([model.support, model.weight]) if factor not in equalities]
    own, remaining, over = own_constraints(factors), {}, (*(model.over or ()), *copies)
    relaxed = with_factors(model, factors, over=over if len(over) < len(model.bounds) else None)
    for copy, variable in copies.items():
        support = conjoin([*own.get(variable, []), *own.get(copy, []), _equality(variable, copy)])
        bounds = {name: model.bounds[name] for name in (variable, copy)}
        remaining[copy] = Model.of(Specification(support, ONE, declare(bounds), (variable,)))
    return Relaxed(relaxed, remaining)
