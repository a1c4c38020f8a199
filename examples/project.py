"""Find when a project will end, from three estimates of each task's length.

A task starts when all that it waits for are done. The program is written in durations, as a simulation would be.
"""

import fubini

TASKS = {  # the least, likeliest and most days, and the tasks that come first
    "design": ((3, 5, 10), []),
    "backend": ((8, 12, 20), ["design"]),
    "frontend": ((6, 11, 22), ["design"]),
    "testing": ((3, 4, 9), ["backend", "frontend"]),
    "manual": ((2, 5, 7), ["backend", "frontend"]),
    "release": ((1, 1, 3), ["testing", "manual"]),
}

PLAN = """
done = {}
for task, ((least, likeliest, most), before) in tasks.items():
    start = max([0] + [done[other] for other in before])
    done[task] = start + triangular(least, likeliest, most)
finish = done["release"]
"""

ON_TIME = "finish <= 30"
SLOW_START = "done['design'] > 8"
FRONTEND_IS_CRITICAL = "done['frontend'] > done['backend']"


def schedule() -> fubini.Circuit:
    return fubini.compile(fubini.program(PLAN, tasks=TASKS))


def main() -> None:
    circuit = schedule()
    finish = circuit.marginal("finish")
    print(f"expected days                      {finish.mean:.4f}")
    print(f"days that suffice 9 times in 10    {finish.quantile(0.9):.4f}")
    print(f"Pr(within 30 days)                 {circuit.probability(ON_TIME):.6f}")
    print(f"Pr(within 30 days | a slow start)  {circuit.probability(ON_TIME, given=SLOW_START):.6f}")
    print(f"Pr(the frontend is critical)       {circuit.probability(FRONTEND_IS_CRITICAL):.6f}")


if __name__ == "__main__":
    main()
