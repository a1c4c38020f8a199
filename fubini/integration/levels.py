"""Both passes over one circuit, at each level of a precision that has been needed so far."""

import contextlib
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar, cast

from fubini.circuits.nodes import Node, wide_reals
from fubini.errors import Imprecise
from fubini.integration.algebras.pieces import Pieces
from fubini.integration.downward import Downward
from fubini.integration.functions import Number, Value, is_exact, is_within, radius
from fubini.integration.parallel import integrate_apart
from fubini.integration.precision import Precision
from fubini.integration.upward import Upward
from fubini.model.variables import Variables
from fubini.runtime.budget import attempt, begin
from fubini.runtime.workers import Spread, serial

T = TypeVar("T")

_EXACT_STEPS = 15_000  # under a second, which is enough for any model that is small


class Level:
    """The two passes in one algebra."""

    def __init__(self, root: Node, upward: Upward) -> None:
        self.root, self.upward, self.algebra = root, upward, upward.algebra

    @cached_property
    def downward(self) -> Downward:
        return Downward(self.root, self.upward)

    def values(self, roots: Sequence[Node]) -> list[Any]:
        """Return the values of some circuits, whose independent parts go to the workers."""
        integrate_apart(roots, self.upward)
        return [self.upward.value(root) for root in roots]


class Levels:
    """The levels of a circuit, from the `first` at which its own value is accurate. There, some values are `known`."""

    def __init__(
        self,
        root: Node,
        variables: Variables,
        tolerance: float | None,
        spread: Spread = serial,
        parameters: Mapping[int, Value] | None = None,
        known: Mapping[Node, Value] | None = None,
        first: int = 0,
    ) -> None:
        self.root, self.variables, self.spread, self.parameters = root, variables, spread, parameters or {}
        self.precision, self.first = Precision(tolerance, root.integrated), first
        self._levels: dict[int, Level] = {}
        self._levels[first] = self._level(first, known or {})
        self._may_be_exact = True  # until an exact pass has proved to be out of reach

    def __getitem__(self, index: int) -> Level:
        if index not in self._levels:
            values = self._levels[min(self._levels)].upward.values
            self._levels[index] = self._level(index, {node: value for node, value in values.items() if is_exact(value)})
        return self._levels[index]

    def _level(self, index: int, known: Mapping[Node, Value]) -> Level:
        algebra = Pieces(self.variables, self.precision.accuracies[index], self.spread, wide_reals(self.root))
        return Level(self.root, Upward(algebra, self.parameters, known))

    @property
    def lowest(self) -> Level:
        """The level that queries try first."""
        return self[self.first]

    def is_accurate(self, number: Number) -> bool:
        """Tell whether an integral is known to the tolerance."""
        return is_within(number, self.precision.error)

    def attempts(self, compute: Callable[[Level], T], least: int = 0) -> Iterator[tuple[int, T]]:
        """Yield the results of a computation at ever higher levels, with their indices. The last is exact."""
        begin("integrating")
        for index in self.precision.levels:
            try:
                if index >= max(self.first, least):
                    yield index, compute(self[index])
            except Imprecise:
                continue

    def roughly(self, compute: Callable[[Level], T], least: int = 0) -> T:
        """Return the first result of a computation, whatever its error."""
        return next(self.attempts(compute, least))[1]

    def accurately(self, compute: Callable[[Level], Any]) -> Number:
        """Return a number from the first level at which it is accurate."""
        return cast(Number, next(number for _, number in self.attempts(compute) if self.is_accurate(number)))

    def total(self) -> Number:
        """Return the value of the circuit."""
        attempts = self.attempts(lambda level: level.values([self.root])[0])
        self.first, total = next(each for each in attempts if self.is_accurate(each[1]))
        return cast(Number, total)

    def sharpened(self, compute: Callable[[Level], Any], index: int, number: Number) -> Number:
        """Improve a number whose terms cancel: by the widest floats, then by exact arithmetic if it takes few steps."""
        accuracies = self.precision.accuracies
        wider = [i for i in self.precision.levels if i > index and (each := accuracies[i]) and each.dtype != "float64"]
        if wider and self.root.width < 2:
            with contextlib.suppress(Imprecise):
                number = min(number, compute(self[wider[0]]), key=radius)
        if not self.is_accurate(number) and self._may_be_exact:
            if (exact := attempt(lambda: compute(self[len(accuracies) - 1]), _EXACT_STEPS)) is not None:
                return cast(Number, exact)
            self._may_be_exact = False
        return number

    def tidy(self, wanted: Container[Node] | None) -> None:
        """Bound what the downward passes hold, and keep the values of only some nodes, if those are given."""
        for level in self._levels.values():
            if "downward" in vars(level):
                level.downward.trim()
            if wanted is not None:
                level.upward.keep(wanted)
