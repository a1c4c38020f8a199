"""Cycles on grids, against exact arithmetic and closed forms."""

import copy
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq

import fubini
from fubini.compiler.diagrams import compile_explicit
from fubini.integration.functions.tensors import dense
from fubini.integration.functions.tensors.axes import Axis
from fubini.integration.functions.tensors.projection import Explicit
from tests import oracle
from tests.cases import cube, names
from tests.loops import KINDS, loopy, on_grids

SQUARE = fubini.Model(
    [
        "x0 + 1.3 * x1 <= 1.7 or x0 - x1 <= -0.6",
        "0.7 * x1 + x2 >= 0.4",
        "x2 <= 1.1 * x3 + 0.2",
        "x3 + 0.9 * x0 <= 1.4 or b",
    ],
    "(1 + x1 if x1 <= 0.4 else 2) * (1 + x0 * x3) * (3 if b else 1)",
    bounds=cube(names(4)),
)


def axis(name, size, *inner):
    return Axis(name, np.array([fmpq(0), *[fmpq(k, 10) for k in inner], fmpq(1)], object), size)


def holds(estimate, truth, tolerance):
    return abs(Fraction(estimate) - truth) <= estimate.error <= tolerance * abs(truth)


def ring(size):
    """A cycle with unrelated slopes."""
    edges = [f"x{i} + {1 + (i * i % 17) / 23:.4f} * x{(i + 1) % size} <= {1.5 + i % 5 / 11:.3f}" for i in range(size)]
    return fubini.Model(edges, bounds=cube(names(size)))


@pytest.fixture(scope="module")
def square():
    with on_grids():
        circuit = fubini.compile(SQUARE, tolerance=1e-7)
        assert circuit._solution.engine.levels.grids
        yield circuit, fubini.compile(SQUARE, exact=True)


@pytest.mark.parametrize("size", [4, 5])
@pytest.mark.parametrize(
    ("support", "weight", "reals"),
    [("x + 1.3 * y <= 1 or x - y >= 0.55", "x * y**2", "xy"), ("x + 2 * y - 0.7 * z <= 0.9", "x * z", "xyz")],
)
def test_a_projection_keeps_the_integrals_against_polynomials(support, weight, reals, size):
    box = dict.fromkeys(reals, (fmpq(0), fmpq(1)))
    explicit = Explicit([compile_explicit(fubini.Model(support, bounds=cube(reals)).support, box)], box)
    axes = [axis(name, size, 2, 7) for name in reals]
    projection = explicit.project(axes, explicit.cuts(axes))
    nodes = np.ix_(*[each.nodes for each in axes])
    values = nodes[0] * (nodes[1] ** 2 if len(axes) == 2 else nodes[2])
    integral = (projection.array * values * math.prod(np.ix_(*[each.weights for each in axes]))).sum()
    assert integral * 2.0**projection.exponent == pytest.approx(oracle.wmi(support, weight, cube(reals)), rel=1e-12)


@pytest.mark.parametrize("scopes", ["xy,xz", "xyz,xzw,xwy", "x,xy", "xy,xy", "zyx,x,wx"])
def test_an_integral_is_a_weighted_sum_whatever_the_slabs(scopes, monkeypatch):
    monkeypatch.setattr(dense, "_SLAB_ENTRIES", 50)
    axes, rng = {name: axis(name, 4, *range(1, i + 2)) for i, name in enumerate("xyzw")}, np.random.default_rng(0)
    arrays = [rng.random([len(axes[name].nodes) for name in scope]) for scope in scopes.split(",")]
    factors = [dense.Dense(tuple(map(axes.get, s)), a, 1, False) for s, a in zip(scopes.split(","), arrays)]
    result = dense.integral(factors, axes["x"])
    expected = np.einsum(f"{scopes},x->{''.join(result.names)}", *arrays, axes["x"].weights) * 2 ** len(arrays)
    assert result.array * 2.0**result.exponent == pytest.approx(expected)


@pytest.mark.parametrize("width", [2, 3, 4])
def test_random_models_meet_their_tolerance_and_hold_the_truth(width):
    answers = []
    for seed in range(7000, 7000 + len(KINDS) * (2 if width == 2 else 1)):
        model, queries, tolerance = loopy(seed, width)
        exact, tolerance = fubini.compile(model, exact=True), max(tolerance, 10.0 ** (width - 7))
        with on_grids():
            circuit = fubini.compile(model, tolerance=tolerance)
            answers += [(circuit.wmi(query), exact.wmi(query), tolerance) for query in [None, *queries]]
    assert all(abs(Fraction(found) - truth) <= tolerance * abs(truth) for found, truth, tolerance in answers)
    assert np.mean([holds(*answer) for answer in answers]) >= 0.95


