"""Random choices that several families make."""

from collections.abc import Callable
from random import Random

import numpy as np

from benchmarks.expression import Expr, dot
from benchmarks.instance import Bounds, Instance


class Draws(Random):
    """A random stream for one instance. Its key holds the size as well as the seed, so that sizes are independent."""

    def __init__(self, *key: object) -> None:
        super().__init__(repr(key))

    def decimal(self, low: float, high: float, places: int = 3) -> float:
        return round(self.uniform(low, high), places)

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def literal(self, atom: Expr, negated: float = 0.5) -> Expr:
        return ~atom if self.chance(negated) else atom

    def subset(self, variables: list[Expr]) -> list[Expr]:
        return self.sample(variables, self.randint(1, len(variables)))

    def hyperplane(self, bounds: Bounds) -> Expr:
        """The linear form that is 1 at n random points of an n-dimensional box."""
        points = [[self.uniform(low, high) for low, high in bounds.values()] for _ in bounds]
        normal = np.linalg.solve(points, np.ones(len(bounds)))
        # The last digits depend on the linear-algebra library, and a seed should give one file everywhere.
        return dot([float(f"{a:.12g}") for a in normal], list(bounds))


def with_mass(draw: Callable[[], Instance]) -> Instance:
    """The first draw in which sampling finds a point of non-zero density."""
    while True:
        instance = draw()
        if np.any(instance.density(instance.uniform_points(1000, np.random.default_rng(0)))):
            return instance
