"""The process around us: its settings of Z3, its signals and its limits on memory."""

import contextlib
import math
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import fubini
from fubini.geometry.smt import Solver, is_satisfiable
from fubini.runtime import budget, memory
from fubini.runtime.budget import Budget
from tests.cases import ordering, python
from tests.geometry.test_smt import pigeonhole

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, or a copy of Z3's library")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on memory")

MIB = 2**20
CONTEXT_PARAMETERS = {"rlimit": 10, "timeout": 1, "proof": True, "model": False, "smt.max_conflicts": 1}
OTHER_PARAMETERS = {
    **{"verbose": 10, "memory_max_size": 1, "memory_max_alloc_count": 1, "memory_high_watermark": 1},
    **{"smt.arith.solver": 0, "rewriter.max_steps": 1, "solver.timeout": 1},
}
WITH_Z3_PARAMETERS = """
import os, tempfile, fubini
from fubini.geometry.smt import is_satisfiable
from tests.geometry.test_smt import pigeonhole

def solve():
    diamond = fubini.Model("x + y <= 1 and x - y <= 1 and y - x <= 1 and -x - y <= 1")
    print(fubini.compile(diamond, exact=True).wmi(), is_satisfiable(*pigeonhole(7)))

os.dup2(1, 2)
{first}
import z3
parameters = {parameters}
for name, value in parameters.items():
    z3.set_param(name, value)
solve()
print(all(z3.get_param(name) == str(value).lower() for name, value in parameters.items()))
"""


@posix_only
@pytest.mark.parametrize("is_used_before", [False, True])
def test_the_hosts_z3_parameters_neither_matter_nor_change(is_used_before):
    parameters = CONTEXT_PARAMETERS | OTHER_PARAMETERS
    program = WITH_Z3_PARAMETERS.format(first="solve()" * is_used_before, parameters=parameters)
    assert python(program) == "2 False\n" * (1 + is_used_before) + "True\n"


def test_the_usual_parameters_do_not_matter_where_z3_cannot_be_copied(tmp_path):
    first = f"tempfile.tempdir = {str(tmp_path / 'missing')!r}"
    assert python(WITH_Z3_PARAMETERS.format(first=first, parameters=CONTEXT_PARAMETERS)) == "2 False\nTrue\n"


@contextlib.contextmanager
def signalled(handler, delay=0.1):
    """Handle SIGINT so, and get one during the block."""
    previous = signal.signal(signal.SIGINT, handler)
    timer = threading.Timer(delay, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    try:
        timer.start()
        yield
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)


@posix_only
def test_ctrl_c_wakes_a_blocking_call_after_z3():
    never = threading.Event()
    rescue = threading.Timer(20, never.set)
    with pytest.raises(KeyboardInterrupt), signalled(signal.default_int_handler, delay=0.5):
        rescue.start()
        assert not is_satisfiable(*pigeonhole(2))
        never.wait()
    rescue.cancel()
    assert not never.is_set()


@posix_only
@pytest.mark.parametrize("is_ignored", [False, True])
def test_a_check_goes_on_if_the_host_does_not_raise_at_ctrl_c(is_ignored):
    solver, seen = Solver(*pigeonhole(14)), []
    handler = signal.SIG_IGN if is_ignored else lambda *_: seen.append(budget.seconds_left())
    with pytest.raises(fubini.BudgetError, match="timeout"), Budget(timeout=1), signalled(handler):
        solver.allows()
    assert [0 < left < 1 for left in seen] == [True] * (not is_ignored)


@posix_only
@pytest.mark.parametrize("holes", [2, 14])
def test_what_the_hosts_handler_raises_comes_through_z3(holes):
    formulas = pigeonhole(holes)
    solver = Solver(*formulas[1:])
    for _ in range(10):
        with pytest.raises(SystemExit), Budget(timeout=30), signalled(lambda *_: sys.exit(), delay=0.03):
            while not solver.allows(formulas[0]):
                pass
    assert solver.allows()


def test_ctrl_c_at_any_instruction_of_a_call_leaves_no_lock_and_no_budget():
    circuit, kept = fubini.compile(ordering(2), exact=True, timeout=20), []
    files = {module.__file__ for module in (fubini.runtime.blocks, fubini.runtime.settings, budget, contextlib)}

    def trace(frame, event, argument):
        nonlocal countdown
        if frame.f_code.co_filename not in files:
            return None
        frame.f_trace_opcodes = True
        if (countdown := countdown - 1) == 0:
            raise KeyboardInterrupt
        return trace

    previous, countdown = sys.gettrace(), 0
    with ThreadPoolExecutor(1) as other:
        while countdown <= 0:
            countdown = len(kept) + 1
            sys.settrace(trace)
            try:
                circuit.probability("x1 < 0.5")
            except KeyboardInterrupt as error:
                kept.append(error)  # with its frames, as a prompt or a notebook keeps it
            finally:
                sys.settrace(previous)
            assert budget.seconds_left() == math.inf
            assert other.submit(circuit.probability, "x1 < 0.5").result() == 0.25
    assert len(kept) > 100


