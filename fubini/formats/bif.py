"""The reader of Bayesian networks in the format BIF. Each variable is a category with a table as its law."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.scope import suggestion
from fubini.model.arithmetic import ONE, real
from fubini.model.cases import Category
from fubini.model.functions import Table
from fubini.model.numbers import parse_number
from fubini.model.specification import Specification
from fubini.model.terms import TRUE, Term
from fubini.model.variables import Integer, Variables
from fubini.runtime.budget import tick
from fubini.runtime.walk import postorder

MAX_ENTRIES = 10_000_000  # of one table, which a short `default` could otherwise make endless
SLACK = fmpq(1, 50)  # by which a row may miss a sum of one: a few entries rounded to two places

_QUOTED = r'"[^"\n]*"'
# A slash within a state's name starts no comment. A property's text runs to its semicolon, whatever it holds.
_IGNORED = re.compile(
    rf'({_QUOTED})|(?<![^\s{{}}();,])//[^\n]*|/\*.*?(?:\*/|\Z)|(?<=[{{}};])\s*property\s(?:{_QUOTED}|[^;"])*+;?',
    re.DOTALL,
)
_BODY = rf'(?:[^{{}}"]++|{_QUOTED})*+'
_BLOCK = re.compile(rf"\s*(network|variable|probability)\b({_BODY})\{{({_BODY}(?:\{{{_BODY}\}}{_BODY})?)\}}[\s;]*")
_TYPE = re.compile(r"\s*type\s+discrete\s*\[\s*(\d{1,9})\s*\]\s*\{(.*)\}[\s;]*", re.DOTALL)
_WORD = re.compile(r'"([^"\n]*)"|([^\s,|"]+)')
_ENTRY = re.compile(r"\s*(?:\((.*)\)|(table|default)\b)([^()]*)", re.DOTALL)


class _Block(NamedTuple):
    kind: str
    head: str
    body: str
    start: int  # of its body, in the text


def read_bif(text: str) -> Specification:
    """Return the model of a network."""
    return _Network(text).specification()


def _words(text: str) -> list[str]:
    if '"' in text:
        return [quoted or bare for quoted, bare in _WORD.findall(text)]
    return text.replace(",", " ").replace("|", " ").split()


def _blanked(match: re.Match[str]) -> str:
    return match[1] or " " + "\n" * match[0].count("\n")


class _Network:
    """The states and the tables that have been read, and the place of the reading."""

    def __init__(self, text: str) -> None:
        if "//" in text or "/*" in text or "property" in text:
            text = _IGNORED.sub(_blanked, _IGNORED.sub(_blanked, text))  # a comment may stand before a property
        self.text, self.offset = text, 0
        self.states: dict[str, dict[str, int]] = {}
        self.parents: dict[str, list[str]] = {}
        self.laws: dict[str, Term] = {}
        self._numbers: dict[str, fmpq] = {}
        self._rows: dict[str, list[fmpq]] = {}

    def specification(self) -> Specification:
        try:
            blocks = list(self._blocks())
            for kind, read in ("variable", self._variable), ("probability", self._probability):
                for block in blocks:
                    if block.kind == kind:
                        tick()
                        self.offset = block.start
                        read(block)
        except ModelError as error:
            rest = self.text[self.offset :]
            line = self.text.count("\n", 0, len(self.text) - len(rest.lstrip()) if rest.strip() else self.offset) + 1
            raise ModelError(f"line {line}: {error}") from None
        variables: Variables = {name: Integer(fmpq(0), fmpq(len(states) - 1)) for name, states in self.states.items()}
        names = {name: Category(real(name), tuple(states)) for name, states in self.states.items()}
        return Specification(TRUE, ONE, variables, laws={name: self.laws[name] for name in self._order()}, names=names)

    def _blocks(self) -> Iterator[_Block]:
        while self.offset < len(self.text) and (self.offset or self.text.strip()):
            if not (match := _BLOCK.match(self.text, self.offset)):
                raise ModelError("expected a block `network`, `variable` or `probability`, with its braces closed")
            yield _Block(match[1], match[2], match[3], match.end(2))
            self.offset = match.end()

    def _variable(self, block: _Block) -> None:
        names, declared = _words(block.head), _TYPE.fullmatch(block.body)
        if len(names) != 1 or not declared:
            raise ModelError("expected `variable name { type discrete [ count ] { state, ... }; }`")
        name, states = names[0], _words(declared[2])
        if len(states) != int(declared[1]):
            states = _spaced(declared[2])
        if name in self.states:
            raise ModelError(f"the variable {name!r} is declared twice")
        if not states or len(states) != int(declared[1]) or len(set(states)) != len(states):
            raise ModelError(f"{name!r} must have {declared[1]} distinct states, and at least one")
        self.states[name] = {state: number for number, state in enumerate(states)}

    def _probability(self, block: _Block) -> None:
        head = block.head.strip()
        if head[:1] + head[-1:] != "()" or not (family := _words(head[1:-1])):
            raise ModelError("expected `probability ( name | parent, ... )`")
        for name in family:
            if name not in self.states:
                raise ModelError(f"unknown variable {name!r:.80}{suggestion(name, self.states)}")
        child, *parents = family
        if child in self.laws or len(set(family)) < len(family):
            raise ModelError(f"{child!r} has two tables" if child in self.laws else "a variable is named twice")
        shape = [len(self.states[name]) for name in family]
        if math.prod(shape) > MAX_ENTRIES or len(shape) > 32:
            raise ModelError(f"the table of {child!r} is above the limit of {MAX_ENTRIES:,} entries or 31 parents")
        rows = self._table(block, child, parents, math.prod(shape[1:]))
        entries = np.fromiter([entry for column in zip(*rows) for entry in column], object).reshape(shape)
        self.parents[child], self.laws[child] = parents, Table(entries)(*map(real, family))

    def _table(self, block: _Block, child: str, parents: list[str], count: int) -> list[list[fmpq]]:
        """Return the row for each setting of the parents, of which the last runs fastest."""
        size, states = len(self.states[child]), [self.states[parent] for parent in parents]
        rows: dict[int, list[fmpq]] = {}
        default, offset = None, block.start + 1
        for entry in block.body.split(";"):
            self.offset, offset = offset, offset + len(entry) + 1
            if not (match := _ENTRY.fullmatch(entry)):
                if entry.strip():
                    raise ModelError("expected `table`, `default`, or the parents' states in brackets")
            elif match[2] == "default":
                default = self._row(match[3], size)
            elif match[2]:
                numerals = _words(match[3])
                if len(numerals) != size * count or rows:
                    raise ModelError(f"the table of {child!r} must have {size * count} entries, each given once")
                rows = {place: self._row(" ".join(numerals[place::count]), size) for place in range(count)}
            elif (place := _place(match[1], states)) in rows:
                raise ModelError(f"the row ({match[1]:.80}) is given twice")
            else:
                rows[place] = self._row(match[3], size)
        if default is None and len(rows) < count:
            self.offset = block.start
            raise ModelError(f"the table of {child!r} has {len(rows)} of its {count} rows, and no default")
        return [rows.get(place) or default or [] for place in range(count)]

    def _row(self, text: str, size: int) -> list[fmpq]:
        if (row := self._rows.get(text)) is None:
            numbers = self._numbers
            row = []
            for word in text.replace(",", " ").split():
                if word not in numbers:
                    numbers[word] = parse_number(word)
                    if numbers[word] < 0:
                        raise ModelError(f"the probability {word:.40} is negative")
                row.append(numbers[word])
            total = sum(row[1:], row[0]) if row else fmpq(0)
            if total != 1:
                if abs(total - 1) > SLACK:
                    raise ModelError(f"a row must sum to 1, unlike {' '.join(text.split()):.80}")
                row = [number / total for number in row]
            self._rows[text] = row
        if len(row) != size:
            raise ModelError(f"a row has {len(row)} probabilities for {size} states")
        return row

    def _order(self) -> list[str]:
        """Return the variables, each after its parents."""
        if not self.states:
            raise ModelError("the network has no variables")
        if missing := [name for name in self.states if name not in self.laws]:
            raise ModelError(f"the variable {missing[0]!r} has no table")
        order: dict[str, None] = {}
        for name in postorder(self.states, self.parents.__getitem__):
            if not all(parent in order for parent in self.parents[name]):
                raise ModelError(f"the network has a cycle through {name!r}")
            order[name] = None
        return list(order)


def _spaced(text: str) -> list[str]:
    """Return names that only commas separate."""
    return [" ".join(name.split()) for name in text.split(",")]


def _place(text: str, states: list[dict[str, int]]) -> int:
    words = _words(text)
    if len(words) != len(states) and len(words := _spaced(text)) != len(states):
        raise ModelError(f"the row ({text:.80}) must name a state of each of {len(states)} parents")
    place = 0
    for word, numbers in zip(words, states):
        if word not in numbers:
            raise ModelError(f"unknown state {word!r:.60}{suggestion(word, numbers)}")
        place = place * len(numbers) + numbers[word]
    return place
