"""The algebra's operations on every pair of kinds, against plain Python and exact quadrature."""

import itertools
import operator

import numpy as np
import pytest
from flint import fmpq

from fubini.errors import Imprecise, MassError
from fubini.integration.functions import Ball, is_exact, is_zero, names_of
from fubini.model.comparisons import atom
from fubini.model.terms import Polynomial
from tests.integration.kinds import KINDS, POINTS, algebra, at, encloses, quadrature, ramp


def pairs(names):
    ids = list(itertools.product(names, repeat=2))
    return pytest.mark.parametrize(("left", "right"), [(KINDS[a], KINDS[b]) for a, b in ids], ids=map("*".join, ids))


every_pair, every_pair_of_densities = pairs(KINDS), pairs(["rational", "ball", "piecewise", "curve"])


def check(value, truth, *operands):
    assert is_exact(value) == all(kind.exact for kind in operands)
    for point in POINTS:
        assert encloses(at(value, *point), truth(*point)), point


@pytest.mark.parametrize(
    ("coefficients", "names", "truth"),
    [
        ({}, (), lambda x, y: 0),
        ({(): 3}, (), lambda x, y: 3),
        ({(): 1, (("y", 3),): -2}, ("y",), lambda x, y: 1 - 2 * y**3),
        ({(("x", 2), ("y", 1)): 5, (("y", 1),): -1}, ("x", "y"), lambda x, y: 5 * x**2 * y - y),
    ],
)
def test_leaves(coefficients, names, truth):
    value = algebra().leaf(Polynomial({monomial: fmpq(c) for monomial, c in coefficients.items()}))
    assert names_of(value) == names
    check(value, truth)


@every_pair
@pytest.mark.parametrize(("method", "operation"), [("add", operator.add), ("multiply", operator.mul)])
def test_sums_and_products(left, right, method, operation):
    value = getattr(algebra(), method)(left.value, right.value)
    assert names_of(value) == tuple(sorted({*left.names, *right.names}))
    check(value, lambda x, y: operation(left.truth(x, y), right.truth(x, y)), left, right)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_zero_one_and_lightening_change_nothing(kind):
    ring = algebra()
    assert is_zero(ring.multiply(kind.value, fmpq(0)))
    for value in (ring.add(ring.sum([]), kind.value), ring.multiply(ring.product([]), kind.value)):
        check(ring.lightened(value), kind.truth, kind)
    check(ring.choose([kind.value, kind.value]), lambda x, y: 2 * kind.truth(x, y), kind)


@every_pair
@pytest.mark.parametrize("slope", [0, 2], ids=["threshold", "oblique"])
def test_selecting(left, right, slope):
    form, bound = (("x", 1), ("y", slope))[: 1 + bool(slope)], fmpq(3, 2)
    value = algebra().select(atom(form, "<=", bound), left.value, right.value)
    check(value, lambda x, y: (left if x + slope * y <= bound else right).truth(x, y), left, right)


def over_x(left, right, y, end=2):
    return quadrature(lambda x: left.truth(x, y) * right.truth(x, y), *[min(t, end) for t in (0, 1, y, 2)])


@every_pair
def test_eliminating_one_real(left, right):
    value = algebra().eliminate([left.value, right.value], ["x"])
    assert names_of(value) == tuple({*left.names, *right.names} - {"x"})
    check(value, lambda _, y: over_x(left, right, y), left, right)


@every_pair
def test_eliminating_both_reals(left, right):
    value = algebra().eliminate([left.value, right.value], ["x", "y"])
    assert not names_of(value)
    assert is_exact(value) == (left.exact and right.exact)
    assert encloses(value, quadrature(lambda y: over_x(left, right, y), 0, 1, 2))


def summands(left, right, a):
    return [(1, algebra().univariate(left.value, "x")), (a, algebra().univariate(right.value, "x").renamed("y"))]


def joint(left, right, a, s, weight=lambda y: 1):
    """The integral of the two densities and a weight along the line x + a * y = s."""

    def integrand(y):
        return left.truth(s - a * y, 0) * right.truth(y, 0) * weight(y) if 0 < s - a * y < 2 else 0

    return quadrature(integrand, 0, 1, 2, *[y for x in (0, 1, 2) if 0 < (y := (s - x) / a) < 2])


@every_pair_of_densities
@pytest.mark.parametrize("a", [1, -2])
def test_convolving(left, right, a):
    density = algebra().convolve(summands(left, right, a), "s")
    assert density.names == ("s",) and density.bounds == (min(2 * a, 0), 2 + max(2 * a, 0))
    assert is_exact(density) == (left.exact and right.exact)
    for share in (fmpq(k, 9) for k in range(1, 9)):
        s = density.bounds[0] * (1 - share) + density.bounds[1] * share
        assert encloses(density(s), joint(left, right, a, s))


@every_pair_of_densities
def test_the_complement_of_a_summand(left, right):
    weight = ramp("s").stretched(fmpq(3))
    rest = algebra().complement(weight, summands(left, right, 2), 1)
    assert rest.names == ("y",) and rest.bounds == (0, 2)
    for y in (fmpq(1, 3), fmpq(5, 4)):
        breaks = 0, 1, 2, min(3 - 2 * y, 2)
        assert encloses(rest(y), quadrature(lambda x, y=y: left.truth(x, 0) * weight(x + 2 * y), *breaks))


@every_pair
def test_draws_follow_the_product(left, right):
    count, y = 4000, fmpq(5, 4)
    factors = [kind.value for kind in (left, right) if "x" in kind.names]
    drawn = algebra().draw(factors, "x", {"y": np.full(count, float(y))}, count, np.random.default_rng(0))
    assert ((drawn > 0) & (drawn < 2)).all()
    for end in (fmpq(k, 4) for k in range(1, 8)):
        share = over_x(left, right, y, end) / over_x(left, right, y)
        assert (drawn < float(end)).mean() == pytest.approx(float(share), abs=0.03)  # four standard errors


@every_pair_of_densities
def test_drawn_summands_add_up_and_have_the_right_mean(left, right):
    s = fmpq(1, 2)
    x, y = algebra().draw_summands(summands(left, right, -2), np.full(4000, float(s)), np.random.default_rng(0))
    assert x - 2 * y == pytest.approx(float(s))
    assert y.mean() == pytest.approx(
        float(joint(left, right, -2, s, lambda y: y) / joint(left, right, -2, s)), abs=0.02
    )


def test_a_function_that_changes_sign_is_neither_drawn_from_nor_enclosed():
    signed = algebra().add(ramp("x"), fmpq(-1))
    with pytest.raises(MassError):
        algebra().draw([signed], "x", {}, 10, np.random.default_rng(0))
    with pytest.raises(Imprecise):
        algebra().multiply(algebra().multiply(signed, Ball.around(fmpq(1, 3))), KINDS["cells"].value)