@linux_only
@pytest.mark.parametrize("memory_limit", [None, 1e12])
@pytest.mark.parametrize(("kind", "used", "name"), [("AS", "address_space", "-v"), ("DATA", "data", "-d")])
def test_work_stops_short_of_an_rlimit(kind, used, name, memory_limit):
    program = f"""
import resource, fubini, fubini.runtime.memory
support = [f"abs(x{{i}} - {{0.612345679 + i / 53:.9f}} * x{{i + 1}}) <= 0.7" for i in range(39)]
weight = " * ".join(f"(x{{i}} + 1.123456789)**30" for i in range(40))
model = fubini.Model(support, weight, bounds={{f"x{{i}}": (-1, 1) for i in range(40)}})
resource.setrlimit(resource.RLIMIT_{kind}, (fubini.runtime.memory.usage().{used} + 100_000_000,) * 2)
try:
    fubini.compile(model, exact=True, memory_limit={memory_limit}, timeout=60)
except fubini.BudgetError as error:
    print(error)
print(fubini.compile(fubini.Model("0 <= x <= 3")).wmi())
"""
    error, afterwards = python(program).splitlines()
    assert f"(ulimit {name})" in error and afterwards == "3.0"


def mock_proc(folder, version, groups, own="/jobs/one", root="/"):
    """A /proc whose process is in the cgroup `own`. Each group has a limit, a usage and a cache, in MiB."""
    mount, proc, is_old = folder / "the mount", folder / "proc", version == 1
    for group, (limit, used, cached) in groups.items():
        (level := mount / group).mkdir(parents=True, exist_ok=True)
        unlimited, prefix = (2**63 - 4096, "total_") if is_old else ("max", "")
        (level / ("memory.limit_in_bytes" if is_old else "memory.max")).write_text(f"{limit * MIB or unlimited}\n")
        (level / ("memory.usage_in_bytes" if is_old else "memory.current")).write_text(f"{used * MIB}\n")
        (level / "memory.stat").write_text("".join(f"{prefix}{s}active_file {cached * MIB // 2}\n" for s in ("", "in")))
    (proc / "self").mkdir(parents=True)
    (proc / "meminfo").write_text("MemAvailable:  4194304 kB\nSwapFree:  1048576 kB\nHugePages_Total:  0\n")
    (proc / "self/cgroup").write_text(f"5:cpu:/other\n4:memory:{own}\n0::/\n" if is_old else f"0::{own}\n")
    kind = "cgroup cgroup rw,memory" if is_old else "cgroup2 cgroup2 rw"
    escaped = str(mount).replace(" ", r"\040")
    (proc / "self/mountinfo").write_text(f"1 0 8:1 / / rw - ext4  rw\n2 1 0:9 {root} {escaped} rw shared:9 - {kind}\n")
    return proc


@linux_only
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("groups", "root", "free", "name"),
    [
        ({"jobs/one": (512, 100, 0), "jobs": (0, 900, 0), "jobs/two": (64, 63, 0)}, "/", 412, "0.5 GiB"),
        ({"jobs/one": (512, 100, 0), "jobs": (1024, 900, 0)}, "/", 124, "1 GiB"),
        ({"jobs/one": (512, 510, 400)}, "/", 402, "cgroup"),
        ({".": (256, 56, 0), "jobs/one": (64, 63, 0)}, "/jobs/one", 200, "0.25 GiB"),
        ({"jobs/one": (0, 100, 0)}, "/", 5120, "machine"),
    ],
    ids=["own", "parent", "cache", "container", "none"],
)
def test_the_room_under_cgroups(tmp_path, version, groups, root, free, name):
    room = min(memory.rooms(mock_proc(tmp_path, version, groups, root=root)))
    assert room.free == free * MIB and name in room.limit


@linux_only
def test_missing_and_garbled_files_are_no_limit(tmp_path):
    assert all("ulimit" in room.limit for room in memory.rooms(tmp_path))
    proc = mock_proc(tmp_path, 2, {"jobs/one": (512, 100, 0), "jobs": (1024, 0, 0)})
    (tmp_path / "the mount/jobs/one/memory.max").write_text("")
    assert min(memory.rooms(proc)).free == 1024 * MIB


@linux_only
def test_a_cgroup_stops_a_call_and_is_named(tmp_path):
    program = """
import functools, pathlib, sys, fubini
from tests.cases import ordering
fubini.runtime.budget.rooms = functools.partial(fubini.runtime.memory.rooms, pathlib.Path(sys.argv[1]))
circuit = fubini.compile(ordering(3), memory_limit=1e12)
print(circuit.sample(1000)["x0"].size)
try:
    circuit.sample(10**7)
except fubini.BudgetError as error:
    print(error)
"""
    size, error = python(program, mock_proc(tmp_path, 2, {"jobs/one": (256, 100, 0)})).splitlines()
    assert size == "1000" and "0.25 GiB" in error and "cgroup" in error
