"""Find the probability that a ReLU controller keeps a cart on its track.

The network and the dynamics are written as equations. Only the state is integrated, as `over` says; every other real
is defined by it.
"""

import fubini

MODEL = fubini.Model(
    support=[
        # The network: three hidden units, and a force that saturates.
        "h1 == max(0, position + 0.8 * speed - 0.1)",
        "h2 == max(0, -position - 0.9 * speed - 0.1)",
        "h3 == max(0, 0.5 * position - speed - 0.6)",
        "output == -1.5 * h1 + 1.4 * h2 + 0.3 * h3",
        "force == min(1, max(-1, output))",
        # Half a second later.
        "next_position == position + speed / 2 + force / 8",
    ],
    weight="(1 - position**2) * (1 - speed**2)",
    bounds={"position": (-1, 1), "speed": (-1, 1)},
    over=["position", "speed"],
)

SAFE = "-1 <= next_position <= 1"


def main() -> None:
    circuit = fubini.compile(MODEL)
    print(f"Pr(safe)                 = {circuit.probability(SAFE):.6f}")
    print(f"Pr(safe | speed > 0.8)   = {circuit.probability(SAFE, given='speed > 0.8'):.6f}")
    print(f"Pr(the force saturates)  = {circuit.probability('abs(force) >= 1'):.6f}")
    print(f"E[force**2]              = {circuit.expectation('force**2'):.6f}")


if __name__ == "__main__":
    main()
