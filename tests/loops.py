"""Random models with cycles that are small enough for exact arithmetic, and a way to put them on grids."""

import contextlib
import itertools
import random
from unittest import mock

import fubini
from fubini.inference.solution import Options
from fubini.integration.levels import Levels

KINDS = ("mild", "band", "parallel", "rare", "signed", "switched", "triples")
SQUARE = [(0, 1), (1, 2), (2, 3), (0, 3)]
GRAPHS = {
    2: [SQUARE, [*SQUARE[:3], (3, 4), (0, 4)], [*SQUARE, (0, 2)]],
    3: [list(itertools.combinations(range(4), 2))],
    4: [list(itertools.combinations(range(5), 2))],
}
TOLERANCES = {2: (1e-9, 1e-7, 1e-5, 1e-3), 3: (1e-6, 1e-5, 1e-4, 1e-3), 4: (1e-4, 1e-3, 1e-2)}


@contextlib.contextmanager
def on_grids():
    """Give exact pieces no steps, and allow no sampling, so that even a small cycle goes on a grid."""
    with (
        mock.patch.object(Levels, "_allowances", lambda *_: iter(())),
        mock.patch("fubini.integration.levels._SMALL", 0),
        mock.patch.object(Options, "is_loose", False),
    ):
        yield


def loopy(seed, width):
    """Return a model of one of the `KINDS`, some queries, and a tolerance. Reals are often far from zero."""
    rng, kind = random.Random(seed), KINDS[seed % len(KINDS)]
    edges = rng.choice(GRAPHS[width])
    origin, span = rng.choice([(0, 1), (0, 1), (-3, 8), (1000, 0.5)])
    bounds = {f"x{i}": (origin, origin + span) for i in sorted({i for edge in edges for i in edge})}
    u = [f"(({name} - {origin}) / {span})" for name in bounds]

    def number(low, high):
        return round(rng.uniform(low, high), rng.choice([2, 3, 7]))

    def line(*reals):
        slopes = [number(0.4, 1.4) * rng.choice([1, -1]) for _ in reals]
        level = round(sum(slopes) / 2 + number(-0.1, 0.45), 4)
        return f"{' + '.join(f'{a} * {u[i]}' for a, i in zip(slopes, reals))} <= {level}"

    support, weights = [], []
    for place, (i, j) in enumerate(edges):
        if kind == "parallel" or (kind == "band" and place == 0):
            half = rng.choice([0.05, 0.01, 1e-3, 1e-5]) if kind == "band" else rng.choice([0.3, 0.45, 0.6])
            support.append(f"{u[i]} <= {u[j]}" if half == 0.6 else f"abs({u[i]} - {u[j]}) <= {half}")
        elif kind == "switched" and place < 3:
            support.append(f"{'not ' * (place % 2)}b or {line(i, j)}")
        elif kind == "triples" and place == 0:
            support.append(line(0, 1, 2))
        elif (style := rng.random() * (1 if width == 2 else 1.8 * (width - 2))) < 0.25 / (width - 1):
            support.append(f"{line(i, j)} or {line(i, j)}")
        elif style < 0.8:
            support.append(line(i, j))
        else:
            weights.append(f"({number(0.3, 2)} + {u[i]} * {u[j]}{f' if {line(i, j)} else 1' * (style < 1)})")
    weights.append(f"({number(0.2, 1)} + {u[1]} ** 2 if {u[1]} <= {number(0.2, 0.8)} else 1)")
    if kind == "signed":
        weights.append(f"({u[0]} + {u[2]} - {number(0.3, 1.5)})")
    edge = rng.choice([0.03, 1e-3, 1e-6]) if kind == "rare" else number(0.2, 0.7)
    queries = [f"{rng.choice(u)} <= {edge}", f"{u[0]} + {u[2]} >= {2 - 2 * edge}"]
    model = fubini.Model(support or True, " * ".join(weights), bounds=bounds, booleans=["b"] * (kind == "switched"))
    return model, queries + ["b"] * (kind == "switched"), rng.choice(TOLERANCES[width])
