"""A model made ready for the search: one product of normalised factors over a finite box."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType

from flint import fmpq

from fubini.compiler.prepare.bounds import find_box, tightened
from fubini.compiler.prepare.definitions import define
from fubini.compiler.prepare.equations import equalities, weaken
from fubini.compiler.prepare.implied import without_implied
from fubini.compiler.prepare.measure import approached, between, has_measure, nonzero
from fubini.compiler.residuals import Residuals
from fubini.errors import ModelError
from fubini.geometry.smt import Solver
from fubini.model.arithmetic import ZERO, as_number
from fubini.model.comparisons import atom
from fubini.model.logic import boolean, disjoin, negate, signed
from fubini.model.ranges import form_range
from fubini.model.rewriting import factorize, rebuild, substitute
from fubini.model.specification import Specification
from fubini.model.terms import FALSE, TRUE, Atom, Boolean, Box, Comparison, Term, Truth, arguments, shared, variables
from fubini.model.variables import Variables, booleans_of, bounds_of, declare
from fubini.runtime.budget import tick
from fubini.runtime.walk import postorder

_NO_VALUES: Mapping[str, Term] = MappingProxyType({})


@dataclass(frozen=True)
class Problem:
    """The integral over `variables`, whose domains are finite, of the product of `factors`.

    Every atom in the factors has the relation `<=` and cuts the box in two. A Boolean whose literal is a factor occurs
    in no other. `definitions` gives the model's remaining variables in terms of these.
    """

    factors: tuple[Term, ...]
    variables: Variables
    definitions: dict[str, Term] = field(default_factory=dict)

    @cached_property
    def box(self) -> Box:
        """The range of each real."""
        return bounds_of(self.variables)

    @cached_property
    def booleans(self) -> tuple[str, ...]:
        """The names of the Booleans."""
        return booleans_of(self.variables)

    def times(self, *factors: Term) -> "Problem":
        """Return the problem with some more restated factors."""
        return replace(self, factors=tuple(factorize([*self.factors, *factors])))

    def restate(self, term: Term) -> Term:
        """Return a query or an expression in the problem's own variables, with its atoms normalised."""
        return shared(normalize(substitute([term], self.definitions) if self.definitions else [term], self.box)[0])

    def narrowed(self) -> "Problem":
        """Return the problem on a tighter box, or this very one if propagation finds none."""
        box = tightened(self.factors, self.box)
        if box is None or box == self.box:
            return self if box is not None else replace(self, factors=(FALSE,))
        return replace(
            self, factors=tuple(factorize(normalize(self.factors, box))), variables=declare(box, self.booleans)
        )

    def sliced(self, name: str, t: fmpq, high: fmpq) -> "Problem":
        """Return the problem over all else with a real at a point: just to its right, or left of its bound `high`."""
        rest = Problem((), {other: variable for other, variable in self.variables.items() if other != name})
        return rest.times(*map(rest.restate, approached(self.factors, name, t, -1 if t == high else 1)))

    def has_mass(self) -> bool:
        """Tell whether the product of the factors differs from zero on a set of positive measure."""
        region = [formula for formula in map(nonzero, self.factors) if formula is not TRUE]
        return has_measure(
            [*region, *[end for name in variables(*region)[0] for end in between(name, *self.box[name])]]
        )


def prepare(model: Specification, values: Mapping[str, Term] = _NO_VALUES) -> Problem:
    """Return the problem that a model poses, with some variables observed at the constant `values`.

    Raises `ModelError` if a real is unbounded, or neither integrated nor defined, or defined and yet observed.
    """
    factors, integrated, definitions = _eliminate(model, values)
    factors = _propagate_booleans(factors)
    box = find_box(factors, {name: model.bounds[name] for name in integrated})
    if box is None:
        factors, box = [FALSE], dict.fromkeys(integrated, (fmpq(0), fmpq(1)))
    while box and (normal := normalize(factors, box)) != factors:
        factors = _propagate_booleans(factorize(normal))
    factors = without_implied(factors, box)
    kept = declare(box, [name for name in model.booleans if name not in values])
    return Problem((FALSE,) if FALSE in factors or ZERO in factors else tuple(factors), kept, definitions)


