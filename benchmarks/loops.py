"""Models with cycles: how the time grows with their length, and what later queries cost."""

import random
import statistics
import time

import fubini
from benchmarks.tables import table
from benchmarks.worker import measure

QUERIES = 1000


def edges_of(shape: str, size: int) -> list[tuple[int, int]]:
    """A "cycle" or a "ladder" of so many reals, or a "grid" of size x size."""
    if shape == "cycle":
        return [(i, (i + 1) % size) for i in range(size)]
    across, count = (2, size) if shape == "ladder" else (size, size * size)
    return [(i, i + 1) for i in range(count) if (i + 1) % across] + [(i, i + across) for i in range(count - across)]


def model_of(shape: str, size: int, seed: int) -> fubini.Model:
    """A clause with unrelated slopes on each edge, and a weight with a jump on each real."""
    rng, edges = random.Random(seed), edges_of(shape, size)
    names = [f"x{i}" for i in range(1 + max(map(max, edges)))]

    def number(low: float, high: float) -> float:
        return round(rng.uniform(low, high), 3)

    support = [
        f"{number(0.5, 1.5)} * x{i} + x{j} <= {number(0.9, 1.4)} or x{i} - x{j} <= {number(-0.2, 0.2)}"
        for i, j in edges
    ]
    weights = [f"(0.5 + {number(0, 3)} * {x} if {x} <= {number(0.2, 0.8)} else 1)" for x in names]
    return fubini.Model(support, " * ".join(weights), bounds=dict.fromkeys(names, (0, 1)))


def time_solving(shape: str, size: int, tolerance: float, seed: int) -> list[object]:
    model, start = model_of(shape, size, seed), time.perf_counter()
    error = fubini.compile(model, tolerance=tolerance, memory_limit=2**33).log_wmi().error
    seconds = time.perf_counter() - start
    return [seconds, 1000 * seconds / size, f"{error:.0e}"]


def time_queries(seed: int) -> list[object]:
    """The median milliseconds of the first threshold on a real of a cycle of 100, and of later ones."""
    circuit, rng = fubini.compile(model_of("cycle", 100, seed)), random.Random(seed)
    times: dict[int, list[float]] = {}
    for _ in range(QUERIES):
        real, start = rng.randrange(100), time.perf_counter()
        circuit.probability(f"x{real} <= {rng.uniform(0.05, 0.95):.4f}")
        times.setdefault(real, []).append(1000 * (time.perf_counter() - start))
    firsts, laters = [each[0] for each in times.values()], [t for each in times.values() for t in each[1:]]
    return [statistics.median(firsts), statistics.median(laters), statistics.fmean(laters)]


def report(sizes: list[int], tolerance: float, seed: int, limit: float) -> str:
    cases = [(shape, size) for shape in ("cycle", "ladder") for size in sizes]
    rows = [[*case, *measure(time_solving, *case, tolerance, seed, limit=limit)] for case in cases]
    header = ["First on a real, median ms", "Later, median ms", "Later, mean ms"]
    queries = table(header, [measure(time_queries, seed, limit=limit)])
    return table(["Shape", "Reals", "Seconds", "ms per real", "Error of log Z"], rows) + "\n" + queries
