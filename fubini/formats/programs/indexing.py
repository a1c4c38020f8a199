"""Reading and writing the elements of containers, at places that may be random."""

from collections.abc import Callable, Sequence

import numpy as np
from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.programs import scalars
from fubini.formats.programs.arrays import as_array, by_numpy, count, each, elements
from fubini.formats.programs.cases import by_cases
from fubini.formats.programs.merging import key_of, merge
from fubini.formats.programs.record import Record
from fubini.formats.programs.values import (
    ABSENT,
    NOUGHT,
    SEQUENCES,
    Maybe,
    Unusable,
    Value,
    array,
    as_formula,
    as_term,
    as_whole,
    describe,
    is_truth,
    maybe,
    mismatch,
    split,
)
from fubini.formats.scope import suggestion
from fubini.model.cases import Category
from fubini.model.logic import conjoin, disjoin, negate
from fubini.model.terms import Term

_WHOLE_SLICES = slice(None), slice(None, None, -1)


def usable(record: Record, value: Value, what: str) -> Value:
    """Return a value that is read, which must exist on the present path."""
    if type(value) is Maybe:
        if not record.holds(value.present):
            raise ModelError(f"{what} has a value only in some cases: give it one before the condition")
        value = value.value
    if type(value) is Unusable:
        raise ModelError(f"{what} cannot be used: {value.reason}")
    return value


def is_random(key: Value) -> bool:
    """Tell whether an index or a key is random, or has a random part."""
    if type(key) is slice:
        return any(map(is_random, (key.start, key.stop, key.step)))
    return any(map(is_random, key)) if type(key) is tuple else isinstance(key, Term | Category)


def over_keys(record: Record, key: Value, function: Callable[[Value], Value]) -> Value:
    """Return a function of an index or a key, as a choice among its values at known ones."""
    if not is_random(key):
        return function(key)
    if type(key) is slice:
        return over_keys(record, (key.start, key.stop, key.step), lambda parts: function(slice(*parts)))
    if type(key) is tuple:
        return _over_parts(record, key, function)
    if type(key) is Category:
        return by_cases(record, [key.code], lambda code: function(_label(key, code)), "a category")
    return by_cases(record, [as_term(key)], function, "an index")


def _label(category: Category, code: fmpq) -> str:
    return category.labels[min(max(int(code), 0), len(category.labels) - 1)]


def _over_parts(record: Record, key: tuple[Value, ...], function: Callable[[Value], Value]) -> Value:
    """Split on all the random parts of a tuple at once, so that an error knows the whole of its case."""
    places = [place for place, part in enumerate(key) if isinstance(part, Term | Category)]
    if not places:
        place = list(map(is_random, key)).index(True)
        before, after = key[:place], key[place + 1 :]
        return over_keys(record, key[place], lambda part: over_keys(record, (*before, part, *after), function))

    def at(*numbers: fmpq) -> Value:
        parts = list(key)
        for place, number in zip(places, numbers):
            parts[place] = _label(key[place], number) if type(key[place]) is Category else number
        return over_keys(record, tuple(parts), function)

    codes = [key[place].code if type(key[place]) is Category else as_term(key[place]) for place in places]
    return by_cases(record, codes, at, "an index")


def item(record: Record, container: Value, key: Value) -> Value:
    """Return `container[key]`."""
    if type(container) not in (*SEQUENCES, dict, str):
        raise mismatch("something to index", container)
    if type(container) is np.ndarray and type(key) in (list, np.ndarray):
        return _selected(record, container, as_array(record, key))
    if not is_random(key):
        return usable(record, _known_item(record, container, key), "an element")
    met: list[Value] = []

    def at(known_key: Value) -> Value:
        met.append(_known_item(record, container, known_key))
        return met[-1]

    result = over_keys(record, key, at)
    record.journal.note_copy(result, met)
    return usable(record, result, "an element")


