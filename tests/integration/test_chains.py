"""The compiled steps keep within their bounds, give up where they would be rough, and leave budgets working."""

import importlib
import random
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from flint import fmpq, fmpq_poly

import fubini
from fubini.geometry.polytopes import clip, cuboid
from fubini.integration import precision
from fubini.integration.functions.balls import centre, radius
from fubini.integration.functions.cells.bands import exact_message
from fubini.integration.functions.cells.cells import Cells
from fubini.integration.functions.chains import loading
from fubini.integration.functions.chains.dyadic import Dyadic
from fubini.integration.functions.chains.steps import Steps
from fubini.integration.functions.piecewise import Piecewise
from fubini.integration.precision import Precision
from fubini.model.polynomials import context, times
from fubini.runtime.budget import Budget
from tests.cases import solved
from tests.integration.test_messages import probes

ACCURACY = Precision(1e-9, 1000).accuracies[0]
RANGES = [(0, 1), (fmpq(-7, 3), 5), (1_700_000_000, 60), (fmpq(1, 10**9), fmpq(1, 10**7)), (-(10**12), 10**11)]


def random_kernel(generator, low, span):
    """Return overlapping cells of x and y with level, steep and ordinary sides, and weights of up to degree 5."""
    box = dict.fromkeys("xy", (low, low + span))
    x, y = ((axis - low) / span for axis in context(2).gens())
    terms = [(cuboid("xy", box), x * 0 + fmpq(1, 3))]
    for _ in range(3):
        planes = []
        for _ in range(2):
            a, b = generator.choice(
                [(0, 1), (1, 0), (1, 1), (1, 40), (40, 1), *[generator.sample(range(500, 999), 2)] * 5]
            )
            a, b = a * generator.choice([-1, 1]), b * generator.choice([-1, 1])
            c = -(a + b) * low - span * (a * generator.randint(1, 96) + b * generator.randint(1, 96)) / 97
            planes.append((a * int(c.q), b * int(c.q), int(c.p)))
        if polygon := clip(terms[0][0], tuple(planes)):
            terms.append((polygon, 2 + x ** generator.randint(0, 3) * y ** generator.randint(0, 2) / 3))
    return Cells(box, terms)


def random_factor(generator, name, low, span):
    """Return a positive function with jumps."""
    t, shares = fmpq_poly([-low, 1]) / span, [0, *sorted(generator.sample(range(1, 997), 2)), 997]
    pieces = [generator.randint(1, 4) + t ** generator.choice([0, 1, 2, 6]) for _ in shares[1:]]
    return Piecewise(name, [low + span * share / 997 for share in shares], pieces)


def walk(generator, low, span, length=3):
    """Yield the curves along a short chain, each with the exact function. It ends if a step is given up."""
    steps, truth = Steps(ACCURACY, delay=0), random_factor(generator, "x", low, span)
    curve = truth.rounded(ACCURACY)
    for _ in range(length):
        kernel = random_kernel(generator, low, span)
        if not (curve := steps.message(kernel, curve)):
            return
        yield curve, (truth := exact_message(kernel, truth))
        factor = random_factor(generator, truth.name, low, span)
        if not (curve := steps.multiply(curve, factor)):
            return
        yield curve, (truth := truth.combine(factor, times))


@pytest.mark.parametrize(("low", "span"), RANGES)
def test_steps_are_within_their_bounds_of_the_exact_ones(low, span):
    generator = random.Random(f"{low} {span}")
    pairs = [pair for _ in range(6) for pair in walk(generator, fmpq(low), fmpq(span))]
    assert len(pairs) >= 12
    for curve, truth in pairs:
        for y in [*probes(truth), *truth.points[:-1], *curve.points[:-1]]:
            assert abs(centre(value := curve(y)) - truth(y)) <= radius(value)
        assert abs(centre(total := curve.integral()) - truth.integral()) <= radius(total) <= truth.integral() / 10**11


def below(*planes):
    box = dict.fromkeys("xy", (fmpq(0), fmpq(1)))
    return Cells(box, [(clip(cuboid("xy", box), ((-1, 1, 0), *planes)), context(2).constant(1))])


def test_a_message_is_exactly_zero_up_to_an_exact_point():
    one = Piecewise("x", [fmpq(0), fmpq(1)], [fmpq_poly([1])]).rounded(ACCURACY)
    curve = Steps(ACCURACY, delay=0).message(below((0, 3, -1)), one)
    assert radius(nothing := curve.integral(fmpq(0), fmpq(1, 3))) == centre(nothing) == 0
    assert abs(centre(total := curve.integral()) - fmpq(4, 9)) <= radius(total)


@pytest.mark.parametrize(
    ("points", "pieces"),
    [
        ([0, fmpq(1, 2), 1], [fmpq(1, 10**12), 1]),  # a tail, which the rounding of the peak would drown
        ([0, fmpq(1, 2), 1], [0, 1]),
        ([0, fmpq(1, 3), fmpq(1, 3) + fmpq(1, 10**30), 1], [1, 10**30, 1]),  # a spike that floats cannot place
    ],
)
def test_a_rough_step_is_given_up(points, pieces):
    density = Piecewise("x", list(map(fmpq, points)), [fmpq_poly([height]) for height in pieces])
    assert Steps(ACCURACY, delay=0).message(below(), density.rounded(ACCURACY)) is None


def chain(count):
    generator = random.Random(count)
    steps = [f"abs(x{i + 1} - {generator.uniform(0.8, 1.2)} * x{i}) <= 0.61" for i in range(count - 1)]
    weights = [f"(1 + x{i} * x{i + 1} if x{i} <= {generator.random()} else 1)" for i in range(count - 1)]
    return fubini.Model(" and ".join(steps), " * ".join(weights), bounds={f"x{i}": (0, 1) for i in range(count)})


def test_a_compiled_chain_agrees_with_exact_breakpoints_and_can_be_saved(monkeypatch, tmp_path):
    def answers(circuit):
        return circuit.wmi(), circuit.probability("x7 <= 0.3"), circuit.expectation("x20 * x21")

    expected = answers(fubini.compile(chain(40)))
    monkeypatch.setattr(precision, "_MANY_STEPS", 1)
    (engine := solved(chain(40)).engine).total()
    values = engine.levels.lowest.upward.values
    assert sum(isinstance(value, Dyadic) for value in values.values()) > 10
    (circuit := fubini.compile(chain(40))).save(tmp_path / "chain.fubini")
    for each in circuit, fubini.load(tmp_path / "chain.fubini"):
        assert all(abs(got - want) <= got.error + want.error for got, want in zip(answers(each), expected))
    assert abs(circuit.sample(2000, seed=0)["x7"].mean() - circuit.expectation("x7")) < 0.03


def test_a_short_chain_does_not_load_numba():
    script = f"import sys, fubini, {__name__} as t; fubini.compile(t.chain(40)).wmi(); sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2]).returncode == 0


def test_budgets_hold_while_the_loops_load(monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(loading, "_outcome", [])
    monkeypatch.setattr(importlib, "import_module", lambda _: release.wait() and random)
    with Budget(memory=2**25):
        assert loading.loaded() is None
    with pytest.raises(fubini.BudgetError, match="timeout"), Budget(timeout=0.05):
        loading.loaded()
    release.set()
    assert loading.loaded() is random
