"""Components against networkx, and the shape of balanced joins."""

import random

import networkx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fubini.runtime.walk import components, in_groups
from tests.cases import examples


@examples(100)
@given(st.lists(st.lists(st.integers(0, 15), max_size=4), max_size=10))
def test_components_agree_with_networkx(groups):
    graph, found = networkx.Graph(), components(map(iter, groups))
    for group in groups:
        networkx.add_path(graph, group)
    parts = {frozenset(vertex for vertex in found if found[vertex] == number) for number in found.values()}
    assert parts == set(map(frozenset, networkx.connected_components(graph)))


def test_a_long_shuffled_path_is_one_component():
    edges = [(i, i + 1) for i in range(20_000)]
    random.Random(0).shuffle(edges)
    found = components(edges)
    assert len(found) == 20_001 and len(set(found.values())) == 1


def test_neighbours_are_joined_and_a_lone_item_is_not():
    assert in_groups(["a"], tuple) == "a"
    assert in_groups(list("abcde"), tuple) == ((("a", "b"), ("c", "d")), "e")
    assert in_groups(list("abcde"), tuple, 3) == (("a", "b", "c"), ("d", "e"))


@pytest.mark.parametrize("size", [2, 3, 8])
def test_joins_keep_the_order_at_the_least_depth(size):
    def join(group):
        assert 2 <= len(group) <= size
        return [item for items, _ in group for item in items], 1 + max(depth for _, depth in group)

    for count in range(2, 70):
        items, depth = in_groups([([i], 0) for i in range(count)], join, size)
        assert items == list(range(count)) and size ** (depth - 1) < count <= size**depth
