"""The outputs of fitted models, as terms. `estimators` describes their data."""

import math
from collections.abc import Callable
from typing import Any

from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.programs import scalars
from fubini.formats.programs.arrays import as_array
from fubini.formats.programs.cases import by_cases, linearised
from fubini.formats.programs.indexing import item
from fubini.formats.programs.merging import merge
from fubini.formats.programs.record import Record
from fubini.formats.programs.values import NOUGHT, Method, Value, array, as_term, known
from fubini.model.logic import conjoin
from fubini.model.numbers import rational
from fubini.model.terms import Term


def predicted(record: Record, method: Method, rows: Value) -> Value:
    """Return the result of a method of an estimator on some rows. Calling the estimator itself predicts for one."""
    data, is_single = method.owner.data, method.name == "__call__"
    output = _OUTPUTS.get("predict" if is_single else method.name)
    if output is None:
        raise ModelError(f"an estimator's {method.name} is not supported: it has {', '.join(_OUTPUTS)}")
    rows = [rows] if is_single else rows
    if type(rows) is list and data["names"]:
        rows = [[item(record, row, name) for name in data["names"]] if type(row) is dict else row for row in rows]
    table = as_array(record, rows)
    if table.ndim != 2 or table.shape[1] != data["inputs"]:
        expected = (
            f"a row of {data['inputs']} features" if is_single else f"a list of rows of {data['inputs']} features"
        )
        raise ModelError(f"the estimator takes {expected}, not an array of shape {table.shape[is_single:]}")
    results = as_array(record, [output(_Scores(record, data, list(row))) for row in table])
    return results[0] if is_single else results


class _Scores:
    """The scores of one row."""

    def __init__(self, record: Record, data: dict[str, Any], row: list[Value]) -> None:
        self.record, self.data, self.trees = record, data, data["trees"]
        self.row = [known(linearised(record, as_term(x))) for x in row]
        for layer in data["layers"]:
            self.row = self._dense(layer) if "weights" in layer else self._scaled(layer)
        self.count = len(self.trees["start"] if self.trees else self.row)
        self._tests: dict[tuple[int, float], Term] = {}

    def _scaled(self, layer: dict[str, Any]) -> list[Value]:
        row = []
        for x, *numbers in zip(self.row, layer["centre"], layer["scale"], layer["shift"]):
            centre, scale, shift = map(rational, numbers)
            x = scalars.total([scalars.product([scalars.total([x, -centre]), scale]), shift])
            for end, is_max in zip(layer["clip"] or (), (True, False)):
                x = scalars.extreme(self.record, [x, rational(end)], is_max=is_max)
            row.append(x)
        return row

    def _dense(self, layer: dict[str, Any]) -> list[Value]:
        self.record.spend(len(layer["weights"]) * len(self.row) // 10)
        row = []
        for weights, shift in zip(layer["weights"], layer["shift"]):
            x = scalars.total(
                [*[scalars.product([rational(w), x]) for w, x in zip(weights, self.row)], rational(shift)]
            )
            if layer["relu"]:
                x = self.record.named(scalars.extreme(self.record, [x, NOUGHT], is_max=True), "unit")
            row.append(x)
        return row

    def tree(self, member: dict[str, Any], leaf: Callable[[list[float]], Value]) -> Value:
        """Return a function of the leaf that the row reaches."""
        nodes, values = member["nodes"], dict[int, Value]()
        self.record.spend(len(nodes) // 10)
        for place in reversed(range(len(nodes))):
            if len(nodes[place]) == 1:
                values[place] = leaf(nodes[place][0])
                continue
            feature, threshold, left, right = nodes[place]
            if (feature, threshold) not in self._tests:
                test = scalars.relation(self.record, self.row[feature], "<=", rational(threshold))
                self._tests[feature, threshold] = test
            values[place] = merge(self._tests[feature, threshold], values[left], values[right])
        return values[0]

    def score(self, output: int, less: int | None = None) -> Value:
        """Return a score, or the difference between two, in which each tree occurs once."""
        signs = {output: 1} if less is None else {output: 1, less: -1}
        if not self.trees:
            return scalars.total([scalars.product([fmpq(sign), self.row[k]]) for k, sign in signs.items()])
        rate = rational(self.trees["rate"][0]) / rational(self.trees["rate"][1])
        summands = [sign * rational(self.trees["start"][k]) for k, sign in signs.items()]
        for member in self.trees["members"]:
            size, first = len(member["nodes"][-1][0]), member["output"]
            if own := [(k - first, rate * sign) for k, sign in signs.items() if 0 <= k - first < size]:
                summands.append(self.tree(member, lambda v, own=own: sum([c * rational(v[k]) for k, c in own])))  # type: ignore[misc]
        return scalars.total(summands)

    def each(self) -> Value:
        """Return the scores, or the only one."""
        scores = [self.score(output) for output in range(self.count)]
        is_flat = self.count == 1 and (self.data["flat"] is not False or self.data["classes"])
        return scores[0] if is_flat else array(scores)


def _prediction(scores: _Scores) -> Value:
    if scores.data["classes"] is None:
        return scores.each()
    record = scores.record
    classes = [label if type(label) in (bool, str) else rational(label) for label in scores.data["classes"]]
    if scores.data["scores"] == "shares" and len(members := scores.trees["members"]) == 1:
        return scores.tree(members[0], lambda shares: classes[shares.index(max(shares))])
    if len(classes) > scores.count:
        is_second = scalars.relation(record, scores.score(0), ">=" if scores.data["ties"] else ">", NOUGHT)
        return merge(is_second, classes[1], classes[0])
    result = classes[-1]
    for k in reversed(range(len(classes) - 1)):  # the first of equal scores wins
        wins = [scalars.relation(record, scores.score(k, later), ">=", NOUGHT) for later in range(k + 1, len(classes))]
        result = merge(conjoin(wins), classes[k], result)
    return result


def _decision(scores: _Scores) -> Value:
    if scores.data["scores"] not in ("logits", "margins"):
        raise ModelError("this estimator has no decision_function: use predict or predict_proba")
    return scores.each()


def _probabilities(scores: _Scores) -> Value:
    if scores.data["scores"] == "shares":
        return [scores.score(output) for output in range(scores.count)]
    if scores.data["scores"] == "values":
        raise ModelError("a regressor has no predict_proba")
    score = as_term(scores.score(0))
    if scores.data["scores"] != "logits" or scores.count > 1 or scores.record.kind(score).is_continuous:
        raise ModelError(
            "this predict_proba is not piecewise linear: use predict, or compare "
            "decision_function with log(p / (1 - p))"
        )
    share = by_cases(scores.record, [score], lambda z: scalars.in_floats("exp", _logistic, z), "predict_proba")
    return [scalars.total([fmpq(1), scalars.negative(share)]), share]


def _logistic(z: float) -> float:
    return math.exp(min(z, 0)) / (1 + math.exp(-abs(z)))


_OUTPUTS = {"predict": _prediction, "decision_function": _decision, "predict_proba": _probabilities}
