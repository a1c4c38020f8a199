"""Run a measurement in a fresh, warmed process, so that files share neither caches nor memory."""

import multiprocessing
import resource
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar, cast

import psutil

import fubini
from benchmarks.families import generate

T = TypeVar("T")

WARM_UP = ["scale/path-4", "loopy/tri-3", "dense/4", "scale/budget-6"]  # between them they reach every integrator


class Failure(Exception):
    """A measurement gave no result."""


class TimeOut(Failure):
    pass


def peak_megabytes() -> float:
    """The most memory that this process has held so far."""
    with suppress(OSError, IndexError):  # on Linux, getrusage would count the parent's peak too
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


class Stopwatch:
    """Wall-clock seconds of consecutive stages, and the peak memory by the end of each."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.megabytes: dict[str, float] = {}
        self.stage = ""
        self.started = 0.0

    def start(self, stage: str) -> None:
        self.stop()
        self.stage, self.started = stage, time.perf_counter()

    def stop(self) -> None:
        if self.stage:
            self.seconds[self.stage] += time.perf_counter() - self.started
            self.megabytes[self.stage] = peak_megabytes()
        self.stage = ""

    @property
    def total(self) -> float:
        return sum(self.seconds.values())


def kill_tree(pid: int) -> None:
    """End a process that we started, and whatever it started in turn."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def warm_up() -> None:
    """Pay for imports and first calls, on models whose seed no suite uses."""
    with TemporaryDirectory() as folder:
        for name in WARM_UP:
            model = fubini.read(generate(name, seed=-1).write(Path(folder, "model.json")))
            fubini.compile(model).probabilities(model.queries)


def serve(pipe: Connection, task: Callable[..., Any], args: tuple[Any, ...]) -> None:
    multiprocessing.set_start_method(None, force=True)  # a task's own pool starts as it would in a user's program
    warm_up()
    pipe.send("ready")
    try:
        pipe.send(task(*args))
    except Exception as error:
        pipe.send(Failure(f"{type(error).__name__}: {error}"))


def measure(task: Callable[..., T], *args: Any, limit: float) -> T:
    """Return task(*args) from a new process. The limit, in seconds, starts after the warm-up."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=serve, args=(theirs, task, args))
    process.start()
    theirs.close()
    try:
        ours.recv()
        if not ours.poll(limit):
            raise TimeOut(f"no answer in {limit:g} s")
        result: T = ours.recv()
    except EOFError:
        raise Failure("the process died") from None
    finally:
        kill_tree(cast(int, process.pid))
        process.join()
    if isinstance(result, Failure):
        raise result
    return result