@pytest.mark.parametrize(
    "ask",
    [
        lambda c: c.probability("x2 <= 0.37"),
        lambda c: c.probability("b"),
        lambda c: c.probability("x0 + x1 <= 0.8"),
        lambda c: c.probability("x0 <= x2", given="not b"),
        lambda c: c.probability("x0 <= 1e-7 and x2 >= 0.999"),
        lambda c: c.expectation("x0 * x2 - 1"),
        lambda c: c.moments(["x1", "x3"], 2)[1, 1],
        lambda c: c.marginal("x1").pdf(0.3),
        lambda c: c.marginal("x1").cdf(0.83),
        lambda c: c.marginal("x3").variance,
        lambda c: c.condition("x1 >= 0.5").marginal("x0").mean,
        lambda c: c.condition(values={"x0": 0.25}).wmi(),
    ],
)
def test_every_verb_has_its_error(square, ask):
    found, truth = map(ask, square)
    assert holds(found, truth, 1e-7) and found.method == "exact"


def test_quantiles_and_arrays(square):
    found, truth = (circuit.marginal("x2") for circuit in square)
    assert abs(found.quantile(0.3) - truth.quantile(0.3)) <= found.quantile(0.3).error <= 1e-7
    points = [0.1, 0.5, 0.9]
    assert found.cdf(points) == pytest.approx(truth.cdf(points).astype(float), rel=1e-7)
    assert found.pdf(points) == pytest.approx(truth.pdf(points).astype(float), rel=1e-7)


def test_samples_lie_in_the_support_and_follow_the_model(square):
    circuit, exact = square
    x0, x1, x2, x3, b = map(circuit.sample(4000, seed=0).get, [*names(4), "b"])
    assert ((x0 + 1.3 * x1 <= 1.7) | (x0 - x1 <= -0.6)).all() and ((x3 + 0.9 * x0 <= 1.4) | b).all()
    assert (0.7 * x1 + x2 >= 0.4).all() and (x2 <= 1.1 * x3 + 0.2).all()
    assert np.mean(x0 <= x2) == pytest.approx(exact.probability("x0 <= x2"), abs=0.03)


def test_a_saved_circuit_keeps_its_tolerance_and_its_error(square, tmp_path):
    circuit, exact = square
    circuit.save(tmp_path / "square.fubini")
    loaded = fubini.load(tmp_path / "square.fubini")
    assert (loaded.tolerance, loaded.wmi(), loaded.wmi().error) == (1e-7, circuit.wmi(), circuit.wmi().error)
    assert holds(loaded.probability("x3 <= 0.2"), exact.probability("x3 <= 0.2"), 1e-7)


def test_a_long_cycle_agrees_with_itself_cut_open():
    """Given x0, the cycle is a path, which curves integrate."""
    circuit = fubini.compile(ring(12))
    density = circuit.condition(values={"x0": 0.3}).wmi() / circuit.wmi()
    assert circuit.marginal("x0").pdf(0.3) == pytest.approx(density, rel=3e-9)


def test_a_cycle_with_no_mass_has_none_on_a_grid():
    with on_grids():
        circuit = fubini.compile(fubini.Model("x0 < x1 < x2 < x3 < 0.99 * x0", bounds=cube(names(4), 1, 2)))
    assert (circuit.wmi(), circuit.wmi().error) == (0, 0)


def test_a_grid_beyond_the_memory_is_refused_with_a_tolerance_that_works():
    edges = [
        f"x{i} + {1 + (3 * i + j * j) / 29:.3f} * x{j} <= 1.9" for i in range(9) for j in range(i + 1, min(i + 4, 9))
    ]
    model = fubini.Model(edges, bounds=cube(names(9)))
    with pytest.raises(fubini.BudgetError, match=r"width 3.*tolerance=") as caught:
        fubini.compile(model, tolerance=1e-13, memory_limit=2**27)
    assert "exact=True" not in str(caught.value)
    advised = float(str(caught.value).split("tolerance=")[1].split(",")[0])
    assert fubini.compile(model, tolerance=advised, memory_limit=2**27).log_wmi().error <= advised


def test_an_estimate_is_a_float_that_keeps_its_error():
    estimate = fubini.compile(ring(3)).probability("x0 <= 1 / 3")
    assert (repr(estimate), type(estimate + 0)) == (repr(float(estimate)), float)
    for clone in (copy.deepcopy(estimate), pickle.loads(pickle.dumps(estimate))):
        assert (clone, clone.error, clone.method) == (estimate, estimate.error, "exact")


@pytest.mark.parametrize("tolerance", [0, 1, -1e-3, 1e-20, math.nan, "1e-3", True])
def test_bad_tolerances(tolerance):
    with pytest.raises(fubini.FubiniError, match="tolerance must be"):
        fubini.compile(SQUARE, tolerance=tolerance)


def test_a_triangle_is_integrated_exactly_once_its_vertices_are_edges():
    model, queries, _ = loopy(1880, 2)
    with on_grids():
        found = fubini.compile(model).wmi(queries[1])
    assert found == pytest.approx(fubini.compile(model, exact=True).wmi(queries[1]), rel=1e-12)
