"""Reference probabilities for models too wide to integrate, by Metropolis-within-Gibbs on many chains at once."""

from collections import defaultdict

import numpy as np

from benchmarks.expression import Expr, apply, ite
from benchmarks.instance import Instance


def conditionals(instance: Instance) -> dict[str, Expr]:
    """For each variable, the product of the clauses and factors that mention it."""
    touching = defaultdict(list)
    for factor in [*(ite(clause, 1, 0) for clause in instance.clauses), *instance.factors]:
        for variable in factor.variables():
            touching[variable].append(factor)
    return {x.name: apply("*", *touching[x]) for x in [*instance.bounds, *instance.booleans]}


def probabilities(
    instance: Instance, chains: int = 10_000, sweeps: int = 400, seed: int = 0
) -> tuple[list[float], float]:
    """Each query's probability, and the largest standard error. One-variable moves must connect the support."""
    rng = np.random.default_rng(seed)
    state, densities = instance.uniform_points(chains, rng), conditionals(instance)
    hits = np.zeros((len(instance.queries), chains))
    burn_in = sweeps // 4
    for sweep in range(burn_in + sweeps):
        for name, proposal in instance.uniform_points(chains, rng).items():
            current = state[name]
            level = rng.random(chains) * densities[name].at(state)  # 0 outside the support, where any move is taken
            state[name] = proposal
            state[name] = np.where(densities[name].at(state) >= level, proposal, current)
        if sweep == burn_in and not np.all(instance.support.at(state)):
            raise ValueError("some Gibbs chains did not reach the support")
        if sweep >= burn_in:
            hits += [query.at(state) for query in instance.queries]
    frequencies = hits / sweeps
    return frequencies.mean(axis=1).tolist(), float(frequencies.std(axis=1).max() / np.sqrt(chains))
