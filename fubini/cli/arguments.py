"""The commands' arguments and their help."""

import re
import sys
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from typing import Any

from fubini.cli import commands
from fubini.errors import ModelError
from fubini.formats.bounds import Range, interval

_MAX_JOBS = 1024
_SIZE = re.compile(r"(\d+\.?\d*(?:e\d+)?) ?([kmgt]?)(?:i?b)?", re.IGNORECASE)
_PURPOSES = {
    "query": "print the weighted model integral and the probabilities of queries",
    "compile": "compile and integrate a model, and save the circuit",
    "info": "print the circuit's size and width, without integrating it",
    "plot": "draw a marginal, or the joint density of two reals",
    "sample": "write independent samples as CSV",
}
_EXAMPLES = {
    "query": [
        "model.json",
        'model.smt2 -q "x + y > 2" -q b --given "x < 1" --json',
        "network.smt2 --over x,y --exact",
        "open.smt2 --bounds x=-5:3 --bounds y=0:",
        "loops.json --tolerance 1e-4",
        "grid.json --max-width 1",
    ],
    "compile": ["model.json -o model.fubini"],
    "info": ["model.json", "model.json --dot | dot -Tsvg -o circuit.svg"],
    "plot": ["model.json x -o x.png", "model.fubini x y -o xy.svg", "grid.json --max-width 1 --convergence -o fit.png"],
    "sample": ["model.json -n 1000 --seed 0 -o samples.csv"],
}


def parse(argv: Sequence[str] | None) -> Namespace:
    """Return the arguments, with the command's function as `run`. Exit with status 2 if they are bad."""
    parser = ArgumentParser(
        prog="fubini",
        description="Weighted model integration by knowledge compilation.",
        epilog=_examples(*_EXAMPLES) + "\n\n'fubini COMMAND --help' lists a command's options.",
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, run, add_own_options in [
        ("query", commands.query, _query_options),
        ("compile", commands.compile, _compile_options),
        ("info", commands.info, _info_options),
        ("plot", commands.plot, _plot_options),
        ("sample", commands.sample, _sample_options),
    ]:
        purpose = _PURPOSES[name]
        command = subparsers.add_parser(
            name, help=purpose, description=purpose, epilog=_examples(name), formatter_class=RawDescriptionHelpFormatter
        )
        command.set_defaults(run=run, queries=[], given=[], bounds=[], output=None)
        command.add_argument(
            "file", metavar="FILE", help="a program (.ppl), a model (.json, .smt2, .bif), or a saved circuit"
        )
        add_own_options(command)
        _shared_options(command)
    return parser.parse_args(argv)


def _examples(*names: str) -> str:
    return "\n  ".join(["examples:", *[f"fubini {name} {line}" for name in names for line in _EXAMPLES[name]]])


def _query_options(command: ArgumentParser) -> None:
    explanation = "a formula in Python's syntax; may be repeated (default: the file's own queries)"
    command.add_argument("-q", "--query", dest="queries", action="append", metavar="EXPR", help=explanation)
    _evidence_option(command)
    command.add_argument("--json", action="store_true", help="print the answers as JSON")


def _compile_options(command: ArgumentParser) -> None:
    command.add_argument("-o", "--output", required=True, metavar="OUT", help="the file to save the circuit in")
    _evidence_option(command)


def _info_options(command: ArgumentParser) -> None:
    form = command.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print the figures as JSON")
    form.add_argument("--dot", action="store_true", help="print the circuit itself, as Graphviz DOT")


def _plot_options(command: ArgumentParser) -> None:
    command.add_argument("names", nargs="*", metavar="REAL", help="one real, or two")
    command.add_argument("-o", "--output", required=True, metavar="OUT", help="the picture: .png, .svg or .pdf")
    command.add_argument("--convergence", action="store_true", help="draw ReCoIn's residuals instead")
    _evidence_option(command)


def _sample_options(command: ArgumentParser) -> None:
    command.add_argument("-n", type=_whole(0), required=True, help="the number of samples")
    command.add_argument("--seed", type=_whole(0), help="makes the samples repeatable")
    command.add_argument("-o", "--output", metavar="OUT", help="the CSV file (default: standard output)")
    _evidence_option(command)


def _evidence_option(command: ArgumentParser) -> None:
    command.add_argument("--given", action="append", metavar="EXPR", help="evidence to condition on; may be repeated")


def _shared_options(command: ArgumentParser) -> None:
    add = command.add_argument_group("compiling").add_argument
    add("--over", type=_names, action="extend", metavar="X,Y", help="the reals to integrate, if others are defined")
    add("--bounds", type=_range, action="append", metavar="X=LOW:HIGH", help="a real's range; may be repeated")
    add("--tolerance", type=float, metavar="T", help="the relative error allowed to each answer (default: 1e-9)")
    add("--exact", action="store_true", help="answer in fractions")
    add("--max-width", type=_whole(0), metavar="K", help="approximate by ReCoIn if the circuit would be wider than K")
    add("--literals", type=_whole(0), metavar="N", help="ReCoIn's thresholds for each cut (default: as needed)")
    add("--sdd", action="store_true", help="compile the clauses over Booleans with PySDD (needs the extra sdd)")
    add = command.add_argument_group("resources").add_argument
    add("--timeout", type=_seconds, metavar="SECONDS", help="the limit on compiling, and on each later step")
    add("--memory-limit", type=_size, metavar="SIZE", help="the limit on growth, such as 500M or 8G (default: 2G)")
    add("--jobs", type=_whole(1, _MAX_JOBS), default=1, metavar="N", help="worker processes (default: 1)")


class _Version(Action):
    """Looks the version up only when asked, since that is slow."""

    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"fubini {version('fubini')}")
        parser.exit()


def _whole(least: int, most: int = sys.maxsize) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not re.fullmatch(r"\d{1,30}", text, re.ASCII) or int(text) < least:
            raise ArgumentTypeError(f"expected a whole number of at least {least}, not {text!r:.60}")
        if int(text) > most:
            raise ArgumentTypeError(f"{text} is above the limit of {most:,}")
        return int(text)

    return whole_number


def _seconds(text: str) -> float:
    try:
        if float(text) > 0:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"expected a positive number of seconds, not {text!r:.60}")


def _size(text: str) -> float:
    match = _SIZE.fullmatch(text)
    size: float = float(match[1]) * 1024 ** " kmgt".index(match[2].lower() or " ") if match else 0
    if size < 2**20:  # a bare 8 is meant as gigabytes more often than as bytes
        raise ArgumentTypeError(f"expected a size of at least 1M, such as 500M or 8G, not {text!r:.60}")
    return size


def _range(text: str) -> tuple[str, Range]:
    """Split at the last `=`, so that a name may hold any character. An empty end is open."""
    name, _, ends = text.rpartition("=")
    if not name.strip() or ends.count(":") != 1:
        raise ArgumentTypeError(f"expected NAME=LOW:HIGH, such as x=-5:3 or x=0:, not {text!r:.60}")
    try:
        return name.strip(), interval(name.strip(), [end.strip() or None for end in ends.split(":")])
    except ModelError as error:
        raise ArgumentTypeError(str(error)) from None


def _names(text: str) -> list[str]:
    """Split a row of CSV, so that a name with a comma can be quoted."""
    import csv

    try:
        return [name.strip() for name in next(csv.reader([text], skipinitialspace=True)) if name.strip()]
    except csv.Error:
        raise ArgumentTypeError(f"expected names with commas between them, not {text!r:.60}") from None
