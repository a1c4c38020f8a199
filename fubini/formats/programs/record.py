"""What a run has drawn, defined and observed, and how the two branches of a random condition are put together."""

import operator
from collections import Counter
from collections.abc import Callable, Hashable
from itertools import compress

import numpy as np
from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.programs.facts import Facts
from fubini.formats.programs.journal import Journal, contents
from fubini.formats.programs.merging import merge
from fubini.formats.programs.values import ABSENT, Maybe, Value
from fubini.model.arithmetic import MAX_POWER_DEGREE, ONE, ZERO, constant, multiply, power, real, subtract
from fubini.model.cases import Category
from fubini.model.counts import BERNOULLI, BINOMIAL, INTEGERS
from fubini.model.distributions import NORMAL, UNIFORM
from fubini.model.functions import Table
from fubini.model.logic import boolean, conjoin, implies, ite, negate
from fubini.model.terms import TRUE, Interval, Polynomial, Term, shared, variables
from fubini.model.variables import BOOLEAN, Integer, Real, Variable, closed, is_infinite
from fubini.runtime.walk import Recursion

MAX_DRAWS = 100_000
RESULT = "#result"  # the entry of a frame that holds what its function returns


class Record(Facts):
    """The model so far.

    Attributes:
        laws: Those of the draws since the present branch began, each after those that it depends on.
        readings: For each branch of the present observation, the probability of each value, or None for a density.
        label: The word that the next names start with.
        bare_name: The name of the next draw, if it needs no number.
        is_closed: Whether only a query is being read, which can neither draw nor define.
    """

    def __init__(self) -> None:
        super().__init__()
        self.laws: dict[str, Term] = {}
        self.likelihoods: list[Term] = []
        self.readings: dict[Term, list[Term | None]] = {}
        self.queries: list[tuple[Term, str | None]] = []
        self.tables: dict[Hashable, Table] = {}
        self.journal = Journal()
        self.label = ""
        self.bare_name: str | None = None
        self.is_closed = False
        self._sorts: dict[str, Hashable] = {}
        self._spare: list[str] = []  # the variables of other branches that this one may reuse, the next one last
        self._unsettled: set[str] = set()  # those whose range another branch may yet widen
        self._count = self._widenings = 0

    def for_query(self) -> "Record":
        """Return a closed record of the same variables, so that one query leaves no trace for the next."""
        record = Record()
        record.variables, record.definitions, record.latest_laws = self.variables, self.definitions, self.latest_laws
        record.box, record.kinds, record.observed, record.is_closed = self.box, self.kinds, self.observed, True
        return record

    def variable(self, name: str) -> Term:
        """Return the term of a variable or of a definition."""
        return boolean(name) if self.variables.get(name) is BOOLEAN else real(name)

    def require_open(self, what: str) -> None:
        """Refuse what only a program may do."""
        if self.is_closed:
            raise ModelError(f"a query cannot call {what}: do that in the program, and name the result")

    def draw(self, sort: type | int, ends: Interval | None, law: Callable[[Term], Term], family: str) -> Term:
        """Return a new draw of `Real`, `Integer` or `bool`, or an index for a table's axis of some length."""
        name = self._reused(sort) or self._new_name(family)
        variable = boolean(name) if ends is None else real(name)
        if ends is not None and isinstance(earlier := self.variables.get(name), Real | Integer):
            before = closed(earlier)
            self.add_variable(name, _domain(sort, (min(before[0], ends[0]), max(before[1], ends[1]))))
            self.box[name] = ends
            if before != ends:
                self._widenings += 1
                self.forget_ranges()
        else:
            self.add_variable(name, BOOLEAN if ends is None else _domain(sort, ends))
        if self.path and type(sort) is not int:
            self._unsettled.add(name)
        self._sorts[name], self.bare_name = sort, None
        self.laws[name] = self.latest_laws[name] = law(variable)
        return variable

    def is_settled(self, name: str) -> bool:
        """Tell whether a variable's range is final."""
        return name not in self._unsettled

    def _reused(self, sort: Hashable) -> str | None:
        for position in reversed(range(len(self._spare))):
            if self._sorts[name := self._spare[position]] == sort:
                self._spare = self._spare[:position]  # those passed over stay unused, or laws could form a cycle
                return name
        return None

    def _new_name(self, family: str) -> str:
        if len(self.variables) >= MAX_DRAWS:
            raise ModelError(f"the program unrolls to more than the limit of {MAX_DRAWS:,} draws")
        return self.bare_name or self._numbered(self.label or family)

    def _numbered(self, word: str) -> str:
        self._count += 1
        return f"{word}#{self._count}"

    def named(self, value: Value, label: str = "") -> Value:
        """Return a value with a name for it if it ties several variables, so that chains stay linear in size."""
        if type(value) is Category:
            return Category(self.named(value.code, label), value.labels)
        if type(value) is Maybe and value is not ABSENT:
            return Maybe(value.present, self.named(value.value, label))
        if self.is_closed or not isinstance(value, Term) or value.is_formula:
            return value
        if (type(value) is Polynomial and len(value.coefficients) < 2) or value.degree > 1:
            return value
        kind = self.kind(value)
        if not (kind.is_continuous or kind.is_whole) or not self.has_several_variables(value):
            return value
        name = self._numbered(label or self.label or "value")
        self.add_definition(name, shared(value))
        return real(name)

    def all_named(self, value: Value) -> Value:
        """As `named`, for each element of a container too. That changes no value, so it needs no journal."""
        if type(value) is tuple:
            self.spend(len(value))
            return tuple(map(self.all_named, value))
        if type(value) is np.ndarray:
            self.spend(value.size // 50)
            for position, item in enumerate(value.flat):
                value[np.unravel_index(position, value.shape)] = self.named(item)
        elif type(value) in (list, dict):
            self.spend(len(value) // 50)
            for key, item in list(value.items() if type(value) is dict else enumerate(value)):
                value[key] = self.named(item)
        return self.named(value)

    def observe(self, formula: Term) -> None:
        """Keep only the runs in which a formula holds, or in which this place is not reached."""
        self.observed.append(implies(conjoin(self.path), formula))

    def weigh(self, likelihood: Term) -> None:
        """Multiply the weight of the runs that reach this place."""
        self.likelihoods.append(shared(ite(conjoin(self.path), likelihood, ONE)))

    def weight(self) -> Term:
        """Return the product of the likelihoods."""
        factors = []
        for factor, count in Counter(self.likelihoods).items():
            if type(factor) is not Polynomial or count == 1:
                factors += [factor] * count
            elif count * factor.degree <= MAX_POWER_DEGREE // 10:
                factors.append(power(factor, count))
            else:  # the same power, which is then taken in logarithms
                factors.append(BINOMIAL(constant(count), constant(count), factor))
        return shared(multiply(factors))

    def fork(self, condition: Term, then: Recursion[Value], otherwise: Recursion[Value]) -> Recursion[Value]:
        """Run two branches, merge what they have written and drawn, and return their results."""
        outer, defined, widenings = self.laws, len(self.definitions), self._widenings
        first, first_laws, first_writes = yield self._branch(condition, then)
        left = len(self._spare)
        self._spare = self._spare + list(first_laws)[::-1]
        second, second_laws, second_writes = yield self._branch(negate(condition), otherwise)
        self._spare = self._spare[:left]
        self.laws = outer
        if first_laws or second_laws:
            self._join_laws(condition, first_laws, second_laws, defined, self._widenings > widenings)
        for key, (container, _) in (first_writes | second_writes).items():
            states = [
                writes[key][1] if key in writes else contents(container) for writes in (first_writes, second_writes)
            ]
            self.spend(len(states[0]) // 200)
            self.journal.touch(container)
            self.journal.restore(container, self._merged_state(condition, *states))
        if not self.path:
            self._unsettled.clear()
        return first, second

    def _branch(self, condition: Term, body: Recursion[Value]) -> Recursion[Value]:
        self.laws = {}
        self.path.append(condition)
        self.journal.begin()
        result = yield body
        self.path.pop()
        return result, self.laws, self.journal.undo()

    def _merged_state(self, condition: Term, first: Value, second: Value) -> Value:
        if type(first) is dict:
            merged = first | second
            for key in merged:
                a, b = first.get(key, ABSENT), second.get(key, ABSENT)
                if a is not b and not (key == RESULT and (a is ABSENT or b is ABSENT)):
                    label = key.lstrip("#") if type(key) is str else ""
                    merged[key] = self.named(self.chosen(condition, a, b), label)
            return merged
        length = max(len(first), len(second))
        first, second = (state + [ABSENT] * (length - len(state)) for state in (first, second))
        for position in compress(range(length), map(operator.is_not, first, second)):
            first[position] = self.named(self.chosen(condition, first[position], second[position]))
        return first

    def chosen(self, condition: Term, then: Value, otherwise: Value) -> Value:
        """As `merge`, and note that a merged container is only a copy of the two that it stands for."""
        merged = merge(condition, then, otherwise)
        self.journal.note_copy(merged, [then, otherwise])
        return merged

    def _join_laws(
        self, condition: Term, first: dict[str, Term], second: dict[str, Term], defined: int, is_widened: bool
    ) -> None:
        if not (is_widened or (first and second)):
            self.laws |= first | second
            return
        both = [name for name in second if name in first]
        for name in _interleaved(list(first), list(second), set(both)):
            if isinstance(variable := self.variables[name], Real | Integer):
                self.box[name] = closed(variable)
            laws = [side.get(name) for side in (first, second)]
            other = laws[0] or laws[1] or ONE
            if is_widened and not all(laws) and sum(map(len, variables(other))) > 1:
                other = self._idle_law(name)  # its parameters and bounds were checked on narrower ranges
            self.laws[name] = self.latest_laws[name] = ite(condition, laws[0] or other, laws[1] or other)
        if is_widened:
            self.forget_ranges()
            newest = zip(range(len(self.definitions) - defined), reversed(self.definitions))
            for _, name in list(newest)[::-1]:
                self.box[name] = self.range(self.definitions[name])

    def _idle_law(self, name: str) -> Term:
        """Return some law within a variable's range, for the runs that do not use it."""
        if self.variables[name] is BOOLEAN:
            return BERNOULLI(ite(boolean(name), ONE, ZERO), constant(fmpq(1, 2)))
        low, high = self.box[name]
        if is_infinite(low) and is_infinite(high):
            return NORMAL(real(name), ONE)
        start = high - 1 if is_infinite(low) else low
        z = subtract(real(name), constant(start))
        return INTEGERS(z, ONE) if self.kinds[name].is_whole else UNIFORM(z, constant(min(high - start, fmpq(1))))

    def holds(self, formula: Term) -> bool:
        """Tell whether a formula is certain on the present path."""
        return formula is TRUE or formula in self.path or not self.can_hold(negate(formula))


def _domain(sort: type | int, ends: Interval) -> Variable:
    return (Real if sort is Real else Integer)(*[None if is_infinite(end) else end for end in ends])


def _interleaved(first: list[str], second: list[str], both: set[str]) -> list[str]:
    """Return the names of two lists in an order that agrees with each. They agree on those that they share."""
    order: list[str] = []
    waiting: list[str] = []
    rest = iter(first)
    for name in second:
        if name in both:
            order += [*iter(rest.__next__, name), *waiting, name]
            waiting = []
        else:
            waiting.append(name)
    return [*order, *rest, *waiting]
