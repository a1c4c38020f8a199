"""A fitted scikit-learn model gives in a program what it gives on numbers."""

import numpy as np
import pytest
from sklearn import ensemble, linear_model, neighbors, neural_network, preprocessing, svm, tree
from sklearn.base import clone, is_classifier
from sklearn.pipeline import make_pipeline

from fubini import Model, ModelError, program
from fubini.formats.native import read_native, write_native
from tests.simulation import at, draw_all

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ROWS = np.random.default_rng(0).normal([0, 10, 1], [1, 3, 1], (200, 3))
SCORES = ROWS[:, 0] * ROWS[:, 2] + ROWS[:, 1] / 3 - 3
TARGETS = {
    "two": (SCORES > 0.3).astype(int),
    "three": np.array(["low", "mid", "high"])[np.digitize(SCORES, [0, 1])],
    "real": SCORES,
    "pair": np.c_[SCORES, ROWS[:, 0]],
}
TEXT = "row = [normal(0, 1), normal(10, 3), integers(0, 3)]\n"
SMALL = {"max_depth": 3, "random_state": 0}
CLASSIFIERS = [
    linear_model.LogisticRegression(),
    linear_model.RidgeClassifier(),
    svm.LinearSVC(),
    tree.DecisionTreeClassifier(**SMALL),
    ensemble.RandomForestClassifier(4, **SMALL),
    ensemble.GradientBoostingClassifier(n_estimators=4, **SMALL),
    ensemble.HistGradientBoostingClassifier(max_iter=4, **SMALL),
    make_pipeline(preprocessing.StandardScaler(), neural_network.MLPClassifier((4, 3), max_iter=30, random_state=0)),
    make_pipeline(preprocessing.MinMaxScaler(clip=True), "passthrough", linear_model.SGDClassifier(random_state=0)),
]
REGRESSORS = [
    linear_model.LinearRegression(),
    make_pipeline(preprocessing.RobustScaler(), preprocessing.MaxAbsScaler(), linear_model.Ridge()),
    tree.DecisionTreeRegressor(**SMALL),
    ensemble.ExtraTreesRegressor(3, **SMALL),
    neural_network.MLPRegressor(hidden_layer_sizes=(4,), max_iter=20, random_state=0),
]
BOOSTED = [
    ensemble.GradientBoostingRegressor(n_estimators=4, **SMALL),
    ensemble.HistGradientBoostingRegressor(max_iter=4, **SMALL),
]
CASES = [(model, target) for model in CLASSIFIERS for target in ("two", "three")]
CASES += [(model, "real") for model in REGRESSORS + BOOSTED] + [(model, "pair") for model in REGRESSORS]


def outputs(fitted, call):
    """Return some rows, and what a call gives on each in a program that has been saved."""
    model = Model.of(read_native(write_native(program(f"{TEXT}out = {call}", clf=fitted))))
    point, columns = draw_all(model, 300), model.columns()

    def values(column):
        if type(column) is list:
            return np.stack(list(map(values, column)), axis=-1)
        return np.broadcast_to(at(model, column, point), 300)

    return values(columns["row"]), values(columns["out"])


@pytest.mark.parametrize(("unfitted", "target"), CASES, ids=str)
def test_outputs_are_those_of_the_library(unfitted, target):
    fitted = clone(unfitted).fit(ROWS, TARGETS[target])
    for call in "clf(row)", "clf.predict([row])[0]":
        rows, found = outputs(fitted, call)
        assert (
            (found == fitted.predict(rows)).all() if is_classifier(fitted) else np.allclose(found, fitted.predict(rows))
        )
    if hasattr(fitted, "decision_function"):
        rows, found = outputs(fitted, "clf.decision_function(np.array(row).reshape(1, -1))[0]")
        assert found == pytest.approx(fitted.decision_function(rows))


@pytest.mark.parametrize("unfitted", CLASSIFIERS[3:7], ids=str)
def test_probabilities_of_trees(unfitted):
    fitted = clone(unfitted).fit(ROWS, TARGETS["two"])
    rows, found = outputs(fitted, "clf.predict_proba([row])[0]")
    assert found == pytest.approx(fitted.predict_proba(rows))


def test_what_cannot_be_converted_is_refused_by_name():
    logistic = linear_model.LogisticRegression().fit(ROWS, TARGETS["two"])
    for estimator, call, message in [
        (linear_model.Ridge(), "clf(row)", "Ridge is not fitted"),
        (ensemble.RandomForestClassifier(), "clf(row)", "not fitted"),
        (linear_model.PoissonRegressor().fit(ROWS, abs(SCORES)), "clf(row)", "PoissonRegressor is not supported"),
        (neighbors.KNeighborsRegressor().fit(ROWS, SCORES), "clf(row)", "KNeighborsRegressor is not supported"),
        (neural_network.MLPRegressor(activation="tanh", max_iter=1).fit(ROWS, SCORES), "clf(row)", "activation"),
        (logistic, "clf.predict_proba([row])", "not piecewise linear.*decision_function"),
        (logistic, "clf.predict(row)", "a list of rows of 3 features"),
        (logistic, "clf(row[:2])", "a row of 3 features"),
        (logistic, "clf.fit([row])", "fit is not supported"),
    ]:
        with pytest.raises(ModelError, match=message):
            program(TEXT + call, clf=estimator)
