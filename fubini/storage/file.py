"""The file that a circuit is saved in: a header, then sections of JSON, one to a line. See docs/circuit-format.md."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from fubini.circuits import encoding
from fubini.circuits.builder import Builder
from fubini.circuits.encoding import TermTable, decode_box, encode_box, pick, require
from fubini.circuits.nodes import Convolution, Integral, Node, real_width
from fubini.compiler.compilation import Compilation
from fubini.compiler.prepare.problem import Problem
from fubini.errors import FubiniError, ModelError
from fubini.formats.model import Model
from fubini.formats.native import decode_model, encode_model
from fubini.inference.engine import Engine
from fubini.inference.planned import Planned
from fubini.inference.solution import UNCHECKED, Finding, Options, Solution, Solve, Task
from fubini.integration.functions.values import decode_number, decode_value, encode_value
from fubini.integration.precision import Precision
from fubini.model.terms import Term
from fubini.model.variables import Variables, declare
from fubini.particles.fallback import Fallback
from fubini.particles.solution import Sampled
from fubini.recoin.fit import Fit, decode_fit, encode_fit
from fubini.recoin.passes import RELAXED_TOLERANCE
from fubini.recoin.solution import Approximation, with_circuit
from fubini.runtime.budget import begin
from fubini.runtime.files import FilePath, as_path, write_atomically
from fubini.runtime.workers import Spread
from fubini.storage.validation import check_circuit, check_model, check_task, check_values

VERSION = 3
MAX_BYTES = 2**32
_METHODS = "exact", "recoin", "sampling"
_MAGIC = b"fubini-circuit "
_MALFORMED = ValueError, TypeError, LookupError, ArithmeticError, AttributeError, RecursionError, ModelError
_SECTIONS = ("summary", "terms", "model", "problem", "nodes", "values", "recoin")


class Summary(NamedTuple):
    """What a circuit can tell without being decoded."""

    total: Finding
    width: int | None
    method: str
    options: Options


def summarise(solution: Solution, total: Finding) -> Summary:
    """Return the summary of a circuit whose integral is known."""
    engine = solution.engine
    width = real_width(engine.root, engine.problem.integers) if engine else None
    return Summary(total, width, solution.method, solution.task.options)


def is_circuit(path: FilePath) -> bool:
    """Tell whether a file starts as a saved circuit does, or is named as one."""
    with contextlib.suppress(OSError):
        if as_path(path).is_file():
            with as_path(path).open("rb") as file:
                return as_path(path).suffix == ".fubini" or file.read(len(_MAGIC)) == _MAGIC
    return False


def save(path: FilePath, summary: Summary, solution: Solution) -> None:
    """Write a circuit."""
    begin("saving")
    is_planned = isinstance(solution.exact if isinstance(solution, Fallback) else solution, Planned)
    engine = None if is_planned else solution.engine
    table, recoin = TermTable(), None
    if isinstance(solution, Approximation):
        recoin = encode_fit(solution.fit, solution.engine.levels.parameters)
    total, method = summary.total
    head = {"total": encode_value(total), "total_method": method, "options": summary.options._asdict()}
    rows, members = encoding.encode_nodes(engine.root, table) if engine else (None, [])
    sections = {
        "summary": summary._asdict() | head,
        "model": _encode_task(solution.task, table),
        "problem": engine and _encode_problem(engine, table),
        "nodes": rows,
        "values": engine and _encode_values(engine, members),
        "recoin": recoin,
        "terms": table.rows,
    }
    # The values of a large circuit weigh as much as the circuit, so no copy of them outlives its use.
    lines = [json.dumps(sections.pop(name), separators=(",", ":")).encode() for name in _SECTIONS]
    checksum = hashlib.sha256()
    for line in lines:
        checksum.update(line)
        checksum.update(b"\n")
    write_atomically(path, b"\n".join([b"%s%d %s" % (_MAGIC, VERSION, checksum.hexdigest().encode()), *lines, b""]))


def _encode_task(task: Task, table: TermTable) -> dict[str, Any]:
    return encode_model(task.model, table) | {
        "observed": {name: table.number(value) for name, value in task.observed.items()},
        "slices": [list(map(table.number, pair)) for pair in task.slices],
    }


def _encode_problem(engine: Engine, table: TermTable) -> dict[str, Any]:
    problem, own = engine.problem, engine.compilation.own
    return {
        "factors": list(map(table.number, problem.factors)),
        "box": encode_box(problem.box),
        "sums": encode_box({name: own.box[name] for name in own.sums.values()}),
        "booleans": problem.booleans,
        "narrow": engine.compilation.narrow,
        "definitions": {name: table.number(term) for name, term in problem.definitions.items()},
    }


def _encode_values(engine: Engine, members: list[Node]) -> dict[str, Any]:
    """Keep the integrals. The products and sums between them are quick to form again, and as large."""
    values = engine.levels[engine.levels.first].upward.values
    kept = [
        (i, values[node])
        for i, node in enumerate(members)
        if node in values and isinstance(node, Integral | Convolution)
    ]
    return {"level": engine.levels.first, "rows": [[i, row] for i, value in kept if (row := encode_value(value))]}


class SavedCircuit:
    """A file whose checksum holds. Only its summary is decoded at once, which is all that its integral needs."""

    def __init__(self, path: FilePath) -> None:
        self.path = as_path(path)
        header, body = self._read()
        if not header.startswith(_MAGIC):
            raise FubiniError(f"{self.path} is not a saved circuit; fubini.read opens model files")
        version, _, checksum = header.removeprefix(_MAGIC).strip().partition(b" ")
        if version.isdigit() and int(version) > VERSION:
            raise FubiniError(
                f"{self.path} has format version {int(version)}, which is newer than this Fubini's ({VERSION}): upgrade"
            )
        body = body.replace(b"\r\n", b"\n")  # as a checkout on Windows leaves it
        if version not in (b"1", b"2", b"3") or checksum != hashlib.sha256(body).hexdigest().encode():
            raise FubiniError(f"{self.path} is truncated or corrupted: its checksum does not match")
        with self._decoding():
            self._lines = dict(zip(_SECTIONS, body.splitlines(), strict=True))
            summary = json.loads(self._lines["summary"])
            if version == b"1":  # which kept the options with the model
                summary |= {"options": json.loads(self._lines["model"])["options"], "total_method": summary["method"]}
            self.lacks_error = version == b"1" and summary["method"] == "recoin"
            self.summary = _decode_summary(summary)

    def _read(self) -> tuple[bytes, bytes]:
        try:
            with self.path.open("rb") as file:
                header = file.readline(128)
                if self.path.stat().st_size > MAX_BYTES:
                    raise FubiniError(f"{self.path} is above the limit of {MAX_BYTES >> 30} GiB")
                return header, file.read() if header.startswith(_MAGIC) else b""
        except OSError as error:
            raise FubiniError(f"cannot read {self.path}: {error.strerror}") from None

    @contextlib.contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except _MALFORMED as error:
            raise FubiniError(f"{self.path} is corrupted: {error}") from None

    def solution(self, spread: Spread, solve: Solve) -> Solution:
        """Decode the rest."""
        begin("loading")
        with self._decoding():
            solution = _decode_solution(
                {name: json.loads(line) for name, line in self._lines.items()}, self.summary, spread, solve
            )
            if not isinstance(solution, Task):
                require(summarise(solution, self.summary.total) == self.summary, "its summary is of another circuit")
        return solve(solution, None) if isinstance(solution, Task) else solution


def _decode_summary(data: dict[str, Any]) -> Summary:
    match data:
        case {
            "total": total,
            "width": int() | None as width,
            "method": method,
            "total_method": way,
            "options": options,
        }:
            if method in _METHODS and way in (*_METHODS, UNCHECKED):
                return Summary(Finding(decode_number(total), way), width, method, _decode_options(options))
    raise ValueError("its summary is malformed")


def _decode_solution(data: dict[str, Any], summary: Summary, spread: Spread, solve: Solve) -> Solution | Task:
    """Return the solution, or else the task of one that compiles a circuit for each query."""
    terms = encoding.decode_terms(data["terms"])
    task = _decode_task(data["model"], terms, summary.options)
    check_task(task)
    if summary.method == "exact" and not data["problem"]:
        return task
    engine, fit = _decode_circuit(data, terms, task, spread) if data["problem"] else (None, None)
    problem = engine.problem if engine and not fit else task.problem()
    return with_circuit(engine, fit, Sampled(task, problem, solve, spread))


def _decode_circuit(data: dict[str, Any], terms: list[Term], task: Task, spread: Spread) -> tuple[Engine, Fit | None]:
    problem = _decode_problem(data["problem"], terms)
    sums = decode_box(data["problem"]["sums"])
    require(sums.keys().isdisjoint(problem.variables), "a sum has the name of a real")
    builder, box = Builder(problem.variables | declare(sums)), problem.box | sums
    members = encoding.decode_nodes(data["nodes"], terms, builder)
    fit, parameters = decode_fit(data["recoin"], box) if data["recoin"] else (None, {})
    known = {pick(members, i): decode_value(row, box) for i, row in data["values"]["rows"]}
    check_model(task, problem, fit)
    check_circuit(problem, box, members, parameters)
    accuracies = Precision(task.options.target).accuracies
    check_values(known, pick(accuracies, first := data["values"]["level"]))
    compilation = Compilation(problem, builder, members[-1], bool(data["problem"]["narrow"]))
    tolerance = RELAXED_TOLERANCE if fit else task.options.target
    return Engine(compilation, tolerance, spread, parameters=parameters, known=known, first=first), fit


def _decode_options(data: dict[str, Any]) -> Options:
    options = Options(**data)
    require(all(n is None or (type(n) is int and n >= 0) for n in options[1:3]), "an option is not a whole number")
    require(type(options.exact) is bool and 0 < (options.tolerance or 0.5) < 1, "an option is out of range")
    return options


def _decode_task(data: dict[str, Any], terms: list[Term], options: Options) -> Task:
    observed = {name: pick(terms, number) for name, number in data["observed"].items()}
    slices = tuple([(pick(terms, term), pick(terms, value)) for term, value in data.get("slices", ())])
    return Task(Model.of(decode_model(data, terms)), observed, options, slices)


def _decode_variables(box: dict[str, Any], booleans: list[str]) -> Variables:
    declared = declare(decode_box(box), booleans)
    require(len(declared) == len(box) + len(booleans) and all(type(x) is str for x in declared), "a name is not unique")
    return declared


def _decode_problem(data: dict[str, Any], terms: list[Term]) -> Problem:
    factors = tuple([pick(terms, number) for number in data["factors"]])
    definitions = {name: pick(terms, number) for name, number in data["definitions"].items()}
    return Problem(factors, _decode_variables(data["box"], data["booleans"]), definitions)
