"""Attributes: the members of modules, and the methods of lists, dicts and arrays."""

from typing import Any

import numpy as np
from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.programs import scalars
from fubini.formats.programs.arrays import by_numpy, count, elements
from fubini.formats.programs.draws import DRAWS
from fubini.formats.programs.indexing import dict_key, item, over_keys
from fubini.formats.programs.library import CONSTANTS, FUNCTIONS, SYNONYMS, converted
from fubini.formats.programs.merging import merge
from fubini.formats.programs.record import Record
from fubini.formats.programs.reductions import REDUCTIONS
from fubini.formats.programs.values import (
    ABSENT,
    UNIT,
    Builtin,
    Estimator,
    Maybe,
    Method,
    Value,
    as_whole,
    describe,
    maybe,
    split,
)
from fubini.formats.scope import suggestion
from fubini.model.logic import conjoin

SPECIAL = ("observe", "query", "var", "max", "min", "sorted", "map", "dict", "rand", "randn")
"""The functions that the interpreter applies itself."""
MODULES = {"np": "numpy", "numpy": "numpy", "math": "math", "rng": "numpy.random"}
_OF_RANDOM = DRAWS | {"rand", "randn", "seed", "default_rng", "RandomState"}


def builtin(name: str) -> Value:
    """Return what a word means if the program has not assigned it, or `ABSENT`."""
    if name in DRAWS or name in SPECIAL or name in FUNCTIONS:
        return Builtin(name)
    if name in MODULES:
        return Builtin(MODULES[name])
    return _mathematical(name) if name not in ("e", "tau", "empty", "power", "full") else ABSENT


def is_builtin(name: str) -> bool:
    """Tell whether a `Builtin` can have a name."""
    return name in DRAWS or name in SPECIAL or name in FUNCTIONS or name in MODULES.values()


def known_words() -> list[str]:
    """Return the words that need no assignment."""
    return [*DRAWS, *SPECIAL, *[name.removeprefix("np.") for name in FUNCTIONS]]


def _mathematical(name: str) -> Value:
    if name in CONSTANTS:
        return CONSTANTS[name]
    for spelling in f"np.{name}", SYNONYMS.get(name, name):
        if spelling in FUNCTIONS:
            return Builtin(spelling)
    return ABSENT


def _member(module: str, name: str) -> Value:
    if module in ("numpy.random", "random"):  # the second is a draw's name as well
        if module == "random" and name in ("randint", "triangular"):
            raise ModelError(f"random.{name} differs between Python and NumPy: write np.random.{name}")
        found = Builtin(SYNONYMS.get(name, name)) if name in _OF_RANDOM else ABSENT
    else:
        found = Builtin("numpy.random") if (module, name) == ("numpy", "random") else _mathematical(name)
    if found is ABSENT:
        known = _OF_RANDOM if module.endswith("random") else set(known_words()) - DRAWS
        raise ModelError(f"{module}.{name} is not supported{suggestion(name, sorted(known))}")
    return found


def attribute(owner: Value, name: str) -> Value:
    """Return `owner.name`."""
    if type(owner) is Builtin and owner.name in ("random", *MODULES.values()):
        return _member(owner.name, name)
    if type(owner) is np.ndarray and name in ("T", "shape", "size", "ndim"):
        shape = (count(list(owner)),) if owner.ndim == 1 else tuple(map(fmpq, owner.shape))
        return {"T": owner.T, "shape": shape, "size": scalars.product(shape), "ndim": fmpq(owner.ndim)}[name]
    if type(owner) is Estimator or name in METHODS.get(type(owner), ()):
        return Method(owner, name)
    hint = suggestion(name, METHODS.get(type(owner), {}))
    raise ModelError(f"the attribute {name!r} of {describe(owner)} is not supported{hint}")


def extend(record: Record, owner: list[Value], iterable: Value) -> None:
    """Add some elements to a list."""
    items = elements(iterable)
    record.spend(len(items))
    record.journal.change(owner)
    if Maybe in map(type, items):
        record.journal.expect_gaps(owner)
    owner.extend(map(record.named, items))


def _pop(record: Record, owner: list[Value], index: Value = -UNIT) -> Value:
    place, value = as_whole(index, "the index of pop"), item(record, owner, index)
    if Maybe in map(type, owner[: place + 1] if place >= 0 else owner[place:]):
        raise ModelError("pop is not supported on a list of random length")
    record.journal.change(owner)
    del owner[place]
    return value


def _insert(record: Record, owner: list[Value], index: Value, value: Value) -> None:
    place = max(min(as_whole(index, "the index of insert"), len(owner)), -len(owner))
    if place and Maybe in map(type, owner):
        raise ModelError("insert is not supported within a list of random length")
    record.journal.change(owner)
    owner.insert(place, record.named(value))


def _count(record: Record, owner: Value, value: Value) -> Value:
    record.spend(len(owner) // 10)
    return scalars.total([conjoin([here, scalars.relation(record, x, "==", value)]) for here, x in map(split, owner)])


def _index(record: Record, owner: Value, value: Value) -> Value:
    result: Value = ABSENT
    for place in reversed(range(len(owner))):
        result = merge(scalars.relation(record, owner[place], "==", value), fmpq(place), result)
    present, place = split(result)
    if not record.holds(present):
        raise ModelError(f"{describe(value)} may not be in the list")
    return place


def _get(record: Record, owner: dict[Value, Value], key: Value, default: Value = None) -> Value:
    met = [default]

    def at(known_key: Value) -> Value:
        present, value = split(owner.get(dict_key(known_key), ABSENT))
        met.append(value)
        return merge(present, value, default)

    result = over_keys(record, key, at)
    record.journal.note_copy(result, met)
    return result


def _reshape(record: Record, owner: Value, *shape: Value) -> Value:
    lengths = shape[0] if len(shape) == 1 and type(shape[0]) in (list, tuple) else shape
    if Maybe in map(type, owner.flat) or not lengths:
        raise ModelError("reshape needs an array of known length, and at least one dimension")
    return by_numpy(owner.reshape, [as_whole(length, "a size") for length in lengths])


METHODS: dict[type, dict[str, Any]] = {
    list: {
        "append": lambda record, owner, value: extend(record, owner, [value]),
        "extend": extend,
        "pop": _pop,
        "insert": _insert,
        "copy": lambda record, owner: list(owner),
        "count": _count,
        "index": _index,
    },
    tuple: {"count": _count, "index": _index},
    dict: {
        "keys": lambda record, owner: elements(owner),
        "values": lambda record, owner: list(owner.values()),
        "items": lambda record, owner: [maybe(split(v)[0], (key, split(v)[1])) for key, v in owner.items()],
        "get": _get,
        "copy": lambda record, owner: dict(owner),
    },
    np.ndarray: {
        **{name: FUNCTIONS[f"np.{name}"] for name in [*REDUCTIONS, "dot", "clip", "transpose"]},
        "round": FUNCTIONS["round"],
        "astype": converted,
        "copy": lambda record, owner: owner.copy(),
        "tolist": lambda record, owner: owner.tolist(),
        "flatten": lambda record, owner: owner.flatten(),
        "ravel": lambda record, owner: owner.ravel(),
        "reshape": _reshape,
    },
}
