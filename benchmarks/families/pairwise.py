"""Models with a clause and a factor on each edge of a graph of reals."""

from collections.abc import Callable
from typing import Any

import networkx as nx
import numpy as np

from benchmarks.expression import Expr, apply, ite, reals
from benchmarks.families.draws import Draws
from benchmarks.instance import Instance, box, cube

Edge = tuple[Expr, Expr]

GRAPHS: dict[str, Callable[[int, Draws], Any]] = {
    "path": lambda n, _: nx.path_graph(n),
    "star": lambda n, _: nx.star_graph(n - 1),
    "snow": lambda n, _: nx.full_rary_tree(3, n),
    "tree": lambda n, rng: nx.from_prufer_sequence(rng.choices(range(n), k=n - 2)),
    "ladder": lambda n, _: nx.ladder_graph(n // 2),
    "watts": lambda n, rng: nx.connected_watts_strogatz_graph(n, 2, 0.5, tries=10_000, seed=rng),
    "grid": lambda side, _: nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, side)),
    "cubic": lambda n, rng: nx.random_regular_graph(3, n, seed=rng),
    "complete": lambda n, _: nx.complete_graph(n),
}


def graph(shape: str, size: int, rng: Draws) -> tuple[list[Expr], list[Edge]]:
    """The variables and the edges, each edge from its lower index, in order."""
    network = GRAPHS[shape](size, rng)
    x = reals(len(network))
    return x, [(x[i], x[j]) for i, j in sorted(map(sorted, network.edges))]


def quintiles(variables: list[Expr]) -> list[Expr]:
    return [x <= threshold for x in variables[:10] for threshold in (0.2, 0.4, 0.6, 0.8)]


