"""Sums of many trees, against a visit to every cell."""

import itertools
import math
import operator
import random
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fubini
from fubini.compiler import blocks
from fubini.compiler.compilation import Compilation
from fubini.compiler.prepare.problem import prepare
from fubini.compiler.prepare.statement import Statement
from fubini.inference.engine import Engine
from fubini.inference.forests import Forests
from fubini.integration.functions.balls import centre, radius

RELATIONS = {"<=": operator.le, "<": operator.lt, ">": operator.gt, "==": operator.eq}
SIDE = 6  # cells on each axis, of width one


class Forest:
    """Random trees with whole thresholds. Leaves are multiples of 1 / `scale`, whose sums tie if that is small."""

    def __init__(self, seed, inputs=2, scale=10, size=10):
        self.random, self.scale, self.names = random.Random(seed), scale, [f"x{i}" for i in range(inputs)]
        self.trees = [self._grown(3) for _ in range(size)]
        self.text = " + ".join(map(self._written, self.trees))
        self.bounds = dict.fromkeys(self.names, (0, SIDE))
        cells = itertools.product(range(SIDE), repeat=inputs)
        self.values = {cell: sum(self._at(tree, cell) for tree in self.trees) for cell in cells}

    def _grown(self, depth):
        if not depth:
            return Fraction(self.random.randint(-self.scale, self.scale), self.scale)
        test = self.random.randrange(len(self.names)), self.random.randrange(1, SIDE), self.random.choice(["<", "<="])
        return *test, self._grown(depth - 1), self._grown(depth - 1)

    def _written(self, tree):
        if isinstance(tree, Fraction):
            return f"({tree})"
        axis, cut, relation, below, above = tree
        return f"({self._written(below)} if x{axis} {relation} {cut} else {self._written(above)})"

    def _at(self, tree, cell):
        return tree if isinstance(tree, Fraction) else self._at(tree[3 + (cell[tree[0]] >= tree[1])], cell)

    def total(self, mass, function):
        return sum(mass(cell) * function(value) for cell, value in self.values.items())


def sloped(cell):
    """The integral of x0 over a cell."""
    return cell[0] + Fraction(1, 2)


def ordered(cell):
    """The volume of x0 <= x1 in a cell."""
    return Fraction(1, 2) if cell[0] == cell[1] else int(cell[0] < cell[1])


class Rationals:
    """The exact integrals of a statement whose weight is nowhere negative."""

    def __init__(self, statement, tolerance):
        self.statement, self.tolerance = statement, tolerance
        self.engine = Engine(Compilation.of(statement.plain()), None)

    def integral(self, term):
        return self.engine.integrals([self.engine.problem.restate(term)])[0]

    def is_impossible(self, term):
        return not self.integral(term)

    def about(self, statement):
        return Rationals(statement, self.tolerance)


def integrator(model, tolerance):
    problem = prepare(model)
    forests = Forests(Rationals(Statement(problem.factors, problem.variables), tolerance))
    return lambda term: forests.integral(problem.restate(term))


def holds(number, truth):
    return abs(Fraction(str(centre(number))) - truth) <= Fraction(str(radius(number))) <= abs(truth) / 10**9


@pytest.fixture(autouse=True, scope="module")
def small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "_MAX_CELLS", 20)
        yield


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.integers(0, 999),
    st.integers(1, 3),
    st.sampled_from([2, 10**25 + 7]),
    st.sampled_from(list(RELATIONS)),
    st.sampled_from([None, 1e-9]),
)
def test_independent_inputs(seed, inputs, scale, relation, tolerance):
    forest = Forest(seed, inputs, scale)
    level = forest.random.choice(list(forest.values.values()))  # so that there is a tie
    model = fubini.Model(weight="x0", bounds=forest.bounds)
    integral = integrator(model, tolerance)
    truth = forest.total(sloped, lambda value: RELATIONS[relation](value, level))
    assert holds(integral(model.formula(f"{forest.text} {relation} {level}")), truth)
    assert holds(integral(model.expression(forest.text)), forest.total(sloped, lambda value: value))
    if tolerance:
        square = model.expression(f"({forest.text}) ** 2")
        assert holds(integral(square), forest.total(sloped, lambda value: value**2))


def test_a_formula_of_forests_and_of_other_variables():
    one, other = Forest(1), Forest(2)
    model = fubini.Model(weight="x0", bounds={**one.bounds, "u": (0, 1), "v": (0, 1)})
    cells = [cell for cell in one.values if one.values[cell] > 0 and (other.values[cell] < 0 or cell[1] < 2)]
    event = f"{one.text} > 0 and ({other.text} < 0 or x1 < 2)"
    assert holds(integrator(model, 1e-9)(model.formula(event)), sum(map(sloped, cells)))
    narrower = model.formula(f"{event} and (u < v if x0 < 9 else u == v) and abs(u - v) < 2")
    assert holds(integrator(model, 1e-9)(narrower), sum(map(sloped, cells)) / 2)


def test_inputs_that_a_boolean_connects():
    forest = Forest(3)
    model = fubini.Model(weight="(x0 if b else 1) * (1 if b else x1)", bounds=forest.bounds)
    truth = forest.total(lambda cell: sloped(cell) + sloped(cell[::-1]), lambda value: value > 0)
    assert holds(integrator(model, 1e-9)(model.formula(f"{forest.text} > 0")), truth)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("scale", [10, 10**25 + 7])
def test_moments_given_an_event_of_the_forest(degree, scale):
    forest = Forest(8, scale=scale)
    level = min(forest.values.values())
    model = fubini.Model(f"{forest.text} > {level}", "x0", bounds=forest.bounds)
    truth = forest.total(sloped, lambda value: value**degree * (value > level))
    assert holds(integrator(model, 1e-9)(model.expression(f"({forest.text}) ** {degree}")), truth)


def test_shares_too_small_for_floats():
    forest = Forest(4)
    weight = "(1 if x0 < 5 else 1e-200) * (1 if x1 < 5 else 1e-200)"
    model = fubini.Model(weight=weight, bounds=forest.bounds)
    event = model.formula(f"{forest.text} <= {forest.values[5, 5]} and x0 > 5 and x1 > 5")
    assert holds(integrator(model, 1e-9)(event), Fraction(1, 10**400))


@pytest.mark.parametrize("inputs", [2, 3])
def test_dependent_inputs_are_searched(inputs):
    forest = Forest(5, inputs, size=40)
    model = fubini.Model("x0 <= x1", bounds=forest.bounds)
    level = sorted(value for cell, value in forest.values.items() if ordered(cell))[-10]
    event, mass = f"{forest.text} >= {level}", forest.total(ordered, lambda value: value >= level)
    assert integrator(model, None)(model.formula(event)) is None
    circuit = fubini.compile(model, exact=True)
    assert circuit.wmi(event) == circuit.condition(event).wmi() == mass
    assert circuit.expectation(forest.text) == forest.total(ordered, lambda value: value) / circuit.wmi()


def test_a_forest_in_the_support():
    forest = Forest(6, size=100)
    level = sorted(forest.values.values())[SIDE**2 // 2]
    circuit = fubini.compile(fubini.Model(f"{forest.text} <= {level}", "x0", bounds=forest.bounds))
    assert circuit.wmi() == pytest.approx(forest.total(sloped, lambda value: value <= level), rel=1e-9)
    draws = circuit.sample(100, seed=0)
    assert all(forest.values[math.floor(x), math.floor(y)] <= level for x, y in zip(draws["x0"], draws["x1"]))
