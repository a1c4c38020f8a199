"""Volumes of standard polytopes, side by side with Normaliz on one thread.

    python -m benchmarks.polytopes PATH/TO/normaliz [cube-12-3 birkhoff-5 ...]

Both sides get the same inequalities as text, and are timed in CPU seconds from reading them to the answer. Normaliz's
time is that of its whole process, and Fubini's leaves out its imports.
"""

import argparse
import itertools
import math
import random
import re
import resource
import subprocess
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from flint import fmpq

import fubini
from benchmarks.tables import table
from benchmarks.worker import Failure, measure

Rows = list[list[int]]
"""Each row `[*a, c]` stands for `a . x + c >= 0`."""

CASES = [
    *(f"cube-{size}-3" for size in (8, 10, 12, 14)),
    *("cube-8-8", "cube-8-20", "cube-10-10", "cube-12-8", "cube-14-6"),
    *("birkhoff-4", "birkhoff-5", "cross-6", "cross-8", "grid-4", "grid-5", "subsets-4"),
]


def row(size: int, terms: Iterable[tuple[int, int]], constant: int = 0) -> list[int]:
    coefficients = dict(terms)
    return [*(coefficients.get(i, 0) for i in range(size)), constant]


def unit_cube(size: int) -> Rows:
    return [row(size, [(i, a)], c) for i in range(size) for a, c in ((1, 0), (-1, 1))]


def cube(size: int, cuts: int, seed: int) -> Rows:
    """The unit cube with random cuts, each of which leaves its centre up to a deviation and a half inside."""
    rng, rows = random.Random(f"{size} {cuts} {seed}"), unit_cube(size)
    for _ in range(cuts):
        normal = [rng.randint(-999, 999) for _ in range(size)]
        rows.append([*normal, round(rng.uniform(0.1, 1.5) * math.hypot(*normal) / 12**0.5 - sum(normal) / 2)])
    return rows


def birkhoff(order: int, seed: int) -> Rows:
    """Doubly stochastic matrices, by the entries outside their last row and column."""
    side = order - 1
    size = side**2
    lines = [range(i * side, (i + 1) * side) for i in range(side)] + [range(j, size, side) for j in range(side)]
    rows = [row(size, [(i, 1)]) for i in range(size)] + [row(size, [(i, -1) for i in line], 1) for line in lines]
    return [*rows, [1] * size + [1 - side]]


def cross(size: int, seed: int) -> Rows:
    """The unit ball of the 1-norm, facet by facet."""
    return [[*signs, 1] for signs in itertools.product((-1, 1), repeat=size)]


def order_polytope(size: int, covers: list[tuple[int, int]]) -> Rows:
    return unit_cube(size) + [row(size, [(i, -1), (j, 1)]) for i, j in covers]


def grid(side: int, seed: int) -> Rows:
    """The order polytope of a square grid."""
    size = side**2
    across = [(i, i + 1) for i in range(size) if (i + 1) % side]
    return order_polytope(size, across + [(i, i + side) for i in range(size - side)])


def subsets(items: int, seed: int) -> Rows:
    """The order polytope of the subsets of some items."""
    size = 2**items
    return order_polytope(size, [(i, i | 1 << k) for i in range(size) for k in range(items) if not i >> k & 1])


SHAPES: dict[str, Callable[..., Rows]] = {shape.__name__: shape for shape in (cube, birkhoff, cross, grid, subsets)}


def rows_of(name: str, seed: int = 0) -> Rows:
    shape, *sizes = name.split("-")
    return SHAPES[shape](*map(int, sizes), seed)


def constraints(rows: Rows) -> list[str]:
    return [" + ".join(f"{a} * x{i}" for i, a in enumerate(normal) if a) + f" >= {-c}" for *normal, c in rows]


def by_fubini(rows: Rows) -> tuple[float, float, float]:
    """Return the volume, the seconds, and those of them that went on reading."""
    support, start = constraints(rows), time.process_time()
    model, reading = fubini.Model(support), time.process_time() - start
    return float(fubini.compile(model, memory_limit=2**33).wmi()), time.process_time() - start, reading


def by_normaliz(rows: Rows, program: str, limit: float) -> tuple[float, float]:
    """Return the volume and the seconds, with the algorithm that Normaliz chooses."""
    size = len(rows[0]) - 1
    lines = [f"amb_space {size}", f"inhom_inequalities {len(rows)}", *(" ".join(map(str, each)) for each in rows)]
    with TemporaryDirectory() as folder:
        Path(folder, "p.in").write_text("\n".join([*lines, "Volume\n"]))
        start = children_seconds()
        try:
            subprocess.run([program, "-x=1", str(Path(folder, "p"))], check=True, timeout=limit)
        except subprocess.TimeoutExpired:
            raise Failure(f"no answer in {limit:g} s") from None
        seconds, output = children_seconds() - start, Path(folder, "p.out").read_text()
    if not (found := re.search(r"volume \(lattice normalized\) = (\S+)", output)):
        raise Failure("no volume")
    return float(fmpq(found[1]) / math.factorial(size)), seconds


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def race(name: str, program: str, seed: int, limit: float) -> list[object]:
    rows = rows_of(name, seed)
    try:
        volume, seconds, reading = measure(by_fubini, rows, limit=limit)
    except Failure as failure:
        return [name, failure]
    try:
        their_volume, theirs = by_normaliz(rows, program, limit)
    except Failure as failure:
        return [name, seconds, reading, failure]
    return [name, seconds, reading, theirs, theirs / seconds, f"{abs(volume / their_volume - 1):.0e}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("normaliz", help="the path of the program")
    parser.add_argument("cases", nargs="*", default=CASES, help="cube-DIMENSION-CUTS, birkhoff-N, cross-N, grid-N, ...")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--limit", type=float, default=60, help="seconds for each side")
    args = parser.parse_args()
    rows = [race(name, args.normaliz, args.seed, args.limit) for name in args.cases]
    print(table(["Polytope", "Fubini, s", "Of that, reading", "Normaliz, s", "Speed-up", "Relative difference"], rows))


if __name__ == "__main__":
    main()
