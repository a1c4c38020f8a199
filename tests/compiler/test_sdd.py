"""The SDD of a support, against the cells that brute force finds, and compiling through an SDD."""

import os
import random
import sys
from importlib.util import find_spec
from itertools import product

import pytest
from hypothesis import given, settings

import fubini
from fubini.circuits.nodes import ZERO
from fubini.cli import main
from fubini.compiler.prepare.problem import prepare
from fubini.compiler.sdd import vtrees
from fubini.compiler.sdd.support import to_sdd
from fubini.errors import FubiniError
from fubini.formats.model import Model
from fubini.model.evaluation import evaluate
from fubini.model.terms import FALSE
from tests import oracle
from tests.integration.test_properties import bound_variables

needs_pysdd = pytest.mark.skipif(find_spec("pysdd") is None, reason="needs the extra `sdd`")
SQUARE = {"x": (0, 1), "y": (0, 1)}


def sdd_of(support, weight=1, **options):
    return to_sdd(prepare(Model(support, weight, **options)))


def accepts(sdd, values):
    node = sdd.node
    for number, value in zip(sdd.literals, values):
        node = sdd.manager.condition(number if value else -number, node)
    return bool(node.is_true())


def check(support, bounds, booleans):
    problem = prepare(Model(support, bounds=bounds, booleans=booleans))
    sdd, box = to_sdd(problem), bounds if problem.factors == (FALSE,) else problem.box
    for values in product([True, False], repeat=len(sdd.literals)):
        cell = [f"({text})" if value else f"(not ({text}))" for text, value in zip(sdd.literals.values(), values)]
        volume = oracle.wmi(" and ".join([*cell, f"({support})"]), "1", box, booleans)
        assert accepts(sdd, values) == (volume > 0)


def test_without_pysdd_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pysdd.sdd", None)
    with pytest.raises(FubiniError, match=r"\.\[sdd\]"):
        sdd_of("a or b")
    with pytest.raises(FubiniError, match=r"\.\[sdd\]"):
        fubini.compile(Model("x < y", bounds=SQUARE), sdd=True)


@needs_pysdd
@settings(derandomize=True, deadline=None, max_examples=40)
@given(oracle.problems(max_reals=3) | oracle.sparse_problems(cycle=True, max_reals=3))
def test_models_are_the_cells_of_the_support(problem):
    check(problem.support, problem.bounds, problem.booleans)


@needs_pysdd
@pytest.mark.parametrize(
    "support",
    [
        "(x < y) ^ (y < z) ^ (z < x)",
        "(x < 0.2) ^ (x < 0.7) ^ (y < 0.5) ^ (x + y < 0.7) ^ (y < z) ^ (z < 0.5) ^ (2 * x < y)",
        "(x + y + z < 1) ^ (x + y < 1) ^ (z < 0.5) ^ (x + y + z < 1.5)",
        "(x if x > y else y) < 0.5 or (z if z > 0.5 else 0) <= 0",
    ],
)
def test_inconsistent_assignments_are_left_out(support):
    check(support, SQUARE | {"z": (0, 1)}, [])


@needs_pysdd
def test_only_a_guard_of_the_whole_weight_counts():
    assert sdd_of(True, "x if a or b else 0", bounds=SQUARE).node.global_model_count() == 3
    assert sdd_of(True, "x if a else (1 if b else 0)", bounds=SQUARE).node.global_model_count() == 4


@needs_pysdd
def test_a_chain_too_long_for_a_linear_vtree():
    sdd = sdd_of([f"b{i} ^ b{i + 1}" for i in range(1000)])
    assert sdd.node.model_count() == 2


@needs_pysdd
def test_a_tree_of_reals():
    edges = [f"(x{i // 3} < x{i + 1}) ^ b{i}" for i in range(30)]
    sdd = sdd_of(edges, bounds={f"x{i}": (0, 1) for i in range(31)})
    assert sdd.node.global_model_count() == 2**30  # a tree has no cycle, so its edges can point either way


@needs_pysdd
@pytest.mark.parametrize(("support", "count"), [("x < y or (b and x < 0.5)", 5), ("b", 1), (True, 1), (False, 0)])
def test_pysdd_reads_the_files_back(tmp_path, support, count):
    from pysdd.sdd import SddManager, Vtree

    sdd = sdd_of(support, bounds=SQUARE)
    assert sdd.save(tmp_path / "modèle.sdd") == (tmp_path / "modèle.sdd", tmp_path / "modèle.vtree")
    manager = SddManager.from_vtree(Vtree.from_file(os.fsencode(tmp_path / "modèle.vtree")))
    node = manager.read_sdd_file(os.fsencode(tmp_path / "modèle.sdd"))
    assert node.global_model_count() == sdd.node.global_model_count() == count
    assert f"variables={len(sdd.literals)}" in repr(sdd)


