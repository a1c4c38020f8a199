"""Halfspaces under a density tree, which are weighed box by box."""

from fractions import Fraction

from hypothesis import given, settings
from hypothesis import strategies as st

import fubini
from tests.cases import cube, names

conditions = st.builds("{} <= {}".format, st.sampled_from(names(4)), st.sampled_from([-0.5, 0.25, 1.125])) | st.just(
    "b"
)
trees = st.recursive(
    st.sampled_from(["0", "1", "2.5", "7"]), lambda tree: st.builds("({} if {} else {})".format, tree, conditions, tree)
)
forms = st.dictionaries(st.sampled_from(names(4)), st.sampled_from([-3, -1, 0.7, 2]), min_size=2)


@settings(max_examples=60)
@given(trees, forms, st.sampled_from(["<=", ">"]), st.integers(-4, 4))
def test_a_query_has_the_mass_of_the_model_that_it_constrains(tree, form, relation, bound):
    query = " + ".join(f"{a} * {x}" for x, a in form.items()) + f" {relation} {bound}"
    weight, bounds = f"{tree} * (2 if b else 3) + 1", cube(names(4), -1, 2)
    constrained = fubini.compile(fubini.Model(f"({query}) or x0 > 1.5 and x0 < 1", weight, bounds=bounds), exact=True)
    assert fubini.compile(fubini.Model(True, weight, bounds=bounds), exact=True).wmi(query) == constrained.wmi()


def test_a_corner_of_a_cube_is_a_simplex():
    circuit = fubini.compile(fubini.Model(True, "3 if x0 <= 0.5 else 1", bounds=cube(names(3))), exact=True)
    assert circuit.wmi("x0 + x1 + x2 <= 1") == Fraction(3, 6) - 2 * Fraction(1, 48)
