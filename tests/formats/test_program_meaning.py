"""A program means what running it with NumPy means."""

import math

import numpy as np
import pytest

import fubini
from fubini.formats.native import read_native, write_native
from tests.simulation import at, draw_all, estimates, random_case, sample_terms, simulate

INPUTS = """
x = uniform(-2, 2)
y = uniform(0, 3)
k = integers(0, 3)
j = integers(-2, 3)
n = poisson(1.5)
b = bernoulli(0.5)
c = choice(["red", "green", "blue"])
"""

EXPRESSIONS = """
x + 2 * y - k / 4 + b
-x ** 2 + y * k + 2 ** j + (k + 1) ** -1 + (k + 1) ** 0.5
[j // 2, j % 3, j % -2, 7 // (k + 1), j % (k + 1), y // 0.7, y % 1.1, min(n, 5) % 2]
[int(x), round(x), math.floor(x), math.ceil(y), round(j / 2), round(x, 1), int(b), float(k), bool(j)]
[x / (k + 1), x / (2 if b else 4), y / k if k else 0, k > 0 and y / k > 1, 1 / n if 0 < n < 9 else 0]
[k * x > 0.5, (x + 1) * j < y, k * j == 2, b * x > 0.2, max(k * x, y), 0 < x < y < 2]
[math.sqrt(2) * x, math.log(k + 1), math.exp(j), math.pi, np.log2(8), math.log(9, 3), math.comb(4, k)]
[min(x, y, 1), max([x, y]), abs(x), max(x, -math.inf), min(float("inf"), y), x < np.inf, max([], default=3)]
[b or k, k and x, not k, (x > 0) & (y > 1), (x > 0) ^ b, j or 5]
[[5, 6, 7][k], [5, 6, 7][j], [x, y, 1][k], [[1, 2], [3, 4], [5, x]][k][b], [1, 2, 3, 4][min(n, 3)]]
[[4, 5, 6][n] if n < 3 else 0, [1, 2, 3][int(y)], sum([1, 2, 3, 4][:k]), sum([1, 2, 3, 4][k:]), len([1, 2][:k])]
[{"red": 1, "green": x, "blue": 3}[c], {(0, "red"): 4}.get((k, c), -1), {0: 1, 1: 5, 2: 9}[k], {True: 2, False: 3}[b]]
[c, c == "red", c != "blue", c in ("red", "blue"), c not in {"red"}, "up" if x > 0 else c, ["a", "b", "a"][k]]
[c == ["red", "blue", "pink"][k], k in [0, 2], k in range(1, 3), c in {"red": 1}, (k, b) == (1, True), x is None]
[sum(v for v in [x, y, -1] if v > 0), len([v for v in (x, y) if v > 1]), any(v > 1 for v in [x, y])]
[all(v > 1 for v in [x, y] if v > 0), max([v for v in [x, y, 0.5] if v < 1]), [v for v in [x, y] if v >= 0][0]]
[[v for v in [y, x] if v >= 0][-1], sum(i * v for i, v in enumerate(v for v in [x, y, 1] if v > 0))]
[sum(range(k)), sum(i for i in range(j, 2)), sum(range(4, j, -2)), sum(1 for i in range(3) for m in range(i) if m < k)]
[sorted([x, y, 1]), sorted([x, y, 1], reverse=True), np.sort([y, x, 0]), np.median([x, y, 1, 0]) * np.ones(3)]
[np.argmax([x, y, 1]), np.argmin([k, j, 1]), max(["red", "blue"], key=lambda s: c == s), min([x, y], key=abs)]
np.array([[1, 2], [3, x]]) @ np.array([y, k]) + np.dot([1, 2], [x, y]) + np.array([1, 2]) * b
[np.mean([x, y]), np.array([[x, 1], [y, 2]]).sum(), np.var([k, 1, 2]), np.prod([x, y]), math.prod([k, 2])]
np.array([[x, 1], [y, 2]]).max(axis=0) + np.array([[x, 1], [y, 2]]).T.mean(axis=1) + sum(np.eye(2) * x)
np.cumsum([x, y, k]) + np.maximum([x, y, k], 1) - np.minimum(np.arange(3), y) + np.clip([x, y, j], -1, 1)
np.where(np.array([x, y]) > 1, np.array([x, k]), 0) + np.sign([x, j]) + np.diff([x, y, k]) + np.abs([x, j])
[np.array([x, y, 1])[np.array([x, y, 1]) > 0.5].sum(), np.array([x, y, 1])[np.array([x, y, 1]) > 0.5].mean()]
[np.arange(6).reshape(2, 3)[int(b), k], np.arange(6).reshape(3, 2)[k, :].sum(), np.array([x, y, 4])[[k, 0]].sum()]
[(np.array([x, y]) > 1).any(), np.count_nonzero([k, j]), np.linspace(x, y, 3)[1], np.arange(0, 1, 0.25)[k]]
[(lambda u, v=2: u * v)(x), sum(map(abs, [x, j])), [1, 2, 1].count(k), [2, 0, 1].index(k), dict(a=x)["a"]]
[sum({s: x for s in "ab" if b}.values()), *[x, y][::-1], *np.concatenate([[x], [k, 1]]), *([x] * 2 + [y])]
"""

