"""Seeded generators of every benchmark family, at any size.

families.scale_tree("path", 1000, seed=0).write("path.json")
families.generate("scale/path-1000", seed=0)                  # the same instance, by name
"""

import re
from collections.abc import Callable

from benchmarks.families.density_trees import det
from benchmarks.families.hybrid import boolean, dense, nested, signed
from benchmarks.families.pairwise import loopy, scale_tree, tree, wide
from benchmarks.families.patterns import structured
from benchmarks.families.sums import budget, subset
from benchmarks.instance import Instance


def scale(kind: str, size: int, *, seed: int = 0) -> Instance:
    """A large "path", "star", random "tree" or "budget"."""
    return budget(size, seed=seed) if kind == "budget" else scale_tree(kind, size, seed=seed)


GENERATORS: list[Callable[..., Instance]] = [
    tree,
    structured,
    loopy,
    dense,
    nested,
    det,
    signed,
    subset,
    boolean,
    scale,
    wide,
]
FAMILIES = {generator.__name__: generator for generator in GENERATORS}


def generate(name: str, seed: int = 0) -> Instance:
    """The instance "family/argument-argument...". A final "+k" adds k to the seed, for a second draw of one size."""
    match = re.fullmatch(r"(\w+)/([\w-]+)(\+\d+)?", name)
    if not match or match[1] not in FAMILIES:
        raise ValueError(f"{name!r} is not a name like tree/snow-60; the families are {', '.join(FAMILIES)}")
    arguments = [int(word) if word.isdigit() else word for word in match[2].split("-")]
    try:
        return FAMILIES[match[1]](*arguments, seed=seed + int(match[3] or 0))
    except (KeyError, TypeError) as error:
        raise ValueError(f"{name!r} does not fit its family: {error}") from error