def _known_item(record: Record, container: Value, key: Value) -> Value:
    if type(container) is dict:
        if (found := dict_key(key)) not in container:
            hint = suggestion(key, [k for k in container if type(k) is str]) if type(key) is str else ""
            raise ModelError(f"the dict has no key {describe(key)}{hint}")
        return container[found]
    if type(key) in (fmpq, slice, tuple, bool) and record.journal.has_gaps(container):
        if type(key) is fmpq:
            return _among_present(record, list(container), as_whole(key, "an index"))
        if type(key) is not slice:
            raise mismatch("a number as an index of a list of random length", key)
        if _place(record, container, key) not in _WHOLE_SLICES:
            raise ModelError("a list of random length cannot be sliced")
    place = _place(record, container, key)
    return by_numpy(container.__getitem__, place)


def dict_key(key: Value) -> Value:
    """Return a value as the key of a dict."""
    if (found := key_of(key)) is None:
        raise mismatch("a key to be a number, a string or a tuple of those, known beforehand", key)
    return found


def _place(record: Record, container: Value, key: Value) -> Value:
    """Return a known index as Python and NumPy take it."""
    if type(key) is slice:
        ends = [None if end is None else as_whole(end, "a slice's end") for end in (key.start, key.stop, key.step)]
        return slice(*ends)
    if type(container) is np.ndarray:
        if type(key) is tuple:
            return tuple([None if part is None else _place(record, container, part) for part in key])
        if type(key) in (list, np.ndarray):
            keys = as_array(record, key)
            numbers = [k if type(k) is bool else as_whole(k, "an index within an array") for k in keys.flat]
            dtype = bool if numbers and type(numbers[0]) is bool else int
            return by_numpy(np.array, numbers, dtype).reshape(keys.shape)
        return as_whole(key, "an index")
    index = as_whole(key, "an index")
    if not -len(container) <= index < len(container):
        raise ModelError(f"the index {describe(key)} is beyond {describe(container)}")
    return index


def _among_present(record: Record, items: list[Value], index: int) -> Value:
    """Return the element that has some number of existing ones before it, or after it if the index is negative."""
    items, wanted = (items, fmpq(index)) if index >= 0 else (items[::-1], fmpq(-1 - index))
    cases, before = [], NOUGHT
    for present, value in map(split, items):
        record.spend()
        cases.append((conjoin([present, scalars.relation(record, before, "==", wanted)]), value))
        before = record.named(scalars.total([before, present]), "count")
        if type(before) is fmpq and before > wanted:
            break
    result = cases[-1][1]
    for condition, value in cases[-2::-1]:
        result = merge(condition, value, result)
    return maybe(scalars.relation(record, count(items), ">", wanted), result)


def _selected(record: Record, container: Value, keys: Value) -> Value:
    """Return the elements of an array under a mask, or at an array of indices."""
    if keys.size and all(is_truth(split(key)[1]) for key in keys.flat) and not all(type(k) is bool for k in keys.flat):
        if keys.shape != container.shape:
            raise ModelError(f"a random mask of shape {keys.shape} does not fit an array of shape {container.shape}")
        if [split(key)[0] for key in keys.flat] != [split(value)[0] for value in container.flat]:
            raise ModelError("a mask and its array differ in length in some cases")
        pairs = zip(map(split, keys.flat), map(split, container.flat))
        return array([maybe(conjoin([here, as_formula(key)]), value) for (here, key), (_, value) in pairs])
    if any(map(is_random, keys.flat)) or record.journal.has_gaps(container):
        if any(map(is_truth, keys.flat)) and record.journal.has_gaps(container):
            raise ModelError("an array of random length cannot take a mask of known length")
        found = each(record, lambda key: item(record, container, key), keys)
        return as_array(record, found.tolist()) if container.ndim > 1 else found
    return by_numpy(container.__getitem__, _place(record, container, keys))


