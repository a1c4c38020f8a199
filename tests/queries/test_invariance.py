"""No answer depends on where the origin is, on the units, or on whether it is asked for alone or in an array."""

import math
import random
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fubini
from tests.cases import close, cube, examples, names

SHIFTS = st.sampled_from([-3, 100, -12_345, 1_700_000_000])
UNITS = st.sampled_from([Fraction(1), Fraction(1, 64), Fraction(1000), Fraction(10**12)])


def placed(shape, seed, shift=0, unit=1):
    """A model in the reals x = unit * (shift + t), with t in [0, 1]. It has `gap`, the difference of two of them."""
    draw, size = random.Random(seed).uniform, {"chain": 14, "region": 3}[shape]
    t = [f"(x{i} / ({unit}) - {shift})" for i in range(size)]
    if shape == "chain":  # long enough to be rounded
        support = [f"-{draw(0.3, 0.7):.3f} <= {b} - {draw(0.8, 1.2):.3f} * {a} <= 0.6" for a, b in pairwise(t)]
    else:
        support = [f"{' + '.join(t)} <= {draw(1.2, 2):.3f}", f"{t[0]} - {t[1]} + 0.7 * {t[2]} <= {draw(0.5, 1):.3f}"]
    weight = f"(1 + {t[1]} * {t[2]}) * (2 if {t[0]} > 0.375 else 1)"
    bounds = cube(names(size), unit * shift, unit * (shift + 1))
    return fubini.compile(fubini.Model([*support, "gap == x2 - x0"], weight, bounds=bounds, over=list(bounds)))


moves = given(st.sampled_from(["chain", "region"]), st.integers(0, 10**6), SHIFTS, UNITS)


@examples(8)
@moves
def test_expectations_moments_and_variances(shape, seed, shift, unit):
    home, away = placed(shape, seed), placed(shape, seed, shift, unit)
    for text, degree in [("x2*x2 - 2*x2*x0 + x0*x0", 2), ("x1 - x0", 1), ("(x2 if x1 > x0 else x1) - x0", 1)]:
        assert away.expectation(text) == pytest.approx(home.expectation(text) * unit**degree, rel=2e-9, abs=0)
    for name in ("x1", "gap"):
        assert away.marginal(name).variance == pytest.approx(home.marginal(name).variance * unit**2, rel=2e-9, abs=0)
    near, far = home.moments(["x0", "x2"], 2), away.moments(["x0", "x2"], 2)
    product = near[1, 1] + shift * (near[1, 0] + near[0, 1]) + shift**2
    assert far[1, 1] == pytest.approx(product * unit**2, rel=2e-9, abs=0)
    assert away.marginal("x0").mean == pytest.approx((near[1, 0] + shift) * unit, rel=2e-9, abs=0)


@examples(8)
@moves
def test_densities_quantiles_and_samples(shape, seed, shift, unit):
    home, away = placed(shape, seed), placed(shape, seed, shift, unit)
    near, far = home.marginal("x0"), away.marginal("x0")
    points = [Fraction(k, 8) for k in range(-1, 10)]
    moved = [unit * (shift + point) for point in points]
    assert far.pdf(moved) * float(unit) == pytest.approx(near.pdf(points), rel=2e-9, abs=0)
    assert far.cdf(moved) == pytest.approx(near.cdf(points), rel=2e-9, abs=0)
    shares, resolution = [0, 1e-12, 0.1, 0.5, 0.99, 1], 8 * np.spacing(float(abs(shift)))
    assert far.quantile(shares) / float(unit) - shift == pytest.approx(near.quantile(shares), abs=1e-8 + resolution)
    drawn = np.sort(away.sample(400, seed)["x0"] / float(unit) - shift)
    assert abs(near.cdf(drawn) - np.linspace(0, 1, 400)).max() < 0.13  # by Kolmogorov, once in 300,000 times


@examples(8)
@moves
def test_an_array_is_its_numbers_one_by_one(shape, seed, shift, unit):
    x = placed(shape, seed, shift, unit).marginal("x0")
    points = [float(unit * (shift + Fraction(t))) for t in ("0", "0.1", "0.375", "0.7", "1")]
    for method, arguments in [(x.pdf, points), (x.cdf, points), (x.quantile, [0, 1e-9, 0.3, 0.9, 1])]:
        assert method(arguments * 3)[:5] == pytest.approx([method(each) for each in arguments], rel=2e-9, abs=0)


@pytest.mark.parametrize(
    ("point", "given"),
    [
        ("1/3", [Fraction(1, 3)]),
        ("1/3", [Fraction(1, 3), 0.5]),
        ("1/3", [["1/3"]]),
        ("0.7", np.array([0.7], np.float32)),
        ("0.7", [np.float32(0.7), 0.1]),
        ("0.100000000000000000001", (Decimal("0.100000000000000000001"),)),
    ],
)
def test_an_array_meets_a_point_mass_where_its_number_does(point, given):
    h = fubini.compile(fubini.Model(f"h == max(x, {point})", bounds=cube("x"), over=["x"])).marginal("h")
    assert close(h.cdf(given).flat[0].item(), Fraction(point))
    assert close(h.quantile([Fraction(point)])[0].item(), Fraction(point))


