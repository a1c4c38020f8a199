"""The outputs of fitted models, as terms."""

from fubini.errors import ModelError
from fubini.formats.programs.record import Record
from fubini.formats.programs.values import Method, Value


def predicted(record: Record, method: Method, rows: Value) -> Value:
    """Return the result of a call of an estimator."""
    raise ModelError("an estimator cannot be called")
