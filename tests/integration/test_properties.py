"""Both modes against the brute-force oracle, on random problems."""

import re
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fubini
from fubini.circuits.nodes import ZERO, Choice, Convolution, Decision, Integral, Product, Sum, nodes
from fubini.integration.algebras.pieces import Pieces
from tests.cases import agrees, close, examples, family
from tests.oracle import Problem, atoms, boxes, formulas, problems, renamings, sparse_problems, weights

KINDS = {
    "dense": problems(),
    "signed": problems(signed=True),
    "chain": sparse_problems(),
    "cycle": sparse_problems(cycle=True),
    "signed cycle": sparse_problems(cycle=True, signed=True, max_reals=3),
}
ANY_PROBLEM = st.one_of(*KINDS.values())
DISTRIBUTIONS = problems(max_reals=3) | sparse_problems(max_reals=3) | sparse_problems(cycle=True, max_reals=3)


def both_modes(problem):
    return [fubini.compile(fubini.Model(**problem.kwargs), exact=exact) for exact in (False, True)]


@pytest.mark.parametrize("kind", KINDS)
@examples(15)
@given(st.data())
def test_integrals_are_the_oracles(kind, data):
    problem = data.draw(KINDS[kind])
    truths = problem.answers()
    for circuit in both_modes(problem):
        for query, truth in zip([None, *problem.queries], truths):
            assert agrees(circuit.wmi(query), truth, circuit.exact), (query, circuit.exact)


@examples(20)
@given(DISTRIBUTIONS, st.data())
def test_expectations_are_the_oracles(problem, data):
    conditions = formulas(st.sampled_from(problem.queries), 0)
    expression = data.draw(weights(problem.bounds, conditions, signed=True, depth=1))
    if total := problem.wmi():
        truth = problem.wmi(factor=expression) / total
        for circuit in both_modes(problem):
            assert agrees(circuit.expectation(expression), truth, circuit.exact)


@examples(20)
@given(DISTRIBUTIONS)
def test_conditioning_is_a_ratio_of_the_oracles(problem):
    query, evidence = problem.queries[0], problem.queries[-1]
    whole, part = problem.wmi(evidence), problem.wmi(f"{query} and {evidence}")
    for circuit in both_modes(problem):
        if whole:
            assert agrees(circuit.probability(query, given=evidence), part / whole, circuit.exact)
            assert agrees(circuit.condition(evidence).wmi(query), part, circuit.exact)
        else:
            with pytest.raises(fubini.MassError, match="zero"):
                circuit.condition(evidence)


@examples(20)
@given(DISTRIBUTIONS, st.data())
def test_marginals_are_the_oracles(problem, data):
    name = data.draw(st.sampled_from(list(problem.bounds)))
    t = problem.bounds[name][0] + data.draw(st.integers(0, 8)) / 8
    if total := problem.wmi():
        below, mean, square = (
            problem.wmi(*args) / total for args in ([f"{name} <= {t}"], [1 < 2, name], [1 < 2, f"{name}**2"])
        )
        for circuit in both_modes(problem):
            marginal = circuit.marginal(name)
            assert agrees(marginal.cdf(t), below, circuit.exact)
            assert agrees(float(marginal.cdf([t])[0]), below, False)
            assert agrees(marginal.mean, mean, circuit.exact)
            assert agrees(marginal.variance, square - mean**2, circuit.exact)
            assert marginal.cdf(marginal.quantile(0.3)) == pytest.approx(0.3, rel=1e-7)


@examples(25)
@given(ANY_PROBLEM, st.data())
def test_names_and_order_do_not_matter(problem, data):
    original, renamed = both_modes(problem)[1], data.draw(renamings(problem))
    for circuit in both_modes(renamed):
        for old, new in zip([None, *problem.queries], [None, *renamed.queries]):
            assert agrees(circuit.wmi(new), original.wmi(old), circuit.exact)


