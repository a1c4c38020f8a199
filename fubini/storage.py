"""The file that a circuit is saved in: a header, then sections of JSON, one to a line. See docs/circuit-format.md."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from flint import fmpq

from fubini import recoin
from fubini.balls import Ball, Number
from fubini.budget import begin
from fubini.circuits.encoding import (
    TermTable,
    decode_box,
    decode_nodes,
    decode_terms,
    encode_box,
    encode_nodes,
    pick,
    require,
)
from fubini.circuits.nodes import Convolution, Integral, Known, Node
from fubini.compiler.problem import Problem
from fubini.contents import Contents, Options
from fubini.engine import Engine
from fubini.errors import FubiniError, ModelError
from fubini.files import FilePath, as_path, write_atomically
from fubini.integration.encoding import decode_value, encode_value, is_portable
from fubini.model.model import Model
from fubini.model.terms import Term
from fubini.validation import check_contents
from fubini.workers import Spread

VERSION = 1
MAX_BYTES = 2**32
_MAGIC = b"fubini-circuit "
_SECTIONS = ("summary", "terms", "model", "problem", "nodes", "values", "recoin")


class Summary(NamedTuple):
    """What a circuit can tell without being decoded."""

    total: Number
    width: int
    method: str
    exact: bool


def summarise(contents: Contents, total: Number) -> Summary:
    """Return the summary of a circuit whose integral is known."""
    return Summary(total, contents.engine.root.width, "recoin" if contents.fit else "exact", contents.options.exact)


def is_circuit(path: FilePath) -> bool:
    """Tell whether a file starts as a saved circuit does, or is named as one."""
    with contextlib.suppress(OSError):
        if as_path(path).is_file():
            with as_path(path).open("rb") as file:
                return as_path(path).suffix == ".fubini" or file.read(len(_MAGIC)) == _MAGIC
    return False


def save(path: FilePath, summary: Summary, contents: Contents) -> None:
    """Write a circuit."""
    begin("saving")
    table, engine = TermTable(), contents.engine
    rows, members = encode_nodes(engine.root, table)
    sections = {
        "summary": {**summary._asdict(), "total": encode_value(summary.total)},
        "model": _encode_model(contents, table),
        "problem": _encode_problem(engine, table),
        "nodes": rows,
        "values": _encode_values(engine, members),
        "recoin": contents.fit and recoin.encode_fit(contents.fit, engine.parameters),
        "terms": table.rows,
    }
    # The values of a large circuit weigh as much as the circuit, so no copy of them outlives its use.
    lines = [json.dumps(sections.pop(name), separators=(",", ":")).encode() for name in _SECTIONS]
    checksum = hashlib.sha256()
    for line in lines:
        checksum.update(line)
        checksum.update(b"\n")
    write_atomically(path, b"\n".join([b"%s%d %s" % (_MAGIC, VERSION, checksum.hexdigest().encode()), *lines, b""]))


def _encode_model(contents: Contents, table: TermTable) -> dict[str, Any]:
    model = contents.model
    return {
        "support": table.number(model.support),
        "weight": table.number(model.weight),
        "bounds": encode_box(model.bounds),
        "booleans": model.booleans,
        "over": model.over,
        "queries": list(map(table.number, model.queries)),
        "observed": {name: table.number(value) for name, value in contents.observed.items()},
        "options": contents.options._asdict(),
    }


def _encode_problem(engine: Engine, table: TermTable) -> dict[str, Any]:
    problem = engine.problem
    return {
        "factors": list(map(table.number, problem.factors)),
        "box": encode_box(problem.box),
        "sums": encode_box({name: engine.own.box[name] for name in engine.own.sums.values()}),
        "booleans": problem.booleans,
        "narrow": engine.narrow,
        "definitions": {name: table.number(term) for name, term in problem.definitions.items()},
    }


def _encode_values(engine: Engine, members: list[Node]) -> dict[str, Any]:
    """Keep the integrals. The products and sums between them are quick to form again, and as large."""
    values = engine.integrator(engine.level).values
    kept = [
        (i, values[node])
        for i, node in enumerate(members)
        if node in values and isinstance(node, Integral | Convolution)
    ]
    return {"level": engine.level, "rows": [[i, encode_value(value)] for i, value in kept if is_portable(value)]}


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
        if version != b"%d" % VERSION or checksum != hashlib.sha256(body).hexdigest().encode():
            raise FubiniError(f"{self.path} is truncated or corrupted: its checksum does not match")
        with self._decoding():
            self._lines = dict(zip(_SECTIONS, body.splitlines(), strict=True))
            self.summary = _decode_summary(json.loads(self._lines["summary"]))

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
        except (
            ValueError,
            TypeError,
            LookupError,
            ArithmeticError,
            AttributeError,
            RecursionError,
            ModelError,
        ) as error:
            raise FubiniError(f"{self.path} is corrupted: {error}") from None

    def contents(self, spread: Spread) -> Contents:
        """Decode the rest."""
        begin("loading")
        with self._decoding():
            contents = _decode_contents({name: json.loads(line) for name, line in self._lines.items()}, spread)
            require(summarise(contents, self.summary.total) == self.summary, "its summary is of another circuit")
            return contents


def _decode_summary(data: dict[str, Any]) -> Summary:
    match decode_value(data["total"], {}), data:
        case fmpq() | Ball() as total, {
            "width": int(width),
            "method": "exact" | "recoin" as method,
            "exact": bool(exact),
        }:
            return Summary(total, width, method, exact)
    raise ValueError("its summary is malformed")


def _decode_contents(data: dict[str, Any], spread: Spread) -> Contents:
    terms, options = decode_terms(data["terms"]), _decode_options(data["model"]["options"])
    engine = Engine(_decode_problem(data["problem"], terms), options.exact, bool(data["problem"]["narrow"]), spread)
    sums = decode_box(data["problem"]["sums"])
    require(sums.keys().isdisjoint(engine.problem.box), "a sum has the name of a real")
    engine.builder.box.update(sums)
    members = decode_nodes(data["nodes"], terms, engine.builder)
    require(Known not in map(type, members), "a node is missing")
    fit, engine.parameters = recoin.decode_fit(data["recoin"]) if data["recoin"] else (None, {})
    engine.adopt(members[-1])
    engine.level = pick(range(len(engine.accuracies)), data["values"]["level"])
    values = {pick(members, i): decode_value(row, engine.builder.box) for i, row in data["values"]["rows"]}
    require(all(isinstance(node, Integral | Convolution) for node in values), "a value is not an integral's")
    observed = {name: pick(terms, number) for name, number in data["model"]["observed"].items()}
    contents = Contents(_decode_model(data["model"], terms), observed, options, engine, fit)
    check_contents(contents, members, values)
    engine.integrator(engine.level).values.update(values)
    return contents


def _decode_options(data: dict[str, Any]) -> Options:
    options = Options(**data)
    require(all(n is None or (type(n) is int and n >= 0) for n in options[1:]), "an option is not a whole number")
    return options


def _decode_model(data: dict[str, Any], terms: list[Term]) -> Model:
    support, weight, *queries = [pick(terms, number) for number in (data["support"], data["weight"], *data["queries"])]
    return Model.of_terms(support, weight, decode_box(data["bounds"]), data["booleans"], data["over"], queries)


def _decode_problem(data: dict[str, Any], terms: list[Term]) -> Problem:
    factors = tuple([pick(terms, number) for number in data["factors"]])
    definitions = {name: pick(terms, number) for name, number in data["definitions"].items()}
    return Problem(factors, decode_box(data["box"]), tuple(data["booleans"]), definitions)
