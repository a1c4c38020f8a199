"""Constraints that others imply are dropped, and no others."""

import math
import random
from itertools import combinations, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fubini
from fubini.compiler.prepare.implied import without_implied
from fubini.compiler.prepare.measure import between, has_measure
from fubini.compiler.prepare.problem import normalize
from fubini.model.logic import conjoin, negate
from fubini.model.rewriting import factorize
from tests.cases import cube, names


def pruned(support, bounds):
    model = fubini.Model(support, bounds=bounds)
    factors = factorize(normalize([model.support], model.bounds))
    return model, factors, without_implied(factors, model.bounds)


@pytest.mark.parametrize("count", [3, 12, 60])
def test_a_chain_with_every_pair_written_out_is_a_chain(count):
    order = random.Random(count).sample(names(count), count)
    support = [f"{x} <= {y}" for x, y in combinations(order, 2)]
    random.Random(0).shuffle(support)
    circuit = fubini.compile(fubini.Model(support, bounds=cube(order)))
    assert circuit.width == 1
    assert circuit.log_wmi() == pytest.approx(-math.lgamma(count + 1), abs=1e-9)


def test_slopes_and_gaps_compose_along_a_path():
    support = [f"{i + 1} * x{i} + {(j - i) / 100} <= {j + 1} * x{j}" for i, j in combinations(range(8), 2)]
    assert len(pruned(support, cube(names(8)))[2]) == 7


def test_one_literal_that_closes_a_long_chain_is_dropped():
    support = [f"x{i} <= x{i + 1}" for i in range(299)]
    assert len(pruned([*support, "x0 <= x299"], cube(names(300)))[2]) == 299
    assert len(pruned([*support, "x0 + 0.1 <= x299"], cube(names(300)))[2]) == 300


def test_distances_within_one_window_are_dropped():
    support = [f"0 <= x{i} - start <= 1" for i in range(9)] + [
        f"abs({x} - {y}) <= 1" for x, y in combinations(names(9), 2)
    ]
    circuit = fubini.compile(fubini.Model(support, bounds={"start": (0, 3), **cube(names(9), 0, 4)}))
    assert circuit.width == 1 and circuit.wmi() == pytest.approx(3)


def test_a_budget_implies_those_on_its_partial_sums():
    support = [" + ".join(names(count)) + " <= 1" for count in range(2, 21)]
    circuit = fubini.compile(fubini.Model(support, bounds=cube(names(20))), exact=True)
    assert circuit.width == 1 and circuit.wmi() * math.factorial(20) == 1


def test_literals_do_not_vouch_for_each_other_on_a_flat_region():
    support = [f"{x} <= {y}" for x in "abc" for y in "abc" if x != y]
    assert not has_measure(pruned(support, cube("abc"))[2])


terms = st.dictionaries(st.sampled_from(names(5)), st.sampled_from([-2, -1, -1, 1, 1, 3]), min_size=2, max_size=3)


@settings(max_examples=150)
@given(st.lists(st.tuples(terms, st.integers(0, 3)), min_size=4, max_size=14))
def test_what_is_left_implies_all(rows):
    support = [" + ".join(f"{a} * {x}" for x, a in row.items()) + f" <= {bound}" for row, bound in rows]
    model, factors, kept = pruned(support, cube(names(5), -2, 3))
    box = [end for name, ends in model.bounds.items() for end in between(name, *ends)]
    assert not has_measure([*box, *kept, negate(conjoin(factors))])


@pytest.mark.parametrize("draw", ["uniform(0, 1)", "normal(0, 1)", "exponential(2)"])
def test_a_program_that_orders_every_pair_is_a_chain(draw):
    text = f"x = [{draw} for _ in range(9)]\nin_order = all([x[i] <= x[j] for j in range(9) for i in range(j)])\n"
    assert fubini.compile(fubini.program(text)).probability("in_order") == pytest.approx(1 / math.factorial(9), 1e-9, 0)
    observed = fubini.compile(fubini.program(text + "observe(in_order)"))
    assert observed.width == 1 and observed.log_wmi() == pytest.approx(-math.lgamma(10), abs=1e-9)


@pytest.mark.parametrize(("relation", "ways"), [("<", math.comb(20, 12)), ("<=", math.comb(31, 12))])
def test_integers_in_order_keep_their_ties(relation, ways):
    text = f"k = integers(0, 20, 12)\nobserve(all([k[i] {relation} k[j] for j in range(12) for i in range(j)]))"
    assert fubini.compile(fubini.program(text), exact=True).wmi() * 20**12 == ways


pairs = st.tuples(st.permutations(range(4)), st.sampled_from([1, 2]), st.sampled_from([-2, -1, 1]), st.integers(-1, 4))


@settings(max_examples=60)
@given(st.lists(pairs, min_size=4, max_size=10))
def test_no_point_of_integers_is_gained(rows):
    support = [f"{a} * x{i} + {b} * x{j} <= {bound}" for (i, j, *_), a, b, bound in rows]
    model = fubini.Model(support, bounds=cube(names(4), -1, 3), integers=names(4))
    points = product(range(-1, 4), repeat=4)
    count = sum(all(a * x[i] + b * x[j] <= bound for (i, j, *_), a, b, bound in rows) for x in points)
    assert fubini.compile(model, exact=True).wmi() == count