def tree(shape: str, size: int, clauses: int = 2, literals: int = 2, degree: int = 2, *, seed: int = 0) -> Instance:
    """Random CNF on a "path", "star" or "snow" (a ternary tree), in the manner of MP-WMI's experiments.

    Slopes reach 1,000, so much of the geometry lies in a sliver around 0. A tenth of the atoms carry a weight.
    """
    rng = Draws("tree", shape, size, seed)
    x, edges = graph(shape, size, rng)
    cnf = satisfiable_cnf(rng, x, edges, clauses, literals)
    atoms = box(cube(x, -1, 1)) + [atom for clause in cnf for atom in clause.atoms()]
    weighted = rng.sample(atoms, len(atoms) // 10)
    factors = [ite(atom, sum_of_squares(rng, atom.variables(), degree // 2)) for atom in weighted]
    queries = [steep_literal(rng, rng.choice(edges), rng.chance(0.5)) for _ in range(10)]
    return Instance(cube(x, -1, 1), cnf, factors, queries)


def satisfiable_cnf(rng: Draws, x: list[Expr], edges: list[Edge], clauses: int, literals: int) -> list[Expr]:
    """Draw each edge's clauses, leaves first, until some trial value of the parent has a match in the child."""
    trials = np.linspace(-0.99, 0.99, 40)
    feasible = {variable: np.concatenate([trials, trials / 500]) for variable in x}
    cnf: list[Expr] = []
    for edge in reversed(edges):
        parent, child = edge
        pairs = {parent.name: feasible[parent][:, None], child.name: feasible[child]}
        matched = np.array(False)
        while not matched.any():
            drawn = [steep_clause(rng, edge, literals) for _ in range(clauses)]
            matched = apply("&", *drawn).at(pairs).any(axis=1)
        feasible[parent] = feasible[parent][matched]
        cnf += drawn
    return cnf[::-1]


def steep_clause(rng: Draws, edge: Edge, literals: int) -> Expr:
    return apply("|", *(steep_literal(rng, edge, i == 0 or rng.chance(0.5)) for i in range(literals)))


def steep_literal(rng: Draws, edge: Edge, oblique: bool) -> Expr:
    x, y = edge
    offset = rng.uniform(-1, 1)
    sides: list[Any] = [rng.uniform(0, 1000) * x + offset, y] if oblique else [rng.choice(edge), offset]
    return rng.literal(apply(rng.choice(["<", "<="]), *rng.sample(sides, 2)))


def sum_of_squares(rng: Draws, scope: list[Expr], degree: int) -> Expr:
    powers = scope * -(-degree // len(scope))  # repeat a variable only when there are too few
    monomials = [apply("*", rng.uniform(-100, 100), *rng.sample(powers, degree)) for _ in range(4)]
    return apply("+", *(monomial * monomial for monomial in monomials))


def loopy(shape: str, size: int, *, seed: int = 0) -> Instance:
    """A "ladder", a "watts" (Watts-Strogatz) graph or a chain of triangles ("tri"), after the ReCoIn paper."""
    rng = Draws("loopy", shape, size, seed)
    if shape == "tri":
        return triangles(reals(size), rng.uniform(0.2, 0.25))
    x, edges = graph(shape, size, rng)
    margin = rng.random()
    clauses = [(u + v <= 1 + margin) | (u + v >= 1 - margin) for u, v in edges]
    clauses += [(u <= 0.2) | (u >= 0.8) for u in x if rng.chance(0.5)]
    factors = [ite(u + v <= 1 + margin, rng.randint(1, 9)) for u, v in edges]
    return Instance(cube(x), clauses, factors, quintiles(x))


def triangles(x: list[Expr], gap: float) -> Instance:
    """Every third variable is a hub. It sits at one end of its range, and the next hub at the other."""
    low, high = [u <= gap for u in x], [u >= 1 - gap for u in x]
    instance = Instance(cube(x), queries=quintiles(x))
    for i, u in enumerate(x):
        hub = (i - 1) // 3 * 3
        if i % 3 == 0:
            instance.clauses += [low[i] | high[i]] + ([low[hub] | high[i], high[hub] | low[i]] if i else [])
        elif i % 3 == 1:
            instance.clauses.append((u <= x[hub] + -gap) | (x[hub] + gap <= u))
            instance.factors.append(ite(u <= x[hub] + -gap, 100 * (x[hub] + u)))
        else:
            instance.clauses += [high[hub] | high[i], low[hub] | low[i], u <= x[i - 1]]
            instance.factors.append(ite(u <= x[i - 1], apply("*", u, x[i - 1], 100)))
    return instance


def scale_tree(shape: str, size: int, *, seed: int = 0) -> Instance:
    """A "path", "star" or random "tree" with gentle slopes, whose mass stays spread out at any size."""
    rng = Draws("scale", shape, size, seed)
    instance = gentle_model(rng, *graph(shape, size, rng))
    instance.queries = [x <= rng.decimal(0.2, 0.8) for x in rng.choices(list(instance.bounds), k=3)]
    return instance


def wide(shape: str, size: int, *, seed: int = 0) -> Instance:
    """A "grid" of size x size reals, or a "cubic" or "complete" graph: too wide for exact inference."""
    rng = Draws("wide", shape, size, seed)
    instance = gentle_model(rng, *graph(shape, size, rng))
    instance.queries = quintiles(rng.sample(list(instance.bounds), len(instance.bounds)))
    return instance


def gentle_model(rng: Draws, x: list[Expr], edges: list[Edge]) -> Instance:
    number = rng.decimal
    instance = Instance(cube(x))
    for u, v in edges:
        instance.clauses.append((number(0.5, 1.5) * u + v <= number(0.9, 1.4)) | (u + number(-0.3, 0.2) <= v))
        coupling = apply("*", number(0, 3), u, v) + number(0.5, 2)
        instance.factors.append(ite(u <= number(0.6, 1.4) * v + number(-0.3, 0.3), coupling))
    instance.factors += [ite(u <= number(0.2, 0.8), number(0, 4) * u + 0.5) for u in x if rng.chance(0.5)]
    return instance
