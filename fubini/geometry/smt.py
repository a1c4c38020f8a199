"""Satisfiability in linear real arithmetic. Z3 is loaded when it is first needed."""

import math
import threading
from collections.abc import Sequence
from typing import TypeAlias

from flint import fmpq

from fubini.errors import BudgetError
from fubini.geometry.libz3 import Pointer, library
from fubini.geometry.simplex import Constraint, Tableau, constraint_of
from fubini.geometry.translation import Ast, Context
from fubini.model.comparisons import atom
from fubini.model.logic import negate
from fubini.model.terms import Atom, Box, Term
from fubini.runtime.budget import is_counting, spend, tick
from fubini.runtime.walk import run
from fubini.runtime.workers import watch

Literal: TypeAlias = tuple[Atom, bool]

_MAX_TRANSLATIONS = 20_000  # before a thread's context is replaced, which is what frees its memory
_MAX_SIMPLEX_SIZE = 400  # coefficients, and 4 more for each literal; the tableau is dense
_MAX_TABLEAUX = 1000  # kept as starting points, before all are dropped to bound the memory
_QUICK_STEPS = 20_000  # of Z3's, which usually take some 10 ms: beside them a thread of its own costs a check little
_SHORT_BITS = 24  # of a coefficient, up to which those steps took 0.2 s at worst, on dense systems
_CHECK_SECONDS, _QUICK_SECONDS = 0.002, 0.04  # typical of a check, and of one that uses all those steps
_UNLIMITED = 2**32 - 1  # the greatest unsigned integer, which Z3 reads as no limit


class _PerThread(threading.local):
    context: Context | None = None
    solver: "Solver | None" = None  # one without formulas, as making a solver costs as much as ten checks


_thread = _PerThread()


def _context() -> Context:
    context = _thread.context
    if context is None or len(context.translations) > _MAX_TRANSLATIONS or context.z3.library is not library():
        _thread.solver = None
        _thread.context = context = Context()
    return context


class _Z3Solver:
    """A solver of Z3's that holds some formulas."""

    def __init__(self, context: Context, formulas: Sequence[Term]) -> None:
        self.context, self.z3, self._has_propagated = context, context.z3, False
        z3, symbol = self.z3, self.z3.mk_string_symbol
        while context.dropped:
            z3.library.solver_dec_ref(z3.ref, context.dropped.pop())
        solver = z3.mk_solver_for_logic(symbol(b"QF_LRA"))
        z3.solver_inc_ref(solver)
        self.ref, options = solver, z3.mk_params()
        z3.params_inc_ref(options)
        z3.params_set_bool(options, symbol(b"ctrl_c"), False)  # or Z3 swaps the host's handler, and restores it badly
        z3.params_set_bool(options, symbol(b"model"), True)  # this and the next matter if the library is the host's too
        for name in (b"timeout", b"max_conflicts"):
            z3.params_set_uint(options, symbol(name), _UNLIMITED)
        z3.solver_set_params(solver, options)
        z3.params_dec_ref(options)
        for formula in self._translate(formulas):
            z3.solver_assert(solver, formula)

    def __del__(self) -> None:
        if hasattr(self, "ref"):  # the collector may call this while another thread is inside the context
            self.context.dropped.append(self.ref)

    def attempt(self, assumptions: Sequence[Term]) -> bool | None:
        """Check for a few steps, or give up with None. After that, or an exception, the solver is of no use."""
        return self._check(self._translate(assumptions), self._steps(1))

    def _steps(self, effort: int) -> int:
        slowdown = max(self.context.longest / _SHORT_BITS, 1) ** 2  # of a step, as Z3's products are quadratic
        return min(math.ceil(effort * _QUICK_STEPS / slowdown), _UNLIMITED)

    def finish(self, assumptions: Sequence[Term], effort: int) -> bool | None:
        """Check on another thread, so that this one can heed signals and its budget.

        It gives up after `effort` times the steps of an `attempt`, unless that is zero.
        """
        z3, asts = self.z3, self._translate(assumptions)
        own, _thread.context = _thread.context, None  # a second Ctrl-C could leave that thread inside it
        answer = watch(
            lambda: self._check(asts, self._steps(effort)), lambda: z3.library.solver_interrupt(z3.ref, self.ref)
        )
        _thread.context = own
        if answer is None and not effort:
            raise BudgetError(f"Z3 gave up: {z3.solver_get_reason_unknown(self.ref).decode()}")
        return answer

    def _translate(self, formulas: Sequence[Term]) -> list[Ast]:
        return [run(self.context.translate(formula)) for formula in formulas]

    def _check(self, assumptions: Sequence[Ast], steps: int) -> bool | None:
        z3 = self.z3
        z3.update_param_value(b"rlimit", b"%d" % steps)
        if assumptions:
            if not self._propagate():
                return None
            z3.solver_push(self.ref)
        for assumption in assumptions:
            z3.solver_assert(self.ref, assumption)
        answer: int = z3.solver_check(self.ref)
        if assumptions and answer:
            z3.solver_pop(self.ref, 1)
        return answer > 0 if answer else None

    def _propagate(self) -> bool:
        """Draw the formulas' direct consequences, once. A push would do it too, but with no way to stop its simplex."""
        if not self._has_propagated:
            self._has_propagated = self.z3.solver_check_assumptions(self.ref, 1, (Pointer * 1)(self.z3.mk_false())) != 0
        return self._has_propagated

    def value(self, name: str) -> fmpq:
        """Return the value of a real in the solution just found."""
        variable, value = self.context.variable(name), (Pointer * 1)()
        self.z3.model_eval(self.z3.solver_get_model(self.ref), variable, True, value)
        return fmpq(self.z3.get_numeral_string(value[0]).decode())


