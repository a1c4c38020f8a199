"""The ladder of accuracies that an integration climbs until its error bound is small enough."""

from typing import Any, NamedTuple

import numpy as np

from fubini.errors import MassError

RELATIVE_ERROR = 4e-10  # allowed to an integral, so that a ratio of two is within 1e-9


class Imprecise(MassError):
    """Floats cannot give this value at the present accuracy. Users see it only from work that has no exact way."""

    def __str__(self) -> str:
        return "the model's numbers are beyond the range of floats: shift or rescale its variables"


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

    @property
    def is_first(self) -> bool:
        """Whether this is a first attempt, the only one that closed regions make in floats."""
        return not self.graded and self.dtype == "float64"

    @property
    def is_available(self) -> bool:
        """Whether this machine has the floats. On Windows and Apple Silicon, `longdouble` is a plain double."""
        return bool(self.dtype == "float64" or np.finfo(np.longdouble).eps < np.finfo(float).eps)


def ladder(steps: int) -> list[Accuracy | None]:
    """Return the accuracies for a chain of so many steps, from the cheapest to exact arithmetic, which is None."""
    share = 2 * RELATIVE_ERROR / max(steps, 1)  # a step uses a tenth of its tolerance, on average
    return [
        Accuracy(min(max(share, 3e-14), 2e-13), 1e-12),
        Accuracy(min(max(share, 1e-13), 1e-11), 1e-18, graded=True),  # for mass that lies in a tail
        Accuracy(min(max(share / 8, 1e-13), 2e-12), 1e-70, graded=True, terms=16),
        Accuracy(2e-17, 1e-20, dtype="longdouble", terms=18),  # for cancellation, and for very long chains
        Accuracy(1e-13, 1e-308, graded=True, terms=20),
        Accuracy(1e-15, 0.0, graded=True, dtype="longdouble", terms=24),
        None,
    ]
