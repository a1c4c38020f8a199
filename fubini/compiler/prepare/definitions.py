"""Definitions of the reals that are not integrated, read from the equalities of a model.

A real is solved for in terms of those solved before it, which stay symbolic until the end so that every step is
small. Syntax proposes each definition. If it cannot also prove it, Z3 does.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from fubini.compiler.prepare.equations import Root, equalities, first_match, roots, weaken
from fubini.compiler.prepare.measure import has_measure, nonzero, twin
from fubini.errors import ModelError
from fubini.geometry.smt import is_satisfiable
from fubini.model.arithmetic import ZERO, real
from fubini.model.comparisons import compare
from fubini.model.logic import conjoin, negate, xor
from fubini.model.rewriting import substitute
from fubini.model.terms import FALSE, TRUE, Term, variables
from fubini.runtime.budget import tick
from fubini.runtime.walk import postorder


class _Proposal(NamedTuple):
    value: Term
    equalities: list[Term]
    is_proved: bool


def define(factors: Sequence[Term], names: Sequence[str]) -> tuple[list[Term], dict[str, Term]]:
    """Return the factors without the named reals, and the value of each of those in terms of the other variables.

    Raises `ModelError` for a real that the factors do not determine almost everywhere.
    """
    system = _System(factors, names)
    system.solve()
    definitions: dict[str, Term] = {}
    for name in postorder(names, lambda name: [n for n in variables(system.solved[name])[0] if n in system.solved]):
        (definitions[name],) = substitute([system.solved[name]], definitions)
    weights = [factor for factor in factors if not factor.is_formula]
    return substitute(system.formulas + weights, definitions), {name: definitions[name] for name in names}


class _System:
    """Formulas that, together with the definitions `solved`, say what the factors' formulas say."""

    def __init__(self, factors: Sequence[Term], names: Sequence[str]) -> None:
        self.formulas = [factor for factor in factors if factor.is_formula]
        self.dependent, self.unknown = frozenset(names), dict.fromkeys(names)
        self.solved: dict[str, Term] = {}
        self.region = cache(lambda: [nonzero(factor) for factor in factors])
        self.reals = cache(lambda term: dict.fromkeys(variables(term)[0]))
        self.equalities = cache(lambda formula: list(equalities(formula)))
        self.mentions: defaultdict[str, dict[int, None]] = defaultdict(dict)
        for index, formula in enumerate(self.formulas):
            self._store(index, formula)

    def _store(self, index: int, formula: Term) -> None:
        self.formulas[index] = formula
        for name in self.reals(formula):
            self.mentions[name][index] = None

    def solve(self) -> None:
        pending = deque(self.unknown)
        while self.unknown:
            tick()
            if not pending:
                pending += self._break_deadlock()
            elif (name := pending.popleft()) in self.unknown:
                pending += self._attempt(name, coupled=False, globally=False) or ()

    def _break_deadlock(self) -> list[str]:
        """Solve for one real by dearer means: with all that the model says, or in terms of other unknowns."""
        for coupled, globally in ((False, True), (True, False), (True, True)):
            for name in self.unknown:
                if (neighbours := self._attempt(name, coupled, globally)) is not None:
                    return neighbours
            for name in () if coupled else self.unknown:
                if self._roots(name, coupled) and self._is_ambiguous(name):
                    raise _undetermined(name)
        if has_measure(self.region(), self.dependent):
            raise _undetermined(next(iter(self.unknown)))
        self.solved.update(dict.fromkeys(self.unknown, ZERO))  # without mass, any value will do
        self.formulas, self.unknown = [FALSE], {}
        return []

    def _attempt(self, name: str, coupled: bool, globally: bool) -> list[str] | None:
        """Solve for a real and return the unknowns that this may help, or return None."""
        for proposal in self._proposals(name, coupled):
            if proposal.is_proved or self._follows(name, proposal.value, globally):
                return self._adopt(name, proposal, coupled)
        return None

    def _roots(self, name: str, coupled: bool) -> list[Root]:
        found = {e: None for index in self.mentions[name] for e in self.equalities(self.formulas[index])}
        usable = [e for e in found if name in self.reals(e) and (coupled or not self._has_unknown(e, but=name))]
        return [root for equality in usable for root in roots(equality, name)]

    def _has_unknown(self, term: Term, but: str | None = None) -> bool:
        return any(name in self.unknown and name != but for name in self.reals(term))

    def _proposals(self, name: str, coupled: bool) -> Iterator[_Proposal]:
        """Guard each root by where its equality is forced, which is simple; then by where it solves the formulas."""
        if not (candidates := self._roots(name, coupled)):
            return
        forced = []
        for equality, guard, value in candidates:
            holders = [formula for formula in self._near(name) if equality in self.equalities(formula)]
            avoidable = weaken(conjoin(holders), {equality: FALSE}, self._has_unknown)
            if name not in self.reals(guard):
                forced.append(Root(equality, conjoin((negate(avoidable), guard)), value))
        yield _Proposal(*first_match(forced))
        local = weaken(conjoin(self._near(name)), {}, lambda term: not coupled and self._has_unknown(term, but=name))
        solving = [r._replace(guard=substitute([conjoin((r.guard, local))], {name: r.value})[0]) for r in candidates]
        yield _Proposal(*first_match(solving))._replace(is_proved=False)

    def _near(self, name: str) -> list[Term]:
        return [self.formulas[index] for index in self.mentions[name]]

    def _follows(self, name: str, value: Term, globally: bool) -> bool:
        differs = compare(real(name), "!=", value)
        if globally:
            contexts = self._upstream(name), self.region()  # the first is often enough, and much easier
            return any(not has_measure([*context, differs], self.dependent) for context in contexts)
        return not is_satisfiable(*self._near(name), differs)

    def _upstream(self, name: str) -> list[Term]:
        """Return what the formulas say of a real without other unknowns, and the definitions that this rests on."""
        local = weaken(conjoin(self._near(name)), {}, lambda term: self._has_unknown(term, but=name))
        used = list(postorder(self.reals(local), lambda other: self.reals(self.solved.get(other, ZERO))))
        definitions = [compare(real(other), "==", self.solved[other]) for other in used if other in self.solved]
        ranges = [formula for other in used for formula in self._near(other) if len(self.reals(formula)) == 1]
        return [local, *definitions, *ranges]

    def _is_ambiguous(self, name: str) -> bool:
        others = {other: twin(other, 1) for other in self.dependent}
        twice = [*self.region(), *substitute(self.region(), others), compare(real(name), "!=", others[name])]
        return has_measure(twice, self.dependent.union(variables(*others.values())[0]))

    def _adopt(self, name: str, proposal: _Proposal, coupled: bool) -> list[str]:
        del self.unknown[name]
        self.solved[name] = proposal.value
        neighbours = [other for formula in self._near(name) for other in self.reals(formula) if other in self.unknown]
        for index in self.mentions[name]:
            formula = self._residue(self.formulas[index], name, proposal)
            self._store(index, substitute([formula], {name: proposal.value})[0] if coupled else formula)
        return neighbours

    def _residue(self, formula: Term, name: str, proposal: _Proposal) -> Term:
        """Return what a formula still says once a definition holds, without the equalities that it came from."""
        used = [equality for equality in self.equalities(formula) if equality in proposal.equalities]
        if not used and (proposal.is_proved or self._has_unknown(formula)):
            return formula
        if proposal.is_proved and proposal.equalities == [formula]:
            return TRUE
        definition = compare(real(name), "==", proposal.value)
        for residue in dict.fromkeys((TRUE, weaken(formula, dict.fromkeys(used, TRUE)))):
            if residue is formula or not is_satisfiable(definition, xor(formula, residue)):
                return residue
        return formula


def _undetermined(name: str) -> ModelError:
    return ModelError(
        f"the real {name!r} is not in `over`, so equalities must give it one value at each point of the support, "
        "but they leave it free or ambiguous on part of it: define it there, or add it to `over`"
    )
