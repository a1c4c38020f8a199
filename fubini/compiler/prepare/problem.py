"""A model made ready for the search: one product of normalised factors over a finite box."""

import math
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType

from flint import fmpq

from fubini.compiler.prepare.bounds import find_box, tightened
from fubini.compiler.prepare.definitions import define
from fubini.compiler.prepare.extremes import limits_of_summands
from fubini.compiler.prepare.implied import without_implied
from fubini.compiler.prepare.measure import approached, between, has_measure, nonzero
from fubini.compiler.prepare.whole import halfway
from fubini.compiler.residuals import Residuals
from fubini.errors import ModelError
from fubini.model.arithmetic import ZERO, as_number, constant
from fubini.model.comparisons import atom
from fubini.model.counts import BINOMIAL, MAX_RATIONAL_TRIALS
from fubini.model.functions import DIRAC, calls
from fubini.model.laws import lowered
from fubini.model.logic import signed
from fubini.model.needs import Needs
from fubini.model.ranges import form_range
from fubini.model.rewriting import factorize, rebuild, substitute, substitute_in, transform
from fubini.model.specification import Specification
from fubini.model.terms import (
    FALSE,
    TRUE,
    Atom,
    Boolean,
    Box,
    Call,
    Comparison,
    Term,
    Truth,
    arguments,
    shared,
    variables,
)
from fubini.model.variables import Variables, booleans_of, bounds_of, closed, declare, integers_of, is_infinite
from fubini.runtime.budget import tick
from fubini.runtime.walk import postorder

_NO_VALUES: Mapping[str, Term] = MappingProxyType({})


@dataclass(frozen=True)
class Problem:
    """The integral over `variables` of the product of `factors`. Only a smooth weight may leave a range infinite.

    Every atom in the factors has the relation `<=` and cuts the box in two. A Boolean whose literal is a factor occurs
    in no other. `definitions` gives the model's remaining variables in terms of these. `laws` are further factors,
    which only a problem for particles keeps apart. `cut` is the logarithm of a bound on the mass outside the box.
    """

    factors: tuple[Term, ...]
    variables: Variables
    definitions: dict[str, Term] = field(default_factory=dict)
    laws: dict[str, Term] = field(default_factory=dict)
    cut: float = -math.inf
    is_gridded: bool = False  # whether its calls are to be taken on grids, for which its box is finite

    @cached_property
    def box(self) -> Box:
        """The range of each real and each integer."""
        return bounds_of(self.variables)

    @cached_property
    def booleans(self) -> tuple[str, ...]:
        """The names of the Booleans."""
        return booleans_of(self.variables)

    @cached_property
    def integers(self) -> frozenset[str]:
        """The names of the integers."""
        return integers_of(self.variables)

    @cached_property
    def needs(self) -> Needs:
        """The kinds of value that integrating it takes."""
        found = list(calls(*self.factors))
        on_reals = {call for call in found if not self.integers.issuperset(variables(call)[0])}
        smooth = any(call.function.is_smooth or _is_rounded(call, call in on_reals) for call in found)
        masses = [call in on_reals for call in found if call.function is DIRAC]
        return Needs(smooth and not self.is_gridded, bool(self.integers), bool(masses), any(masses), self.is_gridded)

    def times(self, *factors: Term) -> "Problem":
        """Return the problem with some more restated factors."""
        return replace(self, factors=tuple(factorize([*self.factors, *factors])))

    def restate(self, term: Term) -> Term:
        """Return a query or an expression in the problem's own variables, with its atoms normalised."""
        terms = substitute([term], self.definitions) if self.definitions else [term]
        return shared(normalize(terms, self.box, self.integers)[0])

    def narrowed(self) -> "Problem":
        """Return the problem on a tighter box, or this very one if propagation finds none."""
        box = self.box if self.laws or self.integers else tightened(self.factors, self.box)
        if box is None or box == self.box:
            return self if box is not None else replace(self, factors=(FALSE,))
        return replace(
            self, factors=tuple(factorize(normalize(self.factors, box))), variables=declare(box, self.booleans)
        )

    def sliced(self, name: str, t: fmpq, high: fmpq) -> "Problem":
        """Return the problem over all else with a real at a point: just to its right, or left of its bound `high`."""
        side = -1 if t == high else 1
        laws = substitute_in({other: law for other, law in self.laws.items() if other != name}, {name: constant(t)})
        rest = Problem((), {other: variable for other, variable in self.variables.items() if other != name}, {}, laws)
        own = transform([self.laws[name]], lowered) if name in self.laws else []
        return rest.times(*map(rest.restate, approached([*self.factors, *own], name, t, side)))

    def has_mass(self) -> bool:
        """Tell whether the product is other than zero on a set of positive measure.

        With integers or tables, it may say so of one that is not.
        """
        region = [formula for formula in map(nonzero, [*self.factors, *self.laws.values()]) if formula is not TRUE]
        region = normalize(region, self.box, self.integers) if self.laws or self.integers else region
        ranges = {name: [None if is_infinite(end) else end for end in self.box[name]] for name in variables(*region)[0]}
        return has_measure([*region, *[end for name in ranges for end in between(name, *ranges[name])]], self.integers)


