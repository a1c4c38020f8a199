"""An exact simplex for small open polytopes that are built one constraint at a time.

Z3 takes milliseconds on a dense cell with long coefficients. From a vertex of the cell before, a few pivots will do.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from flint import fmpz

from fubini.model.terms import Atom, Box

Unknown: TypeAlias = str | int
"""A real, scaled to [0, 1], or the non-negative slack of a constraint, by its number."""

_MAX_STEPS = 60  # greedy steps are few, but they can cycle
_ZERO, _ONE = fmpz(0), fmpz(1)


class Constraint(NamedTuple):
    """`offset + sum(a * real) > 0`, over reals that are scaled to [0, 1]."""

    offset: fmpz
    terms: list[tuple[str, fmpz]]


def constraint_of(atom: Atom, holds: bool, box: Box) -> Constraint:
    """Return the open side of an atom's hyperplane on which it holds, or fails.

    With `x = low + (high - low) * u` for each real, that is `bound - form(x) > 0` or its opposite, in integers.
    """
    offset = atom.bound - sum([a * box[name][0] for name, a in atom.form])
    slopes = [a * (box[name][0] - box[name][1]) for name, a in atom.form]
    scale = math.lcm(int(offset.q), *[int(a.q) for a in slopes]) * (1 if holds else -1)
    terms = [(name, (a * scale).p) for (name, _), a in zip(atom.form, slopes)]
    return Constraint((offset * scale).p, terms)


@dataclass(slots=True)
class Tableau:
    """A vertex of a cell whose constraints are each tightened by an infinitesimal e.

    A row `(d, [c, k, *a])` says that its variable is `(c + k * e + sum(a * column)) / d`. Columns are 0 at the vertex.
    Entries stay whole by Bareiss's rule, and d is the determinant when the row last changed.
    """

    rows: dict[Unknown, tuple[fmpz, list[fmpz]]]
    columns: list[Unknown]
    spreads: dict[Unknown, fmpz]  # how far each variable can move, to compare pivots
    mirrored: set[Unknown]  # the reals that stand for 1 - real
    determinant: fmpz = _ONE

    def with_constraint(self, constraint: Constraint) -> "Tableau":
        """Return a copy with one more constraint, which its vertex may violate."""
        new = [name for name, _ in constraint.terms if name not in self.spreads]
        padding, scale = [_ZERO] * len(new), self.determinant
        rows = {variable: (d, row + padding) for variable, (d, row) in self.rows.items()} if new else self.rows.copy()
        columns = [*self.columns, *new]
        slack = [constraint.offset * scale, -scale] + [_ZERO] * len(columns)
        for name, a in constraint.terms:
            if name in self.mirrored:
                slack[0], a = slack[0] + a * scale, -a
            if name in rows:
                slack = [s + a * entry for s, entry in zip(slack, self._current(*rows[name]))]
            else:
                slack[2 + columns.index(name)] += a * scale
        spreads = self.spreads | dict.fromkeys(new, _ONE)
        spreads[len(rows)] = sum([abs(a) for _, a in constraint.terms], _ZERO)
        rows[len(rows)] = scale, slack
        return Tableau(rows, columns, spreads, self.mirrored.copy(), scale)

    def restore(self) -> bool | None:
        """Move to a vertex that violates nothing. Return whether there is one, or None if that takes too long.

        Each step takes a violated row, and pivots on the column that can raise it most: the greatest entry times
        spread. If no entry is positive the row can never reach zero, which proves the cell empty.
        """
        for _ in range(_MAX_STEPS):
            if (violated := self._violated()) is None:
                return True
            _, row = self.rows[violated]
            gains = [(a * self.spreads[v], j) for j, (v, a) in enumerate(zip(self.columns, row[2:])) if a > 0]
            if not gains:
                return False
            self._pivot(violated, max(gains)[1])
        return None

    def _violated(self) -> Unknown | None:
        """Return a variable that is negative at the vertex. A real above 1 is mirrored to become one."""
        for variable, (d, row) in self.rows.items():
            value = row[0], row[1]
            if value < (_ZERO, _ZERO):
                return variable
            if type(variable) is str and value > (d, _ZERO):
                self.rows[variable] = d, [d - row[0], *[-entry for entry in row[1:]]]
                self.mirrored ^= {variable}
                return variable
        return None

    def _pivot(self, leaving: Unknown, j: int) -> None:
        """Exchange a row's variable with column j, in which its entry is positive.

        The row is solved for that column. Any other row with the entry a there becomes
        `(pivot * row + a * solved) / d`, a division that is exact, and the pivot is the new determinant.
        """
        solved = [-entry for entry in self._current(*self.rows.pop(leaving))]
        pivot, solved[2 + j] = -solved[2 + j], self.determinant
        for variable, (d, row) in self.rows.items():
            if a := row[2 + j]:
                row = [(entry * pivot + a * s) // d for entry, s in zip(row, solved)]
                row[2 + j] = a * self.determinant // d
                self.rows[variable] = pivot, row
        self.rows[self.columns[j]] = pivot, solved
        self.columns[j], self.determinant = leaving, pivot

    def _current(self, d: fmpz, row: list[fmpz]) -> list[fmpz]:
        return row if d is self.determinant else [entry * self.determinant // d for entry in row]
