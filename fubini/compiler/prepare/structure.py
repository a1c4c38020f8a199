"""The narrow variables of a statement: its partial sums, finishing times, and maxima of independent parts.

Substituting a definition ties every real that it mentions, so each is kept as a variable wherever that can be done.

- A *swap* puts it in the place of a real that is added in it and has no other use: `done = start + d` is the density
  of d at `done - start`. That is an exact change of variables.
- Otherwise it meets its value in a point mass. Each case of the value must then have a *private* real, which no other
  definition and no constraint on several reals uses. Else two reals could be equal with a positive probability, which
  no constraint of a problem tells from never. The cases that have no real at all are told by a Boolean.
"""

import dataclasses
import itertools
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple, cast

from flint import fmpq

from fubini.compiler.prepare.extremes import Lattice, name_of, summands_of
from fubini.compiler.prepare.measure import unit_mass
from fubini.compiler.prepare.naming import Naming
from fubini.compiler.prepare.problem import Problem, normalize, settled
from fubini.compiler.prepare.spreading import distributed
from fubini.compiler.prepare.statement import Statement, names_in
from fubini.compiler.prepare.whole import common_step, spacing, value_names
from fubini.model.arithmetic import ONE, ZERO, add, as_number, constant, real, scale, subtract
from fubini.model.cases import branches, indexed
from fubini.model.comparisons import compare
from fubini.model.distributions import NORMAL
from fubini.model.functions import DIRAC, EXP, calls
from fubini.model.logic import boolean, conjoin, implies, ite, negate
from fubini.model.ranges import wide_range
from fubini.model.rewriting import factorize, substitute
from fubini.model.terms import (
    FALSE,
    TRUE,
    Atom,
    Comparison,
    Interval,
    Polynomial,
    Term,
    own_reals,
    shared,
    subterms,
    variables,
)
from fubini.model.variables import BOOLEAN, Integer, Real, Variable, bounds_of, declare, integers_of, is_infinite
from fubini.runtime.budget import tick
from fubini.runtime.walk import components

_MAX_CASES = 32  # of one definition
_MAX_LEAVES = 12  # of maxima and minima that share their operands
_MAX_VALUES = 200_000  # of an integer that is made for a discrete expression
_SPARSE = 4  # steps to each of some numbers, beyond which they are listed
_TANGLED = 4  # reals. Fewer are quick enough as they are, and stay exact
_FOCUS = "\0"  # the user of the names in a query


class Allowed(NamedTuple):
    """Whether reals may be defined by point masses, and whether a long sum may be left to a convolution."""

    masses: bool = True
    convolutions: bool = True


class Posed(NamedTuple):
    """A problem, some terms in its variables, and whether any definition has become a variable."""

    problem: Problem
    focus: list[Term]
    is_changed: bool


def posed(statement: Statement, focus: Sequence[Term], allowed: Allowed) -> Posed:
    """Return the problem in narrow variables, which suit some further terms too."""
    own, flags = factorize(statement.factors), dict[str, Term]()
    terms = distributed([*own, *focus], statement.definitions, flags)
    factors, first = factorize([*terms[: len(own)], *flags.values()]), len(flags)
    if terms[len(own) :] != list(focus):  # some cases may have dropped out, and with them the laws that they rest on
        statement = dataclasses.replace(statement, factors=factors).relevant(names_in(*terms[len(own) :]))
    naming = Naming(statement, [*factors, *statement.laws.values()], terms[len(own) :], flags)
    count, owners = len(factors) + len(statement.laws), [*[None] * len(factors), *statement.laws]
    owned = [*zip(owners, naming.images), *[(None, flag) for flag in list(flags.values())[first:]]]
    statement, before = dataclasses.replace(statement, variables=statement.variables | declare({}, flags)), statement
    structure = _Structure(statement, naming, owned, naming.images[count:], allowed)
    problem, known = structure.problem([factor for _, factor in owned], statement.cut), naming.known()
    known |= {name: real(name) for name in statement.variables if name in structure.images}
    images = substitute([*naming.images[count:], *known.values()], structure.images)
    images = substitute(images, problem.definitions) if problem.definitions else images
    problem = dataclasses.replace(problem, definitions=problem.definitions | dict(zip(known, images[len(focus) :])))
    is_changed = structure.variables.keys() != before.variables.keys() or terms != [*own, *focus]
    return Posed(problem, list(map(problem.restate, images[: len(focus)])), is_changed)


