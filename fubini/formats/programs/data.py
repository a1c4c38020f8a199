"""The values that are passed to a program."""

import math
from collections.abc import Mapping

import numpy as np

from fubini.errors import ModelError
from fubini.formats.programs.estimators import as_estimator, is_estimator
from fubini.formats.programs.indexing import dict_key
from fubini.formats.programs.values import Value, array
from fubini.model.numbers import rational

_MAX_DEPTH = 50


def as_value(data: object, depth: int = 0) -> Value:
    """Return a copy of some data as a program's value."""
    if depth > _MAX_DEPTH:
        raise ModelError(f"the data is nested more than {_MAX_DEPTH} deep, or holds itself")
    if data is None:
        return None
    if isinstance(data, str | bool | np.bool_):
        return str(data) if isinstance(data, str) else bool(data)
    if isinstance(data, float | np.floating) and math.isinf(data):
        return float(data)
    if isinstance(data, list | tuple | range):
        return (tuple if isinstance(data, tuple) else list)([as_value(item, depth + 1) for item in data])
    if isinstance(data, Mapping):
        return {dict_key(as_value(key, depth + 1)): as_value(item, depth + 1) for key, item in data.items()}
    if is_estimator(data):
        return as_estimator(data)
    if hasattr(data, "__array__") and not isinstance(data, np.generic):
        whole = np.asarray(data)
        items = [as_value(item, depth + 1) for item in whole.flat]
        return array(items, whole.shape) if whole.ndim else items[0]
    if callable(data):
        raise ModelError("a Python function cannot be passed, since nothing is run: define it in the program")
    return rational(data)
