"""Reals that are defined by equalities, checked by evaluating their definitions at points."""

import random
from fractions import Fraction

import pytest
from flint import fmpq

from fubini.compiler.prepare.equalities import removed_case
from fubini.compiler.prepare.problem import prepare
from fubini.errors import ModelError
from fubini.formats.model import Model
from fubini.model.arithmetic import as_number, constant
from fubini.model.logic import truth
from fubini.model.rewriting import substitute
from fubini.model.terms import FALSE, TRUE

SQUARE = {"x": (-1, 1), "y": (-1, 1)}
GRID = [Fraction(n, 17) for n in (-16, -9, -2, 3, 7, 15)]
POINTS = [{"x": x, "y": y + Fraction(1, 101), "b": b} for x in GRID for y in GRID for b in (False, True)]
RELUS = [
    "({h} == {z}) if {z} > 0 else ({h} == 0)",
    "{h} == max({z}, 0)",
    "implies({z} > 0, {h} == {z}) and implies({z} <= 0, {h} == 0)",
    "implies({z} >= 0, {h} == {z}) and implies({z} <= 0, {h} == 0)",
    "implies({z} > 0, {h} == {z}) and implies({z} < 0, {h} == 0)",
    "({z} > 0 and {h} == {z}) or ({z} <= 0 and {h} == 0)",
    "({z} >= 0 and {h} == {z}) or ({z} <= 0 and {h} == 0)",
    "({h} >= 0 and {h} == {z}) or ({z} <= 0 and {h} == 0)",
    "{h} >= 0 and {h} >= {z} and ({h} == 0 or {h} == {z})",
    "2 * {h} - {z} == abs({z})",
]


def model_of(support, weight=1, **bounds):
    return Model(support, weight, bounds=SQUARE | bounds, booleans=["b"], over=["x", "y"])


def at(term, point):
    values = {k: truth(v) if k == "b" else constant(fmpq(v.numerator, v.denominator)) for k, v in point.items()}
    (value,) = substitute([term], values)
    return value is TRUE if value.is_formula else Fraction(str(as_number(value)))


def check(problem, inside=lambda x, y, b: True, **expected):
    box = {name: [Fraction(str(end)) for end in ends] for name, ends in problem.box.items()}
    for point in POINTS:
        in_box = all(low < point[name] < high for name, (low, high) in box.items())
        assert (in_box and all(at(factor, point) for factor in problem.factors)) == inside(**point)
        for name, function in expected.items() if inside(**point) else ():
            assert at(problem.definitions[name], point) == function(**point)


@pytest.mark.parametrize("relu", RELUS)
def test_spellings_of_a_relu(relu):
    model = model_of([relu.format(h="h", z="z"), "z == x - y"])
    problem = prepare(model)
    check(problem, h=lambda x, y, b: max(x - y, 0))
    assert problem.factors == ()
    assert list(problem.box) == ["x", "y"]
    negative = {"x": Fraction(0), "y": Fraction(1, 2)}
    assert at(problem.restate(model.formula("h <= 0")), negative)
    assert not at(problem.restate(model.formula("h < 0")), negative)


@pytest.mark.parametrize(
    ("support", "h", "g"),
    [
        ("h + g == x and h - g == y", "(x + y) / 2", "(x - y) / 2"),
        ("h + g == x and g + k == y and k + h == 0", "(x - y) / 2", "(x + y) / 2"),
        ("g == 2 * h and h == k + 1 and k == x", "x + 1", "2 * x + 2"),
        ("(h == x and g == y) if b else (h == y and g == x)", "x if b else y", "y if b else x"),
        ("(x > y and h == x and g == h + 1) or (x <= y and h == y and g == 0)", "max(x, y)", "(x + 1) * (x > y)"),
        ("(h == x and g == h) if b else (g == y and h == 2 * g)", "x if b else 2 * y", "x if b else y"),
        ("(h + g == x and h - g == y) if b else (h == 0 and g == 1)", "b * (x + y) / 2", "(x - y) / 2 if b else 1"),
        ("implies(b, h == x) and implies(not b, h == g) and g == abs(y)", "x if b else abs(y)", "abs(y)"),
        ("(2 if b else 4) * h == x and g == 3", "x / (2 if b else 4)", "3"),
        ("h + max(h, 0) == x and g == h", "min(x, x / 2)", "min(x, x / 2)"),
        ("implies(x <= 1, h == x) and g == y", "x", "y"),
        ("h == x and 2 * h == 2 * g and g == x", "x", "x"),
    ],
)
def test_systems(support, h, g):
    check(prepare(model_of(support)), h=eval(f"lambda x, y, b: {h}"), g=eval(f"lambda x, y, b: {g}"))


