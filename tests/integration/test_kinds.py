"""Each kind of value through the interface that all share, and the regions, splines and precisions beside them."""

import json
import math
from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq, fmpq_poly
from hypothesis import given
from hypothesis import strategies as st

import fubini
from fubini.circuits import nodes
from fubini.integration.functions import is_exact, is_zero, names_of, splines
from fubini.integration.functions.piecewise import Piecewise, constant_one
from fubini.integration.functions.regions.draws import region_sampler
from fubini.integration.functions.regions.region import Region, region_of
from fubini.integration.functions.values import decode_value, encode_value, logs_at, size_of
from fubini.integration.precision import TOLERANCE, Precision
from fubini.model.arithmetic import real
from fubini.runtime.workers import serial
from tests.cases import cube, dense_simplex, examples, names, ordering
from tests.integration.kinds import ACCURACY, BOX, KINDS, POINTS, algebra, at, encloses, on_ramp, quadrature, ramp

every_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
every_univariate = pytest.mark.parametrize("f", [ramp("x"), ramp("x").rounded(ACCURACY)], ids=["piecewise", "curve"])

COLUMNS = dict(zip("xy", np.array(POINTS).astype(float).T))
PLACES = [fmpq(k, 7) for k in range(15)]  # with both bounds and the breakpoint
SHARES = st.integers(0, 60).map(lambda k: fmpq(k, 60))


@st.composite
def piecewises(draw):
    points = [fmpq(k, 3) for k in sorted(draw(st.sets(st.integers(-9, 9), min_size=2, max_size=5)))]
    return Piecewise("x", points, [fmpq_poly(draw(st.lists(st.integers(-5, 5), max_size=4))) for _ in points[1:]])


@every_kind
def test_what_a_value_says_of_itself(kind):
    assert (names_of(kind.value), is_exact(kind.value)) == (kind.names, kind.exact)
    assert size_of(kind.value) >= 1 and not is_zero(kind.value)


@every_kind
def test_logarithms(kind):
    truths = [float(kind.truth(*point)) for point in POINTS]
    assert np.exp(logs_at(kind.value, COLUMNS)) * np.ones(len(POINTS)) == pytest.approx(truths, rel=1e-6)


@pytest.mark.parametrize("name", [name for name in KINDS if name != "enclosure"])
def test_logarithms_keep_the_sign_and_a_size_beyond_floats(name):
    logs = logs_at(algebra().multiply(KINDS[name].value, -(fmpq(10) ** -500)), COLUMNS) + 500 * math.log(10)
    truths = [-float(KINDS[name].truth(*point)) for point in POINTS]
    assert np.exp(logs) * np.ones(len(POINTS)) == pytest.approx(truths, rel=1e-6)


@every_kind
def test_a_value_survives_json(kind):
    row = json.loads(json.dumps(encode_value(kind.value)))
    value = decode_value(row, BOX)
    assert type(value) is type(kind.value) and names_of(value) == kind.names
    assert all(encloses(at(value, *point), kind.truth(*point)) for point in POINTS)


def test_a_curve_in_extended_floats_is_not_saved():
    curve = ramp("x").rounded(ACCURACY._replace(dtype="longdouble"))
    assert (encode_value(curve) is None) == (np.dtype("longdouble") != np.float64)


@every_univariate
def test_bounds_values_and_integrals(f):
    assert f.bounds == (0, 2)
    assert all(encloses(f(t), on_ramp(t)) for t in PLACES)
    assert encloses(f.integral(), fmpq(3, 2) + fmpq(7, 9))
    assert encloses(f.integral(fmpq(1, 2), fmpq(3, 2)), fmpq(7, 8) + fmpq(19, 72))
    assert all(encloses(f.integral(t, t), 0) for t in PLACES)


@every_univariate
def test_renaming_leaves_the_original(f):
    g = f.renamed("t")
    assert (f.names, g.names) == (("x",), ("t",)) and type(g) is type(f)
    assert all(encloses(g(t), on_ramp(t)) for t in PLACES)


@every_univariate
@pytest.mark.parametrize("factor", [fmpq(3), fmpq(-1), fmpq(-2, 7)], ids=str)
def test_stretching(f, factor):
    g = f.stretched(factor)
    assert list(g.bounds) == sorted([0, 2 * factor])
    assert all(encloses(g(t * factor), on_ramp(t)) for t in PLACES if t != 1)
    assert encloses(g.integral(), abs(factor) * fmpq(41, 18))


@every_univariate
@pytest.mark.parametrize("accuracy", Precision(TOLERANCE).accuracies[:-1], ids=range(6))
def test_rounding_at_every_accuracy(f, accuracy):
    curve = f.rounded(accuracy)
    assert not is_exact(curve) and curve.bounds == f.bounds and (is_exact(f) or curve is f)
    assert all(encloses(curve(t), on_ramp(t)) for t in PLACES) and encloses(curve.integral(), fmpq(41, 18))


@every_univariate
def test_rationals_hold_the_truth(f):
    for low, high, value, error in zip(f.points[:-1], f.points[1:], *f.rationals(), strict=True):
        for t in (low, (2 * low + high) / 3):
            assert abs(value(t) - on_ramp(t)) <= error(t) <= (0 if is_exact(f) else fmpq(1, 10**12))


