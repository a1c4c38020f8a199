"""ReCoIn: relax, compensate and integrate. It rewrites a model that is too wide into one that is narrow enough."""

from fubini.recoin.compensations import Compensation, add_compensations, random_compensations
from fubini.recoin.fitting import Fitted, fit_compensations
from fubini.recoin.report import ConvergenceError, Report
from fubini.recoin.rewrites import Augmented, Relaxed, augment, booleans_to_reals, relax

__all__ = [
    "Augmented",
    "Compensation",
    "ConvergenceError",
    "Fitted",
    "Relaxed",
    "Report",
    "add_compensations",
    "augment",
    "booleans_to_reals",
    "fit_compensations",
    "random_compensations",
    "relax",
]
