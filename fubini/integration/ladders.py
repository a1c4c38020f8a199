"""The algebra of each level, for what a problem needs."""

from collections.abc import Collection

from fubini.integration.algebras.diracs import Diracs
from fubini.integration.algebras.interface import Algebra
from fubini.integration.algebras.potentials import Potentials
from fubini.integration.algebras.smooth import Smooths
from fubini.integration.algebras.substitutions import MovablePieces
from fubini.integration.functions.smooth.tabulation import Resolution
from fubini.integration.precision import Precision
from fubini.model.needs import Needs
from fubini.model.variables import Variables
from fubini.runtime.workers import Spread

# For each level of smooth functions: the share of its part of the error that a step may use, its depth and its reach.
_SMOOTH_LEVELS = (1 / 2, 30, 4), (1 / 40, 800, 12), (0, 3e4, 45), (0, 2e6, 45)
_LOOSE = 4e-6  # an error from which grids or particles are quicker than three integrals within each other
_FINEST, _ROUGHEST = 2e-14, 1e-6  # the limits on the relative error of such a step


class Ladder(Precision):
    """A precision with its algebras. That of smooth functions does not end in exact arithmetic."""

    def __init__(self, tolerance: float | None, steps: int, needs: Needs) -> None:
        super().__init__(tolerance, steps)
        self.needs, self._share = needs, self.error / max(steps, 8)
        self.is_smooth = needs.smooth and tolerance is not None
        if self.is_smooth:
            self.accuracies = [*self.roundings[: len(_SMOOTH_LEVELS)]]
            self.levels = list(range(len(self.accuracies)))

    def algebra(self, index: int, variables: Variables, spread: Spread, wide: Collection[str]) -> Algebra:
        """Return the algebra of a level."""
        algebra: Algebra = MovablePieces(variables, self.accuracies[index], spread, wide)
        if self.is_smooth:
            share, depth, reach = _SMOOTH_LEVELS[index]
            resolution = Resolution(min(max(share * self._share, _FINEST), _ROUGHEST), depth, reach)
            algebra = Smooths(algebra, resolution._replace(nesting=2) if self.error >= _LOOSE else resolution)
        algebra = Potentials(algebra) if self.needs.integers else algebra
        return Diracs(algebra) if self.needs.masses else algebra
