"""Probabilities, conditioning, expectations and moments, against closed forms and the oracle."""

import math
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest

import fubini
from fubini import FubiniError, MassError, Model
from fubini.compiler.search import Search
from fubini.runtime.settings import Settings
from tests import oracle
from tests.cases import (
    RELU_NETWORK,
    WORKED_EXAMPLE,
    agrees,
    close,
    cube,
    dense_simplex,
    family,
    names,
    ordering,
    simplex,
    solved,
)

both_modes = pytest.mark.parametrize("exact", [False, True], ids=["float", "exact"])


def order_cdf(rank, count, t):
    """Pr(x[rank] <= t) in an ordering."""
    return sum(math.comb(count, k) * t**k * (1 - t) ** (count - k) for k in range(rank + 1, count + 1))


@both_modes
def test_local_queries_compile_nothing(exact, monkeypatch):
    circuit = fubini.compile(ordering(60), exact=exact)
    monkeypatch.delattr(Search, "compile")
    for rank, t in [(0, "1/100"), (30, "1/2"), (30, "1/1000"), (59, "1/10")]:
        assert agrees(circuit.probability(f"x{rank} <= {t}"), order_cdf(rank, 60, Fraction(t)), exact)
    assert agrees(circuit.probability("x21 - x20 > 0.1"), Fraction(9, 10) ** 60, exact)


@both_modes
def test_queries_on_reals_that_share_no_node(exact):
    circuit = fubini.compile(ordering(8), exact=exact)
    assert agrees(circuit.probability("x7 - x0 <= 0.5"), order_cdf(6, 8, Fraction(1, 2)), exact)
    assert agrees(circuit.probability("x0 > 0.25 and x7 < 0.5"), Fraction(1, 4**8), exact)
    assert agrees(circuit.probability("x1 + x6 < 1"), Fraction(1, 2), exact)
    assert agrees(circuit.probability(f"{' + '.join(names(8))} < 1"), Fraction(1, math.factorial(8)), exact)


@pytest.mark.parametrize("name", ["tree/snow-10", "loopy/ladder-6", "boolean/14-8", "det/4-3-5-50", "nested/3-3"])
def test_a_query_has_the_mass_of_the_model_that_includes_it(name):
    model = family(name)
    circuit, (x, *_, y) = fubini.compile(model), model.reals
    middle = sum(circuit.marginal(x).bounds) / 2
    for query in [*model.queries[:2], f"{x} <= {middle}", f"{x} < {middle} or {y} > {middle}", *model.booleans[:2]]:
        narrowed = model.times(model.formula(query))
        assert close(circuit.wmi(query), fubini.compile(narrowed, exact=True).wmi())


@both_modes
def test_conditions_chain(exact):
    parts = {"support": "x + y <= 1.5 or b", "weight": "(2 if b else x) * (y + z)", "bounds": cube("xyz")}
    circuit = fubini.compile(Model(**parts), exact=exact)

    def mass(formula):
        return oracle.wmi(**parts | {"support": f"({parts['support']}) and {formula}"}, booleans=["b"])

    twice = circuit.condition("x < z").condition("b or y > 0.5")
    whole, part = mass("x < z and (b or y > 0.5)"), mass("x < z and (b or y > 0.5) and y < z")
    assert agrees(twice.wmi(), whole, exact)
    assert agrees(twice.probability("y < z"), part / whole, exact)
    for probability in circuit.probabilities(["y < z"] * 6, given="x < z and (b or y > 0.5)"):
        assert agrees(probability, part / whole, exact)
    assert agrees(circuit.wmi(), mass("True"), exact)


@both_modes
def test_observed_values_give_the_conditional_density(exact):
    observed = fubini.compile(ordering(5), exact=exact).condition(values={"x2": 0.3})
    assert agrees(observed.wmi(), Fraction(3, 10) ** 2 * Fraction(7, 10) ** 2 / 4, exact)
    assert agrees(observed.probability("x1 <= 0.1"), Fraction(1, 9), exact)
    assert observed.probabilities(["x2 <= 0.3", "x2 < 0.3", "x2 == 0.3"]) == [1, 0, 1]
    chained = observed.condition("x0 > 0.1").condition("x4 < 0.9", values={"x1": Fraction(1, 5), "x2": 0.3})
    assert agrees(chained.expectation("x0 + x1"), Fraction(7, 20), exact)
    assert agrees(chained.marginal("x3").mean, Fraction(1, 2), exact)
    for values in ({"x2": 0.4}, {"x1": 0.5}, {"x3": 7}):
        with pytest.raises(MassError, match="zero"):
            observed.condition(values=values)


def test_an_observed_boolean():
    circuit = fubini.compile(WORKED_EXAMPLE, exact=True)
    assert circuit.marginal("b") == Fraction(2, 3)
    observed = circuit.condition(values={"b": np.False_})
    assert (observed.wmi(), observed.marginal("b")) == (Fraction(11173, 1440), 0)
    assert not observed.sample(5)["b"].any()


