"""True errors against stated ones under `max_width`, on random loopy models that grids can solve."""

import itertools
import random
from pathlib import Path
from typing import NamedTuple

import numpy as np

import fubini
from benchmarks.loops import edges_of
from benchmarks.tables import figure, table
from fubini.compiler.compilation import Compilation
from fubini.compiler.prepare.problem import prepare
from fubini.inference.engine import Engine
from fubini.integration.functions import centre, radius
from fubini.model.numbers import logarithm
from fubini.runtime.budget import Budget

KINDS = ("mild", "tight", "frustrated", "modes", "switched")
COMPLETE = [list(itertools.combinations(range(size), 2)) for size in (4, 5)]
GRAPHS = {  # by `max_width`: graphs that are wider than it
    1: [edges_of("ladder", 12), edges_of("grid", 3), COMPLETE[0], edges_of("cycle", 4)],
    2: [edges_of("grid", 3), COMPLETE[0]],
    3: [COMPLETE[1], edges_of("grid", 4)],
}
WIDTHS = 1, 2, 1, 3, 1, 2


class Trial(NamedTuple):
    """One answer. `miss` is its distance from the reference, less that one's own error."""

    kind: str
    width: int
    method: str
    miss: float
    error: float


def loopy(seed: int) -> tuple[fubini.Model, str, int]:
    """A model with two queries, its kind, and a `max_width`."""
    rng, kind, width = random.Random(seed), KINDS[seed % len(KINDS)], WIDTHS[seed % len(WIDTHS)]
    edges = rng.choice(GRAPHS[width])
    names = [f"x{i}" for i in range(1 + max(map(max, edges)))]

    def number(low: float, high: float) -> float:
        return round(rng.uniform(low, high), 3)

    support, weights = [], [f"({number(0.3, 2)} + {x})" for x in names]
    for x, y in [(names[i], names[j]) for i, j in edges]:
        clause = f"{number(0.5, 1.5)} * {x} + {y} <= {number(0.9, 1.4)} or {x} - {y} <= {number(-0.2, 0.2)}"
        if kind == "modes":
            weights.append(f"({number(3, 9)} if ({x} <= 0.5) == ({y} <= 0.5) else 1) * (1.2 if {clause} else 1)")
        elif kind == "switched":
            support.append(f"abs({x} - {y}) <= 0.35 if b else ({clause})")
        else:
            others = {
                "tight": f"abs({x} - {y}) <= {number(0.15, 0.4)}",
                "frustrated": f"abs({x} - {y}) >= {number(0.05, 0.2)}",
            }
            support.append(others.get(kind, clause))
    weights += [f"({number(1, 50)} if b else 1)"] * (kind == "switched")
    queries = [f"{x} <= {number(0.1, 0.9)}" for x in rng.sample(names, 2)]
    queries[1] = "b" if kind == "switched" else queries[1]
    return (
        fubini.Model(support or True, " * ".join(weights), bounds=dict.fromkeys(names, (0, 1)), queries=queries),
        kind,
        width,
    )


def reference(model: fubini.Model, tolerance: float) -> list[tuple[float, float]]:
    """Log Z and each query's probability with their errors, from the model's own circuit and never from particles."""
    engine = Engine(Compilation.of(prepare(model)), tolerance)
    total, shares = engine.total(), engine.shares(list(map(engine.problem.restate, model.queries)))
    log = logarithm(centre(total)), float(radius(total) / centre(total))
    return [log, *[(float(centre(share)), float(radius(share))) for share in shares]]


def trials(seed: int) -> list[Trial]:
    """The answers on one model, or none if it is refused."""
    model, kind, width = loopy(seed)
    with Budget():
        truths = reference(model, 1e-3 if width > 2 else 2e-4)
    try:
        circuit = fubini.compile(model, max_width=width)
        answers = [circuit.log_wmi(), *circuit.probabilities(model.queries)]
    except fubini.FubiniError:
        return []
    return [Trial(kind, width, a.method, max(abs(a - t) - e, 0), a.error) for a, (t, e) in zip(answers, truths)]


def plot(found: list[Trial], path: Path) -> None:
    with figure(path, 1, len(GRAPHS)) as grid:
        for axes, width in zip(grid[0], GRAPHS):
            for method in ("recoin", "sampling"):
                points = [(t.error, max(t.miss, 1e-6)) for t in found if (t.width, t.method) == (width, method)]
                axes.loglog(*np.reshape(points, (-1, 2)).T, ".", markersize=3, label=method)
            axes.loglog([1e-5, 0.3], [1e-5, 0.3], "k-", linewidth=0.8)
            axes.set(title=f"max_width={width}", xlabel="stated error", ylabel="true error (at least 1e-6)")


def summary(results: list[list[Trial]], png: Path | None) -> str:
    found = [trial for each in results for trial in each]
    if png:
        plot(found, png)
    rows = []
    for kind in (*KINDS, "all"):
        ours = [trial for trial in found if kind in (trial.kind, "all")]
        ratios = np.array([trial.miss / trial.error if trial.miss else 0 for trial in ours])
        kept = np.mean([trial.method == "recoin" for trial in ours])
        rows.append([kind, len(ours), f"{kept:.0%}", f"{np.mean(ratios <= 1):.1%}", float(ratios.max())])
    header = ["Kind", "Answers", "By ReCoIn", "Truth within the error", "Worst true / stated"]
    return table(header, rows) + f"\n{results.count([])} of {len(results)} models were refused.\n"


def report(count: int, seed: int, png: Path | None) -> str:
    return summary([trials(seed * count + number) for number in range(count)], png)
