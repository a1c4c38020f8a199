"""What is known about the terms of a program: their ranges, their kinds, and which cases can arise."""

from typing import NamedTuple

from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.operators import written_extreme
from fubini.formats.programs.narrowing import Narrowing, sum_range
from fubini.geometry.smt import is_satisfiable
from fubini.model import terms
from fubini.model.arithmetic import constant, linear, real
from fubini.model.comparisons import compare
from fubini.model.logic import conjoin, disjoin, negate
from fubini.model.ranges import wide_range
from fubini.model.terms import FALSE, TRUE, Interval, Ite, Polynomial, Term, own_reals, value_arguments
from fubini.model.trees import map_leaves
from fubini.model.variables import INFINITE, Discrete, Integer, Variable, Variables, closed, is_infinite
from fubini.runtime.budget import tick
from fubini.runtime.walk import postorder

MAX_STEPS = 1_000_000  # passes of loops, calls, and elements of lists and arrays
_SHALLOW = 0, 4  # the depths of the first tries at a proof, which cost no more as a chain grows
_MAX_LISTED = 64  # values of an integer that Z3, which takes it for a real, is given one by one


class Kind(NamedTuple):
    """What an expression's values are like.

    Attributes:
        is_continuous: Whether a real counts in them other than through conditions.
        is_stepped: Whether the expression only chooses among numbers.
    """

    is_continuous: bool
    is_whole: bool
    is_stepped: bool = False


REAL, WHOLE = Kind(True, False), Kind(False, True)


class Facts:
    """The variables and the definitions so far, and the conditions under which the program now runs."""

    def __init__(self) -> None:
        self.variables: Variables = {}
        self.definitions: dict[str, Term] = {}
        self.latest_laws: dict[str, Term] = {}  # each holds on the present path
        self.observed: list[Term] = []
        self.path: list[Term] = []
        self.box: terms.Box = {}
        self.kinds: dict[str, Kind] = {}
        self.steps = 0
        self._proven: terms.Box = {}  # narrower than the box, but only where every law is positive
        self._ranges: dict[Term, Interval] = {}
        self._kinds: dict[Term, Kind] = {}
        self._names: dict[Term, frozenset[str]] = {}

    def spend(self, steps: int = 1) -> None:
        """Count some steps of unrolling, before they are taken."""
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise too_long()
        tick()

    def add_variable(self, name: str, variable: Variable) -> None:
        """Note a variable's domain."""
        self.variables[name] = variable
        if not isinstance(variable, Discrete):
            self.box[name] = closed(variable)
            self.kinds[name] = WHOLE if type(variable) is Integer else REAL

    def add_definition(self, name: str, term: Term) -> None:
        """Note a name for an expression."""
        self.definitions[name] = term
        self.kinds[name] = kind = self.kind(term)._replace(is_stepped=False)
        self.box[name] = self._narrowing().range(term, {}) if kind.is_whole and term.args else self.range(term)

    def _narrowing(self) -> Narrowing:
        return Narrowing(self.box, self.definitions, lambda name: self.kinds[name].is_whole, self.range)

    def forget_ranges(self) -> None:
        """Drop what was worked out from the box, which has changed."""
        self._ranges.clear()

    def range(self, expression: Term) -> Interval:
        """Return an interval that holds an expression's values. An open end is at `INFINITE`."""
        ranges = self._ranges
        if type(expression) is Polynomial:
            return wide_range(expression, self.box)
        for term in postorder([expression], _operands, ranges):
            parts = [ranges[arg] for arg in _operands(term)]
            if type(term) is Ite:
                ranges[term] = _choice_range(term, parts)
            elif type(term) is terms.Add:
                ranges[term] = sum_range(parts)
            elif type(term) is terms.Mul:
                names = {str(number): part for number, part in enumerate(parts)}
                ranges[term] = wide_range(Polynomial({tuple([(name, 1) for name in names]): fmpq(1)}), names)
            else:
                ranges[term] = (fmpq(0), INFINITE) if type(term) is terms.Call else wide_range(term, self.box)
        return ranges[expression]

    def kind(self, expression: Term) -> Kind:
        """Return what an expression's values are like."""
        kinds = self._kinds
        for term in postorder([expression], value_arguments, kinds):
            if type(term) is Polynomial:
                parts = [self.kinds[name] for name in own_reals(term)]
                is_whole, is_stepped = all(c.q == 1 for c in term.coefficients.values()), not parts
            else:
                parts = [kinds[arg] for arg in value_arguments(term)]
                is_whole = type(term) is not terms.Call
                is_stepped = type(term) is Ite and all(part.is_stepped for part in parts)
            is_whole = is_whole and all(part.is_whole for part in parts)
            kinds[term] = Kind(any(part.is_continuous for part in parts), is_whole, is_stepped)
        return kinds[expression]

    def has_several_variables(self, root: Term) -> bool:
        """Tell whether a term names two or more variables or definitions."""
        names = self._names
        for term in postorder([root], terms.arguments, names):
            own = [term.name] if type(term) is terms.Boolean else own_reals(term)
            found = frozenset(own).union(*[names[arg] for arg in term.args])
            names[term] = found if len(found) < 3 else frozenset(list(found)[:2])
        return len(names[root]) > 1

    def can_hold(self, formula: Term) -> bool:
        """Tell whether a formula may hold on the present path, given what has been observed."""
        if formula is FALSE or negate(formula) in self.path:
            return False
        if formula is TRUE and not self.path:
            return True
        stated = [formula, *self.path]
        for depth in _SHALLOW:
            if not is_satisfiable(*stated, *self._about(stated, depth)):
                if not self.path:  # the next step of a chain can then start from here
                    names = [name for name in terms.variables(formula)[0] if name in self._proven]
                    self._proven |= self._narrowing().bounds(negate(formula), {x: self._proven[x] for x in names})
                return False
        stated += self.observed
        return is_satisfiable(*stated, *self._about(stated, len(self.box)))

    def _about(self, formulas: list[Term], depth: int) -> list[Term]:
        """Return the bounds of the names in some formulas, and to some depth their definitions and supports."""
        names: dict[str, None] = {}
        seen: set[Term] = set()
        facts = []
        for level in range(depth + 1):
            parts = list(postorder(formulas, terms.arguments, seen))
            seen.update(parts)
            atoms = [part for part in parts if type(part) is terms.Atom and self.kind(linear(part.form)).is_whole]
            new = {name: None for part in parts for name in own_reals(part) if name not in names}
            names |= new
            formulas = list(map(self._origin, new)) if level < depth else []
            facts += [*formulas, *map(self._bounds, new), *[_gap(atom.form, int(atom.bound.floor())) for atom in atoms]]
            if not formulas:
                break
        return facts

    def _origin(self, name: str) -> Term:
        if name in self.definitions:
            return compare(real(name), "==", self.definitions[name])
        return _support(self.latest_laws[name]) if name in self.latest_laws else TRUE

    def _bounds(self, name: str) -> Term:
        low, high = self._proven.get(name, self.box[name])
        is_whole = self.kinds[name].is_whole
        has_density = name in self.latest_laws and not is_whole  # and so no mass at an end
        ends = zip((">", "<") if has_density else (">=", "<="), (low, high))
        facts = [compare(real(name), sign, constant(end)) for sign, end in ends if not is_infinite(end)]
        if is_whole and high - low < _MAX_LISTED:
            facts += [_gap(((name, 1),), value) for value in range(int(low), int(high))]
        return conjoin(facts)