@st.composite
def long_sums(draw):
    """One sum over four reals, which have weights of their own, with queries on a real, a pair and the sum."""
    bounds = draw(boxes(4, 4))
    total = draw(atoms(bounds, min_reals=4))
    own = [draw(atoms({x: bounds[x]})) for x in bounds]
    factors = [
        f"({draw(st.sampled_from(['1', '2', '0', f'{x}**2']))} if {own[i]} else 1)" for i, x in enumerate(bounds)
    ]
    queries = [draw(atoms({"x1": bounds["x1"]})), draw(atoms({x: bounds[x] for x in ("x0", "x3")})), total]
    factors.append(f"(3 if {total} else {draw(st.sampled_from([0, 1]))})")
    return Problem("True", " * ".join(factors[draw(st.integers(1, 3)) :]), bounds, [], queries)


@examples(8)
@given(long_sums())
def test_long_sums_are_the_oracles(problem):
    truths = problem.answers()
    for circuit in both_modes(problem):
        assert all(map(agrees, map(circuit.wmi, [None, *problem.queries]), truths, [circuit.exact] * 4))


@examples(20)
@given(sparse_problems(max_reals=7) | sparse_problems(cycle=True, max_reals=5) | long_sums() | KINDS["signed cycle"])
def test_rounding_at_every_step_keeps_the_promise(problem):
    rounded, exact = both_modes(problem)
    with mock.patch.object(Pieces, "is_heavy", return_value=True):
        rounded = fubini.compile(rounded.model)
        found = list(map(rounded.wmi, [None, *problem.queries]))
    assert all(map(close, found, map(exact.wmi, [None, *problem.queries])))


@examples(20)
@given(DISTRIBUTIONS, st.integers(1, 15))
def test_an_observed_value_is_the_oracles_substitution(problem, sixteenths):
    bounds = dict(problem.bounds)
    value = bounds.pop("x0")[0] + sixteenths / 16
    support, weight, query = (
        t.replace("x0", f"({value})") for t in (problem.support, problem.weight, problem.queries[-1])
    )
    whole, part = Problem(support, weight, bounds, problem.booleans, [query]).answers()
    for circuit in both_modes(problem) if whole and problem.wmi() else ():
        if not re.search(r"\(-?\d \* x0 [<>]", problem.support + problem.weight):  # off jumps
            observed = circuit.condition(values={"x0": value})
            assert agrees(observed.wmi(problem.queries[-1]), part, circuit.exact)
            assert agrees(circuit.marginal("x0").pdf(value), whole / problem.wmi(), circuit.exact)


def bound_variables(root):
    """Check that a circuit is smooth and decomposable, and return what its root integrates or chooses."""
    bound = {}
    for node in nodes(root):
        below = [bound[child] for child in node.children if child is not ZERO]
        bound[node] = frozenset().union(*below)
        if isinstance(node, Product | Convolution):
            assert sum(map(len, below)) == len(bound[node]), "not decomposable"
        if isinstance(node, Sum | Decision):
            assert all(each == bound[node] for each in below), "not smooth"
        if isinstance(node, Convolution):
            bound[node] |= {name for name, _ in node.form}
        elif isinstance(node, Integral | Choice) and not node.name.startswith("sum "):
            assert node.name not in bound[node]
            bound[node] |= {node.name}
    return bound[root]


def check_structure(model):
    root = fubini.compile(model).root
    assert not root.scope
    assert root is ZERO or bound_variables(root) == {*model.reals, *model.booleans}


@examples(40)
@given(ANY_PROBLEM)
def test_circuits_are_smooth_and_decomposable(problem):
    check_structure(fubini.Model(**problem.kwargs))


@pytest.mark.parametrize(
    "name", ["tree/snow-10", "structured/xor-8", "structured/click-3", "boolean/30", "det/4-3-5-50", "scale/budget-10"]
)
def test_the_families_are_smooth_and_decomposable(name):
    check_structure(family(name))


def test_the_circuit_is_a_shared_dag():
    circuit = fubini.compile(fubini.Model(" ^ ".join(f"b{i}" for i in range(60))))
    paths = {}
    for node in nodes(circuit.root):
        paths[node] = sum(paths[child] for child in node.children) or 1
    assert circuit.wmi() == 2**59
    assert paths[circuit.root] > 2**59
    assert circuit.statistics().nodes < 600
