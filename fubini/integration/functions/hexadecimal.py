"""Integers and rationals as text, in hexadecimal, whose cost is linear in their length."""

import operator
from typing import Any

from flint import fmpq

from fubini.circuits.encoding import require
from fubini.model.terms import Interval


def write_integers(values: Any) -> str:
    return " ".join([f"{int(value):x}" for value in values])


def read_integers(text: str) -> list[int]:
    return [int(word, 16) for word in text.split()]


def write_rationals(values: Any) -> str:
    return write_integers([part for value in values for part in (value.p, value.q)])


def read_rationals(text: str) -> list[fmpq]:
    parts = read_integers(text)
    return [fmpq(p, q) for p, q in zip(parts[::2], parts[1::2], strict=True)]


def read_breakpoints(text: str, pieces: int, bounds: Interval) -> list[fmpq]:
    points = read_rationals(text)
    require(len(points) == pieces + 1 > 1 and all(map(operator.lt, points, points[1:])), "breakpoints are out of order")
    require((points[0], points[-1]) == bounds, "a function does not span its real's range")
    return points
