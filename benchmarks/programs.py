"""Programs and networks, side by side with SPPL, SciPy and pyAgrum.

    python -m benchmarks.programs [markov-100 fairness-16 orthant-20 NETWORK.bif ...] --sppl PYTHON --pyagrum PYTHON

Each side runs in a fresh process that has first solved a small model of the same kind, and is timed in CPU seconds
from the model's text to the last answer. The status is 1 if Fubini gives no answer, or one that is contradicted.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import multivariate_normal

import fubini
from benchmarks import peers
from benchmarks.simulations import Hiring, Markov, Orthant, network
from benchmarks.tables import table
from benchmarks.worker import Failure, TimeOut, measure

CASES = [
    *(f"markov-{steps}" for steps in (10, 30, 100)),
    *(f"fairness-{splits}" for splits in (4, 16, 64, 256)),
    *(f"rules-{splits}" for splits in (4, 16, 64)),
    *(f"orthant-{length}" for length in (5, 10, 20, 50, 100)),
]
KINDS = "markov-STEPS, fairness-SPLITS, rules-SPLITS, orthant-LENGTH, NETWORK.bif"
WARM_UP_SIZE, WARM_UP_SEED = 4, -1
AGREEMENT = {"SPPL": 1e-9, "SciPy": 1e-9, "pyAgrum": 1e-5}  # pyAgrum reads a BIF file's numbers in single precision
HEADER = ["Model", "Fubini, s", "Of that, reading", "Peer", "Peer, s", "Of that, reading", "Speed-up", "After reading"]
HEADER += ["Relative difference"]


class Result(NamedTuple):
    answers: list[float]
    seconds: float
    reading: float


def timed(read: Callable[[], fubini.Model], ask: Callable[[fubini.Circuit], list[Any]]) -> Result:
    start = time.process_time()
    model, reading = read(), time.process_time() - start
    answers = [float(answer) for answer in ask(fubini.compile(model))]
    return Result(answers, time.process_time() - start, reading)


def smoothing(model: Markov) -> Result:
    """The posterior chance that each state is 1."""
    text, queries = model.program(), [f"state[{t}] == 1" for t in range(len(model.readings))]
    return timed(lambda: fubini.program(text), lambda circuit: circuit.probabilities(queries))


def fairness(model: Hiring) -> Result:
    """The chance that a qualified member of each group is hired."""
    return rates(model.program(), "hired", model.least)


def fairness_of_rules(model: Hiring) -> Result:
    """The same, with the tree as a query."""
    rules = [[f"x{i} {'<' if is_below else '>='} {bar}" for i, bar, is_below in rule] for rule in model.rules()]
    return rates(model.program(with_tree=False), " or ".join(map(" and ".join, rules)), model.least)


def rates(text: str, hired: str, least: float) -> Result:
    groups = [f"group == {group} and x0 > {least}" for group in (0, 1)]
    return timed(lambda: fubini.program(text), lambda circuit: [circuit.probability(hired, g) for g in groups])


def orthant(model: Orthant) -> Result:
    text = model.program()
    return timed(lambda: fubini.program(text), lambda circuit: [circuit.wmi()])


def marginals(path: str) -> Result:
    """The chance of each state of each variable, in the order of their names."""

    def ask(circuit: fubini.Circuit) -> list[float]:
        return [chance for name in sorted(circuit.model.names) for chance in circuit.marginal(name).values()]

    return timed(lambda: fubini.read(path), ask)


def orthant_by_scipy(model: Orthant) -> Result:
    covariance, start = model.covariance(), time.process_time()
    chance = multivariate_normal.cdf(-np.array(model.floors), cov=covariance)  # by symmetry
    return Result([float(chance)], time.process_time() - start, 0.0)


def warmed(task: Callable[[Any], Result], small: Any, model: Any) -> Result:
    task(small)
    return task(model)


def by_peer(python: str | None, task: str, small: list[Any], arguments: list[Any], limit: float) -> Result:
    """Run a task of `peers` under another interpreter."""
    if python is None:
        raise Failure("not run")
    request = json.dumps({"task": task, "warm_up": small, "arguments": arguments})
    try:
        run = subprocess.run(
            [python, "-I", peers.__file__], input=request, capture_output=True, text=True, timeout=limit
        )
    except subprocess.TimeoutExpired:
        raise TimeOut(f"no answer in {limit:g} s") from None
    if run.returncode:
        raise Failure((run.stderr.strip() or "the process died").splitlines()[-1])
    return Result(*json.loads(run.stdout.splitlines()[-1]))


def difference(answers: list[float], reference: list[float]) -> float:
    return max(abs(a - b) / max(abs(a), abs(b), sys.float_info.min) for a, b in zip(answers, reference, strict=True))


class Race(NamedTuple):
    """Fubini's task with its small and its timed input, and the peer. The truth, if given, judges both."""

    task: Callable[[Any], Result]
    inputs: list[Any]
    peer: str
    run_peer: Callable[[], Result]
    truth: list[float] | None = None


