"""How each stage grows with the number of variables, and what more processes gain."""

import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path

from benchmarks.compare import agree
from benchmarks.families.pairwise import scale_tree
from benchmarks.reuse import time_loading
from benchmarks.solvers import integral, read_and_compile
from benchmarks.tables import figure, model_table, table
from benchmarks.worker import Failure, Stopwatch, measure

SHAPES = ["path", "star", "tree"]
STAGES = ["read", "compile", "integrate", "marginals", "save", "load", "sample"]
SAMPLES = MARGINALS = 100

Results = dict[tuple[str, int], Stopwatch]


def time_stages(path: Path, names: list[str], saved: Path) -> Stopwatch:
    watch = Stopwatch()
    _, circuit = read_and_compile(path, watch)
    watch.start("marginals")
    for name in names[:: max(len(names) // MARGINALS, 1)]:
        circuit.marginal(name).cdf(0.5)
    watch.start("save")
    circuit.save(saved)
    watch.start("sample")
    circuit.sample(SAMPLES, seed=0)
    watch.stop()
    return watch


def profile(shape: str, size: int, scratch: Path, seed: int, limit: float) -> Stopwatch:
    """Every stage on one tree. Loading has a process of its own, as it would in use."""
    instance, saved = scale_tree(shape, size, seed=seed), scratch / "tree.fubini"
    names = [x.name for x in instance.bounds]
    watch = measure(time_stages, instance.write(scratch / "tree.json"), names, saved, limit=limit)
    loading = measure(time_loading, saved, limit=limit)
    watch.seconds |= loading.seconds
    watch.megabytes |= loading.megabytes
    return watch


def plot(results: Results, path: Path) -> None:
    with figure(path, 2, len(SHAPES)) as grid:
        for (times, memory), shape in zip(grid.T, SHAPES):
            watches = {size: watch for (kind, size), watch in results.items() if kind == shape}
            for stage in STAGES:
                times.loglog(list(watches), [watch.seconds[stage] for watch in watches.values()], "o-", label=stage)
                memory.semilogx(list(watches), [watch.megabytes.get(stage) for watch in watches.values()], "o-")
            times.set(title="random tree" if shape == "tree" else shape, ylabel="seconds")
            memory.set(xlabel="variables", ylabel="peak MB by the end of the stage")
        grid[1, 0].set_ylim(bottom=0)


def report(sizes: list[int], scratch: Path, seed: int, limit: float, png: Path | None) -> str:
    results: Results = {}
    for shape in SHAPES:
        for size in sizes:
            try:
                results[shape, size] = profile(shape, size, scratch, seed, limit)
            except Failure as failure:
                print(f"{shape} of {size}: {failure}", file=sys.stderr)
    if png:
        plot(results, png)
    times = [[*key, *(watch.seconds[stage] for stage in STAGES)] for key, watch in results.items()]
    memory = [[*key, *(watch.megabytes.get(stage, "") for stage in STAGES)] for key, watch in results.items()]
    return table(["Seconds", "Variables", *STAGES], times) + "\n" + table(["Peak MB", "Variables", *STAGES], memory)


def time_jobs(path: Path, jobs: int) -> tuple[float, str]:
    """The seconds to Z, with the start of the pool, and Z."""
    watch = Stopwatch()
    with ProcessPoolExecutor(jobs) if jobs > 1 else nullcontext() as executor:
        _, circuit = read_and_compile(path, watch, executor=executor)
        return watch.total, integral(circuit)


def parallel_report(files: dict[str, Path], jobs: int, limit: float) -> str:
    def row(path: Path) -> list[object]:
        (serial, expected), (parallel, found) = (measure(time_jobs, path, n, limit=limit) for n in (1, jobs))
        return [serial, parallel, serial / parallel, "yes" if agree([expected], [found]) else "NO"]

    return model_table(["Serial, s", f"{jobs} jobs, s", "Speed-up", "Same Z"], files, row)
