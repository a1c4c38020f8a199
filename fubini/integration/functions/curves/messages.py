"""The message of a curve across an edge: the integral over x of `kernel(x, y) * curve(x)`.

The integral across a band is a sum of those over pieces and parts of pieces, and no difference of antiderivatives, so
a tiny result is as accurate as a large one.
"""

import math

import numpy as np
from flint import fmpq

from fubini.integration.functions.curves.bernstein import BernsteinMoments
from fubini.integration.functions.curves.curve import Curve
from fubini.integration.functions.curves.fitting import FINEST, Draft, fit
from fubini.integration.functions.curves.kernels import Kernel
from fubini.integration.functions.curves.moments import Moments
from fubini.integration.functions.curves.outlines import Windows
from fubini.integration.functions.curves.series import rule
from fubini.integration.precision import Accuracy
from fubini.model.numbers import Array
from fubini.model.terms import Interval
from fubini.runtime.budget import reserve


def message(kernel: Kernel, curve: Curve, accuracy: Accuracy) -> Curve:
    """Return the integral over x of `kernel(x, y) * curve(x)`.

    It is a polynomial between the points where a side of a band meets a breakpoint, and is found from its values at
    enough Gauss nodes. The same integral of the absolute weight and the curve's error gives the error. Rounding at the
    nodes spreads over the whole of a piece, so it is added at its greatest.
    """
    bounds, count = curve.bounds, kernel.weights.shape[1]
    cuts = [x for x in kernel.outline.levels if x not in bounds]
    if accuracy.graded and count > 1 and not kernel.cancels:
        cuts += _towards(kernel.frames[0][0], bounds, accuracy.floor)
    curve = curve.cut(cuts) if cuts else curve
    moments = BernsteinMoments(kernel, curve) if kernel.cancels else Moments(kernel, curve, accuracy.graded)
    nodes = rule(curve.terms + kernel.degree + 1, curve.dtype)

    def sample(extra: Array) -> Draft:
        windows = Windows(kernel.outline, curve.points, extra, nodes)
        numbers = (len(windows.bands) + len(windows.thin) * len(nodes.nodes) // 2) * (curve.terms + 20 * count)
        reserve(numbers * nodes.nodes.nbytes)
        values, noise = moments.across(windows)
        draft = Draft.at_nodes(
            windows.points, windows.widths, windows.total(values), windows.reach(curve.alive), moments.exponent
        )
        np.add.at(draft.series[:, 1, 0], windows.pieces, noise)
        return draft

    return fit(kernel.y, sample, accuracy)


def _towards(origin: fmpq, bounds: Interval, floor: float) -> list[fmpq]:
    """Return points that close in on the origin, where the powers of u vanish.

    They are `origin + (end - origin) / 8**k` for each end, down to about `sqrt(floor)` of the distance.
    """
    steps = math.ceil(-math.log(max(floor, FINEST**2), 8) / 2)
    ends = [end for end in bounds if end != origin] if bounds[0] <= origin <= bounds[1] else []
    return [origin + (end - origin) / 8**k for end in ends for k in range(1, steps)]
