"""Wide formulas and long sums, which the search takes by halves."""

import itertools
import math
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fubini
from fubini.circuits.nodes import nodes


def exclusions(literals):
    return [f"not ({a} and {b})" for a, b in itertools.combinations(literals, 2)]


def parity(literals):
    half = len(literals) // 2
    return f"(({parity(literals[:half])}) != ({parity(literals[half:])}))" if half else literals[0]


FORMULAS = {
    "one": (lambda ls: " and ".join([*exclusions(ls), f"({' or '.join(ls)})"]), lambda bits: sum(bits) == 1),
    "at most one": (lambda ls: " and ".join(exclusions(ls)), lambda bits: sum(bits) <= 1),
    "nearly a group": (lambda ls: " and ".join(exclusions(ls)[1:]), lambda bits: sum(bits[2:]) + any(bits[:2]) <= 1),
    "any": (" or ".join, any),
    "not all": (lambda ls: f"not ({' and '.join(ls)})", lambda bits: not all(bits)),
    "odd": (parity, lambda bits: sum(bits) % 2),
    "even": (lambda ls: f"not {parity(ls)}", lambda bits: not sum(bits) % 2),
}


def chance(shares, holds):
    outcomes = filter(holds, itertools.product((True, False), repeat=len(shares)))
    return sum(math.prod(p if bit else 1 - p for p, bit in zip(shares, bits)) for bits in outcomes)


@pytest.mark.parametrize("kind", FORMULAS)
@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=8, max_size=10))
def test_a_wide_formula_has_the_mass_of_its_outcomes(kind, cuts):
    write, holds = FORMULAS[kind]
    literals = [f"(x{i} {'<' if below else '>'} 0.{cut})" for i, (cut, below) in enumerate(cuts)]
    shares = [Fraction(cut if below else 10 - cut, 10) for cut, below in cuts]
    bounds = {f"x{i}": (0, 1) for i in range(len(cuts))}
    circuit = fubini.compile(fubini.Model(write(literals), bounds=bounds), exact=True)
    assert circuit.wmi() == chance(shares, holds)
    assert circuit.wmi(literals[3]) == chance(shares, lambda bits: holds(bits) and bits[3])
    either = f"{literals[0]} or {literals[-1]}"
    assert circuit.wmi(either) == chance(shares, lambda bits: holds(bits) and (bits[0] or bits[-1]))
    assert fubini.compile(fubini.Model(bounds=bounds), exact=True).wmi(write(literals)) == chance(shares, holds)


@pytest.mark.parametrize("kind", FORMULAS)
def test_halves_that_other_factors_join(kind):
    """In a chain of reals, the first k are below one half with a binomial probability."""
    (write, holds), size = FORMULAS[kind], 9
    chain = " and ".join(f"x{i} <= x{i + 1}" for i in range(size - 1))
    support = f"{chain} and ({write([f'(x{i} < 0.5)' for i in range(size)])})"
    circuit = fubini.compile(fubini.Model(support, bounds={f"x{i}": (0, 1) for i in range(size)}), exact=True)
    ways = sum(math.comb(size, k) for k in range(size + 1) if holds([i < k for i in range(size)]))
    assert circuit.wmi() == Fraction(ways, 2**size * math.factorial(size))


def test_one_of_many_above_a_hub():
    """The hub is second from the top, which is one rank among all."""
    size = 40
    support = FORMULAS["one"][0]([f"(hub <= x{i})" for i in range(size)])
    circuit = fubini.compile(
        fubini.Model(support, bounds=dict.fromkeys(["hub", *[f"x{i}" for i in range(size)]], (0, 1)))
    )
    assert circuit.wmi() == pytest.approx(1 / (size + 1), rel=1e-9)
    assert circuit.expectation("hub") == pytest.approx(size / (size + 2), rel=1e-9)
    draws = circuit.sample(50, seed=0)
    assert (sum(draws[f"x{i}"] >= draws["hub"] for i in range(size)) == 1).all()
    depths = {}
    for node in nodes(circuit.root):
        depths[node] = 1 + max(map(depths.get, node.children), default=0)
    assert depths[circuit.root] < size


def switches(size, support="True"):
    weight = " * ".join(f"(x{i} if b{i} else 1)" for i in range(size))
    return fubini.compile(fubini.Model(support, weight, bounds={f"x{i}": (0, 1) for i in range(size)}), exact=True)


@pytest.mark.parametrize(
    ("term", "mean"),
    [
        ("(x{i} if b{i} else 0)", Fraction(2, 9)),
        ("(x{i} if b{i} else 0) - 3 * x{i} + 1", Fraction(2, 9) - Fraction(5, 3) + 1),
        ("(x{i} + 1) ** 2", Fraction(7, 18) + Fraction(10, 9) + 1),
        ("(x{i} if b{j} else 0)", Fraction(5, 27)),
        ("x{i} * x{j}", Fraction(25, 81)),
    ],
)
def test_the_mean_of_a_long_sum(term, mean):
    total = " + ".join(term.format(i=i, j=i + 1) for i in range(50))
    assert switches(60).expectation(f"({total}) / 7") == 50 * mean / 7


@pytest.mark.parametrize("edge", ["x{i} <= x{j}", "x{i} <= x39", "x{i} <= x{j} or {i} > 20"])
def test_a_long_sum_over_tied_reals_is_the_sum_of_its_terms(edge):
    circuit = switches(40, " and ".join(f"({edge.format(i=i, j=i + 1)})" for i in range(39)))
    terms = [f"({i} * x{i} if b{i} else -1)" for i in range(40)]
    assert circuit.expectation(" + ".join(terms)) == sum(map(circuit.expectation, terms))


def test_the_circuit_of_a_long_sum_grows_linearly():
    def made(size):
        circuit = switches(size)
        circuit.expectation(" + ".join(f"(x{i} if b{i} else 0)" for i in range(size)))
        return len(circuit._solution.engine.compilation.builder.table)

    assert made(400) < 4.5 * made(100)
