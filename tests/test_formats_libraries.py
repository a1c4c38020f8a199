"""Models from pysmt's and sympy's objects."""

from fractions import Fraction as F

import pytest
import sympy as sp
from pysmt import shortcuts as smt

from fubini.errors import ModelError
from fubini.model.model import Model
from tests.points import table, tabulate, value_at


@pytest.fixture
def symbols():
    smt.reset_env().enable_infix_notation = True
    return smt.Symbol("x", smt.REAL), smt.Symbol("y", smt.REAL), smt.Symbol("a"), smt.Symbol("b")


def test_pysmt(symbols):
    x, y, a, b = symbols
    support = [smt.Implies(a, x - y > 0), smt.Iff(b, smt.Equals(x, y)) | ~a]
    weight = smt.Ite(a, smt.Pow(x + 1, smt.Real(2)), smt.Div(y, smt.Real(3))) * smt.ToReal(smt.Int(2)) + smt.Real(0.1)
    model = Model(support, weight, queries=[x >= 1])
    assert table(model.support) == tabulate(lambda x, y, a, b: not a or (x > y and b == (x == y)))
    assert table(model.weight) == tabulate(lambda x, y, a, b: 2 * ((x + 1) ** 2 if a else y / 3) + F(0.1))
    assert model.queries == (model.formula("x >= 1"),)


def test_a_deep_pysmt_sum(symbols):
    total, n = symbols[0], 10_000
    for i in range(n):
        total = smt.Plus(total, smt.Symbol(f"v{i}", smt.REAL))
    model = Model(weight=total)
    assert value_at(model.weight, dict.fromkeys(model.reals, 2)) == 2 * (n + 1)


def test_pysmt_errors(symbols):
    x, y, _, _ = symbols
    for support, message in [
        (smt.Symbol("count", smt.INT) <= 3, "'count' is an integer"),
        (smt.Exists([x], x <= y), "quantifier 'exists'"),
        (x * y <= 1, "non-linear"),
    ]:
        with pytest.raises(ModelError, match=message):
            Model(support)
    with pytest.raises(ModelError, match="'x' is Boolean"):
        Model(x <= 1, booleans=["x"])


def test_sympy():
    x, y, a, b = sp.symbols("x y a b")
    cases = sp.Piecewise((x**2 / 3, a & (x > y)), (sp.Max(x, y, 0), sp.Xor(b, sp.Ne(x, 1))), (sp.Abs(y), True))
    model = Model(sp.Implies(a, sp.Min(x, y) <= 0.5), cases * 0.1 + sp.Float(0.1 + 0.2) * x + sp.Float("1e-400"))

    def weight(x, y, a, b):
        chosen = x**2 / 3 if a and x > y else max(x, y, F(0)) if b != (x != 1) else abs(y)
        return chosen / 10 + F("0.30000000000000004") * x + F(1, 10**400)

    assert table(model.weight) == tabulate(weight)
    assert table(model.support) == tabulate(lambda x, y, a, b: not a or min(x, y) <= 0.5)
    assert model.expression(sp.Poly(x * y + 1)) is model.expression("x * y + 1")
    assert value_at(model.expression(sp.Float("0.5000000000000000000000001", 30)), {}) == F(1, 2) + F(1, 10**25)


def test_sympy_errors():
    x = sp.Symbol("x")
    for weight, message in [
        (sp.exp(x), "'exp' is not a polynomial"),
        (1 / x, "not a polynomial"),
        (sp.pi * x, "pi is not a rational number"),
        (sp.Piecewise((x, x > 0)), "undefined"),
        (sp.Symbol("count", integer=True), "'count' is an integer"),
        (sp.Integral(x, x), "Integral"),
    ]:
        with pytest.raises(ModelError, match=message):
            Model(weight=weight)
