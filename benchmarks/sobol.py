"""Fubini beside the Sobol script that a user would write, each until log Z is known to a tolerance."""

import math
import time
from collections.abc import Callable

import numpy as np
from scipy.stats import qmc

import fubini
from benchmarks.loops import edges_of
from benchmarks.tables import table
from benchmarks.worker import TimeOut, measure

REPLICATES, DEVIATIONS, BLOCK = 16, 3.3, 4096
CASES = [("dense", 14), ("dense", 30), ("corner", 14), ("grid", 3), ("grid", 4)]

Integrand = Callable[[np.ndarray], np.ndarray]


def dense(size: int, level: float, rng: np.random.Generator) -> tuple[fubini.Model, Integrand]:
    """Eight planes through a cube, each `level` deviations beyond its centre."""
    slopes = rng.uniform(-1, 1, (8, size)).round(3)
    bounds = (slopes.sum(axis=1) / 2 + level * np.linalg.norm(slopes, axis=1) / 12**0.5).round(3)
    support = [" + ".join(f"{a} * x{i}" for i, a in enumerate(row)) + f" <= {b}" for row, b in zip(slopes, bounds)]
    model = fubini.Model(support, "1 + x0 * x1", bounds={f"x{i}": (0, 1) for i in range(size)})
    return model, lambda x: (slopes @ x <= bounds[:, None]).all(axis=0) * (1 + x[0] * x[1])


def grid(size: int, rng: np.random.Generator) -> tuple[fubini.Model, Integrand]:
    """A clause with unrelated slopes on each edge of a square grid."""
    edges = [(i, j, *rng.uniform((0.5, 0.9, -0.2), (1.5, 1.4, 0.2)).round(3)) for i, j in edges_of("grid", size)]
    support = [f"{a} * x{i} + x{j} <= {b} or x{i} - x{j} <= {c}" for i, j, a, b, c in edges]
    model = fubini.Model(support, bounds={f"x{i}": (0, 1) for i in range(size * size)})
    return model, lambda x: np.all([(a * x[i] + x[j] <= b) | (x[i] - x[j] <= c) for i, j, a, b, c in edges], axis=0)


def case(kind: str, size: int, seed: int) -> tuple[fubini.Model, Integrand]:
    rng = np.random.default_rng(seed)
    return grid(size, rng) if kind == "grid" else dense(size, 0.8 if kind == "dense" else 0, rng)


def by_script(kind: str, size: int, tolerance: float, seed: int) -> tuple[float, float]:
    """The seconds and log Z. It stops by the same rule as Fubini does, looking whenever the points have doubled."""
    (model, integrand), start = case(kind, size, seed), time.perf_counter()
    engines = [qmc.Sobol(len(model.reals), seed=i) for i in range(REPLICATES)]
    sums, blocks = np.zeros(REPLICATES), 0
    while not sums.all() or DEVIATIONS * sums.std(ddof=1) / REPLICATES**0.5 > tolerance * sums.mean():
        for _ in range(max(blocks, 1)):
            sums += [integrand(engine.random(BLOCK).T).mean() for engine in engines]
            blocks += 1
    return time.perf_counter() - start, math.log(sums.mean() / blocks)


def by_fubini(kind: str, size: int, tolerance: float, seed: int) -> tuple[float, float, str]:
    (model, _), start = case(kind, size, seed), time.perf_counter()
    answer = fubini.compile(model, tolerance=tolerance).log_wmi()
    return time.perf_counter() - start, float(answer), answer.method


def row(kind: str, size: int, tolerance: float, seed: int, limit: float) -> list[object]:
    try:
        ours, answer, method = measure(by_fubini, kind, size, tolerance, seed, limit=limit)
    except TimeOut:
        return ["", f">{limit:g}"]
    try:
        theirs, reference = measure(by_script, kind, size, tolerance, seed, limit=limit)
    except TimeOut:
        return [method, ours, f">{limit:g}", f">{limit / ours:.3g}"]
    return [method, ours, theirs, theirs / ours, f"{abs(answer - reference):.0e}"]


def report(tolerance: float, seed: int, limit: float) -> str:
    rows = [[f"{kind}-{size}", *row(kind, size, tolerance, seed, limit)] for kind, size in CASES]
    return table(["Model", "Method", "Fubini, s", "Script, s", "Ratio", "Difference in log Z"], rows)
