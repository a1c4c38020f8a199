"""Samples against exact probabilities and closed forms. Every bound on a frequency is five standard errors."""

import math

import numpy as np
import pytest
from hypothesis import given

import fubini
from benchmarks.families import generate
from fubini import MassError, Model
from tests.cases import RELU_NETWORK, WORKED_EXAMPLE, cube, examples, names, ordering, python, read_instance, simplex
from tests.oracle import problems, sparse_problems
from tests.points import value_at

N = 4000


def assert_frequency(holds, probability):
    assert abs(np.mean(holds) - probability) <= 5 * math.sqrt(probability * (1 - probability) / N) + 2 / N


def assert_distribution(values, cdf):
    """Kolmogorov's test, at a level of 1e-6."""
    assert abs(cdf(np.sort(values)) - (np.arange(len(values)) + 0.5) / len(values)).max() < 2.7 / math.sqrt(len(values))


def sample(model, **options):
    return fubini.compile(model, **options).sample(N, seed=0)


@pytest.mark.parametrize(
    "name",
    [
        *["tree/snow-20", "tree/path-5-3-4-4", "loopy/ladder-8", "loopy/tri-6", "boolean/14-8", "dense/3", "dense/5"],
        *["nested/3-4", "scale/budget-20", "det/6-17-18-50", "structured/xor-8", "structured/click-3", "subset/tree-4"],
    ],
)
def test_frequencies_match_probabilities(name):
    instance = generate(name)
    circuit = fubini.compile(model := read_instance(instance))
    draws = circuit.sample(N, seed=0)
    assert (instance.density(draws) > 0).all()
    for query, probability in zip(instance.queries, circuit.probabilities(model.queries[:3])):
        assert_frequency(query.at(draws), probability)
    for x in (model.reals[0], model.reals[-1]):
        t = float(np.quantile(draws[x], 0.3))
        assert_frequency(draws[x] <= t, circuit.probability(f"var({x!r}) <= {t}"))
    for b in model.booleans[:3]:
        assert_frequency(draws[b], circuit.marginal(b))


@examples(20)
@given(problems(max_reals=3) | sparse_problems(max_reals=3) | sparse_problems(cycle=True, max_reals=3))
def test_frequencies_match_the_oracle(problem):
    if total := problem.wmi():
        draws = sample(model := Model(**problem.kwargs))
        rows = [dict(zip(draws, row)) for row in zip(*[column.tolist() for column in draws.values()])]
        assert all(value_at(model.support, row) for row in rows[:200])
        query = model.formula(problem.queries[-1])
        assert_frequency([value_at(query, row) for row in rows], problem.wmi(problem.queries[-1]) / total)


def test_defined_and_observed_variables():
    draws = sample(RELU_NETWORK)
    x, y = draws["x"], draws["y"]
    assert draws["out"] == pytest.approx(np.maximum(x + y, 0) + 2 * np.maximum(x - y, 0))
    assert_frequency(draws["out"] == 0, 1 / 4)
    draws = fubini.compile(ordering(3)).condition(values={"x1": 0.25}).sample(N, seed=0)
    assert (draws["x1"] == 0.25).all()
    assert_distribution(draws["x0"], lambda t: 4 * t)


@pytest.mark.parametrize("exact", [False, True])
def test_an_ordering_that_is_1e_minus_33_of_its_box(exact):
    draws = sample(ordering(30), exact=exact)
    assert (np.diff([draws[x] for x in names(30)], axis=0) >= 0).all()
    assert_distribution(draws["x29"], lambda t: t**30)
    assert_distribution(draws["x10"] - draws["x9"], lambda t: 1 - (1 - t) ** 30)


def test_slivers():
    draws = sample(Model([f"0 <= x{i + 1} - x{i} <= 1e-10" for i in range(3)], bounds=cube(names(4))))
    assert_distribution(draws["x0"], lambda t: t)
    for gap in np.diff([draws[x] for x in names(4)], axis=0):
        assert gap.min() >= 0 and gap.max() <= 1e-10
        assert_distribution(gap, lambda t: t * 1e10)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(("count", "level"), [(30, 1), (10, 0.001), (4, 1e-8)])
def test_the_deep_tail_of_a_long_sum(count, level, exact):
    draws = sample(simplex(count, level=level), exact=exact)
    assert sum(draws.values()).max() <= level
    assert_distribution(sum(draws.values()), lambda t: (t / level) ** count)
    for x in ("x0", "x3"):
        assert_distribution(draws[x], lambda t: 1 - (1 - t / level) ** count)


def test_a_weight_whose_terms_cancel_in_floats():
    draws = sample(Model("x <= y", "x**70 * (1 - y)**70", bounds=cube("xy")))
    assert_distribution((draws["y"] - draws["x"]), lambda t: 1 - (1 - t) ** 142)  # a Dirichlet (71, 1, 71)
    draws = sample(Model("x + y + z <= 1", "(1 - x - y - z)**25", bounds=cube("xyz")))
    assert_distribution(draws["z"], lambda t: 1 - (1 - t) ** 28)


