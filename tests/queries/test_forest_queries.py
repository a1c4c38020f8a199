"""The distribution of a sum of many trees."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import norm

import fubini
from tests.compiler.test_forests import SIDE, Forest


def test_the_marginal_of_a_defined_forest():
    forest = Forest(7, scale=10**6, size=60)
    circuit = fubini.compile(fubini.Model(f"y == {forest.text}", bounds=forest.bounds, over=forest.names))
    marginal, values = circuit.marginal("y"), np.array(sorted(forest.values.values()))
    assert marginal.cdf(values[10]) == pytest.approx(np.mean(values <= values[10]), rel=1e-9)
    assert marginal.quantile(Fraction(21, 2 * SIDE**2)) == pytest.approx(values[10], rel=1e-9)
    assert marginal.variance == pytest.approx(np.var(values), rel=1e-9)
    with pytest.raises(fubini.FubiniError, match="point mass"):
        marginal.pdf(0)


def test_a_boosted_model_of_a_mixed_population():
    ensemble = pytest.importorskip("sklearn.ensemble")
    rows = np.random.default_rng(0).integers(995, 1006, (300, 2))  # so that every threshold is a half or a whole
    fitted = ensemble.GradientBoostingRegressor(random_state=0).fit(rows, np.sin(rows[:, 0]) * (rows[:, 1] - 999))
    text = "b = bernoulli(0.3)\ny = f([normal(1001 if b else 999, 2), normal(1000, 1 if b else 3)])"
    circuit, edges = fubini.compile(fubini.program(text, f=fitted)), np.r_[-np.inf, np.arange(995, 1006, 0.5), np.inf]
    middles = np.arange(994.75, 1006, 0.5)
    values = fitted.predict(list(itertools.product(middles, middles)))
    first, second = (
        np.outer(np.diff(norm.cdf(edges, mean, 2)), np.diff(norm.cdf(edges, 1000, deviation))).ravel()
        for mean, deviation in ((1001, 1), (999, 3))
    )
    shares = 0.3 * first + 0.7 * second
    assert circuit.probability("y > 0.3") == pytest.approx(shares @ (values > 0.3), rel=1e-9)
    assert circuit.probability("y > 0.3", given="b") == pytest.approx(first @ (values > 0.3), rel=1e-9)
    assert circuit.expectation("y") == pytest.approx(shares @ values, rel=1e-9)
    high = shares * (values > 0.3)
    assert circuit.expectation("y", given="y > 0.3") == pytest.approx(high @ values / high.sum(), rel=1e-9)
    assert circuit.marginal("y").cdf(-1) == pytest.approx(shares @ (values <= -1), rel=1e-9)


def test_the_classes_of_a_forest():
    ensemble = pytest.importorskip("sklearn.ensemble")
    rows = np.random.default_rng(0).integers(0, 8, (400, 3))
    fitted = ensemble.RandomForestClassifier(40, max_depth=4, random_state=0).fit(rows, (rows @ [1, 2, 3]) // 7 % 3)
    circuit = fubini.compile(fubini.program("y = f(integers(0, 8, size=3))\nis_first = y == 0", f=fitted))
    classes = fitted.predict(list(itertools.product(range(8), repeat=3)))
    assert circuit.marginal("y") == pytest.approx(dict(enumerate(np.bincount(classes) / 512)), rel=1e-9)
    assert circuit.expectation("is_first") == pytest.approx(np.mean(classes == 0), rel=1e-9)
