"""ReCoIn's steps from model to model, and the fixed point of its loop."""

import itertools
import math
import pickle
from fractions import Fraction

import pytest
from flint import fmpq
from hypothesis import assume, given
from hypothesis import strategies as st

import fubini
from fubini import recoin
from fubini.model.rewriting import factorize
from fubini.model.terms import variables
from tests.cases import WORKED_EXAMPLE, examples
from tests.oracle import problems, sparse_problems, wmi

UNIT_BOX = dict.fromkeys("xyzw", (0, 1))
CYCLE = fubini.Model(
    "x + y < 1.5 and z + w > 0.3",
    "(1 + x) * (3 if y < z else 1) * (1 + w * x) * (1 + z**2)",
    bounds=UNIT_BOX,
)
# The hub x has a weight and a constraint of its own, which its copies must count once.
STAR = fubini.Model(
    "(x < 0.6 or x > 0.7) and y < x and x + z > 0.5",
    "(1 + 5 * x**2) * (x + w) * (1 + y)",
    bounds=UNIT_BOX,
    queries=["x < 0.25", "x < 0.8", "y < 0.3", "z < 0.5", "w < 0.5"],
)


def answers(model):
    circuit = fubini.compile(model, exact=True)
    return [circuit.wmi(query) for query in (None, *model.queries)]


def relaxation(model, edges):
    augmented, copies = recoin.augment(model, edges)
    return *recoin.relax(augmented, copies), copies


@examples(15)
@given(problems(signed=True, max_reals=2))
def test_booleans_to_reals_keeps_every_integral(problem):
    model = recoin.booleans_to_reals(fubini.Model(**problem.kwargs, queries=problem.queries))
    assert not model.booleans and len(model.bounds) == len(problem.bounds) + len(problem.booleans)
    assert answers(model) == problem.answers()


@examples(15)
@given(sparse_problems(cycle=True, signed=True, max_reals=3), st.data())
def test_augment_keeps_every_integral(problem, data):
    model = fubini.Model(**problem.kwargs, queries=problem.queries)
    scopes = [variables(factor)[0] for factor in factorize([model.support, model.weight])]
    pairs = sorted({pair for reals in scopes for pair in itertools.permutations(reals, 2)})
    assume(pairs)
    edges = data.draw(st.lists(st.sampled_from(pairs), min_size=1, max_size=3, unique=True))
    augmented, copies = recoin.augment(model, edges)
    assert list(copies.values()) == [variable for variable, _ in edges]
    assert answers(augmented) == problem.answers()


def test_new_names_avoid_those_of_the_model():
    bounds = dict.fromkeys(["x", "x_copy1", "T_b"], (0, 1))
    model = fubini.Model("b or x < x_copy1", "1 + T_b", bounds=bounds)
    augmented, _ = recoin.augment(recoin.booleans_to_reals(model), [("x", "x_copy1")])
    assert len(augmented.bounds) == 5 and answers(augmented) == [Fraction(9, 4)]


@pytest.mark.parametrize("edge", [("y", "z"), ("x", "x"), ("x", "unknown")])
def test_augment_refuses_what_is_no_edge(edge):
    with pytest.raises(fubini.ModelError, match="not an edge"):
        recoin.augment(STAR, [edge])


def test_example_a1_has_a_real_for_its_boolean():
    model = recoin.booleans_to_reals(WORKED_EXAMPLE)
    assert model.bounds["T_b"] == (-1, 1)
    assert answers(model) == answers(WORKED_EXAMPLE) and answers(model)[0] == Fraction(11173, 480)


def test_example_a2_ties_a_copy_to_z():
    model, copies = recoin.augment(recoin.booleans_to_reals(WORKED_EXAMPLE), [("z", "x")])
    assert copies == {"z_copy1": "z"} and model.bounds["z_copy1"] == (0, 2)
    assert {model.formula("x + z_copy1 >= 2"), model.formula("z == z_copy1")} <= set(factorize([model.support]))
    assert answers(model)[0] == Fraction(11173, 480)


