"""The one ladder of accuracies, which integrals, marginals and draws climb until their error is small enough."""

from typing import Any, NamedTuple

import numpy as np

TOLERANCE = 1e-9
DRAW_TOLERANCE = 1e-6
"""The most that rounding may move the probabilities of one draw. On average it moves them far less."""

SHARE = 0.4  # of the tolerance is allowed to an integral, so that a ratio of two is within it
_ROUGHEST = 1e-4  # of one step: a series then has so few terms that more error would save nothing
_FEW_STEPS = 3  # for which exact arithmetic is quicker than extended floats
_MANY_STEPS = 500  # on which the compiled loops save as long as they take to load


class Accuracy(NamedTuple):
    """How closely a curve follows its function.

    One step may add `tolerance` times the size of a piece, or times `floor` of the whole curve's if that is more.
    The size is a piece's greatest value, or its least if `graded`, which keeps the relative error small near zeros.
    """

    tolerance: float
    floor: float
    graded: bool = False
    dtype: Any = "float64"
    terms: int = 12  # the most in a series
    few_pieces: int = 48  # so many cost hardly more than one, and are not worth merging
    compiled: bool = False  # whether gentle steps take the compiled loops

    @property
    def is_first(self) -> bool:
        """Whether this is a first attempt, the only one that closed regions make in floats."""
        return not self.graded and self.dtype == "float64"


class Precision:
    """The accuracies for a tolerance and a chain of so many steps. None stands for exact arithmetic, in both.

    Attributes:
        error: The relative error allowed to an integral.
        accuracies: That of each *level*, from the cheapest.
        levels: Those that are worth trying.
        roundings: The accuracies in doubles. Tables are made at these, even where integrals are exact.
    """

    def __init__(self, tolerance: float | None, steps: int = 1) -> None:
        self.error, slack = SHARE * (tolerance or TOLERANCE), (tolerance or TOLERANCE) / TOLERANCE

        def per_step(share: float, least: float, most: float) -> float:
            """A step uses a tenth of its tolerance, on average. Below `least` is noise, and `most` costs no more."""
            return max(min(share * self.error / max(steps, 1), most * slack, _ROUGHEST), least)

        ladder = [
            Accuracy(per_step(2, 3e-14, 2e-13), 1e-12, compiled=steps >= _MANY_STEPS),
            Accuracy(per_step(2, 1e-13, 1e-11), 1e-18, graded=True),  # for mass that lies in a tail
            Accuracy(per_step(1 / 4, 1e-13, 2e-12), 1e-70, graded=True, terms=16),
            Accuracy(2e-17, 1e-20, dtype="longdouble", terms=18),  # for cancellation, and for very long chains
            Accuracy(per_step(1 / 80, 1e-13, 2e-12), 1e-308, graded=True, terms=20),
            Accuracy(1e-15, 0.0, graded=True, dtype="longdouble", terms=24),
        ]
        self.roundings = [accuracy for accuracy in ladder if accuracy.dtype == "float64"]
        self.accuracies: list[Accuracy | None] = [None] if tolerance is None else [*ladder, None]
        # On Windows and Apple Silicon, `longdouble` is a plain double.
        extend = steps > _FEW_STEPS and np.finfo(np.longdouble).eps < np.finfo(float).eps
        self.levels = [i for i, each in enumerate(self.accuracies) if extend or not each or each in self.roundings]


FOR_DRAWS = Precision(DRAW_TOLERANCE)
