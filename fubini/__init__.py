"""Weighted model integration by knowledge compilation."""

from fubini.api import compile, load
from fubini.circuit import Circuit
from fubini.errors import BudgetError, FubiniError, MassError, ModelError
from fubini.marginals import Marginal
from fubini.model.model import Model, read
from fubini.recoin import ConvergenceError

__all__ = [
    "BudgetError",
    "Circuit",
    "ConvergenceError",
    "FubiniError",
    "Marginal",
    "MassError",
    "Model",
    "ModelError",
    "compile",
    "load",
    "read",
]
