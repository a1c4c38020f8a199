"""Each verb, on a model too hard for it, stops within a second of its timeout and near its limit on memory."""

import time

import numpy as np
import pytest

import fubini
from fubini import BudgetError, Model
from tests.cases import cube, family, names, python

TIMEOUT = 0.5
SIX = " + ".join(names(6))


def region(weight="1"):
    return Model([f"{SIX} <= 3", "x0 + 2*x1 - x2 + x3 - x4 + x5 <= 1"], weight, bounds=cube(names(6)))


def dense():
    planes = np.random.default_rng(0).uniform(-1, 1, (16, 8)).round(3)
    return " ^ ".join(
        "(" + " + ".join(f"{a} * ({x} - 0.5)" for a, x in zip(plane, names(8))) + " <= 0.1)" for plane in planes
    )


def gap():
    return Model(f"d == (1 if {dense()} else x0)", bounds=cube(names(8)), over=names(8))


def cube8():
    return Model(bounds=cube(names(8)))


def triangle():
    return Model("x + y <= 1", bounds=cube("xy"))


HARD_TO_COMPILE = {
    "a power on a region": (lambda: region(f"(1.123 + {SIX})**40"), {}),
    "the same exactly": (lambda: region(f"(1.123 + {SIX})**26"), {"exact": True}),
    "a power on an edge": (lambda: Model("x + y <= 1.3", "(1.1 + x - y)**3000", bounds=cube("xy")), {}),
    "long digits": (
        lambda: Model("x < y", "(1.123456789 + x)**9999 * (1.7 + y)**9999", bounds=cube("xy")),
        {"exact": True},
    ),
    "a chain exactly": (lambda: family("tree/path-60"), {"exact": True}),
    "a fit": (lambda: family("wide/grid-30"), {"max_width": 1}),
}
HARD_TO_ASK = {
    "wmi": (cube8, lambda circuit: circuit.wmi(dense())),
    "probability": (cube8, lambda circuit: circuit.probability(dense(), given="x0 < x1")),
    "condition": (cube8, lambda circuit: circuit.condition(dense())),
    "expectation": (region, lambda circuit: circuit.expectation(f"(1.123 + {SIX})**40")),
    "moments": (region, lambda circuit: circuit.moments(names(3), 150)),
    "mean": (gap, lambda circuit: circuit.marginal("d").mean),
    "variance": (gap, lambda circuit: circuit.marginal("d").variance),
    "to_sympy": (gap, lambda circuit: circuit.marginal("d").to_sympy()),
    "pdf": (triangle, lambda circuit: circuit.marginal("x").pdf(np.broadcast_to(0.3, 10**8))),
    "cdf": (gap, lambda circuit: circuit.marginal("d").cdf(0.5)),
    "quantile": (triangle, lambda circuit: circuit.marginal("x").quantile(np.broadcast_to(0.3, 10**8))),
    "sample": (lambda: region(f"(7 - ({SIX}))**6"), lambda circuit: circuit.sample(10**7)),
}


def assert_stops_in_time(call):
    start = time.thread_time()  # which other work on the machine does not add to
    with pytest.raises(BudgetError, match="timeout"):
        call()
    assert time.thread_time() - start < TIMEOUT + 1


@pytest.mark.parametrize("case", HARD_TO_COMPILE)
def test_compile(case):
    make, options = HARD_TO_COMPILE[case]
    model = make()
    assert_stops_in_time(lambda: fubini.compile(model, timeout=TIMEOUT, memory_limit=2**34, **options))


@pytest.mark.parametrize("verb", HARD_TO_ASK)
def test_a_later_call(verb, tmp_path):
    make, ask = HARD_TO_ASK[verb]
    fubini.compile(make()).save(tmp_path / "easy.fubini")
    circuit = fubini.load(tmp_path / "easy.fubini", timeout=TIMEOUT)
    assert_stops_in_time(lambda: ask(circuit))


@pytest.mark.parametrize("verb", ["pdf", "cdf", "quantile"])
def test_a_large_array_needs_little_more_than_its_answer(verb):
    program = f"""
import tracemalloc, numpy, fubini
x = fubini.compile(fubini.Model("0 <= x <= y <= 1"), memory_limit=10**8).marginal("x")
points = numpy.linspace(0, 1, 10**6)
tracemalloc.start()
print(x.{verb}(points).size, tracemalloc.get_traced_memory()[1] < 3 * points.nbytes)
try:
    x.{verb}(numpy.broadcast_to(0.5, 10**8))
except fubini.BudgetError as error:
    print(error)
"""
    assert python(program).startswith("1000000 True\nstopped at the memory limit")
