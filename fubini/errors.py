"""The errors that a user can cause."""


class FubiniError(Exception):
    """The base of every error that Fubini raises on purpose."""


class ModelError(FubiniError):
    """A model, a query or a file that cannot be used as it is written."""


class MassError(FubiniError):
    """An answer that does not exist, or not as a float: the mass is zero, negative or out of range."""


class BudgetError(FubiniError):
    """The time or memory allowed to a call ran out."""


class Imprecise(MassError):
    """Floats cannot give this value at the present accuracy. Users see it only from work that has no exact way."""

    def __str__(self) -> str:
        return "the model's numbers are beyond the range of floats: shift or rescale its variables"


class Divergent(ModelError):
    """An integral that is not finite, or that seems so from too short a table of its integrand."""

    def __str__(self) -> str:
        return "the integral is not finite: bound each real, or give it a weight that falls off in every direction"
