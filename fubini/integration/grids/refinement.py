"""Ever finer grids for one circuit. An answer's error comes from how it moves across three of them.

With the answers a, b and c on grids that grow by the ratio r, and errors that fall at least as r**-2.5, the error is

    margin * max(|c - b|, |b - a| / r**4) / (r**2.5 - 1).

The second difference is there because convergence is erratic, so that two grids may agree by chance.
Successive grids also differ in their nodes for each interval, or one that they all have would hide its error.
"""

import functools
import itertools
import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar, cast

from flint import fmpq

from fubini.circuits.nodes import Node
from fubini.integration.algebras.tensors import Tensors
from fubini.integration.downward import Downward
from fubini.integration.functions.balls import Number, centre, radius
from fubini.integration.functions.doubts import Doubt, reconciled
from fubini.integration.functions.tensors.axes import NODES, Axis
from fubini.integration.functions.tensors.projection import Explicit
from fubini.integration.functions.tensors.tensor import Grid
from fubini.integration.grids.mesh import Mesh
from fubini.integration.grids.plan import Plan
from fubini.integration.level import Level
from fubini.integration.precision import DRAW_TOLERANCE, Accuracy
from fubini.integration.upward import Upward
from fubini.model.numbers import binary_value
from fubini.runtime.budget import memory_limit, spend

T = TypeVar("T")

_GROWTH = 2.6  # of the cost from one grid to the next. Less would need a wider margin, and more would overshoot
_MARGIN = 2.0  # which kept the truth within the error in over 99% of random trials
_UNSEEN = 0.2  # of the allowed error is always stated, for slivers that lie inside one cell of all three grids
_LEAST_INTERVALS = 3
_MAX_SECONDS = 100  # predicted for one grid. One that needs more is seldom the last
_CHEAP, _COSTLY = 0.01, 0.1  # predicted seconds for one grid
_BEST_ORDER = 7  # no error has been seen to fall faster than this power of the spacing
_MAX_FOCUSINGS = 10  # each narrows the mass about tenfold
_CLOSE_UP = {2: 4}  # or else twice, by width: times the intervals for the one real whose density is wanted
_NEAR = 3.5  # times the cost of the circuit's own grid: beyond that, a query is better off on a grid of its own


class Rung(Level):
    """The passes on one grid. Its error shows against the `earlier` two."""

    def __init__(self, grids: "Refinement", axes: Mapping[str, Axis], intervals: int, before: Sequence["Rung"]) -> None:
        super().__init__(grids.root, grids.upward(axes, (-1) ** len(before)), self._following)
        self.grids, self.axes, self.intervals, self.earlier = grids, axes, intervals, before[-2:]

    def _following(self, name: str) -> Upward:
        """Return a pass with more intervals on one real. Only the values that depend on it are computed again.

        The errors of a projection cancel over a whole interval, but not at a point or up to a threshold inside one.
        """
        plan, algebra = self.grids.plan, cast(Tensors, self.algebra)
        if not (axis := self.axes.get(name)):
            return self.upward
        axes = {
            **self.axes,
            name: self.grids.mesh.axis(name, len(axis.widths) * _CLOSE_UP.get(plan.width, 2), axis.size),
        }
        grid = Grid(axes, algebra.grid.explicit, algebra.grid.lean)
        return Upward(Tensors(grid, self.upward, lambda node: name not in node.scope or plan.is_off_grid(node)))

    def measure(self, compute: Callable[[Level], T]) -> T:
        ratio = (self.intervals / self.earlier[0].intervals) ** 0.5
        last = _MARGIN / (ratio**2.5 - 1)
        results = [compute(level) for level in (*self.earlier, self)]
        return cast(
            T,
            reconciled(
                cast(Any, results), Doubt(last / ratio**4, last, self.grids.mesh.noise + _UNSEEN * self.grids.error)
            ),
        )