def race_of(name: str, args: argparse.Namespace, scratch: Path) -> Race:
    if name.endswith(".bif"):
        (small := scratch / "small.bif").write_text(network(WARM_UP_SIZE, WARM_UP_SEED))
        paths = [str(small), name]
        return Race(
            marginals, paths, "pyAgrum", lambda: by_peer(args.pyagrum, "marginals", paths[:1], [name], args.limit)
        )
    kind, _, size = name.partition("-")
    family = {"markov": Markov, "fairness": Hiring, "rules": Hiring, "orthant": Orthant}.get(kind)
    if family is None or not size.isdigit() or int(size) < 1:
        raise ValueError(f"{name!r} is none of {KINDS}")
    models = [family.draw(WARM_UP_SIZE, WARM_UP_SEED), family.draw(int(size), args.seed)]
    if family is Orthant:
        truth = [models[1].by_quadrature()]
        return Race(
            orthant, models, "SciPy", lambda: measure(warmed, orthant_by_scipy, *models, limit=args.limit), truth
        )
    if family is Markov:
        task, theirs = smoothing, [[model.sppl(), model.readings, model.counts] for model in models]
    elif kind == "rules":
        task, theirs = (
            fairness_of_rules,
            [[model.sppl(with_tree=False), model.least, model.rules()] for model in models],
        )
    else:
        task, theirs = fairness, [[model.sppl(), model.least] for model in models]
    return Race(task, models, "SPPL", lambda: by_peer(args.sppl, task.__name__, *theirs, args.limit))


def run(race: Race, limit: float) -> tuple[list[object], bool]:
    """Return the cells of a race's row, and whether Fubini answered and nothing contradicts it."""
    try:
        ours = measure(warmed, race.task, *race.inputs, limit=limit)
    except Failure as failure:
        return [failure], False
    cells: list[object] = [ours.seconds, ours.reading, race.peer]
    try:
        theirs = race.run_peer()
    except Failure as failure:
        return [*cells, failure], not race.truth or difference(ours.answers, race.truth) <= AGREEMENT[race.peer]
    speed_ups = theirs.seconds / ours.seconds, (theirs.seconds - theirs.reading) / (ours.seconds - ours.reading)
    gap = difference(ours.answers, race.truth or theirs.answers)
    note = f" from quadrature; the peer's is {difference(theirs.answers, race.truth):.0e}" if race.truth else ""
    return [*cells, theirs.seconds, theirs.reading, *speed_ups, f"{gap:.0e}{note}"], gap <= AGREEMENT[race.peer]


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES, help=KINDS)
    parser.add_argument("--sppl", metavar="PYTHON", help="an interpreter that has SPPL")
    parser.add_argument("--pyagrum", metavar="PYTHON", help="an interpreter that has pyAgrum")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--limit", type=float, default=60, help="seconds for each side")
    args = parser.parse_args(argv)
    with TemporaryDirectory() as scratch:
        try:
            races = [race_of(name, args, Path(scratch)) for name in args.cases]
            outcomes = [run(race, args.limit) for race in races]
        except (OSError, ValueError) as error:
            parser.error(str(error))
    print(table(HEADER, [[Path(name).name, *cells] for name, (cells, _) in zip(args.cases, outcomes)]))
    return 0 if all(is_right for _, is_right in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
