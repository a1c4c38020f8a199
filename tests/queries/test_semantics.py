"""What an integral means, against closed forms and the models of Zeng et al. (NeurIPS 2020)."""

import math
from fractions import Fraction
from itertools import product

import pytest

import fubini
from benchmarks.families.sums import subset_chain, subset_tree
from fubini import MassError, Model, ModelError
from tests.cases import WORKED_EXAMPLE, agrees, close, cube, names, ordering, read_instance, simplex

both_modes = pytest.mark.parametrize("exact", [False, True], ids=["float", "exact"])


def irwin_hall(count, level):
    terms = [(-1) ** k * math.comb(count, k) * (level - k) ** count for k in range(math.floor(level) + 1)]
    return Fraction(sum(terms)) / math.factorial(count)


CLOSED_FORMS = {
    "worked example": (WORKED_EXAMPLE, Fraction(11173, 480)),
    "no variables": (Model(True, 3), 3),
    "Booleans only": (Model("a or b", "3 if a else 1"), 7),
    "unused Boolean": (Model(True, "x", bounds=cube("x"), booleans=["b"]), 1),
    "unused real": (Model(True, "x**2", bounds={"x": (-1, 2), "unused": (0, 0.1)}), Fraction(3, 10)),
    "declared bounds": (Model("-5 <= x <= 5", bounds={"x": (0, 1)}), 1),
    "implied bounds": (Model("x >= 0 and y >= 0 and x + y <= 1"), Fraction(1, 2)),
    "bounded by the weight": (Model(True, "x if 0 < x < 2 else 0"), 2),
    "decimals": (Model("0.1 <= x <= 0.3", 0.1), Fraction(1, 50)),
    "signed": (Model(True, "x - 2", bounds=cube("x")), Fraction(-3, 2)),
    "cancelling": (Model(True, "x - y", bounds=cube("xy")), 0),
    "nearly cancelling": (Model("x + y + z <= 1", "x - y + 1e-30", bounds=cube("xyz")), Fraction(1, 6 * 10**30)),
    "unsatisfiable": (Model("x < 0 and x > 1"), 0),
    "flat": (Model("x <= y and y <= x", bounds=cube("xy")), 0),
    "a null set more": (Model("(x == y and x < 0.5) or x < 0.5", bounds=cube("xy")), Fraction(1, 2)),
    "a null set less": (Model("x != y", bounds=cube("xy")), 1),
    "distance": (Model(True, "x - y if x > y else y - x", bounds=cube("xy")), Fraction(1, 3)),
    "Beta": (Model(True, "x**40 * (1 - x)**60", bounds=cube("x")), Fraction(1, 101 * math.comb(100, 40))),
    "ordering": (ordering(40), Fraction(1, math.factorial(40))),
    "Dirichlet": (simplex(4, "x0 * x1**2 * x3**3"), Fraction(2 * 6, math.factorial(10))),
    "Irwin-Hall": (simplex(30, level=12.5), irwin_hall(30, Fraction(25, 2))),
    "sliver": (Model("0 <= x - y <= 1e-20", bounds=cube("xy")), Fraction(1, 10**20) - Fraction(1, 2 * 10**40)),
    "far from zero": (Model("x <= y", "y - x", bounds=cube("xy", 10**12, 10**12 + 1)), Fraction(1, 6)),
    "defined": (Model("y == 2 * x", "y", bounds={"x": (0, 1), "y": (0, 1)}, over=["x"]), Fraction(1, 4)),
}


@both_modes
@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_closed_forms(name, exact):
    model, truth = CLOSED_FORMS[name]
    assert agrees(fubini.compile(model, exact=exact).wmi(), truth, exact)


@both_modes
@pytest.mark.parametrize("reduction", [subset_chain, subset_tree])
def test_the_reductions_count_subset_sums(reduction, exact):
    numbers, targets = [3, 1, 4, 2], [0, 5, 6, 10]
    model, n = read_instance(reduction(numbers, targets)), len(numbers)
    unit = Fraction(1, n) ** n if reduction is subset_chain else Fraction(1, 2 * n) ** (2 * n - 1)
    sums = [sum(picked) for picked in product(*[(0, number) for number in numbers])]
    circuit = fubini.compile(model, exact=exact)
    assert agrees(circuit.wmi(), 2**n * unit, exact)
    for query, target in zip(model.queries, targets):
        assert agrees(circuit.wmi(query), sums.count(target) * unit, exact)


def test_width_counts_the_reals_left_free():
    cycle = Model([f"x{i} + x{(i + 1) % 6} <= 1.5" for i in range(6)], bounds=cube(names(6)))
    assert [fubini.compile(model).width for model in (ordering(1), ordering(8), simplex(12), cycle)] == [0, 1, 1, 2]


@pytest.mark.parametrize("power", [-5000, -320, 320, 5000])
def test_logarithms_and_probabilities_work_at_any_magnitude(power):
    circuit = fubini.compile(Model("x <= y", f"1e{power} * x", bounds=cube("xy")))
    assert circuit.log_wmi() == pytest.approx(power * math.log(10) - math.log(6), abs=1e-9)
    assert close(circuit.probability("y <= 0.5"), Fraction(1, 8))
    assert close(circuit.marginal("y").pdf([0.5])[0].item(), Fraction(3, 4))
    with pytest.raises(MassError, match="log_wmi"):
        circuit.wmi()


