"""Every verb, through the API and the command line, on a small model of each kind and one ten times its size.

    python -m benchmarks.verbs [tree loop polytope filter sum markov network] [--only api]

Times are CPU seconds. The API's verbs run in the order shown, on one circuit in a warmed process; each command is a
process of its own. Every model's work is in proportion to its size, so a verb is flagged, and the status is 1, if it
fails or takes over twenty times as long on the larger model.
"""

import argparse
import math
import random
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

import fubini
from benchmarks import simulations
from benchmarks.expression import reals
from benchmarks.families import generate
from benchmarks.instance import Instance, cube
from benchmarks.polytopes import children_seconds
from benchmarks.tables import table
from benchmarks.worker import Failure, measure

GROWTH, SLACK = 10, 2
NOISE = {"api": 0.005, "cli": 0.1}
"""Seconds below which a time says little. A smaller one counts as this much, when growth is judged."""
POINTS = SAMPLES = 1000

Timings = dict[str, float | str]
"""The seconds of each verb, or why there are none."""


class Job(NamedTuple):
    """A model's file, and what is asked of it."""

    path: Path
    variable: str
    query: str
    evidence: str
    values: dict[str, Any]
    expression: str


def job_on_reals(path: Path, size: int, first: str = "x0") -> Job:
    middle, last = f"x{size // 2}", f"x{size - 1}"
    return Job(path, middle, f"{middle} < 0.45", f"{last} > 0.15", {first: 0.1}, f"{middle} + {last}**2")


def tree(size: int, seed: int, stem: Path) -> Job:
    return job_on_reals(generate(f"scale/tree-{size}", seed).write(stem.with_suffix(".json")), size)


def loop(size: int, seed: int, stem: Path) -> Job:
    return job_on_reals(generate(f"loopy/ladder-{size}", seed).write(stem.with_suffix(".json")), size)


def polytope(facets: int, seed: int, stem: Path) -> Job:
    """Planes that touch the unit sphere. In three dimensions the vertices grow as the facets do."""
    rng, x = random.Random(seed), reals(3)
    normals = [[rng.gauss(0, 1) for _ in x] for _ in range(facets)]
    units = [[round(a / math.hypot(*normal), 4) for a in normal] for normal in normals]
    planes = [a * x[0] + b * x[1] + c * x[2] <= 1 for a, b, c in units]
    return job_on_reals(Instance(cube(x, -2, 2), planes).write(stem.with_suffix(".json")), 3)


def written(stem: Path, suffix: str, text: str) -> Path:
    stem.with_suffix(suffix).write_text(text, encoding="utf-8")
    return stem.with_suffix(suffix)


def gaussian_filter(steps: int, seed: int, stem: Path) -> Job:
    path, middle = written(stem, ".ppl", simulations.gaussian_filter(steps, seed)), f"x[{steps // 2}]"
    return Job(path, middle, f"{middle} > 0", "x[-1] > 0", {"level": 0.1}, f"{middle} + x[-1]**2")


def stack_up(parts: int, seed: int, stem: Path) -> Job:
    path = written(stem, ".ppl", simulations.stack_up(parts, seed))
    return Job(path, "total", "total > 1", "x[0] > 0.1", {"total": 0.5}, "total**2")


def markov(steps: int, seed: int, stem: Path) -> Job:
    path, middle = written(stem, ".ppl", simulations.Markov.draw(steps, seed).program()), f"state[{steps // 2}]"
    return Job(path, middle, f"{middle} == 1", "state[-1] == 0", {"regime": 1}, "sum(state)")


def network(size: int, seed: int, stem: Path) -> Job:
    path, middle = written(stem, ".bif", simulations.network(size, seed)), f"v{size // 2}"
    query = f"{middle} == 'low'"
    return Job(path, middle, query, f"v{size - 1} == 'high'", {"v0": "mid"}, f"3 if {query} else 1")


KINDS: dict[str, tuple[Callable[[int, int, Path], Job], int]] = {
    "tree": (tree, 30),
    "loop": (loop, 10),
    "polytope": (polytope, 20),
    "filter": (gaussian_filter, 30),
    "sum": (stack_up, 6),
    "markov": (markov, 30),
    "network": (network, 30),
}
"""The generator of each kind of job, and its smaller size."""