def _is_rounded(call: Call, is_on_reals: bool) -> bool:
    """A binomial is rational, but is taken in logarithms where that would mean a high degree or very long numbers."""
    return call.function is BINOMIAL and (is_on_reals or (as_number(call.args[1]) or 0) > MAX_RATIONAL_TRIALS)


def settled(
    factors: Sequence[Term],
    variables: Variables,
    definitions: Mapping[str, Term],
    laws: Mapping[str, Term] = _NO_VALUES,
    cut: float = -math.inf,
) -> Problem:
    """Return the problem of any factors on a box. A threshold among them becomes a bound, unless that is of a law."""
    box, integers = bounds_of(variables), integers_of(variables)
    factors = factorize(transform(factors, lowered))
    fixed: dict[str, Term] = {}
    while True:
        if single := [x for x in integers if x in box and box[x][0] == box[x][1] and x not in laws]:
            values = {name: shared(constant(box.pop(name)[0])) for name in single}
            factors, fixed = substitute(factors, values), fixed | values
        before = list(factors)
        factors = _propagate_booleans(factorize(normalize(factors, box, integers)))
        bounds = _thresholds(factors, box, integers, laws)
        box |= bounds
        if FALSE in factors or (factors == before and not bounds):
            break
    if FALSE in factors or ZERO in factors or any(low >= high for x, (low, high) in box.items() if x not in integers):
        factors = [FALSE]
    elif not laws:
        factors = without_implied(factors, _without_masses(factors, box, integers), integers)
    if fixed:
        definitions, laws = substitute_in(definitions, fixed), substitute_in(laws, fixed)
    kept = declare(box, booleans_of(variables), integers)
    return Problem(tuple(factors), kept, {**definitions, **fixed}, dict(laws), cut)


def _thresholds(factors: Sequence[Term], box: Box, integers: Container[str], laws: Container[str]) -> Box:
    """Return the narrower range of each variable that has a threshold among some normal factors, and has no law."""
    found: Box = {}
    for leaf, holds in map(signed, factors):
        if type(leaf) is Atom and len(leaf.form) == 1 and (name := leaf.form[0][0]) not in laws:
            low, high = found.get(name, box[name])
            end = leaf.bound
            if name in integers:
                end = fmpq(end.floor() if holds else end.ceil())
            low, high = (low, min(high, end)) if holds else (max(low, end), high)
            if low < high or (low == high and name in integers):
                found[name] = low, high
    return found


def _without_masses(factors: Sequence[Term], box: Box, integers: Container[str]) -> Box:
    """Return a box without the reals of point masses. A literal is implied only up to a plane, where those may lie."""
    on_planes = set(variables(*[call for call in calls(*factors) if call.function is DIRAC])[0])
    return {name: ends for name, ends in box.items() if name in integers or name not in on_planes}


