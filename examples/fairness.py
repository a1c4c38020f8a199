"""Measure the fairness of a decision tree that shortlists applicants.

The tree never looks at the protected attribute, but it does look at experience, which differs between the groups.
The model is the population, and the tree is a query.
"""

from fractions import Fraction

import fubini

POPULATION = fubini.Model(
    weight="""
        # 30% are protected. Their experience falls off from 0 to 10 years; that of the others is uniform.
        (0.3 * (10 - years) / 50 if protected else 0.7 / 10)
        # The score of a test has the same bell shape in both groups.
        * 6 * score * (100 - score) / 100**3
    """,
    bounds={"years": (0, 10), "score": (0, 100)},
)

SHORTLISTED = "(score > 40) if years > 5 else (score + 5 * years > 80)"
QUALIFIED = "score > 60"


def rates(circuit: fubini.Circuit) -> list[float | Fraction]:
    """Return the shares of the protected group and of the others that the tree shortlists."""
    return [circuit.probability(SHORTLISTED, given=group) for group in ("protected", "not protected")]


def main() -> None:
    everyone = fubini.compile(POPULATION, exact=True)
    criteria = {"demographic parity": everyone, "equal opportunity": everyone.condition(QUALIFIED)}
    for name, circuit in criteria.items():
        protected, others = rates(circuit)
        print(f"{name}: {protected} against {others}, a ratio of {float(protected / others):.3f}")


if __name__ == "__main__":
    main()