def store(record: Record, container: Value, key: Value, value: Value) -> None:
    """Carry out `container[key] = value`."""
    if type(container) not in (list, dict, np.ndarray):
        raise mismatch("a list, a dict or an array to assign to", container)
    record.journal.change(container)
    if type(container) is np.ndarray and type(key) is np.ndarray and any(map(is_random, key.flat)):
        if type(value) in SEQUENCES or key.shape != container.shape:
            raise ModelError("under a random mask, only a single value can be assigned: use np.where")
        container[...] = each(record, lambda k, old: record.named(merge(as_formula(k), value, old)), key, container)
    elif not is_random(key):
        _store_known(record, container, key, value, None)
    else:
        for condition, known_key in possible_keys(record, container, key):
            _store_known(record, container, known_key, value, condition)


def possible_keys(record: Record, container: Value, key: Value) -> list[tuple[Term, Value]]:
    """Return each value that a random index or key may have, after the formula under which it has it."""
    keys: list[Value] = []
    over_keys(record, key, lambda known_key: keys.append(_checked(record, container, known_key)))
    return [(_is(record, key, known_key), known_key) for known_key in dict.fromkeys(keys)]


def _checked(record: Record, container: Value, key: Value) -> Value:
    if type(container) is not dict:
        _known_item(record, container, key)
    return dict_key(key)


def _is(record: Record, key: Value, known_key: Value) -> Term:
    return scalars.relation(record, key, "==", known_key)


def _store_known(record: Record, container: Value, key: Value, value: Value, condition: Term | None) -> None:
    def new(value: Value, old: Value) -> Value:
        return value if condition is None else record.named(record.chosen(condition, value, old))

    if type(container) is dict:
        key = dict_key(key)
        container[key] = new(value, container.get(key, ABSENT))
        return
    if record.journal.has_gaps(container):
        raise ModelError("an element of a list of random length cannot be assigned to")
    place = _place(record, container, key)
    if type(container) is list:
        if type(place) is slice:
            record.journal.expect_gaps(container)
        written = elements(value) if type(place) is slice else new(value, container[place])
        by_numpy(container.__setitem__, place, written)
        return
    old = by_numpy(container.__getitem__, place)
    if type(old) is np.ndarray:
        if type(value) in SEQUENCES and record.journal.has_gaps(value):
            raise ModelError("a list of random length cannot be assigned to part of an array")
        container[place] = each(record, new, value, old, shape=old.shape)
    elif type(value) in SEQUENCES:
        raise mismatch("a single value for an element of an array", value)
    else:
        container[place] = new(value, old)


def contains(record: Record, container: Value, value: Value) -> Term:
    """Return the formula `value in container`."""
    if type(container) is str and type(value) is str:
        return as_formula(value in container)
    items = list(container.flat) if type(container) is np.ndarray else elements(container)
    record.spend(len(items) // 10)
    return disjoin([conjoin([here, _is(record, value, other)]) for here, other in map(split, items)])


def first_best(record: Record, keys: Sequence[Value], values: Sequence[Value], sign: str) -> Value:
    """Return the first of some values whose key is the greatest (">") or the least ("<")."""
    if not keys or Maybe in map(type, keys):
        raise ModelError("the place of an extreme needs a list that is not empty, and whose length is known")
    record.spend(len(keys) if all(type(key) is fmpq for key in keys) else len(keys) ** 2)
    if all(type(key) is fmpq for key in keys):
        return values[list(keys).index((max if sign == ">" else min)(keys))]
    result = values[-1]
    for place in reversed(range(len(keys) - 1)):
        beaten = disjoin([scalars.relation(record, later, sign, keys[place]) for later in keys[place + 1 :]])
        result = record.chosen(negate(beaten), values[place], result)
    return result


def numbered(record: Record, items: Sequence[Value], start: Value) -> list[Value]:
    """Return `list(enumerate(items, start))`."""
    pairs = []
    for present, value in map(split, items):
        pairs.append(maybe(present, (start, value)))
        start = record.named(scalars.total([start, present]), "count")
    return pairs
