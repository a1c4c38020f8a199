"""The ladder that a circuit climbs until an answer is accurate: the levels of a precision, and grids if it is wide.

Nobody picks between exact pieces and grids. Pieces get as many steps as a grid is predicted to be worth, and more as
the grids grow, so a wrong prediction costs a small factor. Where pieces are sure to lose, they get none.
"""

import contextlib
import copy
import functools
import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast

from flint import fmpq

from fubini.circuits.nodes import Node, wide_reals
from fubini.errors import BudgetError, Divergent, Imprecise
from fubini.integration.functions import Number, Value, is_exact, is_within, radius
from fubini.integration.functions.balls import centre, is_endless
from fubini.integration.grids.plan import Plan
from fubini.integration.grids.refinement import Refinement, Rung
from fubini.integration.ladders import Ladder
from fubini.integration.level import Level
from fubini.integration.precision import SHARE
from fubini.integration.upward import Upward
from fubini.model.needs import Needs
from fubini.model.variables import Variables
from fubini.runtime.budget import STEPS_PER_SECOND, attempt, begin, note
from fubini.runtime.workers import Spread, serial

T = TypeVar("T")

_EXACT_STEPS = 15_000  # under a second, which is enough for any model that is small
_SMALL, _FREE_STEPS = 6, 2500  # reals, and the steps that pieces get on so few before any plan is made
_MAX_GRID_ERROR = 0.01  # relative: above it, three grids are too rough to say anything of the next


