"""Samples of a problem from its particles. They meet every constraint, and their distribution is near the true one."""

import itertools

import numpy as np

from fubini.errors import MassError
from fubini.inference.draws import in_support
from fubini.model.numbers import Array, Random
from fubini.particles.estimator import Estimator
from fubini.particles.moves import move
from fubini.particles.sampler import Batch, Sampler
from fubini.particles.tallies import normalised
from fubini.runtime.budget import begin

_SHARE = 0.25  # of a batch's effective particles are taken, so that few are taken twice
_LEAST = 64  # particles that are taken from a batch, however uneven it is
_SWEEPS = 3  # of moves
_MAX_EMPTY = 50  # batches in a row


def draw(estimator: Estimator, count: int, generator: Random) -> dict[str, Array]:
    """Return draws of the variables of a problem whose total mass is positive."""
    problem, sampler = estimator.problem, estimator.sampler.reseeded(int(generator.integers(1, 2**62)))
    begin("sampling")
    samples = {name: np.empty(count) for name in problem.box} | {b: np.empty(count, bool) for b in problem.booleans}
    done = empty = 0
    for batch in itertools.islice(sampler.batches(range(2**19)), None if count else 0):
        columns = estimator.cube.columns(points := _chosen(sampler, batch, count - done, generator))
        kept = in_support(problem, columns, np.ones(points.shape[1], bool)).nonzero()[0]
        for name, column in samples.items():
            column[done : done + len(kept)] = columns[name][kept]
        done += len(kept)
        empty = 0 if len(kept) else empty + 1
        if empty > _MAX_EMPTY:
            raise MassError("the mass lies in a region too thin for samples to stay inside it as floats")
        if done == count:
            break
    return samples


def _chosen(sampler: Sampler, batch: Batch, most: int, generator: Random) -> Array:
    """Return some particles by their weights, moved apart. Each replicate counts alike."""
    with np.errstate(all="ignore"):
        weights = np.nan_to_num(normalised(batch.logs)).ravel()
        if not weights.any():
            return batch.points[:, :0]
        weights /= weights.sum()
        size = min(max(int(_SHARE / (weights @ weights)), _LEAST), most)
        points = np.ascontiguousarray(batch.points[:, generator.choice(len(weights), size, p=weights)])
    move(sampler.target, points, [*range(len(points))] * _SWEEPS, generator)
    return points
