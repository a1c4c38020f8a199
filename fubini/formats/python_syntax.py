"""A string's syntax tree, despite the limits of `ast`: it wants one line, forgets spellings, and overflows."""

import ast
import re
from collections.abc import Iterator

from fubini.errors import ModelError
from fubini.formats.places import excerpt, line_and_column
from fubini.runtime.files import MAX_TEXT_BYTES

_STRING = r"""(?:"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')"""
_LAYOUT = re.compile(rf"({_STRING})|#[^\r\n]*|\\\r?\n|[^\S ]")
_TOKEN = re.compile(rf"{_STRING}|[\d.][\d._]*[eE][-+]?\d+|[\w.\x80-\U0010ffff]+|\*\*|\S")

# Each operator that `ast` nests: its precedence, and the text that starts a new group of operands just before it.
_CHAINED = {
    "|": (0, ") | (False "),
    "^": (1, ") ^ (False "),
    "&": (2, ") & (True "),
    **dict.fromkeys("+-", (3, ") + (0 ")),
    **dict.fromkeys("*/", (4, ") * (1 ")),
}
_LEVELS = 5  # of precedence among the chained operators
_SEPARATORS = {"and", "or", "not", "if", "else", "<", ">", "=", "!", ","}
_GROUP = 50  # operators of a chain in one bracket, since Python's parser nests a level for each and limits the depth


class Syntax:
    """The tree of one Python expression, and the text under each of its nodes."""

    def __init__(self, source: str) -> None:
        if len(source) > MAX_TEXT_BYTES:
            raise ModelError(f"a string is above the limit of {MAX_TEXT_BYTES >> 20} MiB")
        self.source = source
        line = source
        if "#" in source or not source.isprintable():
            line = _LAYOUT.sub(lambda match: match[1] or " " * len(match[0]), source)
        self.line = line.lstrip()
        self.indent: int | None = len(line) - len(self.line)  # None once offsets no longer match the source
        self.root = self._parse()
        self.encoded = self.line.encode()  # the offsets of nodes count bytes

    def _parse(self) -> ast.expr:
        while True:
            try:
                return ast.parse(self.line, mode="eval").body
            except SyntaxError as error:
                offset = min((error.offset or len(self.line) + 1) - 1, len(self.line))
                cause = error.msg.partition(". Perhaps")[0] if self.line else "the string is empty"
                raise ModelError(f"malformed expression: {cause}{self._at(offset, len(self.line))}") from None
            except ValueError as error:
                raise ModelError(f"malformed expression: {error}") from None
            except (RecursionError, MemoryError):
                regrouped = _regroup(self.line)
                if regrouped == self.line:
                    raise ModelError("the expression is nested more deeply than Python's parser allows") from None
                self.line, self.indent = regrouped, None

    def text(self, node: ast.expr) -> str:
        """Return a node as it is written."""
        return self.encoded[node.col_offset : node.end_col_offset].decode()

    def place(self, node: ast.expr) -> str:
        """Return the end of a message that says where a node is."""
        start = len(self.encoded[: node.col_offset].decode())
        return self._at(start, start + len(self.text(node)))

    def _at(self, start: int, end: int) -> str:
        shown = excerpt(self.line[start:end]) or f"the end of {excerpt(self.line[-40:])!r}"
        if self.indent is None:
            return f", in: {shown}"
        return f", at {line_and_column(self.source, self.indent + start).removeprefix('line 1, ')}: {shown}"


def _regroup(line: str) -> str:
    """Bracket each long chain in groups, as in `(a - b) + (0 - c + d)`, so that its tree is shallow."""
    insertions: list[tuple[int, str]] = []
    for start, operators, end in _chains(line):
        if len(operators) > _GROUP:
            insertions += [(start, "("), (end, ")")]
            insertions += [(at, _CHAINED[line[at]][1]) for at in operators[_GROUP::_GROUP]]
    pieces, done = [], 0
    for at, text in sorted(insertions, key=lambda insertion: insertion[0]):  # stable: inner chains come first
        pieces += [line[done:at], text]
        done = at
    return "".join(pieces) + line[done:]


def _chains(line: str) -> Iterator[tuple[int, list[int], int]]:
    """Yield each run of operators of one precedence: its start, the offsets of the operators, and its end."""
    runs = [(0, list[int]()) for _ in range(_LEVELS)]  # the open run of each precedence, in each open bracket
    after_operand = False
    for match in _TOKEN.finditer(line + ","):
        token = match[0]
        ended = 0
        if token in ("(", "["):
            runs += [(match.end(), []) for _ in range(_LEVELS)]
        elif token in _SEPARATORS or token in (")", "]"):
            ended = _LEVELS
        elif token in _CHAINED and after_operand:
            ended = _LEVELS - 1 - _CHAINED[token][0]
            runs[-1 - ended][1].append(match.start())
        for _ in range(ended):
            yield *runs.pop(), match.start()
        if token not in (")", "]") or not runs:
            runs += [(match.end(), []) for _ in range(ended)]
        after_operand = not (token in _CHAINED or token in _SEPARATORS or token in ("(", "[", "~", "**"))
