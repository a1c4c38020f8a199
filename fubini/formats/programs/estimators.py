"""Fitted scikit-learn models as plain data. They are known by their attributes, so the library is never imported."""

from typing import Any

from fubini.formats.programs.values import Estimator


def checked(data: dict[str, Any]) -> Estimator:
    """Return the estimator with some data from a file."""
    return Estimator(data)
