"""What each command does."""

import json
import os
import sys
from argparse import Namespace
from pathlib import Path

from fubini import plots
from fubini.circuits.dot import to_dot
from fubini.circuits.statistics import statistics
from fubini.cli import output
from fubini.cli.results import Results
from fubini.cli.sources import Source
from fubini.errors import FubiniError
from fubini.queries.circuit import Circuit
from fubini.recoin import Report
from fubini.runtime.files import write_atomically


def query(arguments: Namespace) -> None:
    """Print the integral and the answers to the queries."""
    source = Source(arguments)
    asked = list(zip(arguments.queries, source.formulas("-q", arguments.queries)))
    circuit = source.circuit()
    results = Results(circuit, asked or list(zip(source.model.query_texts, source.model.queries)))
    if arguments.json:
        print(output.results_as_json(results))
        _warn_if_approximate(circuit.report)
    else:
        print(output.results_as_text(results, arguments.given) + _footnote(circuit.report))
    for reason in results.reasons:
        print(f"fubini: note: {reason}", file=sys.stderr)


def compile(arguments: Namespace) -> None:
    """Save the integrated circuit."""
    _check_destination(arguments)
    _circuit(Source(arguments)).save(arguments.output)


def info(arguments: Namespace) -> None:
    """Print the size of the circuit, or the circuit itself."""
    source = Source(arguments)
    model, (root, report) = source.model, source.structure()
    figures = statistics(root, model)._asdict()
    figures |= {"queries": len(model.queries), "method": "recoin" if report else "exact"}
    if arguments.dot or arguments.json:
        print(to_dot(root) if arguments.dot else json.dumps(figures, indent=2) + "\n", end="")
        _warn_if_approximate(report)
    else:
        figures |= {"reals": output.listing(model.reals), "booleans": output.listing(model.booleans)}
        figures |= {"integers": output.listing(model.integers)} if model.integers else {}
        print(output.table(list(figures.items())) + _footnote(report))


def plot(arguments: Namespace) -> None:
    """Draw a marginal, a joint density or ReCoIn's convergence."""
    if len(arguments.names) not in ((0,) if arguments.convergence else (1, 2)):
        raise FubiniError("plot takes the names of one or two variables, or else --convergence")
    _check_destination(arguments)
    picture = plots.Picture(arguments.output)
    source = Source(arguments)
    for name in arguments.names:
        source.model.value(name)  #', a misspelt name fails here, not after the work
    circuit = _circuit(source)
    if not arguments.convergence:
        x, *others = arguments.names
        circuit.plot(x, others[0] if others else None, picture.axes)
    elif circuit.report:
        circuit.report.plot(picture.axes)
    else:
        raise FubiniError("--convergence needs a model that --max-width has made approximate, and this one is exact")
    picture.save()


def sample(arguments: Namespace) -> None:
    """Write samples as CSV."""
    _check_destination(arguments)
    blocks = output.samples_as_csv(_circuit(Source(arguments)).sample(arguments.n, arguments.seed), arguments.n)
    if arguments.output is None:
        sys.stdout.writelines(blocks)
    else:
        write_atomically(arguments.output, b"".join([block.encode(errors="backslashreplace") for block in blocks]))


def _circuit(source: Source) -> Circuit:
    circuit = source.circuit()
    _warn_if_approximate(circuit.report)
    if circuit.method == "sampling":
        print("The results are approximate: the model has no circuit, and is sampled.", file=sys.stderr)
    return circuit


def _footnote(report: Report | None) -> str:
    return f"\n\n{output.approximation(report)}" if report else ""


def _warn_if_approximate(report: Report | None) -> None:
    """Give the notice on standard error, for results that have no room for it."""
    if report:
        print(output.approximation(report), file=sys.stderr)


def _check_destination(arguments: Namespace) -> None:
    """Refuse an output file that is plainly wrong, before the work that would be lost."""
    if arguments.output is None:
        return
    target = Path(arguments.output)
    if os.path.isdir(target):
        raise FubiniError(f"cannot write {target}: it is a folder")
    if not os.path.isdir(target.parent):
        raise FubiniError(f"cannot write {target}: there is no folder {target.parent}")
    if os.path.isfile(target) and os.path.realpath(target) == os.path.realpath(arguments.file):
        raise FubiniError(f"cannot write {target}: it is the input file")
