"""A value of any kind: a rational, or a `Function`."""

from collections.abc import Callable
from typing import TypeAlias, cast

import numpy as np
from flint import fmpq

from fubini.circuits.encoding import Row, require
from fubini.integration.choices import exact_log
from fubini.integration.functions.balls import Ball, Number
from fubini.integration.functions.cells.cells import Cells
from fubini.integration.functions.curves.curve import Curve
from fubini.integration.functions.enclosures import Enclosure
from fubini.integration.functions.hexadecimal import read_rationals, write_rationals
from fubini.integration.functions.interface import Function
from fubini.integration.functions.piecewise import Piecewise
from fubini.model.numbers import Array, Columns
from fubini.model.terms import Box
from fubini.runtime.budget import tick

Value: TypeAlias = fmpq | Function

_DECODERS: dict[str, Callable[..., Value]] = {
    "rational": lambda _, text: read_rationals(text)[0],
    "ball": lambda _, text: Ball.around(*read_rationals(text)),  # type: ignore[arg-type]
    "line": Piecewise.decode,
    "curve": Curve.decode,
    "cells": Cells.decode,
    "enclosure": Enclosure.decode,
}


def names_of(value: Value) -> tuple[str, ...]:
    """Return the reals that a value is a function of."""
    return () if type(value) is fmpq else value.names  # type: ignore[union-attr]


def is_exact(value: Value) -> bool:
    """Tell whether nothing has been rounded on the way to a value."""
    return isinstance(value, fmpq) or value.is_exact


def is_zero(value: Value) -> bool:
    """Tell whether a value is known to be the number zero."""
    return not value


def size_of(value: Value) -> int:
    """Return about the memory that a value takes, in pieces of a curve."""
    return 1 if type(value) is fmpq else value.size  # type: ignore[union-attr]


def logs_at(value: Value, columns: Columns) -> Array:
    """Return the signed logarithm of a value at some points."""
    return np.array(exact_log(value)) if isinstance(value, fmpq) else value.logs(columns)


def encode_value(value: Value) -> Row | None:
    """Return a value as JSON data, or None if it is not to be saved."""
    tick()
    return ["rational", write_rationals([value])] if isinstance(value, fmpq) else value.encode()


def decode_value(row: Row, box: Box) -> Value:
    """Return the value that `encode_value` wrote."""
    tick()
    return _DECODERS[row[0]](box, *row[1:])


def decode_number(row: Row) -> Number:
    """Return a value that must be a number."""
    require(not names_of(number := decode_value(row, {})), "a number is a function")
    return cast(Number, number)