class Solver:
    """A conjunction of formulas, read literally: strictness and equalities count. It belongs to one thread.

    Python runs no signal handler while Z3 works, so checks get a few steps only. The first that needs more starts
    again without a limit, on a thread that this one watches, and later ones go straight there. No clock has a say.
    """

    def __init__(self, *formulas: Term) -> None:
        self._formulas, self.is_hard = formulas, False
        self._idle: _Z3Solver | None = None

    def allows(self, *assumptions: Term) -> bool:
        """Return whether the conjunction has a solution in which the assumptions hold."""
        spend(_CHECK_SECONDS)
        solver, self._idle = self._idle, None  # whatever stops a check may leave its assumptions behind
        answer = None
        if not self.is_hard:
            solver = solver or _Z3Solver(_context(), self._formulas)
            if (answer := solver.attempt(assumptions)) is None:
                solver, self.is_hard = None, True
        effort = 1
        while answer is None:
            effort = 4 * effort * is_counting()  # where steps decide, a check is paid for in advance
            spend(effort * _QUICK_SECONDS)
            solver = solver or _Z3Solver(_context(), self._formulas)
            if (answer := solver.finish(assumptions, effort)) is None:
                solver = None
        self._idle = solver
        return answer

    def witness(self, name: str) -> fmpq | None:
        """Return the value of a real in some solution, or None if there is no solution."""
        return self._idle.value(name) if self.allows() and self._idle else None


def is_satisfiable(*formulas: Term) -> bool:
    """Return whether some formulas, read literally, can hold together."""
    _context()
    solver, _thread.solver = _thread.solver or Solver(), None
    answer = solver.allows(*formulas)
    _thread.solver = None if solver.is_hard else solver
    return answer


class Theory:
    """Consistency of linear literals inside a box, up to null sets.

    Small cells are settled by the simplex, from the longest prefix of their literals that was seen before. Z3 takes
    those that are large or on which the simplex stalls.
    """

    def __init__(self, box: Box) -> None:
        self.box = box
        self._tableaux: dict[tuple[Literal, ...], Tableau] = {}
        self._constraints: dict[Literal, Constraint] = {}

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
            self._tableaux, self._constraints = {}, {}
        tableaux, constraints, known = self._tableaux, self._constraints, len(literals) - 1
        while known > 0 and literals[:known] not in tableaux:
            known -= 1
        tableau = tableaux[literals[:known]] if known > 0 else Tableau({}, [], {}, set())
        for literal in literals[known:]:
            if literal not in constraints:
                constraints[literal] = constraint_of(*literal, self.box)
            tableau = tableau.with_constraint(constraints[literal])
        answer = tableau.restore()
        tableaux[literals] = tableau
        return answer
