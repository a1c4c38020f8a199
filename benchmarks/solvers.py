"""One timed run of one file, by Fubini or by a peer."""

from __future__ import annotations

import json
import shlex
import subprocess
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

import fubini
from benchmarks.worker import Failure, Stopwatch, TimeOut, kill_tree, measure

START_UP_SECONDS = 5  # allowed to a peer's imports, beyond the time limit
STAGES = {"compiling": "compile", "integrating": "integrate"}


@dataclass
class Run:
    """The answers are Z and each query's integral, as decimal text because they may be beyond a float."""

    status: str  # "ok", "time-out" or "failed"
    seconds: float = 0.0  # after a time-out, a lower bound
    answers: list[str] = field(default_factory=list)
    stages: dict[str, float] = field(default_factory=dict)
    megabytes: float = 0.0
    message: str = ""


def read_and_compile(path: Path, watch: Stopwatch, **options: Any) -> tuple[Any, Any]:
    """The model and its circuit, timed as the stages read, compile and integrate."""

    def progress(stage: str, count: int, elapsed: float) -> None:
        # The circuit keeps this callback, but its later work belongs to the caller's stages.
        if watch.stage in STAGES.values() and STAGES.get(stage, watch.stage) != watch.stage:
            watch.start(STAGES[stage])

    watch.start("read")
    model = fubini.read(path)
    watch.start("compile")
    circuit = fubini.compile(model, progress=progress, **options)
    watch.stop()
    return model, circuit


def integral(circuit: Any, query: Any = None) -> str:
    try:
        return repr(float(circuit.wmi(query)))
    except fubini.FubiniError:  # beyond the range of a float; any other error comes again from log_wmi
        return str(Decimal(circuit.log_wmi(query)).exp())


def solve(path: Path) -> Run:
    watch = Stopwatch()
    model, circuit = read_and_compile(path, watch)
    watch.start("queries")
    answers = [integral(circuit, query) for query in (None, *model.queries)]
    watch.stop()
    return Run("ok", watch.total, answers, dict(watch.seconds), max(watch.megabytes.values()))


def run_fubini(path: Path, limit: float) -> Run:
    try:
        return measure(solve, path, limit=limit)
    except TimeOut:
        return Run("time-out", limit)
    except Failure as failure:
        return Run("failed", message=str(failure))


@dataclass
class Peer:
    """A command that takes a density file and prints {"wmi": [Z, query, ...], "seconds": s} as its last line."""

    name: str
    command: list[str]
    prefixes: tuple[str, ...] = ("",)  # of the names of the files that it should try

    @staticmethod
    def parse(text: str) -> Peer:
        """From NAME=COMMAND or NAME:PREFIX,PREFIX=COMMAND."""
        head, command = text.split("=", 1)
        name, _, prefixes = head.partition(":")
        return Peer(name, shlex.split(command), tuple(prefixes.split(",")))

    def run(self, path: Path, limit: float) -> Run:
        pipe = subprocess.PIPE
        with subprocess.Popen([*self.command, path], stdout=pipe, stderr=pipe, text=True) as process:
            try:
                output, errors = process.communicate(timeout=limit + START_UP_SECONDS)
            except subprocess.TimeoutExpired:
                kill_tree(process.pid)
                return Run("time-out", limit)
        try:
            reply = json.loads(output.splitlines()[-1])
            return Run("ok", float(reply["seconds"]), [str(Decimal(str(value))) for value in reply["wmi"]])
        except (ArithmeticError, LookupError, TypeError, ValueError):
            return Run("failed", message=(errors.strip() or "no valid reply").splitlines()[-1])
