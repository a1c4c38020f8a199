"""Bounds that a model implies without declaring them."""

from fractions import Fraction
from itertools import pairwise

import pytest
from flint import fmpq
from hypothesis import given, settings

import fubini
from fubini.compiler.prepare.bounds import find_box
from fubini.compiler.prepare.problem import prepare
from fubini.errors import ModelError
from fubini.formats.model import Model
from fubini.model.arithmetic import constant, real
from fubini.model.comparisons import compare
from fubini.model.rewriting import factorize
from tests import oracle


def box_of(support, weight=1, **options):
    model = Model(support, weight, **options)
    box = find_box(factorize((model.support, model.weight)), model.bounds)
    return box and {name: tuple(Fraction(str(end)) for end in ends) for name, ends in box.items()}


@pytest.mark.parametrize(
    ("support", "weight", "expected"),
    [
        ("0 <= x <= 5 and x < 2", 1, {"x": (0, 2)}),
        ("x >= 0 and y >= 0 and x + 2 * y <= 4", 1, {"x": (0, 4), "y": (0, 2)}),
        ("0 < x < 1 or 3 < x < 4", 1, {"x": (0, 4)}),
        ("(0 < x < 1) if b else (-2 < x < 0)", 1, {"x": (-2, 1)}),
        ("(x > 0) ^ (x > 1)", 1, {"x": (0, 1)}),
        ("(a or x < 1) and (not a or x < 2) and x > 0", 1, {"x": (0, 2)}),
        ("abs(x) <= 1 and abs(y - x) <= 2", 1, {"x": (-1, 1), "y": (-3, 3)}),
        ("max(x, 0) <= 0 and x > -1", 1, {"x": (-1, 0)}),
        ("0 < x < 1 and (0 < y < 1 or x == 0.5)", 1, {"x": (0, 1), "y": (0, 1)}),
        ("0 < x < 1 and (0 < y < 1 or x <= y <= x or abs(x - 0.5) <= 0)", 1, {"x": (0, 1), "y": (0, 1)}),
        (True, "x if 0 < x < 1 else 0", {"x": (0, 1)}),
        (True, "0 if x < 0 else (x if x < 1 else (2 - x if x < 2 else 0))", {"x": (0, 2)}),
        (True, "(1 if 0 < x < 1 else 0) + (x**2 if 2 < x < 3 else 0)", {"x": (0, 3)}),
        (True, "(1 if x > 0 else 0) - (1 if x > 1 else 0)", {"x": (0, 1)}),
        (True, "max(x, 0) - 2 * max(x - 1, 0) + max(x - 2, 0)", {"x": (0, 2)}),
        (True, "((x if x > 0 else 0) * (x if x > -5 else 1) - (x**2 if x > 1 else 0))**2", {"x": (0, 1)}),
    ],
)
def test_implied_bounds(support, weight, expected):
    assert box_of(support, weight) == expected


@pytest.mark.parametrize("diamond", ["-1 < x + y < 1 and -1 < x - y < 1", "abs(x) + abs(y) < 1"])
def test_a_diamond_needs_two_constraints_at_once(diamond):
    for low, high in box_of(diamond).values():
        assert -2 <= low <= -1
        assert 1 <= high <= 2


@pytest.mark.parametrize("size", ["1e-30", "0.3", "1e30"])
def test_bounds_from_z3_are_close_at_any_scale(size):
    ((low, high),) = box_of(True, f"(1 if x > 6 * {size} else 0) - (1 if x > 8 * {size} else 0)").values()
    assert 5.9 < low / Fraction(size) <= 6
    assert 8 <= high / Fraction(size) < 8.1


@pytest.mark.parametrize(
    ("support", "weight"),
    [
        ("x < y and y < x", 1),
        ("x <= y and y <= x", 1),
        ("x == y", 1),
        ("x >= 1 and x <= 1 and y > 0", 1),
        ("x > 0 and (a or b) and (a ^ b) and not (a ^ b ^ c) and not c", 1),
        ("x > 0", "0 * y"),
        ("x > 0", "(y if x > 0 else 0) - y"),
    ],
)
def test_no_mass_needs_no_bounds(support, weight):
    assert box_of(support, weight) is None


@pytest.mark.parametrize(
    ("support", "weight", "message"),
    [
        ("x > 0", 1, "'x' is unbounded above"),
        ("0 < x < 1 and y < x", 1, "'y' is unbounded below"),
        ("0 < x < 1 and y > 0 and (y < 1 or x < 1e-40)", 1, "'y' is unbounded above"),
        ("x > 0 and (x < 1 or x > 1e300)", 1, "'x' is unbounded above"),
        ("abs(x - y) < 1 and x > 0 and y > 0", 1, "'x' is unbounded above"),
        ("0 < x < 1", "y", "'y' is unbounded"),
        (True, "(x if x > 0 else 0) - (1 if x > 1 else 0)", "'x' is unbounded above"),
    ],
)
def test_an_unbounded_real_is_named(support, weight, message):
    with pytest.raises(ModelError, match=f"{message}.*bounds=.*--bounds"):
        box_of(support, weight)


def test_bounds_travel_along_a_long_chain():
    names = [f"x{i}" for i in range(2000)]
    chain = [constant(0), *map(real, names), constant(1)]
    factors = [compare(low, "<=", high) for low, high in pairwise(chain)]
    assert find_box(factors, dict.fromkeys(names, (None, None))) == dict.fromkeys(names, (fmpq(0), fmpq(1)))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(oracle.problems(max_reals=2))
def test_a_found_box_holds_all_the_mass(problem):
    norm = " + ".join(f"({x} if {x} > 0 else -{x})" for x in problem.bounds)
    support = f"{problem.support} and {norm} <= 3"
    square = f"({problem.weight})**2"
    whole = oracle.wmi(support, square, dict.fromkeys(problem.bounds, (-3, 3)), problem.booleans)
    box = box_of(support, problem.weight)
    assert whole == (oracle.wmi(support, square, box, problem.booleans) if box else 0)


def test_a_long_sum_of_absolute_values_bounds_each():
    support = " + ".join(f"{i + 1} * abs(x{i} - {i})" for i in range(20)) + " + max(y, 1, -y) <= 3"
    assert prepare(fubini.Model(support)).box["x3"] == (fmpq(5, 2), fmpq(7, 2))