def test_a_variable_with_several_homes():
    weight = "(3 if (a if x < y else b) else 1) * (2 if b and x + y < 1 else 1) * (y if z < 0.5 else 1 + x * z)"
    circuit = fubini.compile(Model("(z < 0.5) ^ (x < z)", weight, bounds=cube("xyz")))
    draws = circuit.sample(N, seed=0)
    assert_frequency(draws["a"] & (draws["x"] < draws["y"]), circuit.probability("a and x < y"))
    assert_frequency(draws["b"] & (draws["z"] < 0.5), circuit.probability("b and z < 0.5"))


@pytest.mark.parametrize(
    ("support", "weight"),
    [(True, "-x"), (True, "x * y"), ("x <= y or y <= x", "x * (y - 1) * (2 if b else 1)"), ("x + y + z < 9", "x * z")],
)
def test_negative_factors_of_a_positive_weight(support, weight):
    assert_distribution(sample(Model(support, weight, bounds=cube("xyz", -1, 0)))["x"], lambda t: 1 - t**2)


def test_negative_terms_of_a_positive_weight():
    """The terms after the first have almost no mass, and yet they shape the distribution."""
    weight = "7 + " + " + ".join(f"({x} * {x} * {x} + 1e-9)" for x in names(6)) + " + x6 * x0 * x0 * 1e-9"
    draws = sample(Model(True, weight, bounds=cube(names(7), -1, 1)))
    assert_frequency(draws["x1"] > 0, 1 / 2 + 1 / 8 / 7)
    assert np.mean(sum(draws[x] ** 3 for x in names(6))) == pytest.approx(6 / 49, abs=0.07)


@pytest.mark.parametrize(
    ("support", "weight"),
    [
        (True, "x - 0.25"),
        ("x < y", "y - 1.5 * x"),
        ("x + y + z < 1", "1 - 3 * x * y - 2 * z"),
        (True, "3 if b else -1"),
    ],
)
def test_negative_mass_is_an_error(support, weight):
    with pytest.raises(MassError, match="negative mass"):
        sample(Model(support, weight, bounds=cube("xyz")))


@pytest.mark.parametrize("sliver", ["0 <= x - 0.5 <= 1e-30", "0 <= x - y <= 1e-30", "0 <= x + y - z <= 1e-30"])
def test_mass_that_floats_cannot_reach_is_an_error_unless_negligible(sliver):
    with pytest.raises(MassError, match="too thin"):
        sample(Model(f"b == ({sliver})", "1e29 if b else 1", bounds=cube("xyz"), booleans=["b"]))
    assert not sample(Model(f"b == ({sliver})", "2 if b else 1", bounds=cube("xyz"), booleans=["b"]))["b"].any()


def test_the_same_seed_gives_the_same_samples(tmp_path):
    paths = [
        generate(name).write(tmp_path / f"{name}.json") for name in ("tree/snow-10", "loopy/tri-6", "det/4-3-5-50")
    ]
    program = """
import fubini, sys
for path in sys.argv[1:]:
    print(*map(list, fubini.compile(fubini.read(path)).sample(3, 7).values()))
"""
    for path, line in zip(paths, python(program, *paths).splitlines(), strict=True):
        circuit = fubini.compile(fubini.read(path))
        circuit.probabilities(circuit.model.queries)
        first, same, other = (" ".join(str(list(v)) for v in circuit.sample(3, seed).values()) for seed in (7, 7, 8))
        assert line == first == same != other


@pytest.mark.parametrize("count", [0, 1, 60_000])
def test_shapes_and_types(count):
    draws = fubini.compile(WORKED_EXAMPLE).sample(count, np.random.default_rng(0))
    assert {name: (v.shape, v.dtype.kind) for name, v in draws.items()} == {
        **dict.fromkeys("xyz", ((count,), "f")),
        "b": ((count,), "b"),
    }
    assert len(set(draws["x"])) == count


def test_ties_are_decided_as_decimals():
    support = ["u == min(x, 0.1)", "v == min(y, 0.2)", "total == u + v", "alarm == (1 if total > 0.3 else 0)"]
    draws = fubini.compile(Model(support, bounds=cube("xy"), over=["x", "y"])).sample(1000, 0)
    assert not draws["alarm"].any() and (draws["total"] == 0.3).mean() == pytest.approx(0.72, abs=0.06)
    budget = "(0.1 if a else 0) + (0.2 if b else 0) + (0.4 if c else 0)"
    for relation, share in (("<= 0.3", 1 / 4), ("== 0.3", 1), ("!= 0.3", 1 / 7)):
        draws = fubini.compile(Model(f"{budget} {relation}")).sample(4000, 0)
        assert (draws["a"] & draws["b"]).mean() == pytest.approx(share, abs=0.03)


def test_noise_in_a_long_sum_is_not_negative_mass():
    draws = fubini.compile(simplex(50)).sample(2000, 0)
    assert [draws[name].mean() for name in ("x0", "x49")] == pytest.approx([1 / 51] * 2, rel=0.1)


def test_a_point_mass_that_comes_from_cancellation():
    paid = fubini.compile(Model("paid == x - max(0, x - 0.3)", bounds=cube("x"), over=["x"])).sample(2000, 0)["paid"]
    assert paid.max() == 0.3 and (paid == 0.3).mean() == pytest.approx(0.7, abs=0.05)
