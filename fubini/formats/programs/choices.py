"""`choice`, whose variable is the position of the option that is chosen."""

import itertools
import math
from typing import NamedTuple

from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.categories import selected
from fubini.formats.programs import scalars
from fubini.formats.programs.arrays import elements
from fubini.formats.programs.cases import by_cases, stepped
from fubini.formats.programs.distributions import probability
from fubini.formats.programs.record import Record
from fubini.formats.programs.values import NOUGHT, UNIT, Maybe, Value, as_term, as_whole, describe, known
from fubini.model.arithmetic import ONE, ZERO, add, as_number, constant, real, subtract
from fubini.model.cases import Category
from fubini.model.distributions import CATEGORICAL, INTEGERS
from fubini.model.functions import table
from fubini.model.logic import ite
from fubini.model.polynomials import expand
from fubini.model.rewriting import substitute
from fubini.model.terms import Atom, Ite, Polynomial, Term, variables
from fubini.model.variables import Integer

SLACK = fmpq(1, 10**6)  # by which probabilities may miss a sum of one; NumPy allows single precision more than this
_MAX_ENTRIES = 20_000  # of a table
_MAX_PARENTS = 4


class Choice(NamedTuple):
    """Some options, and the law of the position among them."""

    options: list[Value]
    chances: list[Term] | None

    def draw(self, record: Record) -> Value:
        """Return a new draw."""
        count = len(self.options)
        if count == 1:
            return self.options[0]
        position = record.draw(count, (NOUGHT, fmpq(count - 1)), lambda x: self._law(record, x), "choice")
        kinds = set(map(type, self.options))
        if kinds == {fmpq} or (kinds == {str} and len(set(self.options)) == count):
            value = selected(position, self.options)
            return value if isinstance(value, Category) else known(value)
        chosen = stepped(position, [(fmpq(k), option) for k, option in enumerate(self.options)])
        record.journal.note_copy(chosen, self.options)
        return chosen

    def likelihood(self, record: Record, value: Value) -> Term:
        """Return the probability of an observed value."""
        chances = self.chances or [constant(fmpq(1, len(self.options)))] * len(self.options)
        matches = [scalars.relation(record, value, "==", option) for option in self.options]
        return add([ite(match, chance, ZERO) for match, chance in zip(matches, chances)])

    def _law(self, record: Record, position: Term) -> Term:
        count = len(self.options)
        if self.chances is None and count > _MAX_ENTRIES:
            return INTEGERS(position, constant(count))
        chances = self.chances or [constant(fmpq(1, count))] * count
        parents, booleans = variables(*chances)
        if booleans or len(parents) > _MAX_PARENTS or not all(_can_index(record, name) for name in parents):
            return CATEGORICAL(position, *chances)
        ranges = [range(int(record.box[name][0]), int(record.box[name][1]) + 1) for name in parents]
        if parents and count * math.prod(map(len, ranges)) > _MAX_ENTRIES:
            return CATEGORICAL(position, *chances)
        points = [dict(zip(parents, point)) for point in itertools.product(*ranges)]
        entries = [_value_at(chance, point) for chance in chances for point in points]
        shape = (count, *map(len, ranges))
        key = shape, *[(entry.p, entry.q) for entry in entries]
        if key not in record.tables:
            record.tables[key] = table(entries, shape)
        return record.tables[key](position, *[subtract(real(x), constant(r.start)) for x, r in zip(parents, ranges)])


def _can_index(record: Record, name: str) -> bool:
    low, high = record.box[name]
    return type(record.variables.get(name)) is Integer and high - low < _MAX_ENTRIES and record.is_settled(name)


def _value_at(term: Term, point: dict[str, int]) -> fmpq:
    while type(term) is Ite and type(atom := term.args[0]) is Atom and atom.relation == "<=":
        term = term.args[1 if sum([a * point[name] for name, a in atom.form]) <= atom.bound else 2]
    if (number := as_number(term)) is not None:
        return number
    return known(substitute([term], {name: constant(value) for name, value in point.items()})[0])  # type: ignore[no-any-return]


def choice(record: Record, a: Value, p: Value = None) -> Choice:
    """Return the distribution of `choice(a, p=p)`."""
    if type(a) is fmpq:
        record.spend(max(as_whole(a, "the number of options"), 0))
    options = list(map(fmpq, range(int(a)))) if type(a) is fmpq else elements(a)
    record.spend(len(options) // 10)
    if not options or Maybe in map(type, options):
        raise ModelError("choice needs at least one option, and their number must be known beforehand")
    if p is None:
        return Choice(options, None)
    chances = list(map(as_term, elements(p)))
    if len(chances) != len(options):
        raise ModelError(f"choice has {len(options)} options but {len(chances)} probabilities")
    if any(record.kind(chance).is_continuous for chance in chances):
        return Choice(options, _continuous(record, chances))
    return Choice(options, list(map(as_term, by_cases(record, chances, _normalised, "the p of choice"))))


def _normalised(*chances: fmpq) -> list[fmpq]:
    total = sum(chances, NOUGHT)
    if min(chances) < 0:
        raise ModelError(f"the p of choice must not be negative, unlike {describe(min(chances))}")
    if abs(total - 1) > SLACK:
        raise ModelError(f"the p of choice must sum to 1, not to {float(total):.9g}")
    return list(chances) if total == 1 else [chance / total for chance in chances]


def _continuous(record: Record, chances: list[Term]) -> list[Term]:
    """Return probabilities that depend on reals. Where they are not reached and not valid, the last takes all."""
    excess = subtract(add(chances), ONE)
    while defined := {x: record.definitions[x] for x in variables(excess)[0] if x in record.definitions}:
        excess = substitute([excess], defined)[0]
    expanded = excess if type(excess) is Polynomial else expand(excess, _MAX_ENTRIES)
    if expanded is None or expanded.coefficients:
        if excess.degree > 1 or record.can_hold(scalars.relation(record, known(excess), "!=", NOUGHT)):
            raise ModelError("the p of choice must sum to 1 at all values of the reals in it")
    elif all(record.range(chance)[0] >= 0 for chance in chances):
        return chances
    checked = [probability(record, known(chance), "each p of choice") for chance in chances]
    is_valid = scalars.relation(record, scalars.total(list(map(known, checked))), "==", UNIT)
    return [ite(is_valid, chance, ZERO) for chance in checked[:-1]] + [ite(is_valid, checked[-1], ONE)]
