"""Draws of a statement by running it forward, from its laws and its definitions."""

from collections.abc import Mapping

import numpy as np

from fubini.compiler.prepare.measure import difference
from fubini.compiler.prepare.statement import Statement, names_in
from fubini.model.evaluation import evaluated
from fubini.model.laws import by_share
from fubini.model.logic import conjoin
from fubini.model.numbers import Array, Columns, Random
from fubini.model.rewriting import substitute
from fubini.model.terms import Atom, Comparison, Term, subterms, variables
from fubini.runtime.budget import begin

_VALUES_AT_ONCE = 2**22
_NEAR_TIE = 1e-8  # of the sizes of the values that are compared
_UNROUNDED = 2**10  # a value that is a whole number of so many parts was not rounded


def simulated(statement: Statement, known: Columns, count: int, generator: Random) -> dict[str, Array]:
    """Return some columns with all the others, from the laws and the definitions."""
    columns = dict(known)
    for name in statement.ancestors([*statement.variables, *statement.definitions]):
        if name in statement.definitions:
            columns[name] = column_of(statement.definitions[name], columns, count, statement.definitions)
        elif name not in columns:
            columns[name] = generator.random(count)
            columns[name] = column_of(by_share(name, statement.laws[name]), columns, count, statement.definitions)
    return columns


def by_rejection(statement: Statement, share: float, count: int, generator: Random) -> dict[str, Array]:
    """Run a simulation until enough runs meet its constraints, which about a `share` of them do."""
    begin("sampling")
    blocks, most = (
        list[dict[str, Array]](),
        max(_VALUES_AT_ONCE // (1 + len(statement.variables) + len(statement.definitions)), 1000),
    )
    while not blocks or count:
        size = count if share == 1 else min(int(1.1 * count / share) + 100, most)
        columns = simulated(statement, {}, size, generator)
        kept = column_of(conjoin(statement.factors), columns, size, statement.definitions).nonzero()[0][:count]
        blocks.append({name: column[kept] for name, column in columns.items()})
        count -= len(kept)
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def column_of(term: Term, columns: Columns, count: int, definitions: Mapping[str, Term]) -> Array:
    """Return the values of a term. Where the rounding of a defined column may have broken a tie, it is spelt out."""
    column, doubtful = evaluated({"": term}, columns, count)[""], np.zeros(count, bool)
    for gap in [difference(part) for part in subterms(term) if isinstance(part, Atom | Comparison)]:
        names = variables(gap)[0]
        is_rounded = np.any([columns[name] * _UNROUNDED % 1 for name in names if name in definitions], axis=0)
        if is_rounded.any():
            size = sum([abs(columns[name]) for name in names])
            doubtful |= is_rounded & (abs(evaluated({"": gap}, columns, count)[""]) <= _NEAR_TIE * size)
    if doubtful.any():
        (spelt,) = substitute([term], Statement([], {}, definitions).relevant(names_in(term)).inlined())
        rows = {name: columns[name][doubtful] for name in names_in(spelt)}
        column[doubtful] = evaluated({"": spelt}, rows, int(doubtful.sum()))[""]
    return column
