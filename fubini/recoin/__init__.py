"""ReCoIn: relax, compensate and integrate. It rewrites a model that is too wide into one that is narrow enough."""

from fubini.recoin.approximation import approximate
from fubini.recoin.compensations import Compensation, add_compensations, random_compensations
from fubini.recoin.fit import Fit, decode_fit, encode_fit
from fubini.recoin.fitting import Fitted, fit_compensations
from fubini.recoin.report import ConvergenceError, Report
from fubini.recoin.rewrites import Augmented, Relaxed, augment, booleans_to_reals, relax

__all__ = [
    "Augmented",
    "Compensation",
    "ConvergenceError",
    "Fit",
    "Fitted",
    "Relaxed",
    "Report",
    "add_compensations",
    "approximate",
    "augment",
    "booleans_to_reals",
    "decode_fit",
    "encode_fit",
    "fit_compensations",
    "random_compensations",
    "relax",
]
