"""`choice`, whose variable is the position of the option that is chosen."""

import itertools
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import NamedTuple

from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.categories import selected
from fubini.formats.programs import scalars
from fubini.formats.programs.arrays import elements
from fubini.formats.programs.cases import by_cases, stepped
from fubini.formats.programs.distributions import probability
from fubini.formats.programs.indexing import first_best, item
from fubini.formats.programs.record import Record
from fubini.formats.programs.values import (
    NOUGHT,
    UNIT,
    Maybe,
    Value,
    as_term,
    as_whole,
    describe,
    known,
    split,
    terms_within,
)
from fubini.model.arithmetic import ONE, ZERO, add, constant, real, subtract
from fubini.model.cases import Category
from fubini.model.counts import CATEGORICAL, INTEGERS
from fubini.model.functions import table
from fubini.model.laws import lowered
from fubini.model.logic import conjoin, ite, negate
from fubini.model.polynomials import expand
from fubini.model.rewriting import substitute
from fubini.model.terms import FALSE, Atom, Ite, Polynomial, Term, variables
from fubini.model.variables import Integer

SLACK = fmpq(1, 10**6)  # by which probabilities may miss a sum of one: those in single precision do
_MAX_ENTRIES = 200_000  # of a table
_MAX_PARENTS = 4
_MANY_KEYS = 4
_EMPTY = "choice needs at least one option"

_Point = dict[str, int]


class Lookup(NamedTuple):
    """`container[keys[0]][keys[1]]...`, put off so that a table need not be made of choices among its rows."""

    container: Value
    keys: list[Value]


class Choice(NamedTuple):
    """Some options, and the probability of a position among them."""

    options: list[Value]
    law: Callable[[Term], Term]

    def draw(self, record: Record) -> Value:
        """Return a new draw."""
        count = len(self.options)
        if count == 1:
            return self.options[0]
        position = record.draw(count, (NOUGHT, fmpq(count - 1)), self.law, "choice")
        kinds = set(map(type, self.options))
        if kinds == {fmpq} or (kinds == {str} and len(set(self.options)) == count):
            value = selected(position, self.options)
            return value if isinstance(value, Category) else known(value)
        chosen = stepped(position, [(fmpq(k), option) for k, option in enumerate(self.options)])
        record.journal.note_copy(chosen, self.options)
        return chosen

    def likelihood(self, record: Record, value: Value) -> Term:
        """Return the probability of an observed value."""
        matches = enumerate([scalars.relation(record, value, "==", option) for option in self.options])
        return add([ite(match, lowered(self.law(constant(k))), ZERO) for k, match in matches if match is not FALSE])


