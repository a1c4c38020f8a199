"""The prefix expressions inside a density file, such as `(<= (var real x) (const real 0.5))`."""

from typing import TypeAlias

from fubini.errors import ModelError
from fubini.formats import operators
from fubini.formats.operators import apply, unknown_operator
from fubini.formats.places import MAX_NESTING, excerpt, too_deep
from fubini.formats.scope import Kind, Scope, unsupported_type
from fubini.model.arithmetic import constant
from fubini.model.logic import truth
from fubini.model.numbers import parse_number
from fubini.model.terms import Term

KINDS: dict[str, Kind] = {"real": "real", "int": "integer", "integer": "integer", "bool": "Boolean"}

_OPERATORS = {
    "&": operators.AND,
    "|": operators.OR,
    "~": operators.NOT,
    "->": operators.IMPLIES,
    "ite": operators.ITE,
    "=": operators.EQUAL,
    "+": operators.ADD,
    "-": operators.MINUS,
    "*": operators.MULTIPLY,
    "/": operators.DIVIDE,
    "^": operators.POWER,
    "exp": operators.EXPONENTIAL,
    **operators.ORDERINGS,
}
_ASSOCIATIVE = ("+", "*")

_Piece: TypeAlias = tuple[str, Term | None, int]
"""What follows one `(`: an operator or else a whole leaf, and the number of lists that end before the next `(`."""


class TermReader:
    """Reads the expressions of one file. Files repeat themselves, so all that it has read is remembered."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.pieces: dict[str, _Piece] = {}
        self.leaves: dict[str, Term] = {}
        self.built: dict[tuple[object, ...], Term] = {}

    def read(self, text: str) -> Term:
        """Return the term that a text spells."""
        before, *pieces = text.split("(")
        if before.strip() or not pieces:
            raise ModelError(f"expected a list in parentheses, such as (var real x), not {excerpt(text)!r}")
        known, built = self.pieces, self.built
        symbol, start, args = "", 0, list[Term]()  # the innermost open list
        outer: list[tuple[str, int, list[Term]]] = []
        try:
            for index, piece in enumerate(pieces):
                place = index
                head, leaf, ends = known.get(piece) or self._piece(piece)
                if leaf:
                    args.append(leaf)
                else:
                    outer.append((symbol, start, args))
                    if index >= MAX_NESTING and len(outer) > MAX_NESTING:
                        raise too_deep()
                    if head != symbol or head not in _ASSOCIATIVE:  # else share the list: a nested sum is one sum
                        args = []
                    symbol, start = head, index
                while ends:
                    ends -= 1
                    if not outer:
                        raise ModelError("a closing parenthesis has no opening one")
                    inner, place, operands = symbol, start, args
                    symbol, start, args = outer.pop()
                    if operands is not args:
                        key = (inner, *operands)
                        term = built.get(key)
                        if term is None:
                            term = built[key] = apply(_OPERATORS[inner], inner, operands)
                        args.append(term)
            if outer:
                place = start
                raise ModelError("a parenthesis is never closed")
        except ModelError as error:
            offset = len(before) + sum(map(len, pieces[:place])) + place
            raise ModelError(f"{error}, at character {offset + 1}: {excerpt(text[offset:])}") from None
        if len(args) > 1:
            raise ModelError(f"expected one expression, not {len(args)} in a row")
        return args[0]

    def _piece(self, text: str) -> _Piece:
        inside, end, after = text.partition(")")
        if stray := after.replace(")", "").strip():
            raise ModelError(f"{excerpt(stray)!r} must be inside (var ...) or (const ...)")
        ends = after.count(")")
        if end and inside in self.leaves:
            piece: _Piece = "", self.leaves[inside], ends
        else:
            head, *words = inside.split() or [""]
            if head in ("var", "const"):
                if len(words) != 2 or not end:
                    raise ModelError(f"expected ({head} TYPE {'NAME' if head == 'var' else 'VALUE'})")
                self.leaves[inside] = self._variable(*words) if head == "var" else _constant(*words)
                piece = "", self.leaves[inside], ends
            elif head not in _OPERATORS:
                raise unknown_operator(head)
            elif words:
                raise ModelError(f"{excerpt(words[0])!r} must be inside (var ...) or (const ...)")
            else:
                piece = head, None, ends + len(end)
        self.pieces[text] = piece
        return piece

    def _variable(self, spelling: str, name: str) -> Term:
        if spelling not in KINDS:
            raise unsupported_type(name, spelling)
        return self.scope.variable(name, KINDS[spelling])


def _constant(spelling: str, value: str) -> Term:
    if spelling in ("real", "int"):
        return constant(parse_number(value))
    if spelling == "bool" and value.lower() in ("true", "false"):
        return truth(value.lower() == "true")
    raise ModelError(f"{excerpt(value)!r} is not a constant of type {excerpt(spelling)!r}")