def api_timings(job: Job, limit: float) -> Timings:
    timings: Timings = {}

    def timed(verb: str, call: Callable[[], Any]) -> Any:
        start = time.process_time()
        try:
            result = call()
        except fubini.FubiniError as error:
            timings[verb] = f"{type(error).__name__}: {error}"
            return None
        timings[verb] = time.process_time() - start
        return result

    if (circuit := timed("compile", lambda: fubini.compile(fubini.read(job.path), timeout=limit))) is None:
        return timings
    timed("probability", lambda: circuit.probability(job.query))
    timed("given", lambda: circuit.probability(job.query, given=job.evidence))
    timed("condition on values", lambda: circuit.condition(values=job.values).probability(job.query))
    timed("expectation", lambda: circuit.expectation(job.expression))
    if isinstance(marginal := timed("marginal", lambda: circuit.marginal(job.variable)), fubini.Marginal):
        points = timed("quantile", lambda: marginal.quantile(np.linspace(0.001, 0.999, POINTS)))
        if points is not None:
            timed("pdf", lambda: marginal.pdf(points))
            timed("cdf", lambda: marginal.cdf(points))
    timed("sample", lambda: circuit.sample(SAMPLES, seed=0))
    timed("save", lambda: circuit.save(saved(job)))
    timed("load and query", lambda: fubini.load(saved(job), timeout=limit).probability(job.query))
    return timings


def saved(job: Job) -> Path:
    return job.path.with_suffix(".fubini")


def warmed_api_timings(warm_up: Job, job: Job, limit: float) -> Timings:
    api_timings(warm_up, limit)
    return api_timings(job, limit)


def by_api(warm_up: Job, job: Job, limit: float) -> Timings:
    try:
        return measure(warmed_api_timings, warm_up, job, limit, limit=20 * limit)
    except Failure as failure:
        return {"compile": str(failure)}


def command_seconds(*words: object, limit: float) -> float | str:
    start, command = children_seconds(), [sys.executable, "-m", "fubini", *map(str, words)]
    try:
        run = subprocess.run(command, capture_output=True, text=True, timeout=limit)
    except subprocess.TimeoutExpired:
        return f"no answer in {limit:g} s"
    return (run.stderr.strip() or "the process died").splitlines()[-1] if run.returncode else children_seconds() - start


def by_commands(job: Job, limit: float) -> Timings:
    """The command line has no expectations and no observed values, and shows a marginal as a picture."""
    commands = {
        "compile -o": ["compile", job.path, "-o", saved(job)],
        "query": ["query", job.path, "-q", job.query],
        "query --given": ["query", job.path, "-q", job.query, "--given", job.evidence],
        "query, saved": ["query", saved(job), "-q", job.query],
        "plot": ["plot", job.path, job.variable, "-o", job.path.with_suffix(".png")],
        "sample": ["sample", job.path, "-n", SAMPLES, "--seed", 0],
    }
    return {verb: command_seconds(*words, limit=limit) for verb, words in commands.items()}


def judged(small: float | str, large: float | str, noise: float, start_up: float = 0) -> tuple[float | str, str]:
    """Return the growth of the time beyond the start-up, and a flag if there is cause for one."""
    if isinstance(small, str) or isinstance(large, str):
        return "", "FAILS"
    growth = max(large - start_up, noise) / max(small - start_up, noise)
    return growth, "GROWS" if growth > SLACK * GROWTH else ""


def rows_of(kind: str, way: str, seed: int, limit: float, scratch: Path) -> list[list[object]]:
    make, size = KINDS[kind]
    jobs = [make(n, seed, scratch / f"{kind}-{way}-{n}") for n in (size, GROWTH * size)]
    if way == "api":
        run, start_up = partial(by_api, make(size, -1, scratch / "warm-up")), 0.0
    else:
        run, start_up = by_commands, float(command_seconds("--help", limit=60))
    small, large = (run(job, limit) for job in jobs)
    pairs = {verb: (small.get(verb, "not reached"), large.get(verb, "not reached")) for verb in small | large}
    name = f"{kind}, {size} and {GROWTH * size}"
    return [[name, way, verb, *pair, *judged(*pair, NOISE[way], start_up)] for verb, pair in pairs.items()]


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), metavar="KIND", help=", ".join(KINDS))
    parser.add_argument("--only", choices=list(NOISE), help="leave the other way out")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--limit", type=float, default=30, help="seconds for each verb")
    args = parser.parse_args(argv)
    if unknown := [kind for kind in args.kinds if kind not in KINDS]:
        parser.error(f"{unknown[0]!r} is not a kind of job; they are {', '.join(KINDS)}")
    cases = [(kind, way) for kind in args.kinds for way in NOISE if args.only in (None, way)]
    with TemporaryDirectory() as scratch:
        rows = [row for case in cases for row in rows_of(*case, args.seed, args.limit, Path(scratch))]
    print(table(["Job and sizes", "Way", "Verb", "Small, s", "Large, s", "Growth", "Flag"], rows))
    return 1 if any(row[-1] for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
