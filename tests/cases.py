"""Models and comparisons that several test files share."""

import os
import subprocess
import sys
import tempfile
from fractions import Fraction
from pathlib import Path

from hypothesis import HealthCheck, settings

import fubini
from benchmarks.families import generate
from fubini.inference.solution import Options, Task
from fubini.queries.solving import solve
from fubini.runtime.workers import serial

WORKED_EXAMPLE = fubini.Model(
    "(x >= 1 or b) and x + y <= 3 and x + z >= 2 and y + z <= 3",
    "(2 if b else 1) * (x**2 if x >= 1 else 0) * (2 * y * z if y + z <= 3 else 1) * (x + y if x + y <= 3 else 1)",
    bounds={"x": (0, 2), "y": (1, 2), "z": (0, 2)},
    queries=["b", "y <= 1.5"],
)

# Two ReLU units on a square: z and w are independent, and symmetric about zero.
RELU_NETWORK = fubini.Model(
    [
        "z == x + y and w == x - y",
        "h == z if z > 0 else h == 0",
        "g == w if w > 0 else g == 0",
        "out == h + 2 * g",
    ],
    bounds={"x": (-1, 1), "y": (-1, 1)},
    over=["x", "y"],
)


def examples(count):
    """Seeded settings for a property. FUBINI_THOROUGH=100 tries a hundred times as many, and new ones."""
    factor = int(os.environ.get("FUBINI_THOROUGH", 1))
    return settings(
        max_examples=count * factor,
        derandomize=factor == 1,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def names(count):
    return [f"x{i}" for i in range(count)]


def cube(variables, low=0, high=1):
    return dict.fromkeys(variables, (low, high))


def ordering(count):
    """The simplex x0 <= x1 <= ..., whose volume is 1 / count! and whose reals have Beta distributions."""
    return fubini.Model([f"x{i} <= x{i + 1}" for i in range(count - 1)], bounds=cube(names(count)))


def simplex(count, weight=1, level=1):
    """One long sum. At level 1 its reals have a Dirichlet distribution."""
    return fubini.Model(f"{' + '.join(names(count))} <= {level}", weight, bounds=cube(names(count)))


def dense_simplex(count, weight=1):
    """The same as a closed region: across a second plane, the weight is spelt differently."""
    return simplex(count, f"{weight} * (1 if {' + '.join(names(count))} <= 3 * x1 else (1 + x1) * (1 - x1) + x1**2)")


def read_instance(instance):
    with tempfile.TemporaryDirectory() as folder:
        return fubini.read(instance.write(Path(folder) / "model.json"))


def family(name):
    return read_instance(generate(name))


def solved(model):
    """The solution that `compile` wraps in a circuit, for tests that look at its engine."""
    return solve(Task(model, {}, Options()), spread=serial)


def close(value, truth):
    """Tell whether a float keeps the promise of 1e-9, relative to the truth."""
    return isinstance(value, float) and abs(Fraction(value) - Fraction(truth)) <= abs(Fraction(truth)) / 10**9


def agrees(value, truth, exact):
    return isinstance(value, Fraction) and value == truth if exact else close(value, truth)


def python(program, *arguments):
    """The output of a program in a new process, where strings hash differently."""
    done = subprocess.run(
        [sys.executable, "-c", program, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parent.parent,
        env=os.environ | {"PYTHONHASHSEED": "12345"},
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
