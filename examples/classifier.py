"""Measure the fairness of a fitted scikit-learn classifier over a Gaussian population.

The classifier never sees the group, but it does see experience, which differs between the groups. Its training data
is synthetic: past decisions that rewarded both experience and a test's score.
"""

import numpy as np
from sklearn.tree import DecisionTreeClassifier

import fubini

POPULATION = """
protected = bernoulli(0.3)
years = normal(8 if protected else 10, 2.5)
score = normal(60, 12)
hired = classifier([years, score]) == 1
"""

QUALIFIED = "score > 65"


def fitted() -> DecisionTreeClassifier:
    rng = np.random.default_rng(0)
    features = rng.normal([9.4, 60], [2.7, 12], (2000, 2))
    was_hired = features @ [3, 1] + rng.normal(0, 5, 2000) > 92
    return DecisionTreeClassifier(max_depth=4, random_state=0).fit(features, was_hired.astype(int))


def population(classifier: object) -> fubini.Circuit:
    return fubini.compile(fubini.program(POPULATION, classifier=classifier))


def rates(circuit: fubini.Circuit) -> list[float]:
    """Return the shares of the protected group and of the others that are hired."""
    return [circuit.probability("hired", given=group) for group in ("protected", "not protected")]


def main() -> None:
    everyone = population(fitted())
    for name, circuit in {"demographic parity": everyone, "equal opportunity": everyone.condition(QUALIFIED)}.items():
        protected, others = rates(circuit)
        print(f"{name}: {protected:.6f} against {others:.6f}, a ratio of {protected / others:.3f}")


if __name__ == "__main__":
    main()
