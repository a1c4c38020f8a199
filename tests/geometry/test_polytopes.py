"""Large and degenerate polytopes, against closed forms, Qhull and exact pieces."""

import itertools
import math
import random
from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import ConvexHull

import fubini
from benchmarks.polytopes import constraints, rows_of
from fubini.circuits import nodes
from fubini.geometry.polytopes import Hull, cuboid, enumerated, split
from fubini.geometry.vertices import enclosing_cone
from fubini.geometry.volumes import Bases
from fubini.integration.functions.balls import Ball, centre
from fubini.integration.functions.regions.faces import Integrand, integrate_exactly, integrate_polytopes
from fubini.integration.functions.regions.region import exact_region_of
from fubini.model.arithmetic import real
from fubini.model.polynomials import context, framed
from fubini.model.ranges import frame
from tests.cases import cube, names


def compiled(name, **options):
    return fubini.compile(fubini.Model(constraints(rows_of(name))), **options)


@pytest.mark.parametrize(
    ("name", "volume"),
    [
        ("birkhoff-4", Fraction(352, math.factorial(9))),
        ("birkhoff-5", Fraction(4_718_075, math.factorial(16))),
        ("cross-6", Fraction(2**6, math.factorial(6))),
        ("grid-5", Fraction(701_149_020, math.factorial(25))),  # standard Young tableaux
        ("subsets-4", Fraction(1_680_384, math.factorial(16))),  # linear extensions
    ],
)
def test_degenerate_polytopes_have_their_known_volumes(name, volume):
    assert compiled(name).wmi() == pytest.approx(float(volume), rel=1e-11)


def test_a_cross_polytope_has_the_moments_the_tails_and_the_draws_of_a_signed_dirichlet():
    circuit = compiled("cross-5")
    assert circuit.expectation("x0**2") == pytest.approx(2 / (6 * 7), rel=1e-9)
    assert circuit.probability("x1 > 0.25") == pytest.approx(0.75**5 / 2, rel=1e-9)
    assert circuit.marginal("x2").cdf(-0.5) == pytest.approx(0.5**5 / 2, rel=1e-9)
    points = np.abs(list(circuit.sample(4000, seed=0).values()))
    assert (points.sum(axis=0) <= 1).all() and points.mean(axis=1) == pytest.approx(1 / 6, abs=0.01)


def test_the_ends_of_an_ordering_are_order_statistics():
    circuit = compiled("subsets-4")
    assert circuit.expectation("x0") == pytest.approx(1 / 17, rel=1e-9)
    assert circuit.expectation("x15**6") == pytest.approx(16 / 22, rel=1e-9)
    assert circuit.probability("x15 <= 0.9") == pytest.approx(0.9**16, rel=1e-9)
    draws = circuit.sample(2000, seed=0)
    assert (draws["x1"] <= draws["x3"]).all() and draws["x15"].mean() == pytest.approx(16 / 17, abs=0.005)


@pytest.mark.parametrize(("size", "count", "offset"), [(3, 60, 0), (4, 25, 1e6), (5, 14, -3)])
def test_a_hull_without_bounds_has_the_volume_that_qhull_finds(size, count, offset):
    hull = ConvexHull(np.random.default_rng(size).normal(size=(count, size)))
    support = [
        " + ".join(f"{a!r} * (x{i} - {offset})" for i, a in enumerate(normal)) + f" <= {-c!r}"
        for *normal, c in hull.equations.tolist()
    ]
    assert fubini.compile(fubini.Model(support)).wmi() == pytest.approx(hull.volume, rel=1e-9)


def test_a_cube_with_two_cuts_is_a_product_of_two_with_one():
    """The cuts are parallel to each other's axes, but for a tilt that moves the volume by far less than 1e-9."""
    left, right, tilt = " + ".join(names(5)), " + ".join(names(11)[5:]), 1e-13
    support = [f"{left} + {tilt} * ({right}) <= 2", f"{right} - {tilt} * ({left}) <= 3"]
    assert fubini.compile(fubini.Model(support, bounds=cube(names(11)))).wmi() == pytest.approx(27 / 120 / 2, rel=1e-9)


def moments(polytopes, box, polynomial):
    frames = list(map(frame, box.values()))
    integrand = Integrand([framed(polynomial, frames)], len(box))
    [(value, _, exponent)] = integrate_polytopes(polytopes, frames, integrand, np.ones((1, len(polytopes)), bool))
    return math.ldexp(value, exponent)