def prepare(model: Specification, values: Mapping[str, Term] = _NO_VALUES) -> Problem:
    """Return the problem of a polynomial model in reals and Booleans, with some observed at the constant `values`.

    Raises `ModelError` if a real is unbounded, or neither integrated nor defined.
    """
    factors, integrated, definitions = eliminated(model, values)
    factors = _propagate_booleans(factors)
    bounds = {name: model.bounds[name] for name in integrated}
    is_open = any(None in ends for ends in bounds.values())
    hints = limits_of_summands(factors, {name: closed(ends) for name, ends in bounds.items()}) if is_open else []
    box = find_box([*hints, *factors], bounds)
    if box is None:
        factors, box = [FALSE], dict.fromkeys(integrated, (fmpq(0), fmpq(1)))
    while box and (normal := normalize(factors, box)) != factors:
        factors = _propagate_booleans(factorize(normal))
    factors = without_implied(factors, box)
    kept = declare(box, [name for name in model.booleans if name not in values])
    return Problem((FALSE,) if FALSE in factors or ZERO in factors else tuple(factors), kept, definitions)


def eliminated(model: Specification, values: Mapping[str, Term]) -> tuple[list[Term], list[str], dict[str, Term]]:
    """Return the factors in the integrated reals alone, those reals, and the values of the other variables."""
    terms = [model.support, model.weight]
    over = model.bounds if model.over is None else {*model.over, *model.integers}
    _check_observations(model, values)
    integrated = [name for name in model.bounds if name in over and name not in values]
    if len(integrated) < len(model.bounds):
        others = [name for name in model.bounds if name not in over or name in values]
        terms += [literal for name in others for literal in between(name, *model.bounds[name])]
    factors = factorize(substitute(terms, values) if values else terms)
    if not (defined := [name for name in model.bounds if name not in over]):
        return factors, integrated, dict(values)
    ranges = [literal for name in integrated for literal in between(name, *model.bounds[name])]
    ranges = transform(ranges, lambda term: halfway(term, model.integers))
    factors, definitions = define(factors + ranges, defined)
    return factorize(factors), integrated, {**values, **definitions}


def _check_observations(model: Specification, values: Mapping[str, Term]) -> None:
    for name, value in values.items():
        if name not in model.variables:
            raise ModelError(f"cannot observe {name!r}: the model has no such variable")
        if name in model.booleans and type(value) is not Truth:
            raise ModelError(f"the observed value of {name!r} must be True or False")
        if name not in model.booleans and as_number(value) is None:
            raise ModelError(f"the observed value of {name!r} must be a number")


def _propagate_booleans(factors: list[Term]) -> list[Term]:
    """Put the Boolean literals among the factors into the others, until no more appear."""
    if not any(type(signed(factor)[0]) is Boolean for factor in factors):
        return factors
    residuals = Residuals([name for names in variables(*factors) for name in names])
    rest = residuals.propagate((), factors, -1, (Boolean,))
    return [FALSE] if rest is None else factorize(rest)


def normalize(terms: Sequence[Term], box: Box, integers: Collection[str] = ()) -> list[Term]:
    """Return terms that are equal to these almost everywhere in the box, and whose atoms are normal."""
    terms = transform(terms, lambda term: halfway(term, integers)) if integers else terms
    image: dict[Term, Term] = {}  # of the terms that change
    for term in postorder(terms, arguments):
        if type(term) is Atom:
            tick()
            if (normal := _normal_atom(term, box)) is not term:
                image[term] = normal
        elif image and not image.keys().isdisjoint(term.args):
            image[term] = rebuild(term, [image.get(arg, arg) for arg in term.args])
            leaf = signed(image[term])[0]
            if type(term) is Comparison and type(leaf) is Atom:
                image[term] = normalize([image[term]], box, integers)[0]
    return [image.get(term, term) for term in terms]


def _normal_atom(leaf: Atom, box: Box) -> Term:
    least, greatest = box[leaf.form[0][0]] if len(leaf.form) == 1 else form_range(leaf.form, box)
    if leaf.relation == "==" or leaf.bound <= least:
        return FALSE
    if leaf.bound >= greatest:
        return TRUE
    return leaf if leaf.relation == "<=" else atom(leaf.form, "<=", leaf.bound)