@needs_pysdd
def test_a_missing_folder_is_an_error(tmp_path):
    with pytest.raises(FubiniError, match="cannot write"):
        sdd_of("a or b").save(tmp_path / "missing" / "model")


def clausal_model(seed):
    """Random clauses over ten Booleans, some of them weighted, and some tied together by reals or by a weight."""
    rng, names = random.Random(seed), [f"b{i}" for i in range(10)]

    def literals(count):
        return [rng.choice([name, f"(not {name})"]) for name in rng.sample(names, count)]

    support = [rng.choice([" or ", " or ", " ^ "]).join(literals(3)) for _ in range(rng.randint(2, 9))]
    support += [f"{b} or {atom}" for b, atom in zip(literals(3), ["x < y", "y < 0.7", "z > 0.4"])]
    weights = [f"({rng.randint(2, 9)} if {b} else 1)" for b in literals(5)]
    weights += ["(x + 1 if {} else 2) * (z if {} else 1) * (5 if {} and {} else 1) * 3".format(*literals(4))]
    return Model(support, " * ".join(weights), bounds=SQUARE | {"z": (0, 1), "unused": (0, 2)}, booleans=names)


def check_compilation(model):
    """Check a circuit's structure, and its answers against the default compiler's."""
    circuit, expected = fubini.compile(model, exact=True, sdd=True), fubini.compile(model, exact=True)
    assert circuit.wmi() == expected.wmi()
    assert circuit.root is ZERO or bound_variables(circuit.root) == {*model.reals, *model.booleans}
    for name in model.booleans if expected.wmi() else ():
        assert circuit.marginal(name) == expected.marginal(name)
    for name in model.reals if expected.wmi() else ():
        assert circuit.marginal(name).pdf(0.3) == expected.marginal(name).pdf(0.3)
    return circuit, expected


@needs_pysdd
@pytest.mark.parametrize("seed", range(20))
def test_compiling_through_an_sdd_changes_no_answer(seed):
    circuit, expected = check_compilation(clausal_model(seed))
    for query in ["x + y < 1", "b0 ^ b7", "b3 or x < z"]:
        assert circuit.wmi(query) == expected.wmi(query)


@needs_pysdd
@pytest.mark.parametrize(
    ("support", "weight"),
    [
        (True, 3),
        (False, 1),
        ("x < y", "x + y"),
        ("a or x < y", "2 if b else x"),
        (["a", "a or b", "b or c"], 1),
        (["a or b", "a or x < 0.5", "b or x < y"], 1),
        (["a or b", "a or not b", "not a or b", "not a or not b"], "x"),
        (["a or b", "not a or x < y", "not a or y < x"], "1 if b else -3"),
    ],
)
def test_compiling_with_few_booleans_clauses_or_solutions(support, weight):
    check_compilation(Model(support, weight, bounds=SQUARE))


@needs_pysdd
def test_groups_stay_whole_in_a_vtree_that_was_too_deep(monkeypatch):
    monkeypatch.setattr(vtrees, "MAX_DEPTH", 1)
    check_compilation(clausal_model(0))


@needs_pysdd
def test_compiling_a_long_chain():
    assert fubini.compile(Model([f"b{i} ^ b{i + 1}" for i in range(500)]), sdd=True).wmi() == 2


@needs_pysdd
def test_a_circuit_from_an_sdd_is_saved_conditioned_and_sampled(tmp_path):
    model = clausal_model(1)
    fubini.compile(model, sdd=True).save(tmp_path / "model.fubini")
    circuit, expected = fubini.load(tmp_path / "model.fubini"), fubini.compile(model)
    assert circuit.condition("b2 or x < z").marginal("b5") == pytest.approx(expected.probability("b5", "b2 or x < z"))
    sample = circuit.sample(4000, seed=0)
    assert evaluate([model.support], sample)[0].all()
    for name in model.booleans:
        assert sample[name].mean() == pytest.approx(expected.marginal(name), abs=0.04)


@needs_pysdd
@pytest.mark.parametrize("command", ["query", "info"])
def test_the_command_line_takes_sdd_but_not_with_max_width(tmp_path, capsys, command):
    clausal_model(1).save(path := tmp_path / "model.json")
    assert main([command, str(path), "--sdd"]) == 0
    assert main([command, str(path), "--sdd", "--max-width", "1"]) == 2
    assert "sdd cannot go with max_width" in capsys.readouterr().err