STATEMENTS = """
if x > 1:
    r = 1
elif b:
    r = y
else:
    r, _ = k, 0
--
def first_above(values, limit=1):
    "The place of the first value above a limit."
    for place, value in enumerate(values):
        if value > limit:
            return place
    return -1
r = [first_above([x, y, k]), first_above([y, x], limit=0.5)]
--
r = 0
for i in range(4):
    if i == k:
        continue
    for m in range(3):
        if m > j:
            break
        r += m + x
    else:
        r += 100
    if r > 3:
        break
    r += 1
--
def search(limit):
    for i in range(3):
        for m in range(3):
            if i + m > limit:
                if b:
                    return i, m
            elif x > 1:
                break
        if y > 2:
            return 7, 7
    return -1, -1
r = list(search(j))
--
r, seen = 0, []
for value in [x, y, j, 1]:
    if value > 2:
        break
    seen.append(value)
    if b:
        if value < -1:
            r = 50
            break
        r += value
else:
    r += 100
r = [r, sum(seen), value]
--
kept = []
for value in [x, y, j]:
    if value > 0.5:
        kept.append(value)
    elif b:
        kept += [0, 1]
r = [len(kept), sum(kept), kept[0] if kept else -1, kept[-1] if len(kept) else -1, max(kept, default=9)]
--
counts = {"red": 0, "green": 0, "blue": 0}
counts[c] += 2
cells = [0, 0, 0]
cells[k] = x
cells[j] += 1
r = list(counts.values()) + cells
--
groups = [[], [], []]
groups[k].append(x)
groups[0].append(y)
grid = [[0, 0, 0] for _ in range(3)]
grid[k][j] += 1
grid[j][0] = 5
r = [sum(group) for group in groups] + grid[0] + grid[1] + grid[2]
--
a = np.zeros((3, 2))
row = a[1]
a[k, 0] = x
if b:
    row += 1
a[a < 0] = 9
a[:, 1] *= 2
r = a.flatten()
--
def bump(values):
    if x > 0:
        values[0] += 1
        return
    values[1] += 1
r = alias = [0, 0]
bump(alias)
bump(r)
--
r = [x, 1, 1]
for i, value in enumerate(r):
    if i < 2:
        r[i + 1] += value
--
if b:
    z = y
    items = [1]
else:
    items = [2, 3]
items.append(x)
r = [z if b else 0, sum(items), len(items)]
--
def scaled(factor):
    return lambda value, *rest: factor * value + sum(rest)
first, *others = [x, y, k]
r = scaled(2 if b else 3)(first, *others)
--
import numpy as npy
from math import sqrt as root
r: float = 0
for _ in range(min(n, 4)):
    r = max(r + x, root(0.25))
    pass
print(f"{r}")
r = npy.maximum(r, 0)
--
state, r = "calm", 0
for value in (x, y, x - y):
    state = "storm" if value > 1 or (state == "storm" and b) else "calm"
    r += {"calm": 1, "storm": 10}[state]
"""

