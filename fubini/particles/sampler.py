"""Batches of weighted particles, from the better of two samplers that a pilot run tries.

*Importance sampling* fits a proposal to each variable, and draws scrambled Sobol points. It suits dense models, whose
factors are all completed at the end. *Sequential Monte Carlo* resamples on the way, which long, sparse models need.
Half the replicates take the variables in the reverse order and are fitted on their own, so that a mode which one
half loses shows as error.
"""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fubini.errors import MassError
from fubini.model.numbers import Array, Random
from fubini.particles.moves import move
from fubini.particles.proposals import Coin, Logistic, Proposal, Uniform, fitted
from fubini.particles.sweeps import Draws, Resampler, Sweep, resampled
from fubini.particles.target import Target

REPLICATES = 16
THINNING = 4  # particles of a resampled run for each that is kept
MIXING_SWEEPS, CHAIN_STATES = 5, 10  # of moves that part the kept ones, and further ones that queries share
_HALF, _BITS = REPLICATES // 2, 30
_SIZE, _LEAST_SIZE, _VALUES = 1024, 64, 2**23  # particles of a replicate in a batch, unless the values would be more
_PILOT, _ELITE, _ROUNDS = 4096, 250, 25  # particles of a round of fitting, the effective ones it wants, and the rounds
_EVEN, _HOPELESS = 0.25, 0.12  # effective shares of the particles
_MAX_FITTED = 100  # variables of a sparse model, beyond which no product of proposals comes near it
_MAX_LAWS_FITTED = 20  # variables that are drawn from their laws, up to which fitting comes first
_MAX_HUBS, _HUB_FACTORS = 3, 3  # Booleans whose cases all get particles, and the factors that each must switch
_ROUNDING = 25  # nats below the greatest weight, where a negative one may be only rounding
_HEEDING, _LEAST_FREE = 2, 6  # variables of a dense model
_CACHED_BYTES = 2**28


class Batch(NamedTuple):
    """Points, and the logarithms of their weights with a row for each replicate."""

    number: int
    points: Array
    logs: Array
    is_mixed: bool = True


