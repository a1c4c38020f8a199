"""The other side of each race in `programs`. A peer's own interpreter runs this file, which may be as old as 3.8.

It reads `{"task": NAME, "warm_up": ARGUMENTS, "arguments": ARGUMENTS}` as JSON, and prints the task's result as JSON:
the answers, the CPU seconds, and those of them that went on reading the model.
"""

from __future__ import annotations

import json
import sys
import time
from functools import reduce
from operator import and_, or_
from typing import Any


def sppl_model(text: str) -> Any:
    from sppl.compilers.sppl_to_python import SPPL_Compiler

    return SPPL_Compiler(text).execute_module()


def smoothing(text: str, readings: list[float], counts: list[int]) -> list[Any]:
    """The posterior chance that each state of a hierarchical Markov model is 1, by SPPL."""
    start = time.process_time()
    names, reading = sppl_model(text), time.process_time() - start
    posterior = names.model.constrain({**dict(zip(names.reading, readings)), **dict(zip(names.count, counts))})
    return [[posterior.prob(state << {1}) for state in names.state], time.process_time() - start, reading]


def fairness(text: str, least: float) -> list[Any]:
    """The chance that a qualified member of each group is hired, by SPPL."""
    start = time.process_time()
    names, reading = sppl_model(text), time.process_time() - start
    return [rates(names, names.hired << {1}, least), time.process_time() - start, reading]


def fairness_of_rules(text: str, least: float, rules: list[list[Any]]) -> list[Any]:
    """The same, with the tree as an event."""
    start = time.process_time()
    names, reading = sppl_model(text), time.process_time() - start

    def test(feature: int, threshold: float, is_below: bool) -> Any:
        x = getattr(names, f"x{feature}")
        return x < threshold if is_below else x >= threshold

    hired = reduce(or_, [reduce(and_, [test(*each) for each in rule]) for rule in rules])
    return [rates(names, hired, least), time.process_time() - start, reading]


def rates(names: Any, hired: Any, least: float) -> list[float]:
    return [names.model.condition((names.group << {group}) & (names.x0 > least)).prob(hired) for group in (0, 1)]


def marginals(path: str) -> list[Any]:
    """The chance of each state of each variable of a network, by pyAgrum's junction tree on one thread."""
    import pyagrum

    pyagrum.setNumberOfThreads(1)
    start = time.process_time()
    network, reading = pyagrum.loadBN(path), time.process_time() - start
    engine = pyagrum.LazyPropagation(network)
    engine.makeInference()
    tables = [engine.posterior(name).tolist() for name in sorted(network.names())]
    return [[chance for table in tables for chance in table], time.process_time() - start, reading]


if __name__ == "__main__":
    sys.setrecursionlimit(20_000)  # SPPL recurses along a chain
    request = json.load(sys.stdin)
    task = {task.__name__: task for task in (smoothing, fairness, fairness_of_rules, marginals)}[request["task"]]
    task(*request["warm_up"])
    print(json.dumps(task(*request["arguments"])))
