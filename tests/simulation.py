"""Random small programs, and two ways to sample them: as Python with NumPy, and through the terms of their models."""

import ast
import math
import random
from typing import NamedTuple

import numpy as np

from fubini.model.cases import Category
from fubini.model.evaluation import evaluate
from fubini.model.laws import lowered
from fubini.model.rewriting import transform
from fubini.model.terms import Ite, variables
from fubini.model.variables import BOOLEAN

FAMILIES = "uniform triangular normal lognormal exponential gamma beta weibull laplace logistic binomial poisson"
DRAWS = [*FAMILIES.split(), "integers", "choice"]
LIKELIHOODS = {
    "normal": lambda x, loc, scale: math.exp(-(((x - loc) / scale) ** 2) / 2) / scale / math.sqrt(math.tau),
    "laplace": lambda x, loc, scale: math.exp(-abs(x - loc) / scale) / (2 * scale),
    "exponential": lambda x, scale: math.exp(-x / scale) / scale,
    "uniform": lambda x, low, high: (low <= x <= high) / (high - low),
    "poisson": lambda k, lam: lam**k * math.exp(-lam) / math.factorial(k),
    "binomial": lambda k, n, p: math.comb(n, k) * p**k * (1 - p) ** (n - k) if k <= n else 0,
    "bernoulli": lambda k, p: p if k else 1 - p,
}


class Case(NamedTuple):
    """A program, some formulas over its names, and some expressions."""

    text: str
    events: list[str]
    values: list[str]