def too_long() -> ModelError:
    """Return the error for a program that cannot be unrolled."""
    return ModelError(f"the program unrolls to more than the limit of {MAX_STEPS:,} loop passes, calls and elements")


def _operands(term: Term) -> tuple[Term, ...]:
    extreme = written_extreme(term) if type(term) is Ite else None
    return extreme[1] if extreme else value_arguments(term)


def _choice_range(term: Term, parts: list[Interval]) -> Interval:
    lows, highs = zip(*parts)
    if not (extreme := written_extreme(term)):
        return min(lows), max(highs)
    relation, operands = extreme
    if relation == "<=":
        return min(lows), min(highs)
    is_absolute = len(operands) == 2 and _are_opposite(*operands)
    return max(*lows, fmpq(0)) if is_absolute else max(lows), max(highs)


def _are_opposite(first: Term, second: Term) -> bool:
    if type(first) is Polynomial and type(second) is Polynomial:
        return first.coefficients == {monomial: -c for monomial, c in second.coefficients.items()}
    return type(second) is terms.Mul and second.args == (terms.shared(constant(-1)), first)


def _gap(form: terms.Form, below: int) -> Term:
    """Return that a sum of integers does not lie strictly between a whole number and the next."""
    return disjoin([compare(linear(form), "<=", constant(below)), compare(linear(form), ">=", constant(below + 1))])


def _support(law: Term) -> Term:
    return map_leaves(law, lambda call: call.function.domain(*call.args) if type(call) is terms.Call else TRUE)