class Sampler:
    """The particles of a target. Each batch depends on nothing but its number and the `seed`."""

    def __init__(self, target: Target) -> None:
        self.target, self.seed, count = target, 0, len(target.names)
        self.size = int(np.clip(2 ** (_VALUES // REPLICATES // count).bit_length() // 2, _LEAST_SIZE, _SIZE))
        self._hubs, self.work = _hubs(target), float(target.work)
        order = _order(target, self._hubs)
        self._sweeps = [Sweep(target, [*self._hubs, *rest]) for rest in (order, order[::-1])]
        self._cache: dict[int, Batch] = {}
        self._chains: dict[int, list[Array]] = {}
        with np.errstate(all="ignore"):
            self._proposals = [[_own_proposal(target, row) for row in range(count)]] * 2
            self.resamples = self._pilot_run()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": {}, "_chains": {}}

    @property
    def is_fitted(self) -> bool:
        """Whether some proposal favours one part of a real's range, so that others may be out of its reach."""
        return any(isinstance(each, Logistic) for proposals in self._proposals for each in proposals)

    def reseeded(self, seed: int) -> "Sampler":
        """Return the same sampler with other batches."""
        sampler = copy.copy(self)
        sampler.seed = seed
        return sampler

    def _pilot_run(self) -> bool:
        """Tell whether to resample, and keep fitted proposals if they are worth it.

        They may settle on one mode, so a sparse model has them only if resampling cannot find its mass.
        """
        generator, is_sparse = np.random.default_rng([self.seed, 0, 0]), _is_sparse(self.target)
        is_long = is_sparse and len(self.target.names) > _MAX_FITTED and len(self.target.scopes) > _MAX_FITTED
        plain = 0 if is_long else _evenness(self._pilot(self._sweeps[0], self._proposals[0], generator).true_logs)
        if not is_sparse and plain > _HOPELESS and self._frees(generator, plain):
            return False
        if plain > (_HOPELESS if is_sparse else 2 * _EVEN):
            return False
        is_small = self.target.has_laws and len(self.target.names) <= _MAX_LAWS_FITTED
        if is_long or (is_sparse and not is_small and np.isfinite(self._batch(0, None).logs.max(axis=1)).all()):
            return True
        fits = [self._fit(sweep, generator) for sweep in self._sweeps]
        if (evenness := min([share for share, _ in fits])) >= 1.5 * plain:
            self._proposals = [proposals for _, proposals in fits]
        return is_sparse and evenness < _HOPELESS

    def _frees(self, generator: Random, plain: float) -> bool:
        """Heed the halfspaces only at the last few variables, which is far quicker, if most particles survive that."""
        free = len(self.target.names) - _HEEDING
        if free < _LEAST_FREE or len(self.target.halfspaces) < 2:
            return False
        sweeps = [Sweep(self.target, sweep.order, free) for sweep in self._sweeps]
        if is_even := _evenness(self._pilot(sweeps[0], self._proposals[0], generator).true_logs) > plain / 2:
            self._sweeps, self.work = sweeps, self.work / 4 + sum([f.routine.work for f in self.target.factors])
        return is_even

    def _pilot(self, sweep: Sweep, proposals: Sequence[Proposal], generator: Random) -> Draws:
        return sweep.run(proposals, lambda _: generator.random(_PILOT), _PILOT, None)

    def _fit(self, sweep: Sweep, generator: Random) -> tuple[float, list[Proposal]]:
        """Fit proposals by cross-entropy: to the particles nearest to the support, until enough are in it."""
        proposals, settled = self._proposals[0], 0
        for _ in range(_ROUNDS):
            draws = self._pilot(sweep, proposals, generator)
            evenness = _evenness(draws.true_logs)
            settled += evenness * _PILOT > _ELITE / 2
            if settled > 1 + (evenness < _EVEN) or (weights := _elite(draws)) is None:
                break
            proposals = self._refitted(draws, weights)
        return evenness, proposals

    def _refitted(self, draws: Draws, weights: Array) -> list[Proposal]:
        kept = weights > 0
        return [fitted(u, weights[kept], row < self.target.reals) for row, u in enumerate(draws.points[:, kept])]

    def batches(self, numbers: range, mixed: bool = True) -> Iterator[Batch]:
        """Yield some consecutive batches. Resampled ones are thinned and moved if they are to be `mixed`.

        Raises:
            MassError: If a particle has a negative weight.
        """
        sobol = None if self.resamples else self._sobol(numbers.start)
        for number in numbers:
            if sobol:
                yield self._batch(number, (sobol.random(self.size).T * 2**_BITS).astype(np.int32, order="C"))
                continue
            batch = self._cache.get(number) or self._thinned(self._batch(number, None))
            batch = self._mixed(batch) if mixed and not batch.is_mixed else batch
            if not self.seed and (number + 1) * batch.points.nbytes <= _CACHED_BYTES:
                self._cache[number] = batch
            yield batch

    def _thinned(self, batch: Batch) -> Batch:
        """Keep a few particles, since most of a long run's have the same ancestors."""
        with np.errstate(all="ignore"):
            chosen, logs = resampled(
                batch.logs, self.size // THINNING, np.random.default_rng([self.seed, 5, batch.number])
            )
        return Batch(batch.number, batch.points.take(chosen, axis=1), logs.reshape(REPLICATES, -1), False)

    def _mixed(self, batch: Batch) -> Batch:
        points, rows = batch.points.copy(), self._sweeps[0].order
        move(self.target, points, [*rows] * MIXING_SWEEPS, np.random.default_rng([self.seed, 6, batch.number]))
        return batch._replace(points=points, is_mixed=True)

    def chain(self, batch: Batch) -> list[Array]:
        """Return a mixed batch's points, and those after each further sweep, for many queries to share."""
        if not (states := self._chains.get(batch.number)):
            states, generator = [batch.points], np.random.default_rng([self.seed, 7, batch.number])
            for _ in range(CHAIN_STATES):
                states.append(states[-1].copy())
                move(self.target, states[-1], self._sweeps[0].order, generator)
            if (batch.number + 1) * len(states) * batch.points.nbytes <= _CACHED_BYTES:
                self._chains[batch.number] = states
        return states

    def _sobol(self, batches: int) -> Any:
        from scipy.stats import qmc

        sobol = qmc.Sobol(len(self.target.names), bits=_BITS, seed=self.seed)
        return sobol.fast_forward(batches * self.size) if batches else sobol

    def _batch(self, number: int, block: Array | None) -> Batch:
        with np.errstate(all="ignore"):
            halves = [self._resampled(half, number) if block is None else self._shifted(half, block) for half in (0, 1)]
            logs = np.concatenate([draws.true_logs for draws in halves])
        if not logs.max() < np.inf:
            raise MassError("a weight is outside the range of a float, where sampling cannot follow it: rescale it")
        if (np.concatenate([draws.is_negative for draws in halves]) & (logs > logs.max() - _ROUNDING)).any():
            raise MassError("the weight is negative in places, and sampling and max_width need a distribution")
        return Batch(number, np.concatenate([draws.points for draws in halves], axis=1), logs.reshape(REPLICATES, -1))

    def _shifted(self, half: int, block: Array) -> Draws:
        """Give each replicate the same Sobol points under a digital shift of its own, which makes each one uniform."""
        shifts = np.random.default_rng([self.seed, 1, half]).integers(
            2**_BITS, size=(len(block), _HALF, 1), dtype=np.int32
        )

        def shares(step: int) -> Array:
            return (block[step] ^ shifts[step]).ravel() * 2.0**-_BITS  # type: ignore[no-any-return]

        return self._sweeps[half].run(self._proposals[half], shares, _HALF * self.size, None)

    def _resampled(self, half: int, number: int) -> Draws:
        """Each case of the hubs is resampled apart, lest one that starts light die out before it gains."""
        generator, size = np.random.default_rng([self.seed, 2 + half, number]), _HALF * self.size
        cases = np.arange(size) // (self.size >> len(self._hubs))
        proposals = [Coin(0.5) if row in self._hubs else each for row, each in enumerate(self._proposals[half])]

        def shares(step: int) -> Array:
            return 0.25 + 0.5 * (cases >> step & 1) if step < len(self._hubs) else generator.random(size)

        return self._sweeps[half].run(proposals, shares, size, Resampler(_HALF << len(self._hubs), generator))


def _hubs(target: Target) -> list[int]:
    """Return the Booleans that switch the most factors."""
    rows = sorted(range(target.reals, len(target.names)), key=lambda row: -len(target.factors_at[row]))
    return [row for row in rows[:_MAX_HUBS] if len(target.factors_at[row]) >= _HUB_FACTORS]


def _order(target: Target, hubs: Sequence[int]) -> list[int]:
    """Return the other variables in Cuthill and McKee's order, which completes each factor soon after it is begun."""
    from scipy import sparse
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    count, scopes = len(target.names), target.scopes
    pairs = [(row, count + number) for number, scope in enumerate(scopes) for row in scope if row not in hubs]
    ends = np.array(pairs, np.int32).reshape(-1, 2).T
    graph = sparse.csr_array((np.ones(len(pairs)), tuple(ends)), shape=(count + len(scopes),) * 2)
    return [row for row in reverse_cuthill_mckee(graph)[::-1].tolist() if row < count and row not in hubs]


def _is_sparse(target: Target) -> bool:
    return all(len(scope) <= max(len(target.names) // 2, 2) for scope in target.scopes)


def _own_proposal(target: Target, row: int) -> Proposal:
    """Return the proposal that follows the factors on one variable alone, if they are far from flat."""
    points, is_real = (np.arange(1024) + 0.5) / 1024, row < target.reals
    cube = np.broadcast_to(points, (len(target.names), len(points)))
    logs = sum([each.logs(cube) for each in target.factors_at[row] if len(each.routine.rows) == 1], 0 * points)
    if not 0 < _evenness(logs) < 2 * _EVEN:
        return Uniform() if is_real else Coin(0.5)
    weights = np.exp(logs - logs.max())
    return fitted(points, weights / weights.sum(), is_real)


def _evenness(logs: Array) -> float:
    """Return the effective share of some particles: the square of their mean weight, over the mean square."""
    weights = np.exp(logs - logs.max())
    return float(np.nan_to_num(weights.mean() ** 2 / (weights**2).mean()))


def _elite(draws: Draws) -> Array | None:
    """Return weights for the particles that are nearest to the support, flattened until enough of them count."""
    logs = np.where(draws.distances <= np.quantile(draws.distances, 2 * _ELITE / _PILOT), draws.logs, -np.inf)
    if not np.isfinite(logs.max()):
        return None
    for _ in range(30):
        if _evenness(logs) * _PILOT >= min(_ELITE, np.isfinite(logs).sum() / 2):
            break
        logs = 0.7 * logs
    weights: Array = np.exp(logs - logs.max())
    weights /= weights.sum()
    return weights
