"""Operations on polynomials, against their values at points and FLINT's own single steps."""

import math
import random

import pytest
from flint import fmpq, fmpq_poly
from hypothesis import given
from hypothesis import strategies as st

from fubini.errors import BudgetError
from fubini.formats.model import Model
from fubini.model import polynomials
from fubini.model.polynomials import context, expand, framed, from_term, in_floats, moved, substituted, times
from fubini.runtime.budget import Budget
from tests.cases import cube, examples

NUMBERS = st.builds(fmpq, st.integers(-9, 9), st.integers(1, 9))
POINTS = st.tuples(NUMBERS, NUMBERS)
# Degrees on both sides of that at which substitution turns to Horner's rule.
POLYNOMIALS = st.dictionaries(st.tuples(*[st.integers(0, 25)] * 2), NUMBERS, max_size=5).map(context(2).from_dict)


def weight(text):
    return Model(weight=text, bounds=cube("xy")).weight


@examples(60)
@given(POLYNOMIALS, POINTS, POINTS, POINTS)
def test_changes_of_variables(p, point, first, second):
    (s, t), (x, y) = point, context(2).gens()
    assert substituted(p, {0: x * y + 1})(s, t) == p(s * t + 1, t)
    assert moved(p, [first, second])(s, t) == p(first[0] + first[1] * s, second[0] + second[1] * t)
    assert framed(p, [(first[0], -3), (fmpq(0), 0)])(s, t) == p(first[0] + s / 8, t)


@examples(30)
@given(st.lists(NUMBERS, max_size=6).map(fmpq_poly), st.integers(0, 2), st.tuples(NUMBERS, NUMBERS, NUMBERS))
def test_one_axis_there_and_back(p, axis, point):
    wide = polynomials.on_axis(p, axis, 3)
    assert wide(*point) == p(point[axis]) and polynomials.univariate(wide, axis) == p


def test_products_that_are_taken_in_steps():
    rng = random.Random(0)
    dense = fmpq_poly([rng.getrandbits(24_000) for _ in range(1500)])
    sparse = context(2).from_dict(
        {(rng.randrange(900), rng.randrange(900)): rng.getrandbits(20_000) for _ in range(190)}
    )
    assert times(dense, dense + 1)(1) == dense(1) * (dense(1) + 1)
    assert times(dense, dense)(-1) == dense(-1) ** 2
    assert times(sparse, sparse + 1) == sparse * (sparse + 1)


def test_a_product_too_large_for_the_memory_is_refused_beforehand():
    rng = random.Random(0)
    p = context(3).from_dict({tuple(rng.randrange(1000) for _ in range(3)): 1 for _ in range(3000)})
    with pytest.raises(BudgetError, match="memory"), Budget(None, 2**25):
        times(p, p)


def test_expanding_gives_the_binomial_coefficients():
    x, y = context(2).gens()
    assert from_term(expand(weight("(x + y)**9"), math.inf), "xy").coeffs() == [math.comb(9, k) for k in range(10)]
    assert from_term(expand(weight("(x + 1) * (y - 2)**2 + x"), 100), "yx") == (y + 1) * (x - 2) ** 2 + y


def test_conditions_and_too_many_monomials_are_not_expanded():
    assert expand(weight("x if x < y else y"), math.inf) is None
    assert expand(weight("(x + y + 1)**30"), 100) is None


def test_multiplying_out_visits_a_shared_vertex_once():
    products, known = [], {}

    def multiply(a, b):
        products.append((a, b))
        return a * b

    def parts(level):  # odd levels square the one below, and even ones double it
        return [level - 1] * 2 if level else [], level % 2 == 1

    assert polynomials.multiply_out(4, parts, lambda _: 3, known, multiply) == 648
    assert known == {0: 3, 1: 9, 2: 18, 3: 324, 4: 648} and products == [(3, 3), (18, 18)]


@examples(30)
@given(st.lists(st.tuples(POLYNOMIALS, st.integers(-3000, 3000)), min_size=1, max_size=3))
def test_floats_hold_every_term_at_any_scale(scaled):
    exact = [p * fmpq(2) ** k for p, k in scaled]
    owners, exponents, coefficients, scales = in_floats(exact, 2)
    assert len(owners) == sum(map(len, exact)) and (abs(coefficients) < 2).all()
    for owner, monomial, c in zip(owners, exponents.tolist(), coefficients):
        assert c == pytest.approx(float(exact[owner][tuple(monomial)] / fmpq(2) ** scales[owner]), rel=1e-15)
