"""What ReCoIn did to a model."""

from collections.abc import Sequence
from typing import NamedTuple

from fubini.errors import FubiniError
from fubini.plots import plot_convergence
from fubini.plots.figures import Axes
from fubini.recoin.compensations import Compensation


class Report(NamedTuple):
    """The cuts, and how their compensations were fitted.

    Attributes:
        cuts: For each, the variable that was copied and the other variables of its edge.
        literals: The most thresholds on any cut.
        history: After each iteration, the greatest difference between probabilities that should match.
    """

    cuts: list[tuple[str, tuple[str, ...]]]
    literals: int
    history: list[float]

    @property
    def iterations(self) -> int:
        """The number of passes up and down the circuit."""
        return len(self.history)

    @property
    def residual(self) -> float:
        """The last entry of `history`."""
        return self.history[-1] if self.history else 0.0

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the residual against the iteration, and return the axes. It needs the extra `plot`."""
        return plot_convergence(self.history, ax)

    def __repr__(self) -> str:
        return (
            f"<Report cuts={len(self.cuts)} literals={self.literals} "
            f"iterations={self.iterations} residual={self.residual:.2g}>"
        )


class ConvergenceError(FubiniError):
    """ReCoIn found no fixed point. `report` and `compensations` are its last state."""

    def __init__(self, message: str, report: Report, compensations: Sequence[Compensation]) -> None:
        super().__init__(message)
        self.report, self.compensations = report, compensations

    def __reduce__(self) -> tuple[object, ...]:
        return ConvergenceError, (*self.args, self.report, self.compensations)