def flattening_equalities(model: Specification, values: Mapping[str, Term] = _NO_VALUES) -> list[str]:
    """Return the reals of an `==` between integrated reals that takes all of a model's mass, or [] if none does."""
    factors, integrated, _ = _eliminate(model, values)
    suspects = [equality for equality in equalities(*factors) if len(variables(equality)[0]) > 1]
    if not suspects:
        return []
    region = [nonzero(factor) for factor in factors]
    region += [literal for name in integrated for literal in between(name, *model.bounds[name])]
    solver = Solver(*region)
    if not solver.allows(disjoin(suspects)) or has_measure(region):
        return []
    unknowns: dict[Term, Term] = {equality: boolean(f"\0{number}") for number, equality in enumerate(suspects)}
    if not has_measure([weaken(formula, unknowns) for formula in region]):  # flat whatever the equalities say
        return []
    forced = (equality for equality in suspects if not solver.allows(negate(equality)))
    return variables(next(forced, None) or next(filter(solver.allows, suspects)))[0]


def _eliminate(model: Specification, values: Mapping[str, Term]) -> tuple[list[Term], list[str], dict[str, Term]]:
    """Return the factors in the integrated reals alone, those reals, and the values of the other variables."""
    terms, over = [model.support, model.weight], model.bounds if model.over is None else set(model.over)
    _check_observations(model, values)
    integrated = [name for name in model.bounds if name in over and name not in values]
    if len(integrated) < len(model.bounds):
        others = [name for name in model.bounds if name not in over or name in values]
        terms += [literal for name in others for literal in between(name, *model.bounds[name])]
    factors = factorize(substitute(terms, values) if values else terms)
    if not (defined := [name for name in model.bounds if name not in over]):
        return factors, integrated, dict(values)
    ranges = [literal for name in integrated for literal in between(name, *model.bounds[name])]
    factors, definitions = define(factors + ranges, defined)
    return factorize(factors), integrated, {**values, **definitions}


def _check_observations(model: Specification, values: Mapping[str, Term]) -> None:
    for name, value in values.items():
        if name not in model.variables:
            raise ModelError(f"cannot observe {name!r}: the model has no such variable")
        if type(value) is not Truth if name in model.booleans else as_number(value) is None:
            raise ModelError(
                f"the observed value of {name!r} must be {'a number' if name in model.bounds else 'True or False'}"
            )
        if name in model.bounds and model.over is not None and name not in model.over:
            raise ModelError(
                f"cannot observe a value of {name!r}, which is defined by equalities and need not have a density: "
                "give the evidence as a formula instead, such as a narrow interval around the value"
            )


def _propagate_booleans(factors: list[Term]) -> list[Term]:
    """Put the Boolean literals among the factors into the others, until no more appear."""
    if not any(type(signed(factor)[0]) is Boolean for factor in factors):
        return factors
    residuals = Residuals([name for names in variables(*factors) for name in names])
    settled = residuals.propagate((), factors, -1, (Boolean,))
    return [FALSE] if settled is None else factorize(settled)


def normalize(terms: Sequence[Term], box: Box) -> list[Term]:
    """Return terms that are equal to these almost everywhere in the box, and whose atoms are normal."""
    image: dict[Term, Term] = {}  # of the terms that change
    for term in postorder(terms, arguments):
        if type(term) is Atom:
            tick()
            if (normal := _normal_atom(term, box)) is not term:
                image[term] = normal
        elif image and not image.keys().isdisjoint(term.args):
            image[term] = rebuild(term, [image.get(arg, arg) for arg in term.args])
            leaf, holds = signed(image[term])
            if type(term) is Comparison and type(leaf) is Atom:
                image[term] = _normal_atom(leaf, box) if holds else negate(_normal_atom(leaf, box))
    return [image.get(term, term) for term in terms]


def _normal_atom(leaf: Atom, box: Box) -> Term:
    least, greatest = box[leaf.form[0][0]] if len(leaf.form) == 1 else form_range(leaf.form, box)
    if leaf.relation == "==" or leaf.bound <= least:
        return FALSE
    if leaf.bound >= greatest:
        return TRUE
    return leaf if leaf.relation == "<=" else atom(leaf.form, "<=", leaf.bound)
