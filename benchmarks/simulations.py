"""Seeded programs and networks of any size, as text. Those that are raced come in SPPL's language too."""

import itertools
import math
import random
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

FEATURES = 4


@dataclass
class Markov:
    """A chain of two states. Each emits a normal reading and a Poisson count, whose means depend on a hidden regime."""

    rises: list[float]
    """The chance of state 1 after each state."""
    levels: list[list[float]]
    rates: list[list[float]]
    readings: list[float]
    counts: list[int]

    @classmethod
    def draw(cls, steps: int, seed: int) -> "Markov":
        rng = np.random.default_rng([steps, seed + 1])
        rises = [rng.uniform(0.1, 0.3), rng.uniform(0.7, 0.9)]
        levels, rates = rng.uniform([3, 6], [5, 8], (2, 2, 2))
        regime, states = rng.integers(2), [rng.integers(2)]
        while len(states) < steps:
            states.append(int(rng.random() < rises[states[-1]]))
        data = rng.normal(levels[regime, states], 1.5), rng.poisson(rates[regime, states])
        return cls(*(np.round(part, 4).tolist() for part in (rises, levels, rates, *data)))

    def program(self) -> str:
        return f"""\
{self._parameters()}
regime = choice([0, 1], p=[0.6, 0.4])
state = []
for reading, count in zip({self.readings}, {self.counts}):
    rise = rises[state[-1]] if len(state) > 0 else 0.5
    state.append(choice([0, 1], p=[1 - rise, rise]))
    observe(normal(levels[regime][state[-1]], 1.5), reading)
    observe(poisson(rates[regime][state[-1]]), count)
"""

    def sppl(self) -> str:
        steps = len(self.readings)
        return f"""\
{self._parameters()}
state = array({steps})
reading = array({steps})
count = array({steps})
regime ~= bernoulli(p=0.4)
switch (regime) cases (r in [0, 1]):
    state[0] ~= bernoulli(p=0.5)
    switch (state[0]) cases (s in [0, 1]):
        reading[0] ~= norm(loc=levels[r][s], scale=1.5)
        count[0] ~= poisson(mu=rates[r][s])
    for t in range(1, {steps}):
        switch (state[t - 1]) cases (s in [0, 1]):
            state[t] ~= bernoulli(p=rises[s])
        switch (state[t]) cases (s in [0, 1]):
            reading[t] ~= norm(loc=levels[r][s], scale=1.5)
            count[t] ~= poisson(mu=rates[r][s])
"""

    def _parameters(self) -> str:
        return f"rises = {self.rises}\nlevels = {self.levels}\nrates = {self.rates}"


@dataclass
class Hiring:
    """A decision tree over normal features, whose means and deviations depend on a group."""

    features: list[list[tuple[float, float]]]
    """The mean and the deviation of each feature in each group."""
    splits: dict[str, tuple[int, float]]
    """The feature and the threshold at each inner node, by its path from the root: "" then "0" and "1", and so on."""
    least: float
    """Those with a first feature above this are qualified."""

    @classmethod
    def draw(cls, splits: int, seed: int) -> "Hiring":
        """Split leaves as a fitted tree would: the fuller ones more often, and near the middle of their people."""
        rng = random.Random(f"{splits} {seed}")
        pooled = [NormalDist(rng.uniform(10, 1000), rng.uniform(2, 50)) for _ in range(FEATURES)]
        features = [
            [
                (round(f.mean + f.stdev * rng.uniform(-0.5, 0.5), 4), round(f.stdev * rng.uniform(0.8, 1.2), 4))
                for f in pooled
            ]
            for _ in range(2)
        ]
        leaves, tests = {"": [(0.0, 1.0)] * FEATURES}, {}  # each leaf is a box of quantiles
        for _ in range(splits):
            [path] = rng.choices(list(leaves), [math.prod(high - low for low, high in box) for box in leaves.values()])
            box, i = leaves.pop(path), rng.randrange(FEATURES)
            low, high = box[i]
            cut = low + (high - low) * rng.uniform(0.3, 0.7)
            tests[path] = i, round(pooled[i].inv_cdf(cut), 4)
            for side, part in (("0", (low, cut)), ("1", (cut, high))):
                leaves[path + side] = [*box[:i], part, *box[i + 1 :]]
        return cls(features, tests, round(pooled[0].inv_cdf(0.2), 4))

    def program(self, *, with_tree: bool = True) -> str:
        population = self._population("choice([0, 1], p=[0.7, 0.3])", "normal({}, {})")
        return population + self._tree(["False", "True"]) * with_tree

    def sppl(self, *, with_tree: bool = True) -> str:
        population = self._population("bernoulli(p=0.3)", "norm(loc={}, scale={})")
        return population + self._tree(["atomic(loc=0)", "atomic(loc=1)"]) * with_tree

    def rules(self) -> list[list[tuple[int, float, bool]]]:
        """The tests on the way to each leaf that hires: a feature, a threshold, and whether it is below that."""
        leaves = [path + "1" for path in self.splits if path + "1" not in self.splits]
        return [[(*self.splits[leaf[:depth]], side == "0") for depth, side in enumerate(leaf)] for leaf in leaves]

    def _population(self, group: str, normal: str) -> str:
        lines = [f"group = {group}"]
        for header, features in zip(["if group == 0:", "else:"], self.features):
            lines += [header, *(f"    x{i} = {normal.format(*feature)}" for i, feature in enumerate(features))]
        return "\n".join(lines) + "\n"

    def _tree(self, verdicts: list[str]) -> str:
        lines = []
        for path in sorted({""} | {path + side for path in self.splits for side in "01"}):
            indent = "    " * len(path)
            if path.endswith("1"):
                lines.append(f"{indent[4:]}else:")
            if path in self.splits:
                lines.append("{}if x{} < {}:".format(indent, *self.splits[path]))
            else:
                lines.append(f"{indent}hired = {verdicts[int(path[-1])]}")
        return "\n".join(lines) + "\n"


