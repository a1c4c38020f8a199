"""Preparing a model keeps its integral and leaves normal factors."""

import random

import pytest
from flint import fmpq
from hypothesis import given, settings

from fubini.compiler.prepare.problem import prepare
from fubini.errors import ModelError
from fubini.formats.model import Model
from fubini.model.arithmetic import as_number, constant
from fubini.model.printing import show
from fubini.model.terms import FALSE, TRUE, Atom, subterms
from fubini.runtime.budget import Budget
from tests import oracle

SQUARE = {"x": (0, 1), "y": (0, 1)}
HALF = constant(fmpq(1, 2))


def integral(problem, *queries):
    factors = [*problem.factors, *queries]
    weight = " * ".join(f"(1 if {show(f)} else 0)" if f.is_formula else f"({show(f)})" for f in factors)
    return oracle.wmi("True", weight or "1", problem.box, problem.booleans)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(oracle.problems(signed=True, max_reals=2))
def test_the_integral_is_kept(source):
    model = Model(**source.kwargs)
    problem = prepare(model)
    queries = [problem.restate(model.formula(query)) for query in source.queries]
    assert [integral(problem), *[integral(problem, query) for query in queries]] == source.answers()
    assert all(term.relation == "<=" for term in subterms(*problem.factors, *queries) if type(term) is Atom)


def test_unit_bounds_move_into_the_box():
    model = Model("0 < y < 2 and x < 0.5 and x + y < 3 and x < y and x != y", bounds={"x": (0, 1)})
    problem = prepare(model)
    assert list(problem.box.items()) == [("x", (0, fmpq(1, 2))), ("y", (0, 2))]
    assert problem.factors == (model.formula("x <= y"),)
    assert problem.restate(model.formula("x < 0.5")) is TRUE
    assert problem.restate(model.formula("x == y or y >= 2")) is FALSE


def test_a_comparison_that_becomes_an_atom_is_normal_too():
    model = Model("max(x, -1) < y and (x if b else 2 * x) > 0.5 * y and (b or x > 3)", bounds=SQUARE)
    assert set(prepare(model).factors) == set(map(model.formula, ["x <= y", "b", "x > 0.5 * y"]))


def test_unit_booleans_propagate_and_stay():
    model = Model("(not b or not c) and (c or 0 < x < 1) and (not a or b) and a", "2 if c else x")
    problem = prepare(model)
    assert {show(factor) for factor in problem.factors} == {"a", "b", "not c", "x"}
    assert problem.box == {"x": (0, 1)}
    assert sorted(problem.booleans) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("support", "weight"), [(False, 1), (True, 0), ("x == y", 1), ("x >= 1", 1), ("x + y > 2", 1), ("b and not b", 1)]
)
def test_empty_and_flat_models(support, weight):
    problem = prepare(Model(support, weight, bounds=SQUARE))
    assert problem.factors == (FALSE,)
    assert list(problem.box) == ["x", "y"]
    assert all(low < high for low, high in problem.box.values())


def test_observations_give_the_conditional_density():
    model = Model("y <= x or b", "x * (3 if b else 1)", bounds=SQUARE)
    problem = prepare(model, {"x": HALF, "b": FALSE})
    assert (list(problem.box), problem.booleans, integral(problem)) == (["y"], (), 0.25)
    assert as_number(problem.restate(model.expression("4 * x"))) == 2
    assert problem.restate(model.formula("x <= 0.5 and not b")) is TRUE
    assert problem.restate(model.formula("x < 0.5")) is FALSE


@pytest.mark.parametrize(("support", "value", "expected"), [("x <= 1", 1, 1), ("x < 1", 1, 0), (True, 2, 0)])
def test_observations_meet_bounds_strictly(support, value, expected):
    assert integral(prepare(Model(support, bounds=SQUARE), {"x": constant(value)})) == expected


def test_observations_reach_definitions():
    model = Model("h == x + y", "h", bounds=SQUARE, over=["x", "y"])
    assert integral(prepare(model, {"x": HALF})) == 1


@pytest.mark.parametrize(
    ("values", "message"),
    [({"q": HALF}, "no such"), ({"x": TRUE}, "a number"), ({"b": HALF}, "True or")],
)
def test_bad_observations(values, message):
    with pytest.raises(ModelError, match=message):
        prepare(Model("h == 2 * x and b", bounds=SQUARE, over=["x", "y"]), values)


@pytest.mark.parametrize("contradicted", [False, True])
def test_a_long_chain_of_implications_in_any_order(contradicted):
    support = ["b0", *[f"not b{i} or b{i + 1}" for i in range(5000)], *["not b5000"] * contradicted]
    random.Random(0).shuffle(support)
    model = Model(support)
    with Budget(timeout=10):  # a scan of every factor for each link would take longer
        factors = prepare(model).factors
    assert sorted(map(show, factors)) == (["False"] if contradicted else sorted(f"b{i}" for i in range(5001)))