@settings(max_examples=60)
@given(st.integers(2, 5), st.integers(1, 6), st.sampled_from([1, 2, 10**20]), st.randoms(use_true_random=False))
def test_every_way_to_integrate_agrees_with_exact_pieces(size, cuts, span, generator):
    box = {name: (fmpq(generator.choice([-2, 0]), 2), fmpq(generator.choice([2, 3]), 3)) for name in names(size)}
    rows = [tuple(generator.randint(-span, span) for _ in range(size + 1)) for _ in range(cuts)]
    rows = [row for row in rows if any(row[:-1])]
    bounds = {name: tuple(Fraction(str(end)) for end in ends) for name, ends in box.items()}
    model = fubini.Model(constraints(rows), bounds=bounds)
    volume = fubini.compile(model, exact=True).wmi()
    hull, simple = enumerated(box, box, rows, 10**6), cuboid(box, box)
    for row in rows:
        simple = simple and split(simple, row)[0]
    if not volume:
        assert hull == "flat" and simple is None
        return
    assert isinstance(hull, Hull)
    assert float(centre(Ball(*Bases(simple).volume()))) == pytest.approx(float(volume), rel=1e-14)
    weighted = fubini.compile(fubini.Model(constraints(rows), "1 + (x0 * x1)**2", bounds=bounds), exact=True).wmi()
    polynomial = 1 + (context(size).gen(0) * context(size).gen(1)) ** 2
    assert str(integrate_exactly(hull, [polynomial])[0]) == str(weighted)
    for whole in (hull, simple):
        assert moments([whole], box, polynomial) == pytest.approx(float(weighted), rel=1e-11)
    halves = [half for half in split(simple, (3,) * size + (-1,)) if half]
    assert moments(halves, box, polynomial) == pytest.approx(float(weighted), rel=1e-11)
    halves = [moments([half], box, polynomial) for half in split(hull, (1,) * size + (0,)) if half]
    assert sum(halves) == pytest.approx(float(weighted), rel=1e-11)


def test_the_true_vertices_of_the_birkhoff_polytope_are_permutations():
    rows = list(map(tuple, rows_of("birkhoff-4")))
    random.Random(0).shuffle(rows)
    box = cube(names(9), fmpq(0), fmpq(1))
    corners = {(*np.eye(4, dtype=int)[list(p)][:3, :3].flat, 1) for p in itertools.permutations(range(4))}
    assert sorted(enumerated(box, box, rows, 1000).vertices) == sorted(corners)
    assert enumerated(box, box, rows, 10) == "large"


@pytest.mark.parametrize("weight", ["(x0 + 2 * x1 - x3 + 1)**9 * (x0 * x2)**3", "(x0 - x1)**6 * (3 - x2 - x3)**7 * x1"])
def test_powers_of_affine_functions_on_a_simplex_agree_with_exact_pieces(weight):
    support = ["x0 >= 0", "x1 >= x0", "x2 >= 0", "x3 >= -1", "x0 + 2 * x1 + x2 + x3 <= 2"]
    circuit, exact = (fubini.compile(fubini.Model(support, weight), exact=flag) for flag in (False, True))
    assert circuit.wmi() == pytest.approx(float(exact.wmi()), rel=1e-15)
    assert circuit.expectation("x1 - x3") == pytest.approx(float(exact.expectation("x1 - x3")), rel=1e-9)


def test_a_wide_hull_is_integrated_in_rationals():
    root = compiled("birkhoff-4").root
    region = exact_region_of(root, cube(names(9), fmpq(0), fmpq(1)))
    volume = fmpq(352, math.factorial(9))
    assert region.integrate([nodes.ONE, nodes.Polynomial(real("x4"))]) == [volume, volume / 4]


def test_a_few_planes_bound_a_polytope_with_many_vertices():
    normals = np.random.default_rng(0).integers(-999, 1000, size=(300, 4))
    rows = [(*normal, 0, 1000) for normal in normals.tolist()]  # a prism, which only the last two planes close
    assert enclosing_cone(rows, 5, 4096).extent(4) is None
    cone = enclosing_cone([*rows, (0, 0, 0, 0, 1, 0), (0, 0, 0, 0, -1, 2)], 5, 4096)
    assert len(cone.planes) < 50 and cone.extent(4) == (0, 2) and all(map(cone.extent, range(4)))
