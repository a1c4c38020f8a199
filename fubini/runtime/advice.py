"""What a `BudgetError` says after its cause: what was costly, and only the ways out that can work."""

import math
from typing import Any

SAMPLING_TOLERANCE = 1e-5  # the least that allows sampling


def advice(
    stage: str, options: Any = None, width: int | None = None, reached: float | None = None, unreachable: bool = False
) -> str:
    """Return the end of the message.

    Args:
        stage: The work that was stopped.
        options: Those of `compile`, if they are known.
        width: That of the circuit, or of its order.
        reached: The least tolerance that the work would have met.
        unreachable: Whether more time would not have helped.
    """
    is_sampled = stage.startswith("estimating")
    ways = [] if unreachable else ["raise the limit"]
    is_wide = width is not None and width > 1 and stage in ("compiling", "integrating")
    if stage == "sampling":
        ways.append("ask for fewer samples")
    elif options and options.exact and stage == "integrating":
        ways.append("drop exact=True")
    elif options and not options.exact and reached:
        ways.append(f"pass tolerance={_rounded_up(reached):g}, which was reached")
    elif is_wide and options and not options.exact and not options.is_loose:
        ways.append("pass a looser tolerance, such as 1e-3, which also allows sampling")
    if options and options.tolerance and options.max_width is not None and (is_sampled or is_wide):
        ways.append("drop the tolerance, for the best that max_width gives")
    elif options and options.tolerance and (is_sampled or is_wide):
        ways.append("replace the tolerance by max_width, for an approximate answer")
    elif is_wide and options and not options.exact and (options.max_width is None or options.max_width > 1):
        ways.append(f"pass {'a' if options.max_width is None else 'a smaller'} max_width for an approximate answer")
    cost = f". The circuit has width {width}" if width is not None else ""
    cost += ", and the cost grows exponentially with that" * is_wide
    return f"{cost}: {', or '.join(reversed(ways))}" if ways else cost


def _rounded_up(tolerance: float) -> float:
    """Return 1, 2 or 5 times a power of ten, with room for the other grids that a new tolerance brings."""
    unit = 10.0 ** math.floor(math.log10(2 * tolerance))
    return next(step * unit for step in (1, 2, 5, 10) if step * unit >= 2 * tolerance)
