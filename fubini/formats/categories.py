"""Variables that take one of a few strings or numbers. Each is an integer, which counts its values from zero."""

from collections.abc import Collection, Mapping, Sequence, Set

from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.scope import suggestion
from fubini.model.arithmetic import ZERO, add, as_number, constant, multiply, real
from fubini.model.cases import Category, indexed
from fubini.model.comparisons import compare
from fubini.model.numbers import rational
from fubini.model.terms import FALSE, Term
from fubini.model.trees import map_leaves


def declared(name: str, values: object) -> tuple[Term | Category, int]:
    """Return what the name of a category stands for, and the number of its values."""
    if isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Collection) or not len(values):
        raise ModelError(f"expected a list of the values of {name!r}, not {values!r:.60}")
    is_text = all(isinstance(value, str) for value in values)
    if not is_text and any(isinstance(value, str) for value in values):
        raise ModelError(f"the values of {name!r} must be all strings or all numbers")
    options: list[str] | list[fmpq] = list(map(str, values)) if is_text else list(map(rational, values))
    if len(set(options)) < len(options):
        raise ModelError(f"a value of {name!r} is given twice")
    return selected(real(name), options), len(options)


def selected(position: Term, options: Sequence[str] | Sequence[fmpq]) -> Term | Category:
    """Return one of some distinct strings, or of some numbers. Evenly spaced ones need no cases."""
    if isinstance(options[0], str):
        return Category(position, tuple(map(str, options)))
    numbers = list(map(fmpq, options))
    step = numbers[min(1, len(numbers) - 1)] - numbers[0]
    if all(number == numbers[0] + k * step for k, number in enumerate(numbers)):
        return add([multiply([constant(step), position]), constant(numbers[0])])
    return indexed(position, list(map(constant, numbers)))


def as_category(text: str | Category) -> Category:
    """Return a string as a category."""
    return Category(ZERO, (text,)) if isinstance(text, str) else text


def recoded(category: Category, labels: Sequence[str]) -> Term:
    """Return the position of a category's value among some labels, which include its own."""
    if category.labels == labels[: len(category.labels)]:
        return category.code
    positions = [constant(labels.index(label)) for label in category.labels]

    def position(code: Term) -> Term:
        return indexed(code, positions) if (number := as_number(code)) is None else positions[int(number)]

    return map_leaves(category.code, position)


def same_text(left: str | Category, right: str | Category) -> Term:
    """Return the formula under which two strings are equal."""
    first, second = map(as_category, (right, left) if isinstance(left, str) else (left, right))
    labels = tuple(dict.fromkeys(first.labels + second.labels))
    if len(labels) == len(first.labels) + len(second.labels):
        return FALSE
    code = recoded(second, labels)
    return compare(first.code, "==", code) if code.args else map_leaves(first.code, lambda c: compare(c, "==", code))


def check_labels(left: object, right: object) -> None:
    """Refuse to compare a category with a value that it does not have, which is far more likely a slip than meant."""
    for category, label in (left, right), (right, left):
        if type(category) is Category and type(label) is str and label not in category.labels:
            hint = suggestion(label, category.labels) or f": it has {', '.join(map(repr, category.labels)):.200}"
            raise ModelError(f"the category has no value {label!r:.60}{hint}")
