"""The reader of SMT-LIB scripts, with the extra commands `weight` and `query`."""

from typing import Literal, TypeAlias

from fubini.errors import ModelError
from fubini.formats.integers import narrowed, worked_out
from fubini.formats.places import line_and_column
from fubini.formats.scope import Kind, Scope, suggestion, unsupported_type
from fubini.formats.sexpressions import Group, pairs, parse, symbol
from fubini.formats.sharing import check_factors
from fubini.formats.smtlib_terms import TermReader
from fubini.model.arithmetic import ONE
from fubini.model.logic import conjoin
from fubini.model.specification import Specification
from fubini.model.terms import Term

Role: TypeAlias = Literal["support", "weights", "query"]
"""What the `assert`s of a file stand for."""

_SHAPES = {
    "assert": "TERM",
    "weight": "TERM",
    "query": "TERM",
    "declare-const": "NAME SORT",
    "declare-fun": "NAME () SORT",
    "define-const": "NAME SORT TERM",
    "define-fun": "NAME (PARAMETERS) SORT TERM",
    "define-sort": "NAME () SORT",
}
_KINDS: dict[str, Kind] = {"Real": "real", "Int": "integer", "Bool": "Boolean"}
_IGNORED = ("set-", "get-", "check-sat", "echo")  # prefixes of the commands that only drive a solver
_OBJECTIVES = ("maximize", "minimize", "assert-soft")  # they rank the solutions, and exclude none
_INCREMENTAL = ("push", "pop", "reset", "reset-assertions")


class Script:
    """A model that is being read from one SMT-LIB file, or from pysmt's three."""

    def __init__(self) -> None:
        self.scope = Scope()
        self.constraints: list[Term] = []
        self.weight: Term | None = None
        self.queries: list[Term] = []
        self.defined: list[str] = []
        self.may_round = False

    def read(self, text: str, role: Role = "support") -> None:
        """Add the commands of one file."""
        reader, asserted = TermReader(Scope()), list[Term]()
        self.may_round |= any(word in text for word in ("div", "mod", "rem", "_int"))
        for command in parse(text):
            if command == ["exit"]:
                break
            reader.offset = command.offset
            try:
                self._run(command, reader, role, asserted)
            except ModelError as error:
                raise ModelError(f"{line_and_column(text, reader.offset)}: {error}") from None
        if role == "support":
            self.constraints += asserted
        elif role == "query" and asserted:
            self.queries.append(conjoin(asserted))

    def specification(self) -> Specification:
        """Return the model. SMT-LIB has no bounds apart from its constraints, which give the integers theirs."""
        support, weight, reals = conjoin(self.constraints), self.weight or ONE, self.scope.names("real")
        check_factors(support, weight, *self.queries)
        defined = set(self.defined)
        over = tuple([name for name in reals if name not in defined]) if defined else None
        variables = self.scope.variables({})
        if self.scope.names("integer"):
            variables = narrowed(variables, support)
        terms = [support, weight, *self.queries]
        support, weight, *queries = worked_out(terms, support, variables) if self.may_round else terms
        return Specification(support, weight, variables, over, tuple(queries))

    def _run(self, command: Group, reader: TermReader, role: Role, asserted: list[Term]) -> None:
        match command:
            case ["assert" | "weight" as name, term] if name == "weight" or role == "weights":
                if self.weight:
                    raise ModelError("the weight is given twice")
                self.weight = reader.read(term, formula=False)
            case ["assert", term]:
                asserted.append(reader.read(term, formula=True))
            case ["query", term]:
                self.queries.append(reader.read(term, formula=True))
            case ["declare-const", name, sort] | ["declare-fun", name, [], sort]:
                self._declare(symbol(name), reader.sort(sort), reader, role)
            case ["declare-fun", name, [_, *_], _]:
                raise ModelError(f"{symbol(name)!r} is an uninterpreted function: only variables can be declared")
            case ["define-const", name, sort, body]:
                reader.define(symbol(name), {}, reader.is_boolean(sort), body)
            case ["define-fun", name, parameters, sort, body]:
                sorts = pairs(parameters, "(NAME SORT) as parameters")
                booleans = {parameter: reader.is_boolean(s) for parameter, s in sorts.items()}
                reader.define(symbol(name), booleans, reader.is_boolean(sort), body)
            case ["define-sort", name, [*parameters], sort]:
                reader.define_sort(symbol(name), Group() if parameters else sort)  # refused only if it is used
            case ["set-info", ":defined", name]:
                self.scope.variable(symbol(name), "real")
                self.defined.append(symbol(name))
            case [str(name), *_]:
                _check_ignored(name)
            case _:
                raise ModelError("expected a command after the parenthesis")

    def _declare(self, name: str, sort: str, reader: TermReader, role: Role) -> None:
        if sort not in _KINDS:
            raise unsupported_type(name, sort)
        kind = _KINDS[sort]
        reader.check_new(name)
        reader.scope.declare(name, kind)
        # Each of pysmt's files declares again the variables that it uses. A query adds none to the model.
        self.scope.is_open = role != "query"
        self.scope.variable(name, kind)
        self.scope.is_open = False


def _check_ignored(name: str) -> None:
    if name in _SHAPES:
        raise ModelError(f"expected ({name} {_SHAPES[name]})")
    if name in _INCREMENTAL:
        raise ModelError(f"the command {name!r} is not supported: a file must hold one model")
    if name in ("model-add", "model-del"):
        raise ModelError(f"{name!r} shows that Z3 may have eliminated variables: write the file before calling check()")
    if not name.startswith(_IGNORED) and name not in _OBJECTIVES:
        raise ModelError(f"unknown or unsupported command {name!r:.60}{suggestion(name, _SHAPES)}")