@pytest.mark.parametrize(
    ("weight", "right"),
    [
        ("5 if (x0 if b else x1) <= 0.5 else 1", "1 if b or x1 > 0.5 else 5"),
        ("5 if abs(x0 - 0.5) + abs(x1) > x1 else 1", "5"),
        ("5 if x0 <= 0.5 else 1", "1"),
    ],
)
def test_a_density_at_a_jump_is_the_one_to_its_right_on_every_call(weight, right):
    support = [f"{a} + {b} <= 1.5" for i, a in enumerate(names(4)) for b in names(i)]
    circuit, limit = (
        fubini.compile(fubini.Model(support, w, bounds=cube(names(4)), booleans="b"), exact=True)
        for w in (weight, right)
    )
    x = circuit.marginal("x0")
    assert {x.pdf(0.5) for _ in range(12)} == {limit.condition(values={"x0": 0.5}).wmi() / circuit.wmi()}


def symmetric_chain(centre, bounds):
    draw = random.Random(1).uniform
    t = [f"({name} - {centre})" for name in names(25)]
    support = [f"abs({a} - {draw(0.6, 1.4):.3f} * {b}) <= 0.7 and abs({b}) <= 1" for a, b in pairwise(t)]
    return fubini.compile(fubini.Model([*support, f"abs({t[0]}) <= 1"], bounds=cube(names(25), *bounds)))


@pytest.mark.parametrize("centre", [0, 1_700_000_000])
def test_what_cancels_is_judged_against_its_own_spread(centre):
    circuit = symmetric_chain(centre, (-2e9, 2e9))
    assert circuit.expectation("x3 - x7") == circuit.expectation(f"(x3 - {centre})**2 * (x9 - x8)") == 0
    assert circuit.expectation("x3 - x7 + 0.001") == pytest.approx(0.001, rel=1e-9)
    rare = f"abs(x1 - {centre}) <= 1e-14"
    small = circuit.expectation(f"x5 - x7 + 0.1 if {rare} else 0")
    assert small == pytest.approx(0.1 * circuit.probability(rare), rel=2e-9, abs=0)


def test_a_long_sum_in_a_weight_far_from_zero():
    def total(shift):
        support = [f"abs(x{i} - x{i + 1}) <= {0.3 + i / 37:.3f}" for i in range(9)]
        weight = f"({' + '.join(names(10))} - {10 * shift})**2"
        return fubini.compile(fubini.Model(support, weight, bounds=cube(names(10), shift, shift + 1)), timeout=60).wmi()

    assert total(1_700_000_000) == pytest.approx(total(0), rel=2e-9)


@pytest.mark.parametrize("unit", ["1e-400", "1e400"])
@pytest.mark.parametrize("shape", ["x <= y and y <= z", "x + y + z <= 1.5 * U and x + z <= y + U"])
def test_units_beyond_floats_give_the_answer_or_a_clear_error(unit, shape):
    home, away = (
        fubini.compile(fubini.Model(shape.replace("U", u), "x", bounds=cube("xyz", 0, u))) for u in ("1", unit)
    )
    assert away.probability("2 * x < y") == pytest.approx(home.probability("2 * x < y"), rel=2e-9)
    assert away.log_wmi() == pytest.approx(home.log_wmi() + 4 * float(Decimal(unit).ln()), abs=2e-9)
    x = away.marginal("x")
    assert x.cdf([Fraction(unit) / 2])[0] == pytest.approx(home.marginal("x").cdf(0.5), rel=2e-9)
    assert x.bounds[0] == 0 and "Marginal" in repr(x)
    for call in (lambda: x.mean, lambda: x.variance, lambda: away.sample(100)):
        with pytest.raises(fubini.MassError, match="float"):
            call()
    if unit == "1e400":
        assert x.bounds[1] == math.inf
        with pytest.raises(fubini.MassError, match="float"):
            x.quantile(0.5)


def test_a_tree_whose_hub_has_huge_coefficients():
    support = [f"abs(x{i} - {0.8 + i / 31:.3f} * x{i + 1}) <= 0.5" for i in range(9)]
    support += [f"x4 > 0.5 or t{i} < 900" for i in range(110)]
    model = fubini.Model(support, bounds=cube(names(10)) | cube([f"t{i}" for i in range(110)], 0, 1000))
    rounded, exact = (fubini.compile(model, exact=e).probabilities(["x6 < 0.5", "t0 < 500"]) for e in (False, True))
    assert all(map(close, rounded, exact))


def test_rare_events_that_cancel():
    assert symmetric_chain(0, (-1, 1)).expectation("(1 if x1 > 0.999 else 0) - (1 if x1 < -0.999 else 0)") == 0


def test_loose_bounds_around_timestamps():
    def circuit(start, low, high):
        support = [f"-0.{3 + i % 4}1{i} <= x{i + 1} - x{i} <= 0.4{i}" for i in range(24)]
        return fubini.compile(
            fubini.Model([*support, f"{start} <= x0 <= {start + 1}"], bounds=cube(names(25), low, high))
        )

    near, far = circuit(0, None, None), circuit(1_700_000_000, 0, 4e9)
    for text in ("(x5 - x0)**2", "x24 - x0"):
        assert far.expectation(text) == pytest.approx(near.expectation(text), rel=2e-9)


def test_a_median_on_a_gap_in_a_large_model():
    support = [f"abs(x{i} - {0.7 + i / 61:.3f} * x{i + 1}) <= 0.7" for i in range(24)]
    model = fubini.Model([*support, "abs(x3) >= 0.25"], bounds=cube(names(25), -1, 1))
    assert fubini.compile(model).marginal("x3").quantile(0.5) == pytest.approx(-0.25, rel=1e-9)


def test_quantiles_near_the_smallest_floats():
    assert close(fubini.compile(fubini.Model("0 <= x <= 1e-295")).marginal("x").quantile(0.25), Fraction("2.5e-296"))