class Levels:
    """The levels of a circuit, from the `first` at which its own value is accurate. There, some values are `known`.

    `lost` is the predicted seconds in which pieces did not finish a circuit like this one.
    """

    def __init__(
        self,
        root: Node,
        variables: Variables,
        tolerance: float | None,
        spread: Spread = serial,
        parameters: Mapping[int, Value] | None = None,
        known: Mapping[Node, Value] | None = None,
        first: int = 0,
        lost: float = 0,
        needs: Needs = Needs(),  # noqa: B008
    ) -> None:
        self.root, self.variables, self.parameters = root, variables, parameters or {}
        self.spread, self.needs = serial if any(needs) else spread, needs
        self.precision, self.first = Ladder(tolerance, root.integrated, needs), first
        self._levels: dict[int, Level] = {}
        self._levels[first] = self._level(first, known or {})
        self._may_be_exact = True  # until an exact pass has proved to be out of reach
        self._contest([root], tolerance is not None, lost)

    def _contest(self, roots: Sequence[Node], may_use_grids: bool, lost: float = 0) -> None:
        self._roots, self.lost, self._has_begun = roots, lost, False
        is_wide = self.needs.gridded_calls or any(root.width > 1 for root in roots)
        self._is_open = may_use_grids and is_wide and not self.needs.is_beyond_pieces  # until pieces have won
        self._refinement: Refinement | None = None
        self._total: Number | None = None

    def over(self, roots: Sequence[Node]) -> "Levels":
        """Return the ladder for the circuits of some queries. It shares all values, but may need grids of its own."""
        if all(root.width < 2 for root in roots) or (self.grids and self.grids.plan.covers(roots)):
            return self
        levels = copy.copy(self)
        levels._contest(roots, may_use_grids=len(self.precision.accuracies) > 1)
        return levels

    def __getitem__(self, index: int) -> Level:
        if index not in self._levels:
            values = self._levels[min(self._levels)].upward.values
            self._levels[index] = self._level(index, {node: value for node, value in values.items() if is_exact(value)})
        return self._levels[index]

    def _level(self, index: int, known: Mapping[Node, Value]) -> Level:
        wide = () if self.needs.is_beyond_pieces else wide_reals(self.root)
        algebra = self.precision.algebra(index, self.variables, self.spread, wide)
        return Level(self.root, Upward(algebra, self.parameters, known))

    @property
    def grids(self) -> Refinement | None:
        """The grids, if pieces have not finished in the steps that those are predicted to be worth."""
        if self._is_open and not self._has_begun:
            self._try_pieces(self._first_allowances())
            self._has_begun = True
        return self._refinement if self._is_open else None

    def _first_allowances(self) -> Iterator[float]:
        if not self.lost and not self.needs.gridded_calls and max([root.integrated for root in self._roots]) <= _SMALL:
            yield _FREE_STEPS
        plan = Plan(self._roots, self[self.first].algebra.box, self.needs.gridded_calls)
        if not plan.reals:
            yield math.inf
        error = min(self.precision.error, _MAX_GRID_ERROR)
        self._refinement = grids = Refinement(plan, self._roots[0], self[0].upward, error)
        cost = plan.seconds(grids.expected) * 2 if grids.fits(grids.expected / grids.ratio) else math.inf
        yield from self._allowances(cost)

    def _allowances(self, cost: float) -> Iterator[float]:
        """Yield the steps that are worth a grid's cost, unless pieces have had nearly as many or cannot win."""
        if cost > 3 * self.lost and not cast(Refinement, self._refinement).plan.rules_out_pieces:
            self.lost = max(cost, _FREE_STEPS / STEPS_PER_SECOND)
            yield self.lost * STEPS_PER_SECOND

    def _try_pieces(self, allowances: Iterable[float]) -> None:
        begin("integrating")
        try:
            self._is_open = attempt(lambda: self[self.first].values(self._roots), allowances) is None
        except Imprecise:
            self._is_open = False

    @property
    def lowest(self) -> Level:
        """The level that queries try first."""
        if self.grids:
            self.total(alone=True)
        return (self.grids and self.grids.settled) or self[self.first]

    def is_accurate(self, number: Number) -> bool:
        """Tell whether an integral is known to the tolerance."""
        if is_endless(number):
            raise Divergent
        return is_within(number, self._refinement.error if self._is_open and self._refinement else self.precision.error)

    def attempts(self, compute: Callable[[Level], T], near: bool = False) -> Iterator[tuple[Level, T]]:
        """Yield the results of a computation at ever higher levels, up to the exact one or the last `near` grid."""
        begin("integrating")
        for level in self._climb(near):
            try:
                yield level, level.measure(compute)
            except Imprecise:
                continue
            except Divergent:  # the tables of a higher level reach further
                if self._index(level) == self.precision.levels[-1] and not near:
                    raise

    def _climb(self, near: bool) -> Iterator[Level]:
        if grids := self.grids:
            for rung in grids.rungs(near):
                if not near and (allowances := list(self._allowances(grids.plan.seconds(rung.intervals)))):
                    self._try_pieces(allowances)
                if not self._is_open:
                    break
                yield rung
            if self._is_open and near:
                return
            if self._is_open and grids.plan.rules_out_pieces:
                note(unreachable=True)
                raise BudgetError(
                    "stopped, since exact pieces are too many, and no grid that is affordable is fine enough"
                )
        yield from (self[index] for index in self.precision.levels if index >= self.first)
        if self.precision.is_smooth and not near:
            note(unreachable=True)
            raise BudgetError("stopped, since floats cannot resolve this model's densities to the tolerance")

    def roughly(self, compute: Callable[[Level], T]) -> T:
        """Return the first result of a computation, whatever its error."""
        return next(self.attempts(compute))[1]

    def accurately(self, compute: Callable[[Level], Any], near: bool = False) -> Any:
        """Return a number from the first level at which it is accurate, or None if no `near` one will do."""
        return next((number for _, number in self.attempts(compute, near) if self.is_accurate(number)), None)

    def total(self, is_empty: Callable[[], bool] = bool, alone: bool = False) -> Number:
        """Return the value of the circuit. Grids blur a region with no mass, which only `is_empty` can tell.

        If it is an answer `alone`, and no part of a ratio, a costly grid may use nearly all the tolerance.
        """
        if self._total is None or not (alone or self.is_accurate(self._total)):
            self._total = self._settle(functools.cache(is_empty), alone)
        return self._total

    def _settle(self, is_empty: Callable[[], bool], alone: bool) -> Number:
        for level, total in self.attempts(lambda level: level.values([self.root])[0]):
            grids = self.grids if isinstance(level, Rung) else None
            if grids and not is_within(total, _MAX_GRID_ERROR) and is_empty():
                total = fmpq(0)
            if is_within(total, grids.allowed(cast(Rung, level), alone)) if grids else self.is_accurate(total):
                break
            self.note_error(total)
            if grids:
                grids.review(cast(Rung, level), total)
        if isinstance(level, Rung) and self.grids:
            self.grids.settled = level
        else:
            self.first, self._is_open = self._index(level), False
        note(reached=None)
        return cast(Number, total)

    def _index(self, level: Level) -> int:
        return next(index for index, each in self._levels.items() if each is level)

    def note_error(self, number: Number) -> None:
        """Record the tolerance that an inaccurate number has reached, for an error to quote."""
        if is_within(number, _MAX_GRID_ERROR):
            note(reached=float(radius(number) / abs(centre(number))) / SHARE)

    def sharpened(self, compute: Callable[[Level], Any], level: Level, number: Number) -> Number:
        """Improve a number whose terms cancel: by the widest floats, then by exact arithmetic if it takes few steps."""
        if self.grids or self.precision.is_smooth:
            return number
        accuracies = self.precision.accuracies
        index = self._index(level)
        wider = [i for i in self.precision.levels if i > index and (each := accuracies[i]) and each.dtype != "float64"]
        if wider and self.root.width < 2:
            with contextlib.suppress(Imprecise):
                number = min(number, compute(self[wider[0]]), key=radius)
        if not self.is_accurate(number) and self._may_be_exact:
            if (exact := attempt(lambda: compute(self[len(accuracies) - 1]), [_EXACT_STEPS])) is not None:
                return cast(Number, exact)
            self._may_be_exact = False
        return number

    def tidy(self, wanted: Container[Node] | None) -> None:
        """Bound what the downward passes hold, and keep the values of only some nodes, if those are given."""
        for level in [*self._levels.values(), *filter(None, [self._refinement])]:
            level.tidy(wanted)  # type: ignore[attr-defined]
