"""Satisfiability in linear real arithmetic. Z3 is imported when it is first needed."""

import threading
from collections.abc import Sequence
from typing import TypeAlias

from flint import fmpq

from fubini.budget import seconds_left, tick
from fubini.compiler.simplex import HalfSpace, Tableau, half_space
from fubini.compiler.translation import Context
from fubini.errors import BudgetError
from fubini.model.arithmetic import atom
from fubini.model.logic import negate
from fubini.model.terms import Atom, Box, Term
from fubini.walk import run

Literal: TypeAlias = tuple[Atom, bool]

_MAX_TRANSLATIONS = 20_000  # before a thread's context is replaced, which is what frees its memory
_MAX_SIMPLEX_SIZE = 400  # coefficients, and 4 more for each literal; the tableau is dense
_MAX_TABLEAUX = 1000
_NO_TIMEOUT = 2**32 - 1
_CLOCK_SLACK = 0.01  # seconds


class _PerThread(threading.local):
    context: Context | None = None
    solver: "Solver | None" = None  # one without formulas, as making a solver costs as much as ten checks


_thread = _PerThread()


def _context() -> Context:
    if _thread.context is None or len(_thread.context.translations) > _MAX_TRANSLATIONS:
        from z3 import z3core

        _thread.context, _thread.solver = Context(z3core), None
    return _thread.context


class Solver:
    """A conjunction of formulas, read literally: strictness and equalities count. It belongs to one thread."""

    def __init__(self, *formulas: Term) -> None:
        self._context = _context()
        self._z3, self._ref = z3, ref = self._context.z3, self._context.ref
        self._solver = z3.Z3_mk_solver_for_logic(ref, z3.Z3_mk_string_symbol(ref, "QF_LRA"))
        z3.Z3_solver_inc_ref(ref, self._solver)
        if threading.current_thread() is not threading.main_thread():  # or Z3 would take the main thread's Ctrl-C
            options = z3.Z3_mk_params(ref)
            z3.Z3_params_inc_ref(ref, options)
            z3.Z3_params_set_bool(ref, options, z3.Z3_mk_string_symbol(ref, "ctrl_c"), False)
            z3.Z3_solver_set_params(ref, self._solver, options)
            z3.Z3_params_dec_ref(ref, options)
        self._assert(formulas)

    def __del__(self) -> None:
        if hasattr(self, "_solver") and hasattr(self._context, "ref") and self._z3.Z3_solver_dec_ref:
            self._z3.Z3_solver_dec_ref(self._ref, self._solver)

    def allows(self, *assumptions: Term) -> bool:
        """Return whether the conjunction has a solution in which the assumptions hold."""
        self._z3.Z3_solver_push(self._ref, self._solver)
        try:
            self._assert(assumptions)
            return self._check()
        finally:
            self._z3.Z3_solver_pop(self._ref, self._solver, 1)

    def witness(self, name: str) -> fmpq | None:
        """Return the value of a real in some solution, or None if there is no solution."""
        if not self._check():
            return None
        z3, ref, variable, value = self._z3, self._ref, self._context.variable(name), (self._z3.Ast * 1)()
        z3.Z3_model_eval(ref, z3.Z3_solver_get_model(ref, self._solver), variable, True, value)
        return fmpq(z3.Z3_get_numeral_string(ref, value[0]))

    def _assert(self, formulas: Sequence[Term]) -> None:
        for formula in formulas:
            self._z3.Z3_solver_assert(self._ref, self._solver, run(self._context.translate(formula)))

    def _check(self) -> bool:
        while True:
            tick()
            self._z3.Z3_update_param_value(self._ref, "timeout", str(int(min(1000 * seconds_left() + 1, _NO_TIMEOUT))))
            if answer := self._z3.Z3_solver_check_assumptions(self._ref, self._solver, 0, None):
                return bool(answer > 0)
            # Z3 words a time-out and Ctrl-C alike, so the clock tells them apart. The next tick reports a time-out.
            if seconds_left() > _CLOCK_SLACK:
                reason = self._z3.Z3_solver_get_reason_unknown(self._ref, self._solver)
                if "interrupted" in reason or "canceled" in reason:
                    raise KeyboardInterrupt
                raise BudgetError(f"Z3 gave up: {reason}")


def is_satisfiable(*formulas: Term) -> bool:
    """Return whether some formulas, read literally, can hold together."""
    _context()
    solver, _thread.solver = _thread.solver or Solver(), None
    answer = solver.allows(*formulas)
    _thread.solver = solver  # not after an interrupt, which may have left formulas in it
    return answer


class Theory:
    """Consistency of linear literals inside a box, up to null sets.

    Small cells are settled by the simplex, from the longest prefix of their literals that was seen before. Z3 takes
    those that are large or on which the simplex stalls.
    """

    def __init__(self, box: Box) -> None:
        self.box = box
        self._tableaux: dict[tuple[Literal, ...], Tableau] = {}
        self._half_spaces: dict[Literal, HalfSpace] = {}

    def has_interior(self, literals: Sequence[Literal]) -> bool:
        """Return whether the literals and the bounds of their reals can all hold strictly."""
        tick()
        is_small = sum([len(leaf.form) + 4 for leaf, _ in literals]) <= _MAX_SIMPLEX_SIZE
        answer = self._simplex(tuple(literals)) if is_small else None
        if answer is not None:
            return answer
        sides = [(leaf.form, leaf.bound, holds) for leaf, holds in literals]
        for name in {name: None for form, _, _ in sides for name, _ in form}:
            sides += [(((name, 1),), self.box[name][0], False), (((name, 1),), self.box[name][1], True)]
        return is_satisfiable(*[atom(f, "<", b) if below else negate(atom(f, "<=", b)) for f, b, below in sides])

    def _simplex(self, literals: tuple[Literal, ...]) -> bool | None:
        if len(self._tableaux) > _MAX_TABLEAUX:
            self._tableaux, self._half_spaces = {}, {}
        tableaux, half_spaces, known = self._tableaux, self._half_spaces, len(literals) - 1
        while known > 0 and literals[:known] not in tableaux:
            known -= 1
        tableau = tableaux[literals[:known]] if known > 0 else Tableau({}, [], {}, set())
        for literal in literals[known:]:
            if literal not in half_spaces:
                half_spaces[literal] = half_space(*literal, self.box)
            tableau = tableau.with_constraint(half_spaces[literal])
        answer = tableau.restore()
        tableaux[literals] = tableau
        return answer
