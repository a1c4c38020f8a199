"""Marginals against closed forms, and against the probabilities of thresholds."""

import math
from fractions import Fraction

import numpy as np
import pytest
import sympy

import fubini
from fubini import FubiniError, Model
from tests.cases import RELU_NETWORK, agrees, close, cube, dense_simplex, family, ordering, simplex

both_modes = pytest.mark.parametrize("exact", [False, True], ids=["float", "exact"])


def marginal(model, name, exact=False):
    return fubini.compile(model, exact=exact).marginal(name)


def all_close(values, truths):
    return all(close(float(value), truth) for value, truth in zip(values, truths, strict=True))


@both_modes
@pytest.mark.parametrize(
    ("model", "count"),
    [(ordering(60), 60), (simplex(25), 25), *[(dense_simplex(count), count) for count in (3, 4, 6)]],
    ids=["chain", "long sum", "dense 3", "dense 4", "dense 6"],
)
def test_a_beta_distribution(model, count, exact):
    x = marginal(model, "x0", exact)
    texts = ["0", "1e-12", "0.01", "0.3", "0.999", "1"]
    points, array = list(map(Fraction, texts)), list(map(float, texts))
    pdf, cdf = [count * (1 - t) ** (count - 1) for t in points], [1 - (1 - t) ** count for t in points]
    for t, density, probability in zip(array, pdf, cdf):
        assert agrees(x.pdf(t), density, exact) and agrees(x.cdf(t), probability, exact)
    assert close(x.quantile(0.3), 1 - 0.7 ** (1 / count))
    assert all_close(x.pdf(array * 400)[:6], pdf) and all_close(x.cdf(array * 400)[:6], cdf)
    shares = [0, 1e-100, 1e-9, 0.5, 0.99]
    assert all_close(x.quantile(shares), [-math.expm1(math.log1p(-p) / count) for p in shares])
    assert close(x.quantile(0.999999999999), 1 - 1e-12 ** (1 / count)) and x.quantile(1) == 1
    assert agrees(x.mean, Fraction(1, count + 1), exact)
    assert agrees(x.variance, Fraction(count, (count + 1) ** 2 * (count + 2)), exact)


