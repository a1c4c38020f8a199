"""The solver and the test for an interior, against Fourier-Motzkin elimination."""

import gc
import os
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import pytest
from flint import fmpq
from hypothesis import given, settings
from hypothesis import strategies as st

from fubini.errors import BudgetError
from fubini.formats.model import Model
from fubini.geometry import simplex, smt
from fubini.geometry.smt import Solver, Theory, is_satisfiable
from fubini.model.comparisons import atom, primitive
from fubini.model.logic import boolean, disjoin, negate
from fubini.runtime.budget import Budget
from tests import oracle

BOX = {"x": (fmpq(0), fmpq(1)), "y": (fmpq(-1), fmpq(1, 2)), "z": (fmpq(1), fmpq(3))}
WALLS = {(1, 0, 0, 0), (-1, 0, 0, 1), (0, 1, 0, 1), (0, -2, 0, 1), (0, 0, 1, -1), (0, 0, -1, 3)}
ROWS = st.tuples(*[st.integers(-2, 2)] * 4).filter(lambda row: any(row[:3]))


def literal(row):
    """The literal that says `row . (x, y, z, 1) > 0`."""
    form, unit = primitive([(name, fmpq(a)) for name, a in zip(BOX, row) if a])
    return atom(form, "<=", -row[3] / unit), bool(unit < 0)


def check_prefixes(theory, rows):
    for size in range(len(rows) + 1):
        expected = not oracle.is_empty(frozenset(WALLS.union(rows[:size])))
        assert theory.has_interior([literal(row) for row in rows[:size]]) == expected


def random_rows(seed):
    rng = random.Random(seed)
    return [(rng.choice([-3, -1, 1, 2]), *[rng.randint(-3, 3) for _ in range(3)]) for _ in range(4)]


def pigeonhole(holes):
    sits = [[boolean(f"p{pigeon}_{hole}") for hole in range(holes)] for pigeon in range(holes + 1)]
    apart = [disjoin(map(negate, pair)) for column in zip(*sits) for pair in combinations(column, 2)]
    return [*map(disjoin, sits), *apart]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(ROWS, max_size=6))
def test_interior_agrees_with_elimination(rows):
    check_prefixes(Theory(BOX), rows)
    cold = Theory(BOX).has_interior([literal(row) for row in rows])
    assert cold == (not oracle.is_empty(frozenset(WALLS.union(rows))))


@pytest.mark.parametrize("steps", [0, 1])
def test_z3_takes_over_when_the_simplex_stalls(monkeypatch, steps):
    monkeypatch.setattr(simplex, "_MAX_STEPS", steps)
    for seed in range(30):
        check_prefixes(Theory(BOX), random_rows(seed))


def test_a_face_has_no_interior_and_a_sliver_has():
    diagonal = (("x", 1), ("y", -1))
    below = atom(diagonal, "<=", fmpq(0)), True
    assert not Theory(BOX).has_interior([below, (atom(diagonal, "<", fmpq(0)), False)])
    assert Theory(BOX).has_interior([below, (atom(diagonal, "<", fmpq(-1, 10**40)), False)])


def test_a_long_chain_in_a_box_that_grows():
    box = {}
    theory = Theory(box)
    box.update({f"x{i:03}": (fmpq(0), fmpq(1)) for i in range(201)})
    links = [((a, 1), (b, -1)) for a, b in zip(box, list(box)[1:])]
    assert theory.has_interior([(atom(link, "<=", fmpq(-1, 201)), True) for link in links])
    assert not theory.has_interior([(atom(link, "<=", fmpq(-1, 200)), True) for link in links])


@pytest.mark.parametrize(
    ("support", "expected"),
    [
        ("x <= y and y <= x", True),
        ("x < y and y <= x", False),
        ("max(x, 0) < 0", False),
        ("max(x, 0) <= 0 and x == 0", True),
        ("(2 if a else 3) * (5 if b else 7) * x == 21 and x == 1 and not a", True),
        ("(2 if a else 3) * (5 if b else 7) * x == 21 and x == 1 and (a or b)", False),
        ("((2 if a else 3) + (1 if b else 0))**2 * abs(x) == 16 and x == -1", True),
        ("((2 if a else 3) + (1 if b else 0))**2 * abs(x) == 15 and x == -1", False),
        ("(a ^ b) and (a if x > 0 else not b) and x > 1 and b", False),
        ("var('température') > 1 and var('b0') < 0 and a", True),
    ],
)
def test_formulas_are_read_literally(support, expected):
    assert is_satisfiable(Model(support).support) == expected