def test_what_a_definition_constrains_is_kept():
    check(prepare(model_of("h == x + y", h=(0, 1))), lambda x, y, b: 0 < x + y < 1)
    partial = model_of("(x > 0 and h == x and y < 0) or (x < -0.5 and h == 0)")
    check(prepare(partial), lambda x, y, b: (x > 0 and y < 0) or x < -0.5, h=lambda x, y, b: max(x, 0))
    clash = model_of("implies(x > 0, h == 1) and implies(x < 0.5, h == 2)")
    check(prepare(clash), lambda x, y, b: not 0 < x < 0.5, h=lambda x, y, b: 1 if x > 0 else 2)


def test_reals_that_are_only_determined_together():
    model = model_of("(h == 0 or h == x or h == y) and (g == x or g == h) and g < x and x < 0")
    check(prepare(model), lambda x, y, b: y < x < 0, h=lambda x, y, b: y, g=lambda x, y, b: y)


def test_a_definition_can_bound_an_integrated_real():
    assert prepare(Model("h == 2 * x", bounds={"h": (0, 1)}, over=["x"])).box == {"x": (0, fmpq(1, 2))}


def test_a_real_needs_no_definition_without_mass():
    check(prepare(model_of("implies(x > 0, h == x)", "1 if x > 0 else 0")), lambda x, y, b: x > 0)
    assert prepare(model_of("h > x and x > y and y > h")).factors == (FALSE,)


@pytest.mark.parametrize(
    "support",
    [
        "h > x",
        "h != x",
        "implies(x > 0, h == x)",
        "implies(b, h == x) and g == h",
        "h == x or h == y",
        "abs(h) == x",
        "max(h, 0) == max(x, 0)",
        "g + h == x",
        "g == max(x, 0) and implies(g > 0, h == g) and implies(g < 0, h == 0)",
        "h == x or (0 < y < 1e-30 and h == 0)",
    ],
)
def test_an_undetermined_real_is_named(support):
    with pytest.raises(ModelError, match=r"'h' is not in `over`"):
        prepare(model_of(support))


@pytest.mark.parametrize("relu", [RELUS[0], RELUS[1], RELUS[4], RELUS[8]])
def test_a_shuffled_network(relu):
    rng, inputs, constraints, neurons = random.Random(0), ["x", "y"], [], []
    for layer in range(3):
        outputs = [f"h{layer}{i}" for i in range(3)]
        for h in outputs:
            z = " + ".join([*[f"{rng.choice([-3, -1, 2, 5])} * {name}" for name in inputs], "1"])
            constraints += [f"z{h} == {z}", relu.format(h=h, z=f"z{h}")]
            neurons.append((h, z))
        inputs = outputs
    rng.shuffle(constraints)
    problem = prepare(model_of(constraints))
    for point in POINTS[::7]:
        values = dict(point)
        for h, z in neurons:
            values[h] = max(eval(z, None, values), 0)
        assert [at(problem.definitions[h], point) for h in inputs] == [values[h] for h in inputs]
        assert all(at(factor, point) for factor in problem.factors)


def test_a_long_chain_in_reverse():
    chain = [f"h{i + 1} == h{i} + 1" for i in reversed(range(1500))]
    check(prepare(model_of([*chain, "h0 == x"])), h1500=lambda x, y, b: x + 1500)


@pytest.mark.parametrize(
    ("support", "weight", "expected"),
    [
        ("y == 2 * x", 1, ["x", "y"]),
        ("y == max(x, 0)", 1, ["x", "y"]),
        ("(y == x) if x > 0 else (y == 0)", 1, ["x", "y"]),
        ("x == y and x <= y", 1, ["x", "y"]),
        (True, "1 if x == y else 0", ["x", "y"]),
        ("x == y or x < y", 1, []),
        ("x == y or x < 0.5", 1, ["x", "y"]),
        ("x == 0.25 or x == 0.5", 1, ["x"]),
        ("(x == 0) if not b else (0 <= x <= 1)", 1, ["x"]),
        ("x == y and x < y", 1, []),
        ("x == y + 5", 1, []),
        ("x <= y and y <= x", 1, []),
        ("x == 0.5", 1, ["x"]),
        ("x < 0.5 or x == 0.5", 1, []),
        ("x == y", 0, []),
        ("x != y", "x", []),
    ],
)
def test_flattening_equalities(support, weight, expected):
    assert sorted(removed_case(Model(support, weight, bounds=SQUARE))) == expected


def test_flattening_after_substitution():
    assert removed_case(model_of("h == x and h == y")) == ["x", "y"]
    assert removed_case(model_of("h == x and h > 1")) == []
