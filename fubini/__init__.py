"""Weighted model integration by knowledge compilation."""

from fubini.api import compile, load
from fubini.errors import BudgetError, FubiniError, MassError, ModelError
from fubini.formats.model import Model, program, read
from fubini.queries.answers import Estimate
from fubini.queries.circuit import Circuit
from fubini.queries.marginals import Marginal
from fubini.recoin import ConvergenceError

__all__ = [
    "BudgetError",
    "Circuit",
    "ConvergenceError",
    "Estimate",
    "FubiniError",
    "Marginal",
    "MassError",
    "Model",
    "ModelError",
    "compile",
    "load",
    "program",
    "read",
]