@pytest.mark.parametrize("name", ["tree/path-60", "loopy/tri-8", "boolean/14-8", "det/6-17-18-50", "scale/budget-20"])
def test_large_arrays_agree_with_queries(name):
    circuit = fubini.compile(model := family(name))
    x = circuit.marginal(real := model.reals[len(model.reals) // 2])
    shares = np.linspace(0, 1, 100_001)
    points = x.quantile(shares)
    cdf, pdf = x.cdf(points), x.pdf(points)
    assert cdf == pytest.approx(shares, abs=1e-8)
    for i in (3, 31_416, 99_000):
        t, step = Fraction(str(points[i])), Fraction(x.quantile(0.6) - x.quantile(0.4)) / 10**9
        assert cdf[i] == pytest.approx(circuit.probability(f"{real} <= {t}"), rel=2e-9)
        assert pdf[i] == pytest.approx(circuit.probability(f"{t} < {real} < {t + step}") / step, rel=1e-5)
    assert x.mean == pytest.approx(points.mean(), abs=1e-3 * points.std())
    assert x.variance == pytest.approx(points[1:-1].var(), rel=2e-2)


def test_rounded_marginals_agree_with_exact_ones():
    model = family("tree/path-10")
    rounded, exact = (marginal(model, model.reals[4], exact) for exact in (False, True))
    shares = [0, 1e-15, 1e-6, 0.2, 0.5, 0.999999999, 1]
    points = exact.quantile(shares)
    assert all_close(rounded.quantile(shares), points)
    assert all_close(rounded.cdf(points[1:]), map(exact.cdf, points[1:]))
    assert all_close(rounded.pdf(points[1:-1]), map(exact.pdf, points[1:-1]))
    assert close(rounded.variance, exact.variance)


@both_modes
@pytest.mark.parametrize("others", ["True", "u + v + w + s <= 1 and u + 2 * v + s <= 3 * w"], ids=["narrow", "wide"])
def test_jumps_gaps_and_bounds(others, exact):
    model = Model(f"(0.1 <= x <= 0.3 or 0.7 <= x <= 0.8) and {others}", "2 if x > 0.5 else 1", bounds=cube("uvws"))
    points, densities = [0, 0.1, 0.3, 0.5, 0.7, 0.8, 0.9, math.inf, -math.inf], [0, 2.5, 0, 0, 5, 5, 0, 0, 0]
    x = marginal(model, "x", exact)
    assert all_close(map(x.pdf, points), densities) and all_close(x.pdf(points * 100)[:9], densities)
    assert all_close(x.cdf(points), [0, 0, 0.5, 0.5, 0.5, 1, 1, 1, 0])
    assert all_close(x.quantile([0, 0.25, 0.5, 0.500000000000001, 1]), [0.1, 0.2, 0.3, 0.7, 0.8])
    assert close(marginal(model, "x", exact).quantile(0.5), 0.3)


def test_the_support_may_be_narrower_than_the_bounds():
    x = marginal(Model("x + y <= 0.7 and x - y >= 0.2", bounds=cube("xy")), "x")
    assert x.quantile([0, 1]).tolist() == [0.2, 0.7]


def test_quantiles_at_and_near_zero():
    x = marginal(Model(True, bounds=cube("x", -1, 1)), "x")
    assert x.quantile(0.5) == x.mean == 0
    assert all_close(x.quantile([0.5000000001, 0.4999999999999]), [2e-10, -2e-13])


def test_a_narrow_range_far_from_zero():
    x = marginal(Model(True, "x - 1e9", bounds={"x": (10**9, 10**9 + 1)}), "x")
    assert all_close(x.cdf([1000000000.001, 1000000000.7]), [1e-6, 0.49])
    assert close(x.variance, Fraction(1, 18)) and x.quantile(0.25) == 1000000000.5


def test_a_tail_below_the_range_of_floats_underflows():
    x = marginal(Model(True, "x**99", bounds=cube("x")), "x")
    assert x.cdf(1e-4) == 0 and all_close(x.cdf([1e-4, 1e-3]), [0, 1e-300])


@both_modes
def test_a_point_mass_has_a_cdf_and_moments_but_no_pdf(exact):
    h = marginal(RELU_NETWORK, "h", exact)
    assert agrees(h.cdf(0), Fraction(1, 2), exact) and h.cdf(-1e-300) == 0 and h.quantile(0.4) == 0
    assert agrees(h.mean, Fraction(1, 3), exact) and agrees(h.variance, Fraction(2, 9), exact)
    points = np.linspace(-1, 3, 100_001)
    assert h.cdf(points) == pytest.approx((1 - (2 - points.clip(0, 2)) ** 2 / 8) * (points >= 0), rel=1e-9)
    shares = np.linspace(0, 1, 1001)
    assert h.quantile(shares) == pytest.approx((2 - np.sqrt(8 * (1 - shares))).clip(0), rel=1e-9, abs=0)
    for call in (lambda: h.pdf(1), lambda: h.pdf([9]), h.to_sympy):
        with pytest.raises(FubiniError, match="point mass at 0"):
            call()


def test_point_masses_alone():
    level = marginal(Model("y == (0.1 if x < 0.25 else 0.3 if x < 0.5 else 7)", bounds=cube("x"), over=["x"]), "y")
    assert [level.quantile(p) for p in (0, 0.25, 0.3, 1)] == [0.1, 0.1, 0.3, 7]
    assert level.quantile([0, 0.1, 0.25, 0.3, 0.5, 0.6, 1]).tolist() == [0.1, 0.1, 0.1, 0.3, 0.3, 7, 7]
    assert all_close(level.cdf([0.09, 0.1, 0.2, 0.3, 7]), [0, 0.25, 0.25, 0.5, 1])
    seen = fubini.compile(ordering(3)).condition(values={"x1": 0.3}).marginal("x1")
    assert (seen.mean, seen.variance, seen.quantile(0.5), seen.cdf([0.2, 0.3]).tolist()) == (0.3, 0, 0.3, [0, 1])


def test_a_defined_real_without_point_masses_has_a_density():
    z = marginal(RELU_NETWORK, "z")
    assert all_close(z.pdf([-3, -2, -1, 0, 0.5, 2]), [0, 0, 0.25, 0.5, 0.375, 0])
    assert z.to_sympy().subs("z", 1) == sympy.Rational(1, 4)


@both_modes
def test_to_sympy(exact):
    density = marginal(Model("x + y <= 1.5", "y", bounds=cube("xy")), "x", exact).to_sympy()
    x = sympy.Symbol("x")
    assert sympy.integrate(density, (x, -1, 2)) == 1
    assert [density.subs(x, t) * 19 for t in (-1, 0, 1, 2)] == [0, 24, 6, 0]


def test_shapes_and_bad_points():
    x = marginal(ordering(2), "x1")
    for method in (x.pdf, x.cdf, x.quantile):
        assert method(np.full((2, 3), 0.5)).shape == (2, 3) and method([]).shape == (0,)
        assert {type(method(t)) for t in (1, np.float32(0.5), np.array(0.5), Fraction(1, 2))} == {fubini.Estimate}
        for bad in (math.nan, [0.5, math.nan], None, "half", [[1], [1, 0]], 1j):
            with pytest.raises(FubiniError):
                method(bad)
    with pytest.raises(FubiniError, match="between 0 and 1"):
        x.quantile([0.5, 1.01])
