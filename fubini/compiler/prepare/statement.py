"""A model whose definitions are explicit and not yet substituted, from which a problem is posed for each query."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from flint import fmpq

from fubini.compiler.prepare.bounds import find_box
from fubini.compiler.prepare.problem import Problem, eliminated, settled
from fubini.compiler.prepare.whole import relaxed
from fubini.model.functions import calls
from fubini.model.ranges import wide_range
from fubini.model.rewriting import factorize, substitute, transform
from fubini.model.specification import Bounds, Specification
from fubini.model.terms import FALSE, Box, Term, variables
from fubini.model.variables import Variables, bounds_of, closed, declare, integers_of
from fubini.runtime.walk import postorder


@dataclass(frozen=True)
class Statement:
    """The integral over `variables` of the product of `factors` and `laws`, which may name `definitions`.

    An open end of a range is at `INFINITE`. `cut` is the logarithm of a bound on the mass that the ranges leave out.
    """

    factors: Sequence[Term]
    variables: Variables
    definitions: Mapping[str, Term] = field(default_factory=dict)
    laws: Mapping[str, Term] = field(default_factory=dict)
    cut: float = -math.inf

    @cached_property
    def _parents(self) -> dict[str, list[str]]:
        return {}

    def parents(self, name: str) -> list[str]:
        """Return the other names in the definition or the law of one."""
        if name not in self._parents:
            term = self.definitions.get(name) or self.laws.get(name)
            self._parents[name] = [other for other in names_in(term) if other != name] if term else []
        return self._parents[name]

    def ancestors(self, names: Iterable[str]) -> list[str]:
        """Return some names and all that they rest on, each after its parents."""
        return list(postorder(names, self.parents))

    @cached_property
    def _own_names(self) -> list[str]:
        return [*names_in(*self.factors), *[name for name in self.variables if name not in self.laws]]

    def relevant(self, names: Iterable[str]) -> "Statement":
        """Drop each law that nothing rests on, which integrates to one, apart from those of some names."""
        needed = dict.fromkeys(self.ancestors([*self._own_names, *names]))
        kept = {name: variable for name, variable in self.variables.items() if name in needed}
        definitions = {name: self.definitions[name] for name in needed if name in self.definitions}
        laws = {name: self.laws[name] for name in needed if name in self.laws}
        return dataclasses.replace(self, variables=kept, definitions=definitions, laws=laws)

    @cached_property
    def box(self) -> Box:
        """The range of each real, integer and defined expression."""
        box = bounds_of(self.variables)
        for name in self.ancestors(self.definitions):
            if name in self.definitions and not self.definitions[name].is_formula:
                box[name] = wide_range(self.definitions[name], box)
        return box

    def inlined(self) -> dict[str, Term]:
        """Return the definitions in terms of the variables alone."""
        images: dict[str, Term] = {}
        for name in self.ancestors(self.definitions):
            if name in self.definitions:
                (images[name],) = substitute([self.definitions[name]], images)
        return images

    def plain(self) -> Problem:
        """Return the problem with every definition substituted, and with the laws apart from the factors."""
        images = self.inlined()
        laws = {name: self.laws[name] for name in self.ancestors(self.laws) if name in self.laws}
        laws = dict(zip(laws, substitute(list(laws.values()), images)))
        return settled(substitute(self.factors, images), self.variables, images, laws)


def names_in(*terms: Term) -> list[str]:
    """Return the variables of all kinds in some terms."""
    reals, booleans = variables(*terms)
    return reals + booleans


def is_plain(model: Specification) -> bool:
    """Tell whether a model has only reals and Booleans, and a piecewise-polynomial weight."""
    return not (model.laws or model.definitions or model.integers or any(calls(model.weight)))


def stated(model: Specification, values: Mapping[str, Term]) -> Statement:
    """Return what a model states, with some variables observed. The law of one of those is then a factor."""
    factors, integrated, defined = eliminated(model, values)
    given = substitute([*model.laws.values(), *model.definitions.values()], values) if values else None
    terms = dict(zip([*model.laws, *model.definitions], given or [*model.laws.values(), *model.definitions.values()]))
    factors += [terms[name] for name in model.laws if name in values]
    booleans = [name for name in model.booleans if name not in values]
    box = {name: closed(model.bounds[name]) for name in integrated}
    statement = Statement(
        factors,
        declare(box, booleans, integers_of(model.variables)),
        defined | {name: terms[name] for name in model.definitions},
        {name: terms[name] for name in model.laws if name not in values},
    )
    is_open = [name for name in integrated if name not in model.laws and None in model.bounds[name]]
    return _bounded(statement, {name: model.bounds[name] for name in is_open}) if is_open else statement


def _bounded(statement: Statement, declared: Bounds) -> Statement:
    """Find the ranges that the factors imply. A real may have none if the weight is smooth."""
    integers, half = integers_of(statement.variables), fmpq(1, 2)
    factors = transform(substitute(statement.factors, statement.inlined()), lambda term: relaxed(term, integers))
    is_smooth = any(call.function.is_smooth for call in calls(*factors, *statement.laws.values()))
    bounds = bounds_of(statement.variables) | {x: e for x, e in declared.items() if x in integers or not is_smooth}
    for name in integers:
        bounds[name] = tuple([None if end is None else end + way * half for end, way in zip(bounds[name], (-1, 1))])
    if (box := find_box(factorize(factors), bounds)) is None:
        box, factors = dict.fromkeys(declared, (fmpq(0), fmpq(1))), [FALSE]
        return dataclasses.replace(
            statement, factors=factors, variables=statement.variables | declare(box, (), integers)
        )
    found = {x: (fmpq(box[x][0].ceil()), fmpq(box[x][1].floor())) if x in integers else box[x] for x in declared}
    return dataclasses.replace(statement, variables=statement.variables | declare(found, (), integers))
