"""A brute-force exact integrator that shares no code with Fubini, and random problems to feed both.

    @given(problems())
    def test_agrees(problem):
        circuit = fubini.compile(fubini.Model(**problem.kwargs), exact=True)
        assert [circuit.wmi(q) for q in (None, *problem.queries)] == problem.answers()

The box is split on every Boolean and atom that evaluation meets, and each cell is integrated by
Fourier-Motzkin elimination. A polynomial is {exponents: coefficient}. A half-space is a tuple of coprime
integers (a1, ..., an, c) that means a.x + c > 0, and a cell is a frozenset of them. Cells are open, so a flat
one is empty.
"""

import ast
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache, reduce
from itertools import product
from math import gcd, lcm
from operator import add

from hypothesis import strategies as st


def plus(p, q, scale=1):
    total = {m: p.get(m, 0) + scale * q.get(m, 0) for m in p | q}
    return {m: c for m, c in total.items() if c}


def times(p, q):
    total = defaultdict(int)
    for (m, c), (n, d) in product(p.items(), q.items()):
        total[tuple(map(add, m, n))] += c * d
    return dict(total)


def monomials(n):
    """The exponents of x1, ..., xn and 1: the columns of a half-space."""
    return [tuple(int(i == j) for j in range(n)) for i in range(n + 1)]


