"""The structured classes of Kolb et al. and Zeng et al. They have no random part and no queries."""

from collections.abc import Callable
from functools import partial
from itertools import combinations, pairwise

from benchmarks.expression import Expr, apply, booleans, ite, real, reals
from benchmarks.families.draws import Draws
from benchmarks.families.pairwise import graph
from benchmarks.instance import Bounds, Instance, cube

VERBOSE_LIMIT = 70  # up to this size the published encodings are used; above it their files grow too large


def parity(atoms: list[Expr], verbose: bool) -> Expr:
    if len(atoms) == 1:
        return atoms[0]
    # The file spells b twice, and a too if verbose, so the compact form keeps b small.
    cut = len(atoms) // 2 if verbose else len(atoms) * 4 // 5
    a, b = parity(atoms[:cut], verbose), parity(atoms[cut:], verbose)
    return (a | b) & ~(a & b) if verbose else ite(a, ~b, b)


def at_most_one(atoms: list[Expr]) -> list[Expr]:
    """Not both halves, recursively: n log n literals, where all pairs would take n**2."""
    if len(atoms) == 1:
        return []
    left, right = atoms[: len(atoms) // 2], atoms[len(atoms) // 2 :]
    return [~apply("|", *left) | ~apply("|", *right), *at_most_one(left), *at_most_one(right)]


def exactly_one(atoms: list[Expr]) -> list[Expr]:
    exclusions = [~a | ~b for a, b in combinations(atoms, 2)] if len(atoms) <= VERBOSE_LIMIT else at_most_one(atoms)
    return [*exclusions, apply("|", *atoms)]


def thresholds(size: int) -> tuple[Bounds, list[Expr]]:
    """Nested ranges for x, x0, x1, ..., and the atoms x <= xi."""
    x, others = real("x"), reals(size)
    step = min(0.01, 0.25 / size)
    bounds = {u: (round(0.13 + i * step, 6), round(0.89 - i * step, 6)) for i, u in enumerate([x, *others])}
    return bounds, [x <= u for u in others]


def xor(size: int) -> Instance:
    bounds, atoms = thresholds(size)
    return Instance(bounds, [parity(atoms, size <= VERBOSE_LIMIT)])


def mutex(size: int) -> Instance:
    bounds, atoms = thresholds(size)
    return Instance(bounds, exactly_one(atoms))


def dual(size: int) -> Instance:
    x = reals(2 * size)
    return Instance(cube(x), exactly_one([u <= v for u, v in zip(x[::2], x[1::2])]))


def and_overlap(size: int) -> Instance:
    x = reals(size)
    return Instance(cube(x), [u <= v for u, v in pairwise(x)])


def uni(size: int) -> Instance:
    """Independent tent-shaped densities, each cut to its tail."""
    x = reals(size)
    tents = [ite((u > -1) & (u < 1), ite(u < 0, u + 1, u * -1 + 1), 0) for u in x]
    return Instance(cube(x, -2, 2), [u > 0.5 for u in x], tents)


def repulsion(shape: str, size: int) -> Instance:
    """Neighbours in a tree lie at least 1 apart."""
    x, edges = graph(shape, size, Draws())
    return Instance(cube(x, -1, 1), [(u + 1 <= v) | (v <= u - 1) for u, v in edges])


def click(size: int) -> Instance:
    """Users click on two pages, for the same reason if the pages are similar. Each Bernoulli rate is uniform."""
    similarity, rates = real("similarity"), reals(2 * size, "rate")
    similar, likes, clicks = booleans(size, "similar"), booleans(2 * size, "likes"), booleans(2 * size, "click")
    causes = []
    for same, first, second in zip(similar, likes[::2], likes[1::2]):
        causes += [first, (same & first) | (~same & second)]
    clauses = [(~clicked | cause) & (~cause | clicked) for clicked, cause in zip(clicks, causes)]
    factors = [ite(p >= 0, 1, 0) * ite(p <= 1, 1, 0) for p in [similarity, *rates]]
    factors += [ite(b, p, apply("-", 1, p)) for b, p in zip(similar + likes, [similarity] * size + rates)]
    return Instance(cube([similarity, *rates]), clauses, factors, booleans=similar + clicks + likes)


PATTERNS: dict[str, Callable[[int], Instance]] = {
    "and_overlap": and_overlap,
    "click": click,
    "dual": dual,
    "mutex": mutex,
    "tpg_3ary_tree": partial(repulsion, "snow"),
    "tpg_path": partial(repulsion, "path"),
    "tpg_star": partial(repulsion, "star"),
    "uni": uni,
    "xor": xor,
}


def structured(pattern: str, size: int, *, seed: int = 0) -> Instance:
    """One of PATTERNS. The seed changes nothing."""
    return PATTERNS[pattern](size)