@dataclass
class Orthant:
    """The event that a Gaussian chain with unit variances stays above its floors."""

    correlations: list[float]
    floors: list[float]

    @classmethod
    def draw(cls, length: int, seed: int) -> "Orthant":
        rng = np.random.default_rng([length, seed + 1])
        return cls(rng.uniform(0.5, 0.9, length - 1).round(4).tolist(), rng.uniform(-1, 0, length).round(4).tolist())

    def program(self) -> str:
        return f"""\
x = [normal(0, 1)]
for slope, spread in {[(r, math.sqrt(1 - r * r)) for r in self.correlations]}:
    x.append(normal(slope * x[-1], spread))
observe(all([value > floor for value, floor in zip(x, {self.floors})]))
"""

    def covariance(self) -> np.ndarray:
        logs = np.cumsum(np.log([1, *self.correlations]))
        return np.exp(-abs(logs[:, None] - logs))

    def by_quadrature(self, nodes: int = 200, top: float = 10) -> float:
        """Carry the density forward on Gauss-Legendre nodes between each floor and `top`."""
        points, weights = np.polynomial.legendre.leggauss(nodes)
        x, masses = np.zeros(1), np.ones(1)
        for slope, floor in zip([0, *self.correlations], self.floors):
            half, variance = (top - floor) / 2, 1 - slope**2
            before, x = x, floor + half * (points + 1)
            kernel = np.exp(-((x[:, None] - slope * before) ** 2) / (2 * variance)) / math.sqrt(2 * math.pi * variance)
            masses = half * weights * (kernel @ masses)
        return float(masses.sum())


def gaussian_filter(steps: int, seed: int) -> str:
    """A level `x` that drifts, with a noisy reading at each step."""
    rng = random.Random(seed)
    levels = itertools.accumulate((rng.gauss(0, 1.3) for _ in range(steps)), lambda level, step: 0.9 * level + step)
    return f"""\
x = []
level = 0
for reading in {[round(rng.gauss(level, 0.8), 3) for level in levels]}:
    level = normal(0.9 * level, 1.3)
    observe(normal(level, 0.8), reading)
    x.append(level)
"""


def stack_up(parts: int, seed: int) -> str:
    """The `total` of errors `x` with mean zero, which are by turns uniform, triangular and normal."""
    rng = random.Random(seed)
    shapes = itertools.cycle(["uniform(-{0}, {0})", "triangular(-{0}, 0, {0})", "normal(0, {0})"])
    draws = [next(shapes).format(round(rng.uniform(0.5, 1.5), 4)) for _ in range(parts)]
    return f"x = [{', '.join(draws)}]\ntotal = sum(x)\n"


def network(size: int, seed: int) -> str:
    """A BIF network of variables `v0`, `v1`... with three states, each with two parents among the four before it."""
    rng, states, blocks = random.Random(seed), ["low", "mid", "high"], ["network generated {\n}"]

    def chances() -> str:
        a, b = sorted(rng.sample(range(1, 1000), 2))
        return ", ".join(str(share / 1000) for share in (a, b - a, 1000 - b))

    blocks += [f"variable v{i} {{\n  type discrete [ 3 ] {{ {', '.join(states)} }};\n}}" for i in range(size)]
    blocks.append(f"probability ( v0 ) {{\n  table {chances()};\n}}")
    for i in range(1, size):
        parents = [f"v{j}" for j in rng.sample(range(max(0, i - 4), i), min(i, 2))]
        rows = [f"  ({', '.join(row)}) {chances()};\n" for row in itertools.product(states, repeat=len(parents))]
        blocks.append(f"probability ( v{i} | {', '.join(parents)} ) {{\n{''.join(rows)}}}")
    return "\n".join(blocks) + "\n"
