"""Messages in floats keep within their bounds, and stay accurate and cheap where the monomials of a kernel cancel."""

import itertools
import math
import random

import numpy as np
import pytest
from flint import fmpq, fmpq_poly

import fubini
from fubini.geometry.polytopes import clip, coprime, cuboid
from fubini.integration.functions.balls import centre, radius
from fubini.integration.functions.cells.bands import exact_message
from fubini.integration.functions.cells.cells import Cells
from fubini.integration.functions.curves.kernels import Kernel
from fubini.integration.functions.curves.merging import compress
from fubini.integration.functions.curves.messages import message
from fubini.integration.functions.piecewise import Piecewise
from fubini.integration.precision import Precision
from fubini.model.polynomials import context
from tests.cases import solved

LEVELS = Precision(1e-9, 50).accuracies[:-1]
WEIGHTS = {  # of x and y from their lower bounds, and of the share d of the way across the band
    "flat": lambda x, y, d: d * 0 + 1,
    "mild": lambda x, y, d: 1 + 2 * x * y,
    "negative": lambda x, y, d: -x * y**2,
    "triweight": lambda x, y, d: (d * (1 - d)) ** 3,
    "one-sided": lambda x, y, d: d**6 * (1 + y),
    "inner zero": lambda x, y, d: (2 * d - 1) ** 2,
    "signed": lambda x, y, d: 3 * d - 1,
}


def random_edge(generator, weight, low, thickness):
    """Return a kernel on a band with one corner cut off, and a density that vanishes to a high order at both ends."""
    slope = fmpq(generator.choice([-9371, 5000, 10000, 12345]), 10000)
    offset = fmpq(1, 2) - slope / 2 - thickness / 3
    x, y = (axis - low for axis in context(2).gens())
    across, box = (x - slope * y - offset) / thickness, dict.fromkeys("xy", (fmpq(low), fmpq(low + 1)))
    planes = []
    for limit in across, 1 - across, fmpq(17, 10) - x - y:
        row = [limit[exponents] for exponents in ((1, 0), (0, 1), (0, 0))]
        planes.append(coprime([int(a * math.prod(b.q for b in row)) for a in row]))
    kernel = Cells(box, [(clip(cuboid("xy", box), tuple(planes)), WEIGHTS[weight](x, y, across))], disjoint=True)
    shares = [0, *sorted(generator.sample(range(1, 997), generator.choice([1, 5, 30]))), 997]
    t = fmpq_poly([-low, 1])
    pieces = [(t * (1 - t)) ** 4 * (generator.randint(0, 4) + t * (i < 2)) for i in range(len(shares) - 1)]
    return kernel, Piecewise("x", [low + fmpq(share, 997) for share in shares], pieces)


def probes(function):
    """Points in the middle of the pieces, and ever nearer to their ends."""
    shares = fmpq(1, 10**12), fmpq(1, 10**4), fmpq(2, 5), 1 - fmpq(1, 10**7)
    pieces = function.pieces()
    return [low + (high - low) * share for low, high, _ in pieces[:: 1 + len(pieces) // 12] for share in shares]


@pytest.mark.parametrize("thickness", [fmpq(1, 2), fmpq(1, 50), fmpq(1, 10**20)])
@pytest.mark.parametrize("low", [0, 1_700_000_000])
@pytest.mark.parametrize("weight", WEIGHTS)
def test_a_message_is_within_its_bound_of_the_exact_one(weight, low, thickness):
    generator = random.Random(f"{weight} {low} {thickness}")
    for accuracy in LEVELS[:4]:
        kernel, density = random_edge(generator, weight, low, thickness)
        truth = exact_message(kernel, density)
        curve = message(Kernel(kernel, 0, accuracy.dtype), density.rounded(accuracy), accuracy)
        for each in curve, compress(curve, accuracy._replace(few_pieces=1)):
            assert all(abs(centre(value := each(y)) - truth(y)) <= radius(value) for y in probes(truth))
            assert abs(centre(total := each.integral()) - truth.integral()) <= radius(total)
            assert weight == "signed" or radius(total) <= abs(truth.integral()) / 10**9


@pytest.mark.parametrize("accuracy", LEVELS)
def test_merging_keeps_the_kinks_and_is_not_tried_twice(accuracy):
    rising, points = fmpq_poly([1, 1]) ** 5, [fmpq(k, 64) for k in range(65)]
    function = Piecewise("x", points, [rising] * 32 + [rising * fmpq_poly([fmpq(1, 2), 1])] * 32)
    merged = compress(function.rounded(accuracy), eager := accuracy._replace(few_pieces=1))
    assert len(merged.points) < 20
    assert fmpq(1, 2) in merged.points
    assert all(abs(centre(value := merged(x)) - function(x)) <= radius(value) for x in probes(function))
    assert compress(merged, eager) is merged


def observations(count, seed, origin=0.0):
    generator = np.random.default_rng(seed)
    walk = origin + generator.normal(0, 0.4, count).cumsum()
    return (walk + generator.normal(0, 0.8, count).clip(-1.5, 1.5)).tolist()


def filter_of(data, power=3):
    seen = [f"max(0, 1 - abs(x{i} - {y}) / 2)**{power}" for i, y in enumerate(data)]
    moves = [f"max(0, 1 - abs(x{i + 1} - x{i}))**{power}" for i in range(len(data) - 1)]
    return fubini.Model(weight=" * ".join(seen + moves))


@pytest.mark.parametrize(("seed", "origin", "power"), [(0, 0, 3), (1, 1e6, 3), (2, -40, 5)])
def test_a_filter_needs_one_level_and_few_pieces(seed, origin, power):
    data = observations(30, seed, origin)
    engine = solved(filter_of(data, power)).engine
    total = centre(engine.total())
    assert engine.levels.first == 0
    assert max(getattr(value, "size", 0) for value in engine.levels[0].upward.values.values()) < 500
    step = 1 / 200  # the midpoint rule, whose error is about its square
    grids = [y + np.arange(-2 + step / 2, 2, step) for y in data]
    seen = (1 - abs(grids[0] - data[0]) / 2) ** power * step
    masses = seen
    for before, after in itertools.pairwise(grids):
        masses = seen * ((1 - abs(after[:, None] - before)).clip(0) ** power @ masses)
    assert float(total) == pytest.approx(masses.sum(), rel=0.01, abs=0)


@pytest.mark.parametrize("slack", [0.5, 0.01, 1e-5])
def test_a_filter_whose_data_are_barely_possible(slack):
    model = filter_of([0.13, 0.71, 0.32, round(5.32 - slack, 9), 5.07, 4.44, 5.3])
    truth = fubini.compile(model, exact=True).wmi()
    circuit = fubini.compile(model)
    assert abs(circuit.wmi() - truth) <= circuit.wmi().error <= 1e-9 * truth
