"""From a command's FILE and options to a circuit."""

import math
from argparse import Namespace
from typing import Any

from fubini.api import compile, load
from fubini.circuits.nodes import Node
from fubini.errors import FubiniError
from fubini.formats.bounds import Range, intersection
from fubini.formats.model import Model, read
from fubini.formats.places import excerpt, located
from fubini.inference.solution import Options, Task, checked_tolerance, root_of
from fubini.model.logic import conjoin
from fubini.model.numbers import decimal_text
from fubini.model.specification import Bounds
from fubini.model.terms import Term
from fubini.queries.circuit import Circuit
from fubini.queries.solving import solve
from fubini.recoin import Report
from fubini.runtime.settings import Settings
from fubini.storage import file as storage


class Source:
    """A model or a saved circuit. Opening one is quick, so that mistakes in the arguments show before any long work."""

    def __init__(self, arguments: Namespace) -> None:
        tolerance = None if arguments.tolerance is None else checked_tolerance(arguments.tolerance, arguments.exact)
        self._options = Options(arguments.exact, arguments.max_width, arguments.literals, tolerance)
        self._sdd: bool = arguments.sdd
        self._settings: dict[str, Any] = {
            "timeout": arguments.timeout,
            "memory_limit": arguments.memory_limit,
            "executor": arguments.executor,
            "progress": True,
        }
        self._saved: Circuit | None = None
        bounds = _combined(arguments.bounds)
        if storage.is_circuit(arguments.file):
            self._saved = load(arguments.file, **self._settings)
            _refuse_contradictions(self._saved, arguments, bounds)
        elif arguments.literals is not None and arguments.max_width is None:
            raise FubiniError("--literals is an option of ReCoIn, so it needs --max-width")
        self.model: Model = self._saved.model if self._saved else read(arguments.file, arguments.over, bounds=bounds)
        self._evidence = self.formulas("--given", arguments.given)

    def formulas(self, option: str, texts: list[str]) -> list[Term]:
        """Return the formulas that were given to an option."""
        formulas = []
        for text in texts:
            with located(f"{option} {excerpt(text)!r}"):
                formulas.append(self.model.formula(text))
        return formulas

    def circuit(self) -> Circuit:
        """Return the integrated circuit, conditioned on any evidence."""
        circuit = self._saved or compile(self.model, **self._options._asdict(), sdd=self._sdd, **self._settings)
        return circuit.condition(conjoin(self._evidence)) if self._evidence else circuit

    def structure(self) -> tuple[Node, Report | None]:
        """Return the circuit without integrating it, which works far beyond the widths that can be integrated."""
        if self._saved:
            return self._saved.root, self._saved.report
        settings = Settings(**self._settings)
        with settings.call(options=self._options):
            solution = solve(
                Task(self.model, {}, self._options._replace(tolerance=None)), spread=settings.spread, sdd=self._sdd
            )
        return root_of(solution), solution.report


def _combined(ranges: list[tuple[str, Range]]) -> Bounds:
    """Return the bounds from each `--bounds`. If a real has several, all of them hold."""
    bounds = Bounds()
    for name, ends in ranges:
        bounds[name] = intersection(bounds.get(name, ends), ends)
    return bounds


def _bounds_of(model: Model, name: str) -> str:
    if name not in model.bounds:
        return f"no real {name!r:.60}"
    low, high = ("" if end is None else decimal_text(end) or str(end) for end in model.bounds[name])
    return f"the bounds {name}={low}:{high}" if low or high else f"no bounds for {name!r}"


def _refuse_contradictions(circuit: Circuit, arguments: Namespace, bounds: Bounds) -> None:
    """Raise unless a saved circuit is what the options ask for."""
    model, report, width = circuit.model, circuit.report, arguments.max_width
    over = model.reals if model.over is None else model.over
    if arguments.exact and not circuit.exact:
        option, fact = "--exact", "was compiled without it"
    elif arguments.tolerance and not circuit.exact and arguments.tolerance < (circuit.tolerance or math.inf):
        option = "--tolerance"
        fact = f"has the tolerance {circuit.tolerance:g}" if circuit.tolerance else "promises none"
    elif arguments.over is not None and set(arguments.over) != set(over):
        option, fact = "--over", f"integrates over {excerpt(', '.join(over)) or 'no real'}"
    elif differing := [name for name in bounds if bounds[name] != model.bounds.get(name)]:
        option, fact = "--bounds", f"has {_bounds_of(model, differing[0])}"
    elif width is not None and circuit.method == "exact" and (circuit.width or 0) > width:
        option, fact = "--max-width", f"has width {circuit.width}"
    elif width is not None and circuit.method != "exact" and circuit.max_width != width:
        option, fact = "--max-width", f"has width {circuit.max_width}"
    elif arguments.literals is not None and (not report or report.literals != arguments.literals):
        option, fact = "--literals", f"has {report.literals} for each cut" if report else "has no cuts"
    else:
        return
    raise FubiniError(
        f"{option} contradicts the saved circuit {arguments.file}, which {fact}: drop it, or start from the model file"
    )
