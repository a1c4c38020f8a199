"""SMT-LIB's surface: nested lists of tokens."""

import re
from typing import TypeAlias

from fubini.errors import ModelError
from fubini.formats.places import MAX_NESTING, line_and_column, too_deep

_TOKEN = re.compile(r"""[()]|[^\s()|";]+|;[^\r\n]*|\|[^|]*\||"(?:[^"]|"")*+"|\S""")


class Group(list["Item"]):
    """A list in parentheses, which opens at `offset` in the text."""

    __slots__ = ("offset",)
    offset: int


Item: TypeAlias = str | Group


def parse(text: str) -> list[Group]:
    """Return the top-level lists of a text. A quoted symbol keeps its bars."""
    commands = current = Group()
    outer: list[Group] = []
    offset = 0
    try:
        for match in _TOKEN.finditer(text):
            token, offset = match[0], match.start()
            if token == "(":
                group = Group()
                group.offset = offset
                current.append(group)
                outer.append(current)
                current = group
                if len(outer) > MAX_NESTING:
                    raise too_deep()
            elif token[0] == ";":
                continue
            elif token in ("|", '"'):
                raise ModelError(f"this {token} is never closed")
            elif not outer:
                raise ModelError(f"expected a command in parentheses, not {token!r:.60}")
            elif token == ")":
                current = outer.pop()
            else:
                current.append(token)
        if outer:
            offset = [*outer, current][1].offset
            raise ModelError("a parenthesis in this command is never closed")
    except ModelError as error:
        raise ModelError(f"{line_and_column(text, offset)}: {error}") from None
    return [command for command in commands if isinstance(command, Group)]


def symbol(item: Item) -> str:
    """Return the name that a token spells: `|x|` and `x` are one symbol."""
    if not isinstance(item, str) or item[0] in '":':
        raise ModelError(f"expected a name, not {item if isinstance(item, str) else 'a list':.60}")
    return item[1:-1] if item[0] == "|" else item


def pairs(item: Item, shape: str) -> dict[str, Item]:
    """Return a list of bindings or of parameters, such as `((x 1) (y 2))`, by name."""
    if isinstance(item, str) or any(isinstance(pair, str) or len(pair) != 2 for pair in item):
        raise ModelError(f"expected a list of {shape}")
    named: dict[str, Item] = {}
    for pair in item:
        name = symbol(pair[0])
        if name in named:
            raise ModelError(f"the name {name!r} is bound twice")
        named[name] = pair[1]
    return named