def is_tangled(terms: Sequence[Term]) -> bool:
    """Tell whether some terms compare cases of many reals, or several long sums of different lengths."""
    lengths = set()
    for term in subterms(*terms):
        if type(term) is Comparison and len(value_names(term.args[0])) >= _TANGLED:
            return True
        lengths.add(len(term.form) if type(term) is Atom else 0)
    return len([length for length in lengths if length >= _TANGLED]) > 1


class _Structure:
    """Decides on each definition in turn. `images` has what each name becomes, and `added` the new factors."""

    def __init__(
        self,
        statement: Statement,
        naming: Naming,
        factors: Sequence[tuple[str | None, Term]],
        focus: Sequence[Term],
        allowed: Allowed,
    ) -> None:
        self.variables, self.box = dict(statement.variables), bounds_of(statement.variables)
        self.integers, self.allowed = set(integers_of(self.variables)), allowed
        self.images, self.added, self._taken = (
            dict[str, Term](),
            list[Term](),
            {*statement.definitions, *naming.definitions},
        )
        self._users: defaultdict[str, set[object]] = defaultdict(set)  # definitions, and constraints on several reals
        self._readers: defaultdict[str, set[object]] = defaultdict(set)  # of a definition: factors that name it at all
        self._inlined_in: defaultdict[str, list[str]] = defaultdict(list)
        self._counts = Counter[str]()
        self._lawful = statement.laws.keys()
        self._linked: set[str] = set()  # reals that share a factor with another
        self._kinds: defaultdict[str, set[object]] = defaultdict(set)  # of the densities on each real
        if naming.definitions:
            self._survey(naming, factors, focus)
        for name, term in naming.definitions.items():
            tick()
            self._settle(name, shared(substitute([term], self.images)[0]))

    def problem(self, factors: Sequence[Term], cut: float) -> Problem:
        """Return the problem of some factors in the names as they were."""
        return settled([*substitute(factors, self.images), *self.added], self.variables, {}, cut=cut)

    def _survey(self, naming: Naming, factors: Sequence[tuple[str | None, Term]], focus: Sequence[Term]) -> None:
        for owner, factor in [*factors, *[(_FOCUS, term) for term in factorize(focus)]]:
            reals = [name for name in variables(factor)[0] if name not in self.integers]
            for name in reals:
                self._readers[name].add((owner, factor))
                self._kinds[name] |= {call.function for call in calls(factor)} or {None}
            self._linked.update(reals if len(reals) > 1 else ())
            for part in subterms(factor):
                names = (
                    value_names(part.args[0])
                    if type(part) is Comparison
                    else own_reals(part)
                    if type(part) is Atom
                    else ()
                )
                for name in tied if len(tied := set(names) - self.integers) > 1 else ():
                    self._users[name] |= set() if name == owner else {factor}
        self._is_polynomial = not self.integers and not any(call.function.is_smooth for call in calls(*naming.images))
        self._focused = set(names_in(*focus))
        for name, term in naming.definitions.items():
            for other in variables(term)[0]:
                self._users[other].add(name)

    def _settle(self, name: str, term: Term) -> None:
        """Keep a definition, or else pass its users on to the variables that it leaves in its place."""
        self._name, inputs = name, variables(term)[0]
        term = shared(normalize([term], self.box, self.integers)[0])
        self.images[name] = image = self._kept(term)
        for other in inputs:
            self._users[other].discard(name)
        reals = [other for other in variables(image)[0] if other not in self.integers]
        for other in reals:
            self._users[other] |= self._users[name] | (self._readers[name] if len(reals) > 1 else set())
            self._readers[other] |= self._readers[name]
            self._inlined_in[other].append(name)
        self._linked.update(reals if name in self._linked or len(reals) > 1 else ())
        self._focused.update(reals if name in self._focused else ())

    def _is_private(self, name: str, rest: Container[str]) -> bool:
        return name not in self.integers and name not in rest and self._users[name] <= {self._name}

    def _is_swappable(self, name: str, rest: Container[str]) -> bool:
        return self._is_private(name, rest) and name not in self._linked and name not in self._focused

    def _kept(self, term: Term) -> Term:
        """Add up the independent parts of a sum one at a time.

        Gaussians go first, for their closed form. The discrete parts follow them, which smooths their many peaks, or
        else go last, so that those peaks are carried no further.
        """
        parts, number = summands_of(term)
        scopes = [[x for x in variables(part)[0] if x not in self.integers] for part in parts]
        homes, groups = components([[index, *scope] for index, scope in enumerate(scopes)]), defaultdict(list)
        for index, (part, c) in enumerate(parts.items()):
            groups[homes[index]].append(scale(part, c))
        terms = [shared(add(group)) for group in groups.values()]
        discrete = [each for each in terms if value_names(each) <= self.integers]
        others = sorted([each for each in terms if not value_names(each) <= self.integers], key=self._rank)
        if self._is_convolution(others, discrete):
            return add([*[self._variable(each, ()) for each in others], constant(number)])
        place = sum([self._rank(each) == 0 for each in others]) or len(others)
        others[place:place] = [self._counted(discrete)] if discrete else []
        total, later = ZERO, Counter([name for each in others for name in variables(each)[0]])
        for index, each in enumerate(others):
            later -= Counter(variables(each)[0])
            total = shared(add([total, each]))
            is_last, names = index == len(others) - 1, value_names(total if discrete and index == place else each)
            if (index or is_last) and (is_last or any(self._is_private(name, ()) for name in names)):
                is_mixed = len(names_in(total)) > 1 and not self.integers.issuperset(variables(total)[0])
                total = self._variable(total, later) if is_mixed else total
        return add([total, constant(number)])

    def _rank(self, term: Term) -> int:
        names = list(own_reals(term))
        if len(names) != 1 or not self._is_private(names[0], ()) or names[0] in self._linked:
            return 1
        if names[0] in self._focused:  # it is integrated last, so the sum must reach it last
            return 4
        kinds = self._kinds[names[0]]
        return 0 if kinds and kinds <= {NORMAL, EXP} else 2 if any(kind and kind.is_smooth for kind in kinds) else 3  # type: ignore[attr-defined]

    def _is_convolution(self, terms: Sequence[Term], discrete: Sequence[Term]) -> bool:
        """Tell whether the search can take a sum as it is once each term is a real, which is quicker."""
        is_alone = not self._users[self._name] and self._name not in self._linked
        if not (self.allowed.convolutions and self._is_polynomial and is_alone and len(terms) > 2 and not discrete):
            return False
        return all(value_names(value) for term in terms for _, value in branches(term, _MAX_CASES) or ())

    def _counted(self, terms: Sequence[Term]) -> Term:
        """Return a sum without reals, through an integer for each partial sum if those have few enough values."""
        whole = add(terms)
        step, (low, high) = spacing(whole, self.integers), wide_range(whole, self.box)
        if not step or high - low > _MAX_VALUES * step or len(names_in(whole)) < 2:
            return whole
        if len(terms) == 1 and not self.integers.issuperset(variables(whole)[0]):
            return whole
        total = terms[0]
        for term in terms[1:] or [ZERO]:
            total = self._integer(add([total, term]))
        return total

    def _integer(self, term: Term) -> Term:
        if not (step := spacing(term, self.integers)):
            return term
        low, high = wide_range(term := scale(term, 1 / step), self.box)
        variable = self._declare(self._name, Integer(low, high))
        self._add(DIRAC(subtract(variable, term)))
        return scale(variable, step)

    def _declare(self, name: str, variable: Variable) -> Term:
        """Return a new variable. It never has the name of a definition, which may be a multiple of it."""
        self._counts[name] += 1
        name = f"{name}/{self._counts[name]}"
        while name in self.variables or name in self._taken:
            name += "'"
        self.variables[name] = variable
        if variable is BOOLEAN:
            return boolean(name)
        self.box[name] = cast(Interval, tuple(variable))
        self.integers.update([name] if type(variable) is Integer else ())
        return shared(real(name))

    def _add(self, *factors: Term) -> None:
        self.added += factors
        self._linked.update(variables(*factors)[0])

    def _variable(self, term: Term, rest: Container[str]) -> Term:
        """Return an expression as one in a single real, if that can be done. `rest` has reals that it must leave."""
        if type(term) is Polynomial and len(list(own_reals(term))) < 2:
            return term
        parts, _ = summands_of(term)
        for part, c in reversed(parts.items()):
            name = name_of(part)
            if name and self._is_swappable(name, rest) and name not in names_in(*[p for p in parts if p is not part]):
                return self._swapped(term, name, c)
        lattice = Lattice(term)
        reals = [x for leaf in lattice.leaves for x in value_names(leaf) - self.integers]
        leaves = lattice.leaves if len(set(reals)) == len(reals) and len(lattice.leaves) <= _MAX_LEAVES else [term]
        cases = [branches(leaf, _MAX_CASES) or () for leaf in leaves]
        pivots = [set(own_reals(value)) - self.integers for found in cases for _, value in found]
        if not (self.allowed.masses and all(cases) and any(pivots)):
            return term
        if not all(any(self._is_private(name, rest) for name in names) for names in pivots if names):
            return term
        return self._defined(term, lattice, dict(zip(leaves, cases))) or term

    def _swapped(self, term: Term, pivot: str, slope: fmpq) -> Term:
        variable = self._declare(self._name, Real(*wide_range(term, self.box)))
        image = shared(add([real(pivot), scale(subtract(variable, term), 1 / slope)]))
        if pivot in variables(image)[0]:  # it cancels only once the sum is flat
            parts, number = summands_of(image)
            image = add([*[scale(part, c) for part, c in parts.items()], constant(number)])
        for name in self._inlined_in.pop(pivot, ()):
            self.images[name] = substitute([self.images[name]], {pivot: image})[0]
        self.images[pivot] = image
        domain = cast(Real, self.variables.pop(pivot))
        ends = () if pivot in self._lawful else zip((">=", "<="), domain)  # a law has its own support
        self._add(
            constant(1 / abs(slope)), *[compare(image, op, constant(end)) for op, end in ends if not is_infinite(end)]
        )
        self._linked.update(variables(image)[0])
        return variable

    def _defined(self, term: Term, lattice: Lattice, cases: dict[Term, Sequence[tuple[Term, Term]]]) -> Term | None:
        """Return a new real that meets each case of some leaves in a point mass. Booleans pick the leaf."""
        points = list(
            dict.fromkeys([shared(v) for found in cases.values() for _, v in found if value_names(v) <= self.integers])
        )
        low, high = wide_range(term, self.box)
        if low == high or (tag := self._tag(points)) is None:
            return None
        (is_point, point, meets), variable = tag, self._declare(self._name, Real(low, high))
        self._add(ite(is_point, unit_mass(variable, low, high), ONE))
        result, leaves = ite(is_point, point, variable), list(cases)
        reached = [FALSE, *[self._declare(f"{self._name} is {i}", BOOLEAN) for i in range(1, len(leaves))], TRUE]
        self._add(*[implies(before, after) for before, after in itertools.pairwise(reached)])
        for i, (leaf, found) in enumerate(cases.items()):
            mass, is_chosen = ZERO, conjoin([reached[i + 1], negate(reached[i])])
            for guard, value in reversed(found):
                is_discrete = shared(value) in meets
                met = (
                    ite(is_point, meets[shared(value)], ZERO)
                    if is_discrete
                    else ite(is_point, ZERO, DIRAC(subtract(variable, value)))
                )
                mass = met if mass is ZERO and guard is found[-1][0] else ite(guard, met, mass)
            self._add(ite(is_chosen, mass, ONE))
            self._add(
                *[implies(is_chosen, formula) for formula in (lattice.attained(leaf, result) if leaves[1:] else ())]
            )
        return result

    def _tag(self, points: Sequence[Term]) -> tuple[Term, Term, dict[Term, Term]] | None:
        """Return a Boolean for taking one of some discrete values, the value then, and where that is each of them.

        An integer counts the value in steps. If that would leave many gaps between some numbers, it lists them.
        """
        if not points:
            return FALSE, ZERO, {}
        step = common_step([cast(fmpq, spacing(point, self.integers)) for point in points])
        ends = [end for point in points for end in wide_range(point, self.box)]
        low, high = min(ends), max(ends)
        is_listed = None not in map(as_number, points) and high - low > _SPARSE * len(points) * step
        if not is_listed and high - low > _MAX_VALUES * step:
            return None
        is_point = self._declare(f"{self._name} is a point", BOOLEAN)
        if low == high:
            return is_point, constant(low), dict.fromkeys(points, ONE)
        low, high = (fmpq(0), fmpq(len(points) - 1)) if is_listed else (low / step, high / step)
        index = self._declare(f"{self._name} point", Integer(low, high))
        self._add(implies(negate(is_point), compare(index, "<=", constant(low))))
        places = [constant(i) if is_listed else scale(point, 1 / step) for i, point in enumerate(points)]
        value = indexed(index, points) if is_listed else scale(index, step)
        return is_point, value, {point: DIRAC(subtract(index, place)) for point, place in zip(points, places)}
