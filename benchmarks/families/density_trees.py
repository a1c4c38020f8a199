"""Density estimation trees like those learned from tabular data, with oblique queries."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from benchmarks.expression import Expr, apply, booleans, ite, reals
from benchmarks.families.draws import Draws
from benchmarks.instance import Bounds, Instance


@dataclass
class Cell:
    """A node of the tree: a box, the Booleans not yet tested, and its share of the data."""

    bounds: Bounds
    free: list[Expr]
    mass: float
    split: tuple[Expr, Cell, Cell] | None = None

    def divide(self, rng: Draws) -> list[Cell]:
        share = rng.uniform(0.1, 0.9)
        masses = [self.mass * share, self.mass * (1 - share)]
        if self.free and rng.chance(0.1):  # learned trees seldom test a Boolean
            test = rng.choice(self.free)
            halves = [Cell(self.bounds, [b for b in self.free if b != test], mass) for mass in masses]
        else:
            x, (low, high) = rng.choice(list(self.bounds.items()))
            cut = float(f"{low + (high - low) * rng.uniform(0.1, 0.9):.6g}")
            test, sides = x <= cut, [(low, cut), (cut, high)]
            halves = [Cell(self.bounds | {x: side}, self.free, mass) for side, mass in zip(sides, masses)]
        self.split = (test, halves[0], halves[1])
        return halves

    def density(self) -> Expr:
        if self.split:
            test, left, right = self.split
            return ite(test, left.density(), right.density())
        return apply("*", self.mass / prod(high - low for low, high in self.bounds.values()) / 2 ** len(self.free))


def det(size: int, switches: int, splits: int, percent: int = 100, *, seed: int = 0) -> Instance:
    """A tree of total mass 1 over reals of very different scales, and five queries, each on a percentage of them."""
    rng = Draws("det", size, switches, splits, seed)
    bounds = {x: feature_range(rng) for x in reals(size)}
    root = Cell(bounds, booleans(switches), 1.0)
    leaves = [root]
    for _ in range(splits):
        [index] = rng.choices(range(len(leaves)), [leaf.mass for leaf in leaves])
        leaves += leaves.pop(index).divide(rng)
    scopes = [rng.sample(list(bounds.items()), max(size * percent // 100, 1)) for _ in range(5)]
    return Instance(bounds, [], [root.density()], [rng.hyperplane(dict(scope)) <= 1 for scope in scopes], root.free)


def feature_range(rng: Draws) -> tuple[float, float]:
    width = 10 ** rng.uniform(0, 3)
    low = width * rng.uniform(0, 2) if rng.chance(0.7) else 0
    return round(low, 1), round(low + width, 1)
