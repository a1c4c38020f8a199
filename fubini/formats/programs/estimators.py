"""Fitted scikit-learn models as plain data. They are known by their classes' names, so the library is never imported.

The data has `layers`, each of which maps a row to a row, and then maybe `trees`. What comes out are the scores.

    layer: {"centre", "scale", "shift", "clip"}, for (x - centre) * scale + shift within `clip`; or
           {"weights", "shift", "relu"}, for weights @ x + shift, or its positive part.
    trees: {"start", "rate", "members"}, for start + rate * (the sum of the leaves that are reached).
    member: {"output", "nodes"}. A node is [feature, threshold, left, right], or [values], which go to the scores
           from `output` on.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from fubini.circuits.encoding import require
from fubini.errors import ModelError
from fubini.formats.programs.values import Estimator

_Data: TypeAlias = dict[str, Any]

_SUPPORTED = "linear models, trees, forests, gradient boosting, ReLU networks, and pipelines of them with scalers"
_LINEAR = {"LinearModel", "LinearClassifierMixin", "BaseSGDRegressor"}


def is_estimator(model: object) -> bool:
    """Tell whether an object has the interface of scikit-learn."""
    return hasattr(model, "fit") and hasattr(model, "get_params")


def as_estimator(model: Any) -> Estimator:
    """Return what a fitted model computes."""
    try:
        *transformers, last = _stages(model)
        data = _predictor(last)
        data["layers"] = [_scaler(transformer) for transformer in transformers] + data["layers"]
        first = (transformers or [last])[0]
        names = [str(name) for name in getattr(first, "feature_names_in_", ())]
        return checked({"inputs": int(first.n_features_in_), "names": names, **data})
    except AttributeError:
        raise ModelError(f"the {type(model).__name__} is not fitted: call its fit first") from None
    except ValueError as error:
        raise ModelError(f"the {type(model).__name__} cannot be used: {error}") from None


def _kinds(model: object) -> set[str]:
    """Return the names of a model's classes, or none if it is someone else's, who may have changed what it does."""
    return {kind.__name__ for kind in type(model).__mro__} if type(model).__module__.startswith("sklearn.") else set()


def _stages(model: Any) -> list[Any]:
    stages, pending = [], [model]
    while pending:
        kinds = _kinds(stage := pending.pop())
        if "Pipeline" in kinds:
            pending += [step for _, step in reversed(stage.steps) if step is not None and step != "passthrough"]
        elif "BaseSearchCV" in kinds:
            pending.append(stage.best_estimator_)
        else:
            stages.append(stage)
    return stages


def _unsupported(model: object, detail: str = "") -> ModelError:
    return ModelError(f"{type(model).__name__}{detail} is not supported: a program can call {_SUPPORTED}")


def _floats(values: Any) -> Any:
    return np.asarray(values.toarray() if hasattr(values, "toarray") else values, float).tolist()


def _scaler(model: Any) -> _Data:
    centre, scale, shift, clip = 0, 1, 0, None
    match type(model).__name__ if _kinds(model) else None:
        case "StandardScaler":
            centre, scale = model.mean_ if model.with_mean else 0, 1 / _wide(model.scale_) if model.with_std else 1
        case "RobustScaler":
            centre = model.center_ if model.with_centering else 0
            scale = 1 / _wide(model.scale_) if model.with_scaling else 1
        case "MaxAbsScaler":
            scale, clip = 1 / _wide(model.scale_), [-1.0, 1.0] if getattr(model, "clip", False) else None
        case "MinMaxScaler":
            scale, shift, clip = model.scale_, model.min_, _floats(model.feature_range) if model.clip else None
        case _:
            raise _unsupported(model)
    parts = [_floats(np.broadcast_to(part, model.n_features_in_)) for part in (centre, scale, shift)]
    return {**dict(zip(("centre", "scale", "shift"), parts)), "clip": clip}


def _wide(values: Any) -> Any:
    return np.asarray(values, float)


def _dense(weights: Any, shift: Any, *, relu: bool = False) -> _Data:
    rows = np.atleast_2d(_floats(weights)).tolist()
    return {"weights": rows, "shift": _floats(np.broadcast_to(np.ravel(shift), len(rows))), "relu": relu}


def _predictor(model: Any) -> _Data:
    """Return the layers, the trees and the classes of a model, and what its scores are.

    `scores` is "values", "shares" (the probabilities of the classes), "logits" or "margins". With one of the last two,
    two classes have a single score, and `ties` says whether zero goes to the second.
    """
    kinds = _kinds(model)
    data: _Data = {"layers": [], "trees": None, "classes": None, "scores": "values", "ties": False, "flat": None}
    if "ClassifierMixin" in kinds:
        labels = getattr(getattr(model, "_label_binarizer", None), "y_type_", "")
        if np.ndim(model.classes_[0]) or labels.startswith("multilabel"):
            raise _unsupported(model, " with several outputs")
        data |= {"classes": np.asarray(model.classes_).tolist(), "scores": "margins"}
    if kinds & _LINEAR:
        data["layers"] = [_dense(model.coef_, model.intercept_)]
        data["flat"] = len(model.coef_.shape) == 1
        is_logistic = bool(kinds & {"LogisticRegression", "LinearDiscriminantAnalysis"})
    elif "BaseMultilayerPerceptron" in kinds:
        data["layers"], is_logistic = _network(model), True
    elif kinds & {"BaseDecisionTree", "ForestClassifier", "ForestRegressor"}:
        data["trees"] = _forest([model] if "BaseDecisionTree" in kinds else model.estimators_, bool(data["classes"]))
        return data | {"scores": "shares" if data["classes"] else "values"}
    elif "BaseGradientBoosting" in kinds:
        data["trees"], data["ties"], is_logistic = _boosted(model), True, model.loss == "log_loss"
    elif "BaseHistGradientBoosting" in kinds:
        data["trees"], is_logistic = _histogram_boosted(model), True
    else:
        raise _unsupported(model)
    return data | {"scores": "logits"} if data["classes"] and is_logistic else data


def _network(model: Any) -> list[_Data]:
    if model.activation not in ("relu", "identity") or model.out_activation_ == "exp":
        raise _unsupported(model, " with an activation that is not piecewise linear")
    last = len(model.coefs_) - 1
    layers = enumerate(zip(model.coefs_, model.intercepts_))
    return [_dense(weights.T, shift, relu=model.activation == "relu" and k < last) for k, (weights, shift) in layers]


def _member(model: Any, output: int = 0, *, has_shares: bool = False) -> _Data:
    tree = model.tree_
    values = tree.value.reshape(tree.node_count, -1)
    leaves = _floats(values / values.sum(axis=1, keepdims=True) if has_shares else values)
    columns = [part.tolist() for part in (tree.feature, tree.threshold, tree.children_left, tree.children_right)]
    return {"output": output, "nodes": [_node(row, leaf, row[2] < 0) for *row, leaf in zip(*columns, leaves)]}


def _node(test: list[Any], values: list[float], is_leaf: bool) -> list[Any]:
    if is_leaf:
        return [values]
    feature, threshold, left, _ = test
    return [feature, 0.0, left, left] if threshold == math.inf else test  # which only a missing value would pass


def _forest(trees: list[Any], has_shares: bool) -> _Data:
    members = [_member(tree, has_shares=has_shares) for tree in trees]
    return {"start": [0.0] * trees[0].tree_.value[0].size, "rate": [1, len(trees)], "members": members}


def _boosted(model: Any) -> _Data:
    members = [_member(tree, output) for stage in model.estimators_ for output, tree in enumerate(stage)]
    if model.init not in (None, "zero"):
        raise _unsupported(model, " with an init of its own")
    start = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))[0]
    return {"start": _floats(start), "rate": [float(model.learning_rate), 1], "members": members}


def _histogram_boosted(model: Any) -> _Data:
    stages = model._predictors
    if model.loss not in ("squared_error", "absolute_error", "quantile", "log_loss"):
        raise _unsupported(model, f" with the loss {model.loss!r:.40}")
    if model.is_categorical_ is not None and any(model.is_categorical_):
        raise _unsupported(model, " with categorical features")
    members = []
    for stage in stages:
        for output, tree in enumerate(stage):
            rows = tree.nodes[["feature_idx", "num_threshold", "left", "right", "value", "is_leaf"]].tolist()
            members.append({"output": output, "nodes": [_node(test, [value], leaf) for *test, value, leaf in rows]})
    return {"start": _floats(np.ravel(model._baseline_prediction)), "rate": [1, 1], "members": members}


def checked(data: _Data) -> Estimator:
    """Return the estimator with some data. Raise `ValueError`, or an error of lookup or type, unless its parts fit."""
    width = data["inputs"]
    require(type(width) is int and len(data["names"]) in (0, width), "the inputs are not counted")
    for layer in data["layers"]:
        if "weights" in layer:
            require(all(_is_row(row, width) for row in layer["weights"]), "a layer's weights do not fit")
            width = len(layer["weights"])
            require(type(layer["relu"]) is bool, "a layer has no activation")
        else:
            require(_is_row(layer["centre"], width) and _is_row(layer["scale"], width), "a scaler does not fit")
            require(layer["clip"] is None or _is_row(layer["clip"], 2), "a scaler's range is no pair")
        require(_is_row(layer["shift"], width), "a layer's shift does not fit")
    if (trees := data["trees"]) is not None:
        require(_is_row(trees["start"], len(trees["start"])) and _is_row(trees["rate"], 2), "the trees have no start")
        require(trees["rate"][1] > 0 and trees["members"], "there are no trees")
        for member in trees["members"]:
            _check_tree(member, width, len(trees["start"]))
        width = len(trees["start"])
    classes, scores = data["classes"], data["scores"]
    require(scores in (("values",) if classes is None else ("shares", "logits", "margins")), "the scores are unknown")
    require(width and {"ties", "flat"} <= data.keys() and (scores != "shares" or trees), "there are no scores")
    require(
        classes is None or len(classes) == (2 if width == 1 and scores != "shares" else width), "a class is missing"
    )
    require(all(type(label) in (bool, int, float, str) for label in classes or ()), "a class is no number or string")
    return Estimator(data)


def _is_row(row: Any, length: int) -> bool:
    return len(row) == length and all(type(x) in (int, float) and math.isfinite(x) for x in row)


def _check_tree(member: _Data, inputs: int, outputs: int) -> None:
    nodes, output = member["nodes"], member["output"]
    require(nodes and type(output) is int and output >= 0, "a tree is empty")
    size = len(nodes[-1][0])  # the last node can only be a leaf
    for place, node in enumerate(nodes):
        if len(node) == 1:
            require(_is_row(node[0], size) and output + size <= outputs, "a leaf does not fit")
        else:
            feature, threshold, *children = node
            require(_is_row([threshold], 1) and {*map(type, (feature, *children))} == {int}, "a test is malformed")
            require(0 <= feature < inputs and len(children) == 2, "a test names no feature")
            require(all(place < child < len(nodes) for child in children), "a tree has a cycle")
