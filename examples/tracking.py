"""Track the level of a tank with a sensor that sometimes reports nonsense.

A Kalman filter has to believe every reading. Here each may be a glitch, so the posterior is a mixture of 2**12 normals.
"""

import fubini

READINGS = [50.8, 51.9, 51.2, 53.4, 54.1, 71.3, 55.0, 56.8, 56.1, 62.4, 58.3, 59.5]

TANK = """
levels, glitches = [], []
level = normal(50, 5)
for reading in readings:
    level = normal(level + 0.5, 1)
    glitch = bernoulli(glitch_rate)
    observe(normal(level, 15 if glitch else 1), reading)
    levels.append(level)
    glitches.append(glitch)
"""


def posterior(glitch_rate: float) -> fubini.Circuit:
    return fubini.compile(fubini.program(TANK, readings=READINGS, glitch_rate=glitch_rate))


def main() -> None:
    robust, kalman = posterior(0.05), posterior(0)
    print("step  reading  Pr(glitch)  level   Kalman's")
    for t in (4, 5, 9, 11):
        glitch, level = robust.probability(f"glitches[{t}]"), f"levels[{t}]"
        print(
            f"{t:4}  {READINGS[t]:7}  {glitch:10.4f}  {robust.expectation(level):.3f}  {kalman.expectation(level):.3f}"
        )
    print(f"Pr(the level is now above 60) = {robust.probability('level > 60'):.6f}")
    print(f"log Bayes factor for glitches = {robust.log_wmi() - kalman.log_wmi():.4f}")


if __name__ == "__main__":
    main()
