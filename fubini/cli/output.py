"""Results as text, JSON and CSV."""

import csv
import decimal
import io
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from flint import fmpq

from fubini.cli.results import Results
from fubini.queries.answers import Answer, Estimate
from fubini.recoin import Report

_DIGITS = 10  # one more than is promised, so that rounding adds no error to speak of
_SHOWN = 10  # names or cuts in a list
_WIDEST_COLUMN = 40
_CELLS_PER_BLOCK = 100_000
_FORMULA = re.compile(r"['\s]*[-=+@\t\r]")  # names with apostrophes get one more, so that headings stay distinct


def table(rows: Sequence[Sequence[object]]) -> str:
    """Return rows in aligned columns. A very long cell shifts only its own row."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max([len(cell) for cell in column if len(cell) <= _WIDEST_COLUMN], default=0) for column in zip(*cells)]
    return "\n".join(["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells])


def listing(items: Sequence[str]) -> str:
    """Return the number of some items, and the first few."""
    shown = [*items[:_SHOWN], *["..."] * (len(items) > _SHOWN)]
    return f"{len(items)}: {', '.join(shown)}" if items else "0"


def approximation(report: Report) -> str:
    """Return the notice that goes with ReCoIn's answers."""
    cuts = [f"{name} from {' and '.join(others)}" for name, others in report.cuts]
    rows = [
        ("cuts", listing(cuts)),
        ("literals per cut", report.literals),
        ("iterations", report.iterations),
        ("residual", f"{report.residual:.2g}"),
    ]
    return f"The answers are approximate: ReCoIn has cut edges to bound the width.\n{table(rows)}"


def results_as_text(results: Results, evidence: Sequence[str]) -> str:
    """Return the answers for people to read. If all their digits are right, one line gives the errors."""
    text = _with_error if results.is_rough else _text
    logarithm = "-inf" if results.wmi == 0 else text(results.log_wmi, "undefined")
    head = [("given", _one_line(formula)) for formula in evidence]
    head += [("wmi", text(results.wmi, _out_of_range(results.log_wmi))), ("log_wmi", logarithm)]
    if not results.is_rough and (error := _worst_error(results)) is not None:
        head.append(("error", f"{error:.1g} at most, relative to each answer"))
    rows = [
        (text(row.probability, "undefined"), text(row.wmi, "out of range"), _one_line(row.query))
        for row in results.rows
    ]
    return table(head) + (f"\n\n{table([('probability', 'wmi', 'query'), *rows])}" if rows else "")


def results_as_json(results: Results) -> str:
    """Return the answers for programs to read."""
    queries = [
        {"query": row.query, **_fields(wmi=row.wmi, probability=row.probability), "method": results.method_of(row)}
        for row in results.rows
    ]
    data = {**_fields(wmi=results.wmi, log_wmi=results.log_wmi), "method": results.method, "queries": queries}
    return json.dumps(data, indent=2, allow_nan=False, default=_fraction)


def _fields(**answers: Answer | None) -> dict[str, Answer | float | None]:
    """Return answers, each followed by its error. An unbounded one is None, since JSON has no infinity."""
    fields: dict[str, Answer | float | None] = {}
    for name, answer in answers.items():
        error = answer.error if isinstance(answer, Estimate) else math.inf if answer is None else 0.0
        fields |= {name: answer, f"{name}_error": error if error < math.inf else None}
    return fields


def _worst_error(results: Results) -> float | None:
    answers = [results.wmi, *[answer for row in results.rows for answer in (row.wmi, row.probability)]]
    errors = [answer.error / abs(answer) for answer in answers if isinstance(answer, Estimate) and answer]
    return _rounded_up(max(errors), 1) if errors else None


def _rounded_up(error: float, digits: int) -> float:
    return float(decimal.Context(digits, decimal.ROUND_UP).create_decimal(repr(error)))


def _with_error(value: Answer | None, missing: str) -> str:
    """Return an estimate down to the second digit of its error."""
    if not isinstance(value, Estimate):
        return _text(value, missing)
    note = "" if value.method == "exact" else f" ({value.method})"
    has_size = value and 0 < value.error < math.inf
    known = math.floor(math.log10(abs(value))) - math.floor(math.log10(value.error)) if has_size else _DIGITS
    return f"{value:.{min(max(known + 2, 2), _DIGITS)}g} +- {_rounded_up(value.error, 2):.2g}{note}"


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _out_of_range(logarithm: float | None) -> str:
    """Return a number that a float cannot hold, but text can."""
    if logarithm is None:
        return "out of range"
    context = decimal.Context(_DIGITS - 1, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[])
    return f"{context.exp(decimal.Decimal.from_float(logarithm)).normalize(context):e}"


def _text(value: Answer | None, missing: str) -> str:
    return missing if value is None else _fraction(value) if isinstance(value, Fraction) else f"{value:.{_DIGITS}g}"


def _fraction(value: Fraction) -> str:
    return str(fmpq(value.numerator, value.denominator))  # Python's own `str` stops at 4,300 digits


def samples_as_csv(columns: Mapping[str, Any], count: int) -> Iterator[str]:
    """Yield a header and the rows, block by block, since as Python objects they are many times their size."""
    columns = dict(_flat(columns))
    has_return = any("\r" in name for name in columns)  # which ends a row for readers, though not for this writer
    yield _csv([[_heading(name) for name in columns]], quote_all=has_return)
    step = _CELLS_PER_BLOCK // (len(columns) + 1) + 1
    for start in range(0, count, step):
        yield _csv(list(zip(*[column[start : start + step].tolist() for column in columns.values()])))


def _flat(columns: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield a column for each item of a list, with any strings in it marked as text."""
    for name, array in columns.items():
        for place in np.ndindex(array.shape[1:]):
            column = array[(slice(None), *place)]
            is_text = column.dtype.kind == "U"
            yield (
                name + "".join([f"[{i}]" for i in place]),
                np.array(list(map(_heading, column.tolist()))) if is_text else column,
            )


def _heading(name: str) -> str:
    """Mark a name as text if a spreadsheet would run it as a formula."""
    return f"'{name}" if _FORMULA.match(name) else name


def _csv(rows: Sequence[Sequence[object]], *, quote_all: bool = False) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL).writerows(rows)
    return text.getvalue()
