"""A WMI problem and its density JSON file."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.expression import Expr, apply, boolean, parse, real

Bounds = dict[Expr, tuple[float, float]]


@dataclass
class Instance:
    """The support is the conjunction of the bounds and the clauses, and the weight is the product of the factors."""

    bounds: Bounds
    clauses: list[Expr] = field(default_factory=list)
    factors: list[Expr] = field(default_factory=list)
    queries: list[Expr] = field(default_factory=list)
    booleans: list[Expr] = field(default_factory=list)

    @property
    def support(self) -> Expr:
        # Some peers ignore the domain, so the formula repeats it.
        return apply("&", *box(self.bounds), *self.clauses)

    @property
    def weight(self) -> Expr:
        return apply("*", *self.factors)

    def density(self, points: Mapping[str, Any]) -> Any:
        return self.support.at(points) * self.weight.at(points)

    def uniform_points(self, count: int, rng: np.random.Generator) -> dict[str, Any]:
        points = {x.name: rng.uniform(low, high, count) for x, (low, high) in self.bounds.items()}
        return points | {b.name: rng.random(count) < 0.5 for b in self.booleans}

    def write(self, path: str | Path) -> Path:
        """Write density JSON, making the folder if need be, and return the path."""
        domain = [[x.name, "real", bounds] for x, bounds in self.bounds.items()]
        content = {
            "domain": domain + [[b.name, "bool", None] for b in self.booleans],
            "formula": str(self.support),
            "weights": str(self.weight),
            "queries": [str(query) for query in self.queries],
        }
        path = Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content), encoding="utf-8")
        return path

    @staticmethod
    def read(path: Path) -> Instance:
        """Read density JSON in which every real has both bounds."""
        content = json.loads(path.read_text(encoding="utf-8-sig"))
        domain = content["domain"]
        if isinstance(domain, dict):
            domain = [(x, domain["var_types"][x], domain["var_domains"].get(x)) for x in domain["variables"]]
        support, weight = parse(content["formula"]), parse(content["weights"])
        return Instance(
            bounds={real(name): tuple(bounds) for name, kind, bounds in domain if kind == "real"},
            clauses=list(support.args) if support.op == "&" else [support],
            factors=list(weight.args) if weight.op == "*" else [weight],
            queries=[parse(query) for query in content.get("queries", [])],
            booleans=[boolean(name) for name, kind, _ in domain if kind == "bool"],
        )


def cube(variables: list[Expr], low: float = 0, high: float = 1) -> Bounds:
    return dict.fromkeys(variables, (low, high))


def box(bounds: Bounds) -> list[Expr]:
    return [atom for x, (low, high) in bounds.items() for atom in (x >= low, x <= high)]
