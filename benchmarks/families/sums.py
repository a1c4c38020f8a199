"""Long sums: one budget constraint, and the two reductions from counting subset sums."""

from itertools import pairwise

from benchmarks.expression import Expr, between, dot, reals
from benchmarks.families.draws import Draws
from benchmarks.instance import Instance, cube


def budget(size: int, *, seed: int = 0) -> Instance:
    """One linear constraint over all the reals, with queries at its middle and in its tail."""
    rng = Draws("budget", size, seed)
    x = reals(size)
    prices = [rng.decimal(0.1, 2) for _ in x]
    limit, *levels = (dot(prices, x) <= round(share * sum(prices), 3) for share in (0.55, 0.5, 0.25))
    return Instance(cube(x), [limit], queries=levels)


def subset(shape: str, size: int, *, seed: int = 0) -> Instance:
    """A "chain" or "tree" reduction for random numbers up to 12. The targets are a subset's sum, the total and half."""
    rng = Draws("subset", shape, size, seed)
    numbers = [rng.randint(1, 12) for _ in range(size)]
    targets = [sum(n for n in numbers if rng.chance(0.5)), sum(numbers), sum(numbers) // 2]
    return {"chain": subset_chain, "tree": subset_tree}[shape](numbers, targets)


def subset_chain(numbers: list[int], targets: list[int]) -> Instance:
    """Partial sums along a path. With n numbers, a query's integral is its count of subsets times (1/n)**n."""
    x, slack = reals(len(numbers)), 1 / (2 * len(numbers))
    steps = [x[0], *(v - u for u, v in pairwise(x))]
    clauses = [near(step, 0, slack) | near(step, number, slack) for step, number in zip(steps, numbers)]
    return Instance(cube(x, -1, sum(numbers) + 1), clauses, queries=[near(x[-1], t, 0.5) for t in targets])


def subset_tree(numbers: list[int], targets: list[int]) -> Instance:
    """Partial sums in a binary heap. A query's integral is its count of subsets times (1/2n)**(2n - 1)."""
    n = len(numbers)
    x, slack = reals(2 * n - 1), 1 / (4 * n)
    clauses = [near(leaf, 0, slack) | near(leaf, number, slack) for leaf, number in zip(x[n - 1 :], numbers)]
    clauses += [near(x[i] - (x[2 * i + 1] + x[2 * i + 2]), 0, slack) for i in range(n - 1)]
    return Instance(cube(x, -1, sum(numbers) + 1), clauses, queries=[near(x[0], t, 0.5) for t in targets])


def near(value: Expr, centre: float, slack: float) -> Expr:
    return between(round(centre - slack, 12), value, round(centre + slack, 12))