def test_example_a3_parts_into_a_relaxed_and_a_remaining_model():
    relaxed, remaining, _ = relaxation(recoin.booleans_to_reals(WORKED_EXAMPLE), [("z", "x")])
    bounds = {"x": (1, 2), "y": (1, 2), "z": (0, 2), "c": (0, 2)}
    circuit = fubini.compile(relaxed, exact=True)
    assert circuit.wmi() == wmi("x + y <= 3 and x + c >= 2 and y + z <= 3", "3 * x**2 * 2 * y * z * (x + y)", bounds)
    assert circuit.width == 1
    tie = fubini.compile(remaining["z_copy1"], exact=True)
    assert (tie.wmi(), tie.wmi("z <= 0.5 and z_copy1 <= 0.5"), tie.wmi("z < z_copy1")) == (2, Fraction(1, 2), 0)


def test_random_thresholds_are_seeded_and_start_neutral():
    relaxed, _, copies = relaxation(STAR, [("x", "y"), ("x", "z")])
    first, again, other = (recoin.random_compensations(relaxed, copies, 5, seed) for seed in (1, 1, 2))
    assert first == again != other
    for each in first:
        assert len(each.thresholds) == 5 and all(a < b for a, b in itertools.pairwise([0, *each.thresholds, 1]))
    assert answers(recoin.add_compensations(relaxed, first)) == answers(relaxed)


@pytest.mark.parametrize(("model", "edges"), [(CYCLE, [("x", "w")]), (STAR, [("x", "y"), ("x", "w")])])
@pytest.mark.parametrize("is_random", [True, False])
def test_theorem_4_3_literals_match_at_convergence(model, edges, is_random):
    relaxed, remaining, copies = relaxation(model, edges)
    start = recoin.random_compensations(relaxed, copies, 4, seed=3) if is_random else None
    fitted = recoin.fit_compensations(relaxed, copies, start, literals=4, tolerance=1e-6)
    assert fitted.report.residual <= 1e-6
    assert not start or [each.thresholds for each in fitted.compensations] == [each.thresholds for each in start]
    circuit, overlaps = fubini.compile(recoin.add_compensations(relaxed, fitted.compensations)), []
    for each in fitted.compensations:
        tie = fubini.compile(recoin.add_compensations(remaining[each.copy], [each]))
        overlaps.append(tie.wmi())
        assert len(each.thresholds) == 4
        for threshold in each.thresholds:
            literals = [f"{name} <= {threshold}" for name in (each.variable, each.copy)]
            both = tie.probability(" and ".join(literals))
            assert circuit.probabilities(literals) == pytest.approx([both, both], abs=2e-6)
    assert float(fitted.correction) == pytest.approx(1 / math.prod(overlaps))


@pytest.mark.parametrize("others", ["y", "yz", "yzw"])
def test_cutting_a_tree_converges_to_the_truth_as_literals_grow(others):
    relaxed, _, copies = relaxation(STAR, [("x", other) for other in others])
    exact, errors = fubini.compile(STAR), []
    for literals in (1, 8, 64):
        compensations, correction, _ = recoin.fit_compensations(relaxed, copies, literals=literals, tolerance=1e-6)
        circuit = fubini.compile(recoin.add_compensations(relaxed, compensations))
        pairs = zip(circuit.probabilities(STAR.queries), exact.probabilities(STAR.queries))
        errors.append((max(abs(p - q) for p, q in pairs), abs(circuit.wmi() * float(correction) / exact.wmi() - 1)))
    for coarse, middle, fine in zip(*errors):
        assert coarse > 3 * middle > 30 * fine and fine < 3e-4


def test_failure_to_converge_carries_the_last_state():
    relaxed, _, copies = relaxation(CYCLE, [("x", "w")])
    start = recoin.random_compensations(relaxed, copies, 3)
    with pytest.raises(recoin.ConvergenceError, match="after 2 iterations") as caught:
        recoin.fit_compensations(relaxed, copies, start, tolerance=1e-6, max_iterations=2)
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, fubini.FubiniError) and error.report.iterations == 2 and error.report.residual > 1e-6
    assert error.compensations[0].weights != (fmpq(1),) * 4
    resumed = recoin.fit_compensations(relaxed, copies, error.compensations, tolerance=1e-6)
    assert resumed.report.history[0] == pytest.approx(error.report.residual) and resumed.report.residual <= 1e-6
