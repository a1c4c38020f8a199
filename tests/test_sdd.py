"""The SDD of a support, against the cells that brute force finds."""

import os
import sys
from importlib.util import find_spec
from itertools import product

import pytest
from hypothesis import given, settings

from fubini.compiler.problem import prepare
from fubini.compiler.sdd import to_sdd
from fubini.errors import FubiniError
from fubini.model.model import Model
from fubini.model.terms import FALSE
from tests import oracle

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