def half_space(row):
    scale = lcm(*(a.denominator for a in row))
    divisor = gcd(*(int(a * scale) for a in row)) or 1
    return tuple(int(a * scale) // divisor for a in row)


def opposite(row):
    return tuple(-a for a in row)


def cancel(p, q, i):
    """|q[i]| p + |p[i]| q, in which variable i vanishes when its signs in the two are opposite."""
    return half_space([abs(q[i]) * a + abs(p[i]) * b for a, b in zip(p, q)])


def next_variable(cell):
    """The variable with the fewest pairs of bounds: its index, lower bounds, upper bounds and the other rows."""
    used = sorted({i for row in cell for i, a in enumerate(row[:-1]) if a})
    splits = [(i, [r for r in cell if r[i] > 0], [r for r in cell if r[i] < 0]) for i in used]
    i, lowers, uppers = min(splits, key=lambda split: len(split[1]) * len(split[2]))
    return i, lowers, uppers, cell.difference(lowers, uppers)


def is_point(cell):
    return not any(any(row[:-1]) for row in cell)


@lru_cache(maxsize=100_000)
def is_empty(cell):
    if any(row[-1] <= 0 and not any(row[:-1]) for row in cell):
        return True
    if is_point(cell):
        return False
    i, lowers, uppers, rest = next_variable(cell)
    return is_empty(rest | {cancel(lower, upper, i) for lower in lowers for upper in uppers})


def antiderivative_at(p, i, row):
    """The antiderivative of p in variable i, on the boundary of a half-space, by Horner's rule."""
    root = {m: Fraction(-a, row[i]) for m, a in zip(monomials(len(row) - 1), row) if a and not m[i]}
    total = {}
    for k in range(max((m[i] for m in p), default=0), -1, -1):
        layer = {(*m[:i], 0, *m[i + 1 :]): c for m, c in p.items() if m[i] == k}
        total = times(plus(total, layer, Fraction(1, k + 1)), root)
    return total


def integrate(p, cell):
    """The integral of p over a bounded, non-empty cell: one term for each pair of bounds that can be tightest."""
    if not p or is_point(cell):
        return sum(p.values(), Fraction(0))
    i, lowers, uppers, rest = next_variable(cell)
    at = lru_cache(lambda row: antiderivative_at(p, i, row))
    total = Fraction(0)
    for lower, upper in product(lowers, uppers):
        shadow = rest | {cancel(lower, upper, i)}
        shadow |= {cancel(row, opposite(lower), i) for row in lowers if row != lower}
        shadow |= {cancel(row, opposite(upper), i) for row in uppers if row != upper}
        if not is_empty(shadow):
            total += integrate(plus(at(upper), at(lower), -1), shadow)
    return total


class Undecided(Exception):
    """Evaluation met a Boolean or an atom that takes both values; the arguments are the two sub-cases."""


@dataclass(frozen=True)
class Case:
    """A cell and some Booleans' values, on which expressions have one truth value or one polynomial."""

    reals: tuple
    cell: frozenset
    booleans: dict

    def holds(self, node):
        match node:
            case ast.Constant(bool(truth)):
                return truth
            case ast.Name(name) if name in self.booleans:
                return self.booleans[name]
            case ast.Name(name):
                raise Undecided(*(replace(self, booleans={**self.booleans, name: b}) for b in (False, True)))
            case ast.UnaryOp(ast.Not(), operand):
                return not self.holds(operand)
            case ast.BoolOp(op, operands):
                return (all if isinstance(op, ast.And) else any)(map(self.holds, operands))
            case ast.BinOp(left, ast.BitXor(), right):
                return self.holds(left) != self.holds(right)
            case ast.IfExp(test, then, otherwise):
                return self.holds(then if self.holds(test) else otherwise)
            case ast.Compare(first, ops, others):
                return all(map(self.compares, [first, *others], ops, others))
        raise ValueError(f"not a formula: {ast.unparse(node)}")

    def compares(self, left, op, right):
        signs = {ast.Lt: [-1], ast.LtE: [-1, 0], ast.Eq: [0], ast.NotEq: [-1, 1], ast.GtE: [0, 1], ast.Gt: [1]}
        return self.sign(plus(self.value(left), self.value(right), -1)) in signs[type(op)]

    def sign(self, p):
        assert all(sum(m) <= 1 for m in p), "atoms must be linear"
        if not p:
            return 0
        row = half_space([p.get(m, 0) for m in monomials(len(self.reals))])
        above, below = self.cell | {row}, self.cell | {opposite(row)}
        if is_empty(below):
            return 1
        if is_empty(above):
            return -1
        raise Undecided(replace(self, cell=above), replace(self, cell=below))

    def value(self, node):
        *variables, one = monomials(len(self.reals))
        match node:
            case ast.Constant(number):
                return {one: Fraction(repr(number))}
            case ast.Name(name):
                return {variables[self.reals.index(name)]: 1}
            case ast.UnaryOp(ast.USub(), operand):
                return plus({}, self.value(operand), -1)
            case ast.BinOp(left, ast.Add() | ast.Sub() as op, right):
                return plus(self.value(left), self.value(right), 1 if isinstance(op, ast.Add) else -1)
            case ast.BinOp(left, ast.Mult(), right):
                return times(self.value(left), self.value(right))
            case ast.BinOp(left, ast.Div(), ast.Constant() as right):
                return plus({}, self.value(left), 1 / self.value(right)[one])
            case ast.BinOp(base, ast.Pow(), ast.Constant(int(exponent))):
                return reduce(times, [self.value(base)] * exponent, {one: 1})
            case ast.IfExp(test, then, otherwise):
                return self.value(then if self.holds(test) else otherwise)
        raise ValueError(f"not a weight: {ast.unparse(node)}")


def wmi(support="True", weight="1", bounds=None, booleans=()):
    """The weighted model integral, as a Fraction. Every real needs bounds, and every Boolean must be listed."""
    bounds = bounds or {}
    integrand = ast.parse(f"({weight}) if ({support}) else 0", mode="eval").body
    box = set()
    for unit, (low, high) in zip(monomials(len(bounds)), bounds.values()):
        box |= {half_space([*unit, -Fraction(str(low))]), half_space([*opposite(unit), Fraction(str(high))])}
    cases = [] if is_empty(frozenset(box)) else [Case(tuple(bounds), frozenset(box), {})]
    integrands = defaultdict(dict)  # by cell, so that Boolean branches share one integration
    while cases:
        case = cases.pop()
        try:
            assert set(case.booleans) <= set(booleans), "undeclared Boolean"
            copies = 2 ** (len(booleans) - len(case.booleans))
            integrands[case.cell] = plus(integrands[case.cell], case.value(integrand), copies)
        except Undecided as split:
            cases += split.args
    return sum((integrate(p, cell) for cell, p in integrands.items()), Fraction(0))


@dataclass(frozen=True)
class Problem:
    support: str
    weight: str
    bounds: dict
    booleans: list
    queries: list

    @property
    def kwargs(self):
        """The arguments of `fubini.Model`."""
        return {"support": self.support, "weight": self.weight, "bounds": self.bounds, "booleans": self.booleans}

    def wmi(self, query="True", factor="1"):
        """The integral of factor * weight where the support and the query hold."""
        return wmi(f"({self.support}) and ({query})", f"({factor}) * ({self.weight})", self.bounds, self.booleans)

    def answers(self):
        """Z, then each query's unnormalised integral."""
        return [self.wmi(query) for query in ("True", *self.queries)]


@st.composite
def atoms(draw, bounds, min_reals=1):
    """A comparison whose boundary passes through a half-integer point of the box, so often through a corner."""
    names = draw(st.lists(st.sampled_from(list(bounds)), min_size=min_reals, unique=True))
    slopes = {name: draw(st.sampled_from([1, -1, 2, -2])) for name in names}
    point = {name: draw(st.integers(2 * bounds[name][0], 2 * bounds[name][1])) / 2 for name in names}
    left = " + ".join(f"{slopes[name]} * {name}" for name in names)
    op = draw(st.sampled_from(["<=", ">=", "<", ">"]))
    return f"({left} {op} {sum(slopes[name] * point[name] for name in names)})"


@st.composite
def expressions(draw, shapes, leaves, depth, conditions=None):
    """Fill a shape such as "(E if C else E)": E is an expression of the same kind, and C a condition."""
    if depth == 0:
        return draw(leaves)
    inner = expressions(shapes, leaves, depth - 1, conditions)
    return re.sub("[EC]", lambda hole: draw(inner if hole[0] == "E" else conditions), draw(st.sampled_from(shapes)))


def formulas(literals, depth=2):
    shapes = ["E", "(E or E)", "(E or E or E)", "(E and E)", "(E ^ E)", "(not E)", "(E if E else E)"]
    return expressions(shapes, literals, depth)


def weights(bounds, conditions, signed, depth=2):
    """Weights that are never negative on the box, unless signed."""
    leaves = ["1", "2", "0.3", "(1 / 3)", *(f"({x} - {low})" for x, (low, _) in bounds.items())]
    leaves += [f"({x} - {y})**2" for x, y in zip(bounds, [*list(bounds)[1:], 1])]
    shapes = ["E", "(E if C else E)", "(E + E)", "(E * E)", "(E if C else E)", "(E if C else 0)"]
    if signed:
        leaves += ["(-1)", *bounds]
        shapes += ["(E - E)"]
    # Powers stay near the leaves, which keeps the degree, and so the oracle's time, low.
    bases = st.sampled_from([leaf for leaf in leaves if "**" not in leaf])
    powers = expressions(["(E + E)**2", "(E if C else E)**2", "E**3", "E**0"], bases, 1, conditions)
    return expressions(shapes, st.sampled_from(leaves) | powers if depth > 1 else bases, depth, conditions)


def boxes(min_reals, max_reals):
    intervals = st.sampled_from([(0, 1), (-1, 1), (0, 2), (1, 3), (-2, -1)])
    sizes = st.sampled_from(range(min_reals, max_reals + 1))
    return sizes.flatmap(lambda n: st.fixed_dictionaries({f"x{i}": intervals for i in range(n)}))


@st.composite
def problems(draw, signed=False, max_reals=4, max_booleans=2):
    """Any Boolean structure over a few shared atoms. Z may be 0, and variables may go unused."""
    bounds = draw(boxes(1, max_reals))
    booleans = [f"b{i}" for i in range(draw(st.integers(0, max_booleans)))]
    pool = draw(st.lists(atoms(bounds), min_size=2, max_size=5 if len(bounds) < 3 else 3))
    literals = st.sampled_from(pool + booleans)
    support, weight = draw(formulas(literals)), draw(weights(bounds, formulas(literals, 1), signed))
    queries = [draw(formulas(literals, 1)), draw(formulas(st.just(draw(atoms(bounds))) | literals, 1))]
    return Problem(support, weight, bounds, booleans, queries)


@st.composite
def sparse_problems(draw, cycle=False, signed=False, max_reals=4):
    """A chain or a cycle, with a clause and a factor on each edge, and queries on a real, an edge and the two ends."""
    bounds = draw(boxes(3, max_reals))
    names, clauses, factors = list(bounds), [], []
    edges = [{x: bounds[x], y: bounds[y]} for x, y in zip(names, names[1:] + names[:1])]
    for edge in edges if cycle else edges[:-1]:
        tie = draw(atoms(edge, min_reals=2))
        literals = st.sampled_from([tie, draw(atoms(edge))])
        clauses.append(draw(expressions(["E", "(E or E)", "True"], literals, 1)))
        factors.append(f"({draw(weights(edge, literals, signed, 1))} if {tie} else 1)")
    queries = [draw(atoms(scope)) for scope in ({names[1]: bounds[names[1]]}, edges[0], edges[-1])]
    return Problem(" and ".join(clauses), " * ".join(factors), bounds, [], queries)


@st.composite
def renamings(draw, problem):
    """The same problem, with the same answers, under other names declared in another order."""
    old = [*problem.bounds, *problem.booleans]
    new = dict(zip(old, draw(st.permutations([f"{letter}{i}" for i, letter in zip(range(len(old)), "zaymkqcdfg")]))))

    def rename(text):
        return re.sub(r"\w+", lambda word: new.get(word[0], word[0]), text)

    bounds = {new[x]: problem.bounds[x] for x in draw(st.permutations(list(problem.bounds)))}
    booleans = [new[b] for b in draw(st.permutations(problem.booleans))]
    return Problem(rename(problem.support), rename(problem.weight), bounds, booleans, [*map(rename, problem.queries)])
