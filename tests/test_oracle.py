"""The oracle judges the engine, so it is itself judged against closed forms and identities."""

from fractions import Fraction
from math import factorial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.oracle import problems, renamings, sparse_problems, wmi


def cube(names):
    return dict.fromkeys(names, (0, 1))


@pytest.mark.parametrize(
    ("support", "weight", "bounds", "expected"),
    [
        ("True", "x**2", {"x": (-1, 2), "unused": (0, 0.1)}, Fraction(3, 10)),
        ("x < y < z < w", "1", cube("xyzw"), Fraction(1, 24)),
        ("x + y + z + w <= 1", "x * y**2 * w**3", cube("xyzw"), Fraction(2 * 6, factorial(10))),  # Dirichlet
        ("x + y + z + w <= 1.5", "1", cube("xyzw"), Fraction(77, 384)),  # Irwin-Hall
        ("True", "x - y if x > y else y - x", cube("xy"), Fraction(1, 3)),
        ("(x if x > 0 else -x) + (y if y > 0 else -y) <= 1", "1", {"x": (-1, 1), "y": (-1, 1)}, 2),
        ("(x < 0.5) ^ (y < 1 / 3)", "1", cube("xy"), Fraction(1, 2)),
        ("x <= y and 2 * x <= 2 * y and x + y <= 2 and x <= x", "1", cube("xy"), Fraction(1, 2)),
        ("x <= y <= x or x == 0.5 or x < x", "1", cube("xy"), 0),
        ("True", "x - 2", cube("x"), Fraction(-3, 2)),
        ("True", "1", {"x": (1, 0)}, 0),
    ],
)
def test_closed_forms(support, weight, bounds, expected):
    assert wmi(support, weight, bounds) == expected


def test_every_declared_boolean_counts():
    assert wmi("a or b", "3 if a else 1", booleans=["a", "b", "unused"]) == 14
    assert wmi("x < 0.5 or a", "x if a else 1", cube("x"), ["a"]) == 1


@settings(max_examples=20, deadline=None)
@given(problems() | sparse_problems() | sparse_problems(cycle=True))
def test_a_query_and_its_negation_share_the_mass(problem):
    query = problem.queries[-1]
    assert 0 <= problem.wmi(query) == problem.wmi() - problem.wmi(f"not {query}") <= problem.wmi()


@settings(max_examples=15, deadline=None)
@given(problems(signed=True), st.data())
def test_names_and_order_do_not_matter(problem, data):
    assert data.draw(renamings(problem)).answers() == problem.answers()
