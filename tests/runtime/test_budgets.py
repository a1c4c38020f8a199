"""Time, memory and Ctrl-C. Whatever stops a call, the circuit must give right answers afterwards."""

import contextlib
import math
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest

import fubini
from fubini import BudgetError, FubiniError
from fubini.runtime import budget
from fubini.runtime.blocks import Lock
from fubini.runtime.settings import Settings
from tests.cases import WORKED_EXAMPLE, close, family, ordering, python


def test_a_timeout_gives_the_width_and_suggests_max_width():
    with pytest.raises(BudgetError, match=r"timeout of 0.7 s.* width \d\d.* max_width"):
        fubini.compile(family("wide/grid-10"), timeout=0.7)


def test_a_memory_limit_does_too():
    program = """
import fubini, tests.cases
try:
    fubini.compile(tests.cases.family("wide/grid-10"), memory_limit=2**24, timeout=60)
except fubini.BudgetError as error:
    print(error)
"""
    message = python(program)
    assert "memory limit" in message and "has width" in message and "max_width" in message


def test_fast_growth_from_the_first_moment_stops_near_the_limit():
    blocks = []
    with pytest.raises(BudgetError, match=r"memory limit of 0.25 GiB"), budget.Budget(memory=2**28):
        for _ in range(20):
            blocks.append(b"x" * 2**25 + b"y")  # too large for the allocator to find among freed memory
            budget.tick()
    assert 7 <= len(blocks) <= 10


def test_calls_take_turns_and_a_timeout_ends_the_wait():
    lock, settings, inside, release = Lock(), Settings(0.2, None, None, None), threading.Event(), threading.Event()

    def hold():
        with settings.call(lock, width=1), settings.call(lock, width=1):
            inside.set()
            return release.wait(30)

    with ThreadPoolExecutor(1) as pool:
        holder = pool.submit(hold)
        inside.wait(30)
        with pytest.raises(BudgetError, match=r"timeout.*width 1"), settings.call(lock, width=1):
            pass
        release.set()
    assert holder.result() and hold()


def test_a_timeout_bounds_each_later_call_apart(tmp_path):
    fubini.compile(ordering(30)).save(tmp_path / "ordering.fubini")
    circuit = fubini.load(tmp_path / "ordering.fubini", timeout=0.5)
    with pytest.raises(BudgetError, match="timeout"):
        circuit.sample(2_000_000)
    assert close(circuit.probability("x29 < 0.5"), Fraction(1, 2**30))


def test_an_interruption_at_any_step_leaves_the_circuit_usable(monkeypatch):
    countdown = math.inf

    def progress(*_):
        nonlocal countdown
        if (countdown := countdown - 1) == 0:
            raise KeyboardInterrupt

    def work():
        assert close(circuit.probability("x1 + x2 < 1"), Fraction(1, 2))
        assert close(circuit.marginal("x0").cdf([0.5])[0].item(), Fraction(15, 16))
        assert close(circuit.condition("x3 < 0.5").expectation("x0 * x3"), Fraction(1, 24))
        assert circuit.sample(2)["x0"].size == 2

    monkeypatch.setattr(budget, "_LOOK_EVERY", 0)
    monkeypatch.setattr(budget, "_REPORT_EVERY", 0)
    for steps in range(1, 400, 9):
        countdown, circuit = math.inf, None
        circuit, countdown = fubini.compile(ordering(4), progress=progress), steps
        with contextlib.suppress(KeyboardInterrupt):
            work()
        assert countdown == 0 or steps > 100
        countdown = math.inf
        work()


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGINT")
def test_ctrl_c_at_any_stage():
    program = """
import os, signal, threading, fubini
from fubini.runtime.blocks import Lock
from fubini.runtime.settings import Settings
from tests.cases import family, ordering

def interrupt(delay, work):
    threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        while True:
            work()
    except KeyboardInterrupt:
        print(round(circuit.probability("x19 < 0.5") * 2**20, 8), fubini.compile(implied, exact=True).wmi())

signal.signal(signal.SIGINT, signal.default_int_handler)
circuit = fubini.compile(ordering(20))
implied = fubini.Model("x >= 0 and y >= 0 and x + y <= 1 and (x < y or x < 2 * y + 9)")
grid, dense = family("wide/grid-10"), family("dense/8")
fubini.compile(implied), fubini.compile(family("dense/3")).sample(1)  # an interrupted import is Python's affair
for delay in (0.01, 0.05, 0.2):
    for model in (grid, dense, implied):
        interrupt(delay, lambda: fubini.compile(model))
    interrupt(delay, lambda: circuit.sample(10_000))
    interrupt(delay, lambda: circuit.probability("x3 + x17 < 1"))
"""
    assert python(program).splitlines() == ["1.0 1/2"] * 15


def test_progress_reports_each_stage():
    stages = []
    fubini.compile(WORKED_EXAMPLE, progress=lambda stage, steps, seconds: stages.append(stage)).sample(1)
    assert list(dict.fromkeys(stages)) == ["compiling", "integrating", "sampling"]


@pytest.mark.parametrize(
    "options",
    [
        *[{name: bad} for name in ("timeout", "memory_limit") for bad in (0, -1, math.nan, "5", True)],
        *[{"max_width": bad} for bad in (-1, 1.5, "1", True)],
        *[{"literals": 3}, {"max_width": 1, "literals": -1}, {"executor": 2}, {"progress": "yes"}],
    ],
    ids=str,
)
def test_bad_options_are_errors_that_name_them(options):
    with pytest.raises(FubiniError, match=list(options)[-1]):
        fubini.compile(WORKED_EXAMPLE, **options)


def test_only_a_model_compiles():
    with pytest.raises(FubiniError, match="takes a Model"):
        fubini.compile("model.json")


def test_an_inner_attempt_cannot_outlast_an_outer_one():
    def work():
        for _ in range(100):
            budget.tick()
        return "done"

    with budget.Budget():
        assert budget.attempt(lambda: budget.attempt(work, [1000]) or "inner ended", [10]) is None
        assert budget.attempt(lambda: budget.attempt(work, [10]) or "inner ended", [1000]) == "inner ended"
        assert budget.attempt(work, [10, 50, 50]) == "done" and not budget.is_counting()