class Writer:
    """Writes a program. Its names `x...` are reals, `k...` integers from 0 to 2, `b...` truths, and `c...` strings."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = {kind: [] for kind in "xkbc"}

    def pick(self, *options):
        """Return one of some texts, or the result of one of some functions."""
        option = self.random.choice(options)
        return option() if callable(option) else option

    def number(self, low, high):
        return f"{self.random.uniform(low, high):.2f}"

    def name(self, kind, otherwise):
        return self.pick(*self.names[kind][-3:]) if self.names[kind] else otherwise()

    def parameter(self, low, high):
        def number():
            return self.number(low, high)

        def by_condition():
            return f"({number()} if {self.condition()} else {number()})"

        def by_index():
            return self.name("k", lambda: "1").join([f"[{number()}, {number()}, {number()}][", "]"])

        return self.pick(number, number, number, number, by_condition, by_index)

    def location(self):
        return self.pick(lambda: self.parameter(-1, 1), lambda: f"{self.number(-1, 1)} * {self.name('x', lambda: '1')}")

    def continuous(self):
        scale, shape, at = self.parameter(0.5, 1.5), self.parameter(0.7, 3), self.location()
        return self.pick(
            f"uniform({at}, {at} + {scale})",
            f"uniform(-1, {scale})",
            f"triangular(-1, {self.parameter(-1, 1)}, 2)",
            f"normal({at}, {scale})",
            f"normal(loc={at}, scale={scale})",
            f"lognormal({self.parameter(-1, 0)}, {self.parameter(0.2, 0.5)})",
            f"exponential({scale})",
            f"gamma({shape}, {self.parameter(0.3, 0.6)})",
            f"beta({shape}, {self.parameter(0.7, 3)})",
            f"weibull({self.parameter(0.9, 3)})",
            f"laplace({at}, {scale})",
            f"logistic({at}, {scale})",
        )

    def real(self):
        def old():
            return self.name("x", self.continuous)

        return self.pick(
            self.continuous,
            self.continuous,
            lambda: f"{old()} + {self.continuous()}",
            lambda: f"{self.pick('max', 'min')}({old()}, {self.pick(self.continuous, '0.5')})",
            lambda: f"abs({old()} - 0.5)",
            lambda: f"(0.5 if {self.truth()} else {self.continuous()})",
            lambda: f"({old()} if {self.truth()} else {self.continuous()})",
            lambda: f"{self.continuous()} + {self.name('k', self.count)}",
        )

    def count(self):
        moves = "[[0.7, 0.2, 0.1], [0.25, 0.5, 0.25], [0, 0.4, 0.6]]"
        return self.pick(
            "integers(0, 3)",
            lambda: f"binomial(2, {self.parameter(0.2, 0.8)})",
            lambda: f"min(poisson({self.parameter(0.5, 2)}), 2)",
            lambda: f"choice(3, p={moves}[{self.name('k', lambda: '0')}])",
            lambda: f"({self.name('k', lambda: '0')} + bernoulli(0.4)) % 3",
            lambda: f"integers(0, 1 + {self.name('k', lambda: '2')})",
        )

    def condition(self):
        """Return a formula that draws nothing."""
        tests = [f"{x} > {self.number(-0.5, 1.5)}1" for x in self.names["x"][-2:]] + self.names["b"][-2:]
        tests += [f"{k} {self.pick('==', '<', '!=')} 1" for k in self.names["k"][-2:]]
        tests += [f"{c} == 'red'" for c in self.names["c"][-1:]]
        return self.pick(*tests) if tests else "True"

    def truth(self):
        return self.pick(
            self.condition,
            lambda: f"bernoulli({self.parameter(0.2, 0.8)})",
            lambda: f"bernoulli({self.pick('beta(2, 3)', 'uniform(0, 1)')})",
            lambda: f"({self.condition()} {self.pick('and', 'or')} bernoulli(0.5))",
        )

    def string(self):
        return self.pick(
            "choice(['red', 'green', 'blue'], p=[0.5, 0.3, 0.2])",
            lambda: f"('red' if {self.truth()} else choice(['green', 'red']))",
        )

    def expression(self, kind):
        return {"x": self.real, "k": self.count, "b": self.truth, "c": self.string}[kind]()

    def observation(self):
        return self.pick(
            lambda: f"observe({self.condition()} or bernoulli(0.4))",
            lambda: f"observe({self.pick('normal', 'laplace')}({self.location()}, {self.parameter(1, 2)}), 0.3)",
            lambda: f"observe(exponential({self.parameter(0.5, 2)}), 0.8)",
            lambda: f"observe(uniform(-1, {self.parameter(1, 2)}), 0.9)",
            lambda: f"observe(poisson({self.parameter(0.5, 3)}), 2)",
            lambda: f"observe(binomial(3 + {self.name('k', lambda: '0')}, {self.parameter(0.3, 0.7)}), 2)",
            lambda: f"observe(bernoulli({self.parameter(0.2, 0.8)}), {self.pick('True', '0')})",
        )

    def change(self, depth):
        """Return lines that assign only to names that exist."""
        kind = self.pick(*[kind for kind in "xxkbc" if self.names[kind]])
        name = self.name(kind, None)
        simple = [lambda: [f"{name} = {self.expression(kind)}"]] * 3 + [lambda: [self.observation()]]
        return self.pick(*simple, *[lambda: self.compound(depth - 1)] * bool(depth))

    def block(self, depth):
        return [f"    {line}" for _ in range(self.pick(1, 1, 2)) for line in self.change(depth)]

    def compound(self, depth):
        def branches():
            return [f"if {self.truth()}:", *self.block(depth), "else:", *self.block(depth)]

        def early_exit():
            return ["for _ in range(2):", f"    if {self.truth()}:", f"        {self.pick('break', 'continue')}"]

        return self.pick(
            branches,
            branches,
            lambda: [f"if {self.truth()}:", *self.block(depth)],
            lambda: [f"for _ in range({self.pick('2', lambda: self.name('k', lambda: '2'))}):", *self.block(0)],
            lambda: early_exit() + self.block(0),
        )

    def case(self, size, depth):
        lines = []
        for step in range(size):
            if step and self.random.random() < 0.45:
                lines += self.pick(
                    lambda: self.compound(depth), lambda: self.compound(depth), lambda: [self.observation()]
                )
            else:
                kind = self.pick(*"xxxkkbc")
                lines.append(f"{kind}{step} = {self.expression(kind)}")
                self.names[kind].append(f"{kind}{step}")
        events = [self.condition() for _ in range(2)] + [f"{x} == 0.5" for x in self.names["x"][-1:]]
        return Case("\n".join(lines), list(dict.fromkeys(events)), self.names["x"][-1:] + self.names["k"][-1:])


def random_case(seed, size=4, depth=0):
    """Return a program of some statements, whose branches and loops nest to some depth."""
    return Writer(seed).case(size, depth)


class _Observations(ast.NodeTransformer):
    """Turns `observe(normal(a, b), x)` into `observe(LIKELIHOODS["normal"](x, a, b))`."""

    def visit_Call(self, node):
        if getattr(node.func, "id", None) != "observe" or len(node.args) != 2:
            return node
        draw, value = node.args
        arguments = ", ".join(map(ast.unparse, [value, *draw.args]))
        return ast.parse(f"observe(LIKELIHOODS[{draw.func.id!r}]({arguments}))", mode="eval").body


def simulate(text, sources, count, seed=0):
    """Run a program as Python. Return the weight of each run, and a row with the value of each source in each run."""
    rng, weights, rows = np.random.default_rng(seed), np.ones(count), []
    code = compile(ast.unparse(_Observations().visit(ast.parse(text))), "<program>", "exec")
    results = compile(f"[{', '.join(sources)}]", "<sources>", "eval")

    def observe(likelihood):
        weights[len(rows)] *= likelihood

    library = {name: getattr(rng, name) for name in DRAWS}
    library |= {"bernoulli": lambda p: bool(rng.random() < p), "observe": observe, "LIKELIHOODS": LIKELIHOODS, "np": np}
    for _ in range(count):
        exec(code, names := dict(library))
        rows.append(eval(results, names))
    return weights, np.array(rows, float).T


def at(model, term, point):
    """Return the values of a term, or the strings of a category, where `point` holds the draws."""
    root = term.code if isinstance(term, Category) else term
    needed = set(variables(root)[0]) - point.keys()
    for name in reversed(model.definitions):
        if name in needed:
            needed |= set(variables(model.definitions[name])[0]) - point.keys()
    for name in filter(needed.__contains__, model.definitions):
        (point[name],) = evaluate([model.definitions[name]], point)
    (values,) = evaluate([root], point)
    return np.array(term.labels)[np.asarray(values, int)] if isinstance(term, Category) else values


def _drawn(model, name, law, point, shares):
    if type(law) is Ite:
        branches = [_drawn(model, name, branch, point, shares) for branch in law.args[1:]]
        return np.where(at(model, law.args[0], point), *branches)
    z, *parameters = law.args
    location = -at(model, z, point | {name: False if model.variables[name] is BOOLEAN else 0.0})
    with np.errstate(all="ignore"):
        return location + law.function.quantile(shares, *[at(model, term, point) + 0 * shares for term in parameters])


def draw_all(model, count, seed=0):
    """Return draws of a model's variables from their laws, in order. Each must lie within its bounds."""
    rng, point = np.random.default_rng(seed), {}
    for name, law in model.laws.items():
        values = _drawn(model, name, law, point, rng.random(count))
        if model.variables[name] is not BOOLEAN:
            low, high = model.variables[name]
            assert np.isfinite(values).all(), name
            assert low is None or values.min() >= float(low) - 1e-9, name
            assert high is None or values.max() <= float(high) + 1e-9, name
        point[name] = values.astype(bool) if model.variables[name] is BOOLEAN else values
    return point


def sample_terms(model, sources, count, seed=0):
    """As `simulate`, by drawing from the laws of a model and evaluating its terms."""
    point = draw_all(model, count, seed)
    (lowered_weight,) = transform([model.weight], lowered)
    weights = at(model, model.support, point) * at(model, lowered_weight, point) + np.zeros(count)
    return weights, np.array([at(model, model.expression(source), point) + np.zeros(count) for source in sources])


def estimates(weights, rows):
    """Return the mean weight and each weighted mean, and their standard errors.

    Each error has room for a case that is too rare to have been met.
    """
    count, total = len(weights), weights.mean()
    means = (rows * weights).mean(axis=1) / total
    deviations = [weights.std(), *((rows - means[:, None]) * weights / total).std(axis=1)]
    rare = 3 * weights.max() / count * np.array([1, *[1 / total] * len(rows)])
    return np.array([total, *means]), np.array(deviations) / math.sqrt(count) + rare
