"""Rank players by skill, from who beat whom.

Each skill lies between 0 and 10, and middling ones are the most likely. A match multiplies the weight by the chance
of its result, so the model is the posterior of the skills.
"""

import fubini

PLAYERS = ["red", "blue", "green", "gold"]
MATCHES = [("red", "blue"), ("red", "blue"), ("blue", "green"), ("green", "gold"), ("gold", "red")]  # winner first


def beats(winner: str, loser: str) -> str:
    """The chance of a win: even between equals, and certain with a lead of 4."""
    return f"min(1, max(0, 1/2 + ({winner} - {loser}) / 8))"


def is_best(player: str) -> str:
    return " and ".join(f"{player} > {other}" for other in PLAYERS if other != player)


def posterior() -> fubini.Circuit:
    priors = [f"{player} * (10 - {player})" for player in PLAYERS]
    results = [beats(winner, loser) for winner, loser in MATCHES]
    return fubini.compile(fubini.Model(weight=" * ".join(priors + results), bounds=dict.fromkeys(PLAYERS, (0, 10))))


def main() -> None:
    circuit = posterior()
    skills = {player: circuit.expectation(player) for player in PLAYERS}
    print("player  skill  Pr(best)")
    for player in sorted(PLAYERS, key=skills.__getitem__, reverse=True):
        print(f"{player:6}  {skills[player]:.3f}  {circuit.probability(is_best(player)):.4f}")
    print(f"Pr(red beats green) = {circuit.expectation(beats('red', 'green')):.4f}")


if __name__ == "__main__":
    main()
