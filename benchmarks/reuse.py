"""The cost of queries, of loading and of samples. To solve is to read, compile and get Z."""

from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np

import fubini
from benchmarks.expression import Expr
from benchmarks.instance import Instance
from benchmarks.solvers import integral, read_and_compile
from benchmarks.tables import model_table
from benchmarks.worker import Stopwatch, measure

BATCH, SINGLES, SAMPLES = 1000, 100, 10_000


def spell(x: Expr) -> str:
    return x.name if x.name.isidentifier() else f"var({x.name!r})"


def thresholds(instance: Instance, count: int, rng: Random) -> list[str]:
    choices = rng.choices(list(instance.bounds.items()), k=count)
    return [f"{spell(x)} <= {rng.uniform(low, high)}" for x, (low, high) in choices]


def edge_literals(instance: Instance, count: int, rng: Random) -> list[str]:
    """New atoms on pairs of reals that already share one, each through a random point of the box."""
    scopes = [atom.variables() for atom in instance.support.atoms() + instance.weight.atoms()]
    edges = [scope for scope in scopes if len(scope) == 2]
    literals = []
    for x, y in rng.choices(edges, k=count) if edges else []:
        slope = rng.uniform(-2, 2)
        level = rng.uniform(*instance.bounds[x]) + slope * rng.uniform(*instance.bounds[y])
        literals.append(f"{spell(x)} + {slope} * {spell(y)} <= {level}")
    return literals


def time_queries(path: Path) -> list[object]:
    instance, rng, watch = Instance.read(path), Random(0), Stopwatch()
    batch = thresholds(instance, BATCH, rng)
    singles = {"threshold": thresholds(instance, SINGLES, rng), "edge": edge_literals(instance, SINGLES, rng)}
    _, circuit = read_and_compile(path, watch)
    solving = watch.total
    watch.start("batch")
    circuit.probabilities(batch)
    for kind, queries in singles.items():
        watch.start(kind)
        for query in queries:
            circuit.probability(query)
    watch.stop()
    milliseconds = [1000 * watch.seconds[kind] / len(queries) if queries else "" for kind, queries in singles.items()]
    return [solving, watch.seconds["batch"], watch.seconds["batch"] / solving, *milliseconds]


def time_samples(path: Path) -> list[object]:
    watch = Stopwatch()
    _, circuit = read_and_compile(path, watch)
    watch.start("sample")
    samples = circuit.sample(SAMPLES, seed=0)
    watch.stop()
    return [watch.seconds["sample"], int(np.sum(np.logical_not(Instance.read(path).support.at(samples))))]


def time_saving(path: Path, saved: Path) -> float:
    """Save the circuit, and return the seconds that solving it took."""
    watch = Stopwatch()
    read_and_compile(path, watch)[1].save(saved)
    return watch.total


def time_loading(saved: Path) -> Stopwatch:
    watch = Stopwatch()
    watch.start("load")
    integral(fubini.load(saved))
    watch.stop()
    return watch


def compare_loading(path: Path, limit: float) -> list[object]:
    with TemporaryDirectory() as folder:
        saved = Path(folder, "model.fubini")
        solving = measure(time_saving, path, saved, limit=limit)
        loading = measure(time_loading, saved, limit=limit).total
        return [solving, loading, solving / loading, saved.stat().st_size / 1000]


def query_report(files: dict[str, Path], limit: float) -> str:
    header = ["Solve, s", f"{BATCH:,} thresholds, s", "Ratio", "A later threshold, ms", "An edge literal, ms"]
    return model_table(header, files, lambda path: measure(time_queries, path, limit=limit))


def load_report(files: dict[str, Path], limit: float) -> str:
    header = ["Solve, s", "Load and Z, s", "Ratio", "File, kB"]
    return model_table(header, files, lambda path: compare_loading(path, limit))


def sample_report(files: dict[str, Path], limit: float) -> str:
    header = [f"{SAMPLES:,} samples, s", "Outside the support"]
    return model_table(header, files, lambda path: measure(time_samples, path, limit=limit))