SNIPPETS = [f"r = {line}" for line in EXPRESSIONS.strip().split("\n")] + STATEMENTS.strip().split("\n--\n")


def flattened(value):
    return [leaf for item in value for leaf in flattened(item)] if type(value) in (list, np.ndarray) else [value]


@pytest.mark.parametrize("snippet", SNIPPETS, ids=range(len(SNIPPETS)))
def test_values_are_those_of_python(snippet):
    model = fubini.program(INPUTS + snippet)
    model = fubini.Model.of(read_native(write_native(model)))
    point = draw_all(model, count := 150)
    inputs = {name: at(model, model.value(name), point).tolist() for name in "xykjnbc"}
    columns = [np.broadcast_to(at(model, term, point), count) for term in flattened(model.columns()["r"])]
    for run in range(count):
        names = {name: int(values[run]) if name in "kjn" else values[run] for name, values in inputs.items()}
        exec(snippet, names := names | {"np": np, "math": math, "print": lambda *_: None})
        expected = [value if isinstance(value, str) else pytest.approx(float(value)) for value in flattened(names["r"])]
        assert [value if isinstance(value := column[run], str) else float(value) for column in columns] == expected


def assert_same_distribution(text, sources, count=2000):
    expected, errors = estimates(*simulate(text, sources, count))
    found, own_errors = estimates(*sample_terms(fubini.program(text), sources, count))
    assert (abs(found - expected) <= 5 * np.hypot(errors, own_errors)).all(), (text, sources, found, expected)


@pytest.mark.parametrize("seed", range(25))
def test_terms_of_random_programs_agree_with_simulation(seed):
    case = random_case(seed, size=6, depth=2)
    assert_same_distribution(case.text, case.events + case.values)


@pytest.mark.parametrize(
    "text",
    [
        "k = integers(0, 3)\nr = normal(1, k) + uniform(k, 2) + exponential(k) + poisson(k) + lognormal(0, k / 4)",
        "k = poisson(2)\nr = gamma(k - 0.5) if k > 0 else -1",
        "x = normal(0.5, 1)\nr = bernoulli(x) if 0 < x < 1 else 0",
        "k = poisson(3)\nr = integers(k, 6) if k < 6 else 0",
        "p = beta(2, 3)\nr = choice([1, 5, 6], p=[p / 2, p / 2, 1 - p])",
        "if bernoulli(0.5):\n x = uniform(0, 1)\n r = uniform(x, x + 1) + bernoulli(x * x)\nelse:\n r = normal(5, 3)",
        "if bernoulli(0.5):\n k = integers(0, 2)\n r = choice(2, p=[[1, 0], [0.2, 0.8]][k])\nelse:\n r = poisson(4)",
        "if bernoulli(0.3):\n r = normal(bernoulli(0.2), 1)\nelse:\n r = 3 * bernoulli(uniform(0.5, 1))",
        "r = normal([0, 5], [1, 2], size=(2, 2)).max() + choice([1, 4], 3, p=[0.9, 0.1]).sum()",
        "r = exponential(2, size=binomial(3, 0.4)).sum()",
        "r = sum(uniform(0, i + 1) for i in range(integers(0, 4)) if bernoulli(0.7))",
        "r = 0\nfor _ in range(4):\n r += binomial(3 - r, 0.3)\n if r != 0 and bernoulli(0.3): r -= 1",
        "c = choice(['a', 'b'])\nr = choice(2, p={'a': [[1, 0], [0.5, 0.5]], 'b': [[0.2, 0.8]] * 2}[c][integers(2)])",
        "k = integers(3)\nr = choice(2, p=[[1, 0], [0.2, 0.8]][k]) if k < 2 else 5",
        "car, pick = integers(3), integers(2)\nr = choice([door for door in range(3) if door not in (car, pick)])",
        "r = integers(2, 4, endpoint=True) + [1, 2, 3][int(uniform(0, 3))]",
    ],
)
def test_laws_are_valid_everywhere_and_right_where_they_are_reached(text):
    assert_same_distribution(text, ["r", "r > 1", "r == 1"])