def choice(record: Record, a: Value, p: Value = None) -> Choice:
    """Return the distribution of `choice(a, p=p)`."""
    if type(a) is fmpq:
        record.spend(max(as_whole(a, "the number of options"), 0))
    options = list(map(fmpq, range(int(a)))) if type(a) is fmpq else elements(a)
    record.spend((count := len(options)) // 10)
    if not options:
        raise ModelError(_EMPTY)
    if Maybe in map(type, options):
        if p is not None:
            raise ModelError("choice takes no p with a list of random length: give every option, and some a p of 0")
        present, options = map(list, zip(*map(split, options)))
        p = by_cases(record, list(map(as_term, present)), _even_shares, "the number of options")
    if p is None and count > _MAX_ENTRIES // 100:
        return Choice(options, lambda position: INTEGERS(position, constant(count)))
    if type(p) is Lookup:
        with suppress(ModelError):  # for a row that may never be reached, which the general way below finds out
            if law := _tabulated(record, count, terms_within(p.keys), partial(_looked_up, record, p, count)):
                return Choice(options, law)
        p = reduce(partial(item, record), p.keys, p.container)
    chances = list(map(as_term, [fmpq(1, count)] * count if p is None else _entries(p, count)))
    if any(record.kind(chance).is_continuous for chance in chances):
        chances = _continuous(record, chances)
    else:
        chances = list(map(as_term, by_cases(record, chances, _normalised, "the p of choice")))
        if law := _tabulated(record, count, chances, lambda point: [_at(point, chance) for chance in chances]):
            return Choice(options, law)
    return Choice(options, lambda position: CATEGORICAL(position, *chances))


def _even_shares(*present: fmpq) -> list[fmpq]:
    if not (count := sum(present, NOUGHT)):
        raise ModelError(_EMPTY)
    return [one / count for one in present]


def _entries(p: Value, count: int) -> list[Value]:
    if len(entries := elements(p)) != count:
        raise ModelError(f"choice has {count} options but {len(entries)} probabilities")
    return entries


def _looked_up(record: Record, p: Lookup, count: int, point: _Point) -> list[fmpq]:
    row = _entries(reduce(partial(item, record), [_at(point, key) for key in p.keys], p.container), count)
    if set(map(type, row)) != {fmpq}:
        raise ModelError("the row is random")
    return _normalised(*row)


def _tabulated(
    record: Record, count: int, terms: Sequence[Term], row_at: Callable[[_Point], list[fmpq]]
) -> Callable[[Term], Term] | None:
    """Return a law as a table with a row for each setting of the variables in some terms, if those are few integers."""
    parents, booleans = variables(*terms)
    if booleans or len(parents) > _MAX_PARENTS:
        return None
    if not all(type(record.variables.get(name)) is Integer and record.is_settled(name) for name in parents):
        return None
    if count * math.prod([record.box[name][1] - record.box[name][0] + 1 for name in parents]) > _MAX_ENTRIES:
        return None
    ranges = [range(int(record.box[name][0]), int(record.box[name][1]) + 1) for name in parents]
    rows = [row_at(dict(zip(parents, point))) for point in itertools.product(*ranges)]
    shape, entries = (count, *map(len, ranges)), [entry for column in zip(*rows) for entry in column]
    record.spend(len(entries) // 20)
    if (key := (shape, *map(str, entries))) not in record.tables:
        record.tables[key] = table(entries, shape)
    indices = [subtract(real(name), constant(values.start)) for name, values in zip(parents, ranges)]
    return lambda position: record.tables[key](position, *indices)


def _at(point: _Point, value: Value) -> Value:
    """Return what a value is where its variables are known."""
    if type(value) is Category:
        return value.labels[int(_at(point, value.code))]
    if not isinstance(value, Term):
        return tuple([_at(point, part) for part in value]) if type(value) is tuple else value
    while type(value) is Ite and type(atom := value.args[0]) is Atom and atom.relation == "<=":
        value = value.args[1 if sum([a * point[name] for name, a in atom.form]) <= atom.bound else 2]
    if type(value) is Polynomial:
        return sum([c * math.prod([point[x] ** k for x, k in m]) for m, c in value.coefficients.items()], NOUGHT)
    return known(substitute([value], {name: constant(number) for name, number in point.items()})[0])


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


def winner(record: Record, keys: Sequence[Value], values: Sequence[Value], sign: str) -> Value:
    """As `first_best`. Among many, the place is a variable: once that is known, the keys meet only the winner's."""
    if len(keys) < _MANY_KEYS or record.is_closed or Maybe in map(type, keys) or set(map(type, keys)) == {fmpq}:
        return first_best(record, keys, values, sign)
    record.spend(len(keys) ** 2)
    wins = []
    for place, key in enumerate(keys):
        ahead = [scalars.relation(record, key, sign, other) for other in keys[:place]]
        level = [negate(scalars.relation(record, other, sign, key)) for other in keys[place + 1 :]]
        wins.append(ite(conjoin(ahead + level), ONE, ZERO))
    return Choice(list(values), lambda position: CATEGORICAL(position, *wins)).draw(record)