class Refinement:
    """The grids of a plan, for a relative `error`. `base` gives the values of the nodes that are off the grid."""

    def __init__(self, plan: Plan, root: Node, base: Upward, error: float) -> None:
        self.plan, self.root, self.base, self.error = plan, root, base, error
        self.ratio = _GROWTH ** (1 / (plan.width + 1))
        self.expected = math.ceil(0.7 * error**-0.2 * plan.cycles**0.15)  # the intervals that a mild model needs
        self.settled: Rung | None = None  # the first on which the circuit's own value was accurate
        self._rungs: list[Rung] = []
        self._explicit = functools.lru_cache(2**13)(lambda factors: Explicit(factors, plan.box))
        self._focusings, self._is_stuck = 0, False

    @cached_property
    def mesh(self) -> Mesh:
        """Where the intervals go."""
        return Mesh(self.plan.box, self.plan.atoms)

    def fits(self, intervals: float) -> bool:
        """Tell whether a grid is affordable."""
        size = math.ceil(intervals)
        return self.plan.seconds(size) < _MAX_SECONDS and self.plan.bytes(size) < memory_limit()

    def _sizes(self) -> Iterator[int]:
        """Yield the numbers of intervals. If the expected one is out of reach, they start low to show what is not."""
        size = self.expected / self.ratio**2
        while size > _LEAST_INTERVALS and not self.fits(size * self.ratio**4):
            size /= self.ratio
        intervals = max(round(size), _LEAST_INTERVALS)
        while self.fits(intervals):
            yield intervals
            intervals = max(round(intervals * self.ratio), intervals + 1)

    def rungs(self, near: bool) -> Iterator[Rung]:
        """Yield the grids that have two before them, from the circuit's own. If `near`, only the cheap ones."""
        position = self._rungs.index(self.settled) if self.settled else 2
        limit = _NEAR * self.plan.seconds(self.settled.intervals) if near and self.settled else math.inf
        while not self._is_stuck and self._extend(position, limit):
            focusings = self._focusings
            yield self._rungs[position]
            position = position + 1 if focusings == self._focusings else 2

    def _extend(self, position: int, limit: float) -> bool:
        """Make the grids up to a position, skipping those too coarse to be trusted. Tell whether there are so many."""
        if len(self._rungs) <= position:
            finest = self._rungs[-1].intervals if self._rungs else 0
            for intervals in itertools.takewhile(lambda n: self.plan.seconds(n) <= limit, self._sizes()):
                if intervals > finest and len(self._rungs) <= position:
                    size = NODES + len(self._rungs) % 2
                    axes = {x: self.mesh.axis(x, round(intervals * NODES / size), size) for x in self.plan.box}
                    if self.mesh.resolves(axes) and self.mesh.noise < self.error:
                        spend(self.plan.seconds(intervals))
                        self._rungs.append(Rung(self, axes, intervals, self._rungs))
        return len(self._rungs) > position

    def upward(self, axes: Mapping[str, Axis], lean: int) -> Upward:
        """Return the pass on a grid."""
        algebra = Tensors(Grid(axes, self._explicit, lean), self.base, self.plan.is_off_grid)
        return Upward(algebra, self.base.parameters)

    def allowed(self, rung: Rung, alone: bool) -> float:
        """Return the relative error at which a total stops. Errors are estimates, so a cheap grid leaves more room."""
        seconds = self.plan.seconds(rung.intervals)
        return self.error * (0.4 if seconds < _CHEAP else 2.25 if alone and seconds > _COSTLY else 1)

    def review(self, rung: Rung, total: Number) -> None:
        """Learn from a total that is not yet accurate: move the grids to the mass, or see that none can succeed."""
        error = float(min(radius(total) / (abs(centre(total)) or radius(total)), fmpq(1)))
        needed = rung.intervals * (error / self.error) ** (1 / _BEST_ORDER)
        if needed > rung.intervals * self.ratio and self._focusings < _MAX_FOCUSINGS and self._focus(rung):
            self._focusings, self._rungs = self._focusings + 1, []
        else:
            self._is_stuck = not self.fits(needed) and self.plan.seconds(rung.intervals) > _MAX_SECONDS / 1000

    def _focus(self, rung: Rung) -> bool:
        if self.settled or rung is not self._rungs[2]:  # the first answer shows as much as any, and costs least
            return False
        downward, moved = Downward(self.root, rung.upward), False
        for name, axis in rung.axes.items():
            if downward.homes.get(name) and downward.are_local([name]):
                masses = downward.density(name).rounded(cast(Accuracy, rung.algebra.accuracy)).bin_masses(axis.points)
                moved |= self.mesh.follow(axis, masses[0])
        return moved

    @cached_property
    def for_draws(self) -> Upward:
        """The upward pass on the coarsest grid that is accurate enough for draws, with no negative noise."""
        assert self.settled
        total = centre(self.settled.values([self.root])[0])
        allowed = abs(total) * binary_value(max(self.error, DRAW_TOLERANCE))
        rung = next(each for each in self._rungs if abs(centre(each.values([self.root])[0]) - total) <= allowed)
        return self.upward(rung.axes, 0)

    def tidy(self, wanted: Container[Node] | None) -> None:
        """Do as `Level.tidy` does on every grid."""
        for rung in self._rungs:
            rung.tidy(wanted)