@every_univariate
def test_every_table_gives_the_density_the_cdf_and_its_inverse(f):
    t = np.array([0.125, 0.5, 1.25, 1.875])
    density, cdf = np.where(t < 1, 1 + t, t**2 / 3), np.where(t < 1, t + t**2 / 2, 1.5 + (t**3 - 1) / 9)
    tables = list(f.tables())
    assert tables
    for table in tables:
        assert np.ldexp(table.density(t)[0], table.exponent) == pytest.approx(density, rel=1e-9)
        assert np.ldexp(table.cumulative(t)[0], table.exponent) == pytest.approx(cdf, rel=1e-9)
        assert table.quantile(cdf * 18 / 41)[0] == pytest.approx(t, rel=1e-9)


@examples(60)
@given(piecewises(), SHARES, SHARES)
def test_any_part_of_an_integral_is_right_before_and_after_rounding(f, first, second):
    low, high = (f.points[0] + share * (f.points[-1] - f.points[0]) for share in sorted([first, second]))
    truth, curve = quadrature(f, low, high, *[t for t in f.points if low < t < high]), f.rounded(ACCURACY)
    assert f.integral(low, high) == truth
    assert encloses(curve.integral(low, high), truth, 100) and encloses(curve(low), f(low), 100)


@examples(60)
@given(piecewises(), piecewises(), st.sampled_from([1, 2, -1, -3]), st.sampled_from([1, 3, -2]), SHARES)
def test_splines_agree_with_the_integral_that_defines_a_convolution(f, g, a, b, share):
    def truth(s):
        def integrand(x):
            y = (s - a * x) / b
            return f(x) * g(y) / abs(b) if g.points[0] < y < g.points[-1] else 0

        crossings = [(s - b * y) / a for y in g.points]
        return quadrature(integrand, *f.points, *[x for x in crossings if f.points[0] < x < f.points[-1]])

    prepared, s = splines.summands([(a, f), (b, g)]), 12 * share - 6
    if prepared is None:
        assert not any(f.polynomials) or not any(g.polynomials)
    else:
        assert splines.density(prepared, "s", (fmpq(-20), fmpq(20)))(s) == truth(s)
        assert splines.density_at_zero(prepared) == truth(fmpq(0))


@pytest.mark.parametrize("count", [2, 3, 8, 15])
def test_splines_give_the_irwin_hall_density(count):
    s, uniform = fmpq(count * 3, 7), (1, constant_one("x", (fmpq(0), fmpq(1))))
    terms = [(-1) ** k * math.comb(count, k) * (s - k) ** (count - 1) for k in range(count) if k < s]
    prepared = splines.summands([uniform] * count)
    density = splines.density(prepared, "s", (fmpq(0), fmpq(count)))
    assert density(s) == sum(terms) / math.factorial(count - 1)
    assert density.integral() == 1 and prepared.size() == count + 1


def unit_box(count):
    return cube(names(count), fmpq(0), fmpq(1))


@pytest.mark.parametrize("count", [3, 4])
def test_a_region_has_the_moments_and_the_draws_of_a_dirichlet_distribution(count):
    region = region_of(fubini.compile(dense_simplex(count)).root, unit_box(count))
    volume, moment = region.integrate([nodes.ONE, nodes.Polynomial(real("x0"))])
    assert encloses(volume, fmpq(1, math.factorial(count)), 0)
    assert encloses(moment, fmpq(1, math.factorial(count + 1)), 0)
    points = region_sampler(region, 1).draw(4000, np.random.default_rng(0))
    assert points.shape == (4000, count) and (points > 0).all() and (points.sum(axis=1) < 1).all()
    assert points.mean(axis=0) == pytest.approx(1 / (count + 1), abs=0.015)


@pytest.mark.parametrize("power", [2, 40], ids=["exact", "fixed-point"])
def test_a_region_integrates_a_power_of_a_sum(power):
    model = fubini.Model("x0 + x1 <= 1", f"(x0 + x1)**{power}", bounds=cube(names(2)))
    circuit = fubini.compile(model, exact=True)
    assert circuit.wmi() == Fraction(1, power + 2)
    assert encloses(Region(circuit.root, unit_box(2), serial).integrate()[0], fmpq(1, power + 2), 0)


def test_a_chain_is_no_region():
    assert region_of(fubini.compile(ordering(4)).root, unit_box(4)) is None


def test_no_tolerance_has_only_the_exact_level_but_can_still_round():
    precision = Precision(None)
    assert (precision.accuracies, precision.levels) == ([None], [0]) and precision.roundings


@pytest.mark.parametrize("steps", [0, 1, 4, 10**6])
@pytest.mark.parametrize("tolerance", [1e-9, 1e-6, 1e-3])
def test_the_ladder_starts_in_doubles_and_ends_exactly(tolerance, steps):
    precision = Precision(tolerance, steps)
    first, *middle, last = [precision.accuracies[level] for level in precision.levels]
    assert first.is_first and last is None and not any(accuracy.is_first for accuracy in middle)
    assert 0 < 2 * precision.error < tolerance  # so that a ratio of two integrals is within it
    assert steps > 3 or [first, *middle] == precision.roundings
    assert all(accuracy.tolerance < tolerance for accuracy in middle)
    assert Precision(tolerance, 10 * steps).accuracies[0].tolerance <= first.tolerance