def test_assumptions_last_for_one_check():
    model = Model("3 * x == 1")
    solver = Solver(model.support)
    assert not solver.allows(model.formula("x > 1"))
    assert solver.witness("x") == fmpq(1, 3)


def test_depth_is_no_limit():
    formula = boolean("a")
    for i in range(3000):
        formula = negate(disjoin((formula, boolean(f"b{i}"))))
    assert is_satisfiable(formula)


def test_threads_and_replaced_contexts(monkeypatch):
    monkeypatch.setattr(smt, "_MAX_SIMPLEX_SIZE", 0)
    monkeypatch.setattr(smt, "_MAX_TRANSLATIONS", 100)
    theory, model = Theory(BOX), Model("x > 0")
    survivor = Solver(model.support)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda seed: check_prefixes(theory, random_rows(seed)), range(40)))
    for seed in range(20):
        check_prefixes(theory, random_rows(seed))
    assert len(smt._thread.context.translations) < 150
    assert not survivor.allows(model.formula("x < 0"))


def test_a_timeout_is_an_error_and_not_an_answer():
    solver = Solver(*pigeonhole(14))
    with pytest.raises(BudgetError, match="timeout"), Budget(timeout=0.1):
        solver.allows()
    assert not is_satisfiable(*pigeonhole(5))


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_inside_z3(request):
    gc.disable()  # Hypothesis has a callback in each collection, and Python drops an interrupt that lands there
    request.addfinalizer(gc.enable)
    solver = Solver(*pigeonhole(14))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt), Budget(timeout=30):
        solver.allows()
    signal.signal(signal.SIGINT, previous)
    assert not is_satisfiable(*pigeonhole(5))


@pytest.mark.parametrize(("reals", "size"), [(50, 999), (10, 10**200)], ids=["many reals", "long numbers"])
def test_a_timeout_stops_the_simplex_of_z3_in_any_thread(reals, size):
    draw = random.Random(0).randint
    model = Model(
        [" + ".join(f"{draw(-size, size)} * x{j}" for j in range(reals)) + " <= -1" for _ in range(2 * reals)]
    )

    def check():
        with Budget(timeout=0.3):
            return Solver(model.support).allows(model.formula("x0 > 0"))

    with ThreadPoolExecutor(1) as pool, pytest.raises(BudgetError, match="timeout"):
        pool.submit(check).result()


def test_a_memory_limit_stops_a_check():
    solver, ballast = Solver(*pigeonhole(14)), []
    threading.Timer(0.3, lambda: ballast.append(b"x" * 2**28)).start()
    with pytest.raises(BudgetError, match="memory limit"), Budget(timeout=30, memory=2**27):
        solver.allows()


def test_hard_checks_finish_and_leave_the_solver_right():
    model, (first, *rest) = Model("3 * x == 1"), pigeonhole(7)
    solver = Solver(model.support, *rest)
    assert not solver.allows(first) and solver.is_hard
    assert solver.allows(negate(first)) and not solver.allows(model.formula("x > 1"))
    assert solver.witness("x") == fmpq(1, 3)


@pytest.mark.parametrize("steps", [1, 10, 30, 100, 300])
def test_answers_do_not_depend_on_where_a_quick_check_ends(monkeypatch, steps):
    monkeypatch.setattr(smt, "_QUICK_STEPS", steps)
    for seed in range(15):
        *rows, last = random_rows(seed)
        literals = map(literal, [*WALLS, *rows, last])
        strict = [atom(leaf.form, "<", leaf.bound) if holds else negate(leaf) for leaf, holds in literals]
        assert Solver(*strict[:-1]).allows(strict[-1]) != oracle.is_empty(frozenset({*WALLS, *rows, last}))


def test_easy_models_do_not_load_z3():
    script = (
        "import ctypes; from fubini.compiler.prepare.problem import prepare; from fubini.formats.model import Model\n"
        "del ctypes.CDLL\n"
        "prepare(Model('x >= 0 and y >= 0 and x + y <= 1 and h == max(x, y)', over=['x', 'y']))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
