"""ReCoIn's error and time, against the width allowed and against the number of literals on each cut."""

import sys
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import fmean

from benchmarks import gibbs
from benchmarks.instance import Instance
from benchmarks.solvers import read_and_compile
from benchmarks.tables import figure, table
from benchmarks.worker import Failure, Stopwatch, measure

ERROR_FLOOR = 1e-6  # where exact answers are drawn on the logarithmic axis


@dataclass
class Trial:
    model: str
    option: str
    value: int
    method: str
    mean_error: float
    worst_error: float
    seconds: float


def answer(path: Path, options: dict[str, int]) -> tuple[list[float], str, float]:
    """The queries' probabilities, the method and the seconds."""
    watch = Stopwatch()
    model, circuit = read_and_compile(path, watch, **options)
    watch.start("queries")
    probabilities = [float(p) for p in circuit.probabilities(model.queries)]
    watch.stop()
    return probabilities, circuit.method, watch.total


def truth(path: Path, limit: float) -> tuple[list[float], str]:
    """Reference probabilities and their source: exact inference if it finishes, or else sampling."""
    try:
        return measure(answer, path, {}, limit=limit)[0], "exact inference"
    except Failure:
        probabilities, error = gibbs.probabilities(Instance.read(path))
        return probabilities, f"Gibbs sampling, standard error at most {error:.1g}"


def sweep(name: str, path: Path, expected: list[float], option: str, values: list[int], limit: float) -> list[Trial]:
    trials = []
    for value in values:
        try:
            found, method, seconds = measure(answer, path, {"max_width": 1, option: value}, limit=limit)
        except Failure as failure:
            print(f"{name}, {option}={value}: {failure}", file=sys.stderr)
            continue
        errors = [abs(p - q) for p, q in zip(found, expected, strict=True)]
        trials.append(Trial(name, option, value, method, fmean(errors), max(errors), seconds))
    return trials


def plot(trials: list[Trial], path: Path) -> None:
    models = list(dict.fromkeys(trial.model for trial in trials))
    with figure(path, 2, 2) as grid:
        for (errors, times), option in zip(grid.T, ["max_width", "literals"]):
            for index, model in enumerate(models):
                line = [trial for trial in trials if (trial.model, trial.option) == (model, option)]
                values, style = [trial.value for trial in line], f"C{index}o-"
                errors.semilogy(values, [max(trial.mean_error, ERROR_FLOOR) for trial in line], style, label=model)
                times.semilogy(values, [trial.seconds for trial in line], style)
            ticks = sorted({trial.value for trial in trials if trial.option == option})
            errors.set(ylabel=f"mean error (exact at {ERROR_FLOOR:g})")
            times.set(xlabel="max_width", ylabel="seconds")
            if option == "literals":
                times.set(xlabel="literals on each cut, at max_width=1", xscale="log")
            times.set_xticks(ticks, map(str, ticks))
            times.set_xticks([], minor=True)


def report(files: dict[str, Path], widths: list[int], literals: list[int], limit: float, png: Path | None) -> str:
    trials, sources = [], []
    for name, path in files.items():
        expected, source = truth(path, limit)
        sources.append([name, source])
        trials += sweep(name, path, expected, "max_width", widths, limit)
        trials += sweep(name, path, expected, "literals", literals, limit)
    if png:
        plot(trials, png)
    header = ["Model", "Option", "Value", "Method", "Mean error", "Worst error", "Seconds"]
    return table(header, map(astuple, trials)) + "\n" + table(["Model", "Reference"], sources)