def test_a_long_chain_underflows_nowhere():
    circuit = fubini.compile(ordering(200))
    assert circuit.log_wmi() == pytest.approx(-math.lgamma(201), abs=1e-9)
    assert close(circuit.probability("x199 <= 0.5"), Fraction(1, 2**200))


def test_the_logarithm_of_zero_and_of_less():
    circuit = fubini.compile(Model(True, "x - 0.25", bounds=cube("x")))
    assert circuit.log_wmi("x > 2") == circuit.log_wmi("x < 0.5") == -math.inf
    with pytest.raises(MassError, match="negative"):
        circuit.log_wmi("x < 0.25")


NEED_A_DISTRIBUTION = [
    lambda circuit: circuit.probability("x < 0.5"),
    lambda circuit: circuit.probabilities([]),
    lambda circuit: circuit.condition("x < 0.5"),
    lambda circuit: circuit.marginal("x"),
    lambda circuit: circuit.expectation("x"),
    lambda circuit: circuit.moments(["x"], 1),
    lambda circuit: circuit.sample(1),
]


@both_modes
@pytest.mark.parametrize(("weight", "word"), [("x - 0.5", "zero"), ("0 * x", "zero"), ("x - 2", "negative")])
def test_a_distribution_needs_positive_mass(weight, word, exact):
    circuit = fubini.compile(Model(True, weight, bounds=cube("x")), exact=exact)
    for call in NEED_A_DISTRIBUTION:
        with pytest.raises(MassError, match=f"total mass is {word}"):
            call(circuit)


@both_modes
def test_negative_mass_is_an_error_where_it_is_met(exact):
    circuit = fubini.compile(Model(True, "x - 0.25", bounds=cube("x")), exact=exact)
    assert agrees(circuit.wmi("x < 0.25"), Fraction(-1, 32), exact)
    for call in (
        lambda: circuit.probability("x < 0.25"),
        lambda: circuit.probability("x > 0.25"),
        lambda: circuit.probability("x < 0.1", given="x < 0.25"),
        lambda: circuit.marginal("x").pdf(0.1),
        lambda: circuit.marginal("x").cdf([0.1, 0.9]),
        lambda: circuit.marginal("x").quantile(0.5),
        lambda: circuit.marginal("x").to_sympy(),
    ):
        with pytest.raises(MassError, match="negative"):
            call()


def test_a_negative_variance_is_an_error():
    circuit = fubini.compile(Model(True, "1 - 2 * x**2", bounds=cube("x", -1, 1)))
    with pytest.raises(MassError, match="negative"):
        _ = circuit.marginal("x").variance


@pytest.mark.parametrize("evidence", ["x > 2", "x == 0.5", "x > y", "x == y", "False"])
def test_evidence_of_probability_zero_is_an_error(evidence):
    circuit = fubini.compile(Model("x <= y", bounds=cube("xy")))
    for call in (lambda: circuit.condition(evidence), lambda: circuit.probability("x < 0.5", given=evidence)):
        with pytest.raises(MassError, match="probability zero"):
            call()


def test_an_unknown_variable_is_named():
    circuit = fubini.compile(WORKED_EXAMPLE)
    for call in (
        lambda: circuit.wmi("speed < 1"),
        lambda: circuit.probability("b", given="speed"),
        lambda: circuit.condition(values={"speed": 1}),
        lambda: circuit.marginal("speed"),
        lambda: circuit.expectation("speed"),
        lambda: circuit.moments(["x", "speed"], 0),
    ):
        with pytest.raises(ModelError, match="speed"):
            call()


def test_an_unbounded_real_is_named():
    with pytest.raises(ModelError, match="'depth'"):
        fubini.compile(Model("0 <= x <= 1 and depth >= x"))


def test_an_equality_that_takes_all_the_mass_points_to_over():
    with pytest.raises(ModelError, match=r"'x', 'y'.*over="):
        fubini.compile(Model("y == 2 * x", bounds=cube("xy")))


def test_a_bound_on_a_maximum_ties_no_reals():
    names = [f"x{i}" for i in range(30)]
    model = fubini.Model(f"0.25 < max({', '.join(names)}) <= 0.5", bounds=dict.fromkeys(names, (0, 1)))
    circuit = fubini.compile(model, exact=True)
    assert circuit.width == 0
    assert circuit.wmi() == Fraction(1, 2**30) - Fraction(1, 4**30)
    assert circuit.wmi(f"0.3 < min({', '.join(names)})") == Fraction(1, 5**30)


def test_counting_thresholds_ties_no_reals():
    count = " + ".join(f"(1 if x{i} > 0.5 else 0)" for i in range(24))
    circuit = fubini.compile(fubini.Model(f"{count} <= 8", bounds={f"x{i}": (0, 1) for i in range(24)}), exact=True)
    assert circuit.wmi() == Fraction(sum(math.comb(24, k) for k in range(9)), 2**24)
