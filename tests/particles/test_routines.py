"""Routines in floats, against the exact evaluation of terms."""

import numpy as np
import pytest

import fubini
from fubini.model.evaluation import evaluate
from fubini.particles.cases import heavy_cases
from fubini.particles.routines import Routine
from tests.cases import cube

MODEL = fubini.Model(bounds=cube("xyz"), booleans=["b"])
POINTS = np.random.default_rng(0).random((4, 500))
COLUMNS = dict(zip("xyz", POINTS)) | {"b": POINTS[3] < 0.5}
PLACES = {name: row for row, name in enumerate("xyzb")}


@pytest.mark.parametrize(
    "text",
    [
        "x + 2 * y <= 1 or not (b and z > 0.3)",
        "(x < y) ^ b",
        "(x < 0.5 if b else y > z) and abs(x - z) < 0.4",
        "max(0, x - 0.5) == 0",
        "max(0, x - 0.5) > 0",
        "(0.1 if b else x) + (0.2 if y < 0.5 else z) <= 0.3",
        "(0.1 if b else x) + (0.2 if y < 0.5 else z) < 0.3",
    ],
)
def test_a_formula_holds_where_its_distance_is_not_positive(text):
    term = MODEL.formula(text)
    assert ((Routine(term, PLACES)(POINTS) <= 0) == evaluate([term], COLUMNS)[0]).all()


@pytest.mark.parametrize("text", ["x * y**2 - 3", "(2 * max(x, y) - min(y, z) + x)**3 * (2 if b else z)"])
def test_expressions(text):
    term = MODEL.expression(text)
    assert Routine(term, PLACES)(POINTS) == pytest.approx(evaluate([term], COLUMNS)[0])


def test_large_constants_cancel_exactly():
    term = MODEL.formula("max(x + 1.7e15, y + 1.7e15) + (1e15 if b else z + 1e15) <= 2.7e15 + 1")
    x, y, z, b = COLUMNS.values()
    assert ((Routine(term, PLACES)(POINTS) <= 0) == (np.maximum(x, y) + z * ~b <= 1)).all()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1e9 if x + y < 1e-4 else 1", 1),
        ("z + (2 if b else (1e6 if abs(x - y) < 1e-6 else 1))", 1),
        ("((1e6 if y < x + 1e-5 else 2) if x < y else 1) * z", 1),
        ("1e9 if x < 0.3 else 1", 0),
        ("3 if x < 1e-6 else 1", 0),
    ],
)
def test_heavy_cases(text, expected):
    assert len(heavy_cases(MODEL.expression(text), MODEL.bounds, COLUMNS)) == expected