@both_modes
def test_a_relu_network_keeps_strictness(exact):
    circuit = fubini.compile(RELU_NETWORK, exact=exact)
    queries = ["h <= 0", "h < 0", "h == 0", "out == 0", "h > 1", "h == g"]
    for probability, eighths in zip(circuit.probabilities(queries), [4, 0, 4, 2, 1, 2]):
        assert agrees(probability, Fraction(eighths, 8), exact)
    assert agrees(circuit.expectation("out"), 1, exact)
    assert agrees(circuit.moments(["h", "g"], 2)[2, 0], Fraction(1, 3), exact)
    assert agrees(circuit.condition("h == 0").probability("x < 0"), Fraction(3, 4), exact)
    assert agrees(circuit.condition(values={"x": 0.5}).probability("h == 0"), Fraction(1, 4), exact)
    assert agrees(circuit.condition(values={"h": 0}).probability("x < 0"), Fraction(3, 4), exact)


@both_modes
@pytest.mark.parametrize(("make", "count"), [(simplex, 2), (simplex, 12), (dense_simplex, 4)])
def test_moments_of_a_dirichlet_distribution(make, count, exact):
    model = make(count, "x0")
    moments = fubini.compile(model, exact=exact).moments(["x0", "x1"], 3)
    assert len(moments) == 10
    for (i, j), value in moments.items():
        assert agrees(
            value, Fraction(math.factorial(i + 1) * math.factorial(j), math.perm(count + 1 + i + j, i + j)), exact
        )


@both_modes
def test_expectations_on_a_long_chain(exact):
    circuit = fubini.compile(ordering(40), exact=exact)
    assert agrees(circuit.expectation(" + ".join(names(40))), 20, exact)
    assert agrees(circuit.expectation("x4 * x30"), Fraction(5 * 32, 41 * 42), exact)
    assert agrees(circuit.expectation("(x30 - x4)**2"), Fraction(26 * 27, 41 * 42), exact)
    assert agrees(circuit.expectation("3 if x39 < 0.5 else 0"), Fraction(3, 2**40), exact)
    assert agrees(circuit.expectation(2.5), Fraction(5, 2), exact)


def test_memory_stays_bounded_over_a_stream_of_queries():
    solution, sizes = solved(ordering(4)), []
    circuit, engine = fubini.Circuit.of(solution, solution.total(), Settings(None, None, None, None)), solution.engine
    for k in range(1, 1200):
        t = Fraction(k, 2401)
        assert close(circuit.probability(f"x0 > {t} and x3 < {1 - t}"), (1 - 2 * t) ** 4)
        sizes.append(len(engine.compilation.builder.table) + len(engine.levels[0].upward.values))
    assert max(sizes[600:]) < 1.2 * max(sizes[:600])


def test_threads_share_a_circuit():
    circuit, points = fubini.compile(ordering(12)), [Fraction(k, 101) for k in range(1, 50)]

    def ask(t):
        circuit.sample(3)
        return circuit.marginal("x5").cdf(t), circuit.probability(f"x0 > {t} and x11 < {1 - t}")

    with ThreadPoolExecutor(2) as pool:
        for t, (local, distant) in zip(points, pool.map(ask, points)):
            assert close(local, order_cdf(5, 12, t)) and close(distant, (1 - 2 * t) ** 12)


def test_bad_arguments_are_errors():
    circuit = fubini.compile(WORKED_EXAMPLE)
    calls = {
        circuit.probability: ["x", None, "x <", "x * y < 1"],
        circuit.probabilities: ["b", 3],
        circuit.expectation: ["1 / x"],
        circuit.marginal: [3, ["x"]],
        circuit.condition: [3],
        circuit.sample: [-1, 2.5, 10**13],
        circuit.save: [3],
        lambda seed: circuit.sample(1, seed): [-1, "a"],
        lambda variables: circuit.moments(variables, 1): [["b"], 3],
        lambda degree: circuit.moments(["x", "y"], degree): [-1, 1.5, 10**9],
        lambda values: circuit.condition(values=values): [[1], {"b": 0.5}, {"b": np.ones(2)}],
        lambda x: circuit.condition(values={"x": x}): [True, math.nan, None],
    }
    for call, arguments in calls.items():
        for argument in arguments:
            with pytest.raises(FubiniError):
                call(argument)


def test_an_equality_as_evidence_points_to_values():
    circuit = fubini.compile(fubini.Model("0 <= t <= u <= 1"))
    for ask in (
        lambda: circuit.probability("u > 0.9", given="t == 0.7"),
        lambda: circuit.condition("u < 1 and 2*t == 1.4"),
    ):
        with pytest.raises(MassError, match=r"condition\(values=\{'t': 0.7\}\)"):
            ask()
