"""Satisfiability in linear real arithmetic, by Z3.

Z3 is imported on first use and called through its C interface, which costs a fraction of its Python classes.
"""

import math
import threading
from collections.abc import Sequence
from typing import Any, TypeAlias

from flint import fmpq

from fubini.budget import seconds_left, tick
from fubini.errors import BudgetError
from fubini.model.terms import (
    Add,
    And,
    Atom,
    Boolean,
    Box,
    Comparison,
    Interval,
    Ite,
    Not,
    Or,
    Polynomial,
    Power,
    Term,
    Truth,
    Xor,
)
from fubini.walk import Recursion, run

Ast: TypeAlias = Any
Literal: TypeAlias = tuple[Atom, bool]

_MAX_TRANSLATIONS = 20_000  # before a thread's context is replaced, which is what frees its memory
_NO_TIMEOUT = 2**32 - 1
_RELATIONS = {"<=": "Z3_mk_le", "<": "Z3_mk_lt", "==": "Z3_mk_eq", ">": "Z3_mk_gt"}


class _Context:
    """A Z3 context, and the translations of terms into it. They live as long as it does."""

    def __init__(self) -> None:
        from z3 import z3core

        self.z3 = z3core
        config = z3core.Z3_mk_config()
        self.ref = z3core.Z3_mk_context(config)
        z3core.Z3_del_config(config)
        self._handler = z3core.Z3_set_error_handler(self.ref, lambda *_: None)  # the default one exits
        self.sort = z3core.Z3_mk_real_sort(self.ref)
        self.timeout = _NO_TIMEOUT
        self.translations: dict[object, Ast] = {}

    def __del__(self) -> None:
        if hasattr(self, "ref") and self.z3.Z3_del_context:  # None while the interpreter shuts down
            self.z3.Z3_del_context(self.ref)
            del self.ref  # the collector may finalise a context before its solvers

    def variadic(self, make: Any, args: Sequence[Ast]) -> Ast:
        return args[0] if len(args) == 1 else make(self.ref, len(args), (self.z3.Ast * len(args))(*args))

    def number(self, value: fmpq | int) -> Ast:
        return self.z3.Z3_mk_numeral(self.ref, str(fmpq(value)), self.sort)

    def variable(self, name: str, sort: Any = None) -> Ast:
        """Return a real, or a variable of another sort. Z3 sees a number, as it cannot take every name."""
        if name not in self.translations:
            symbol = self.z3.Z3_mk_int_symbol(self.ref, len(self.translations))
            self.translations[name] = self.z3.Z3_mk_const(self.ref, symbol, sort or self.sort)
        return self.translations[name]

    def times(self, factor: fmpq | int, ast: Ast) -> Ast:
        return ast if factor == 1 else self.variadic(self.z3.Z3_mk_mul, (self.number(factor), ast))

    def compare(self, left: Ast, relation: str, bound: fmpq | int) -> Ast:
        return getattr(self.z3, _RELATIONS[relation])(self.ref, left, self.number(bound))

    def form(self, atom: Atom) -> Ast:
        if atom.form not in self.translations:
            summands = [self.times(a, self.variable(name)) for name, a in atom.form]
            self.translations[atom.form] = self.variadic(self.z3.Z3_mk_add, summands)
        return self.translations[atom.form]

    def translate(self, term: Term, multiplier: Ast = None) -> Recursion[Ast]:
        """Translate a formula or a piecewise-linear expression; or a piecewise-constant one times `multiplier`."""
        key = term if multiplier is None else (term, multiplier.value)
        if key not in self.translations:
            tick()
            self.translations[key] = yield self._formula(term) if term.is_formula else self._real(term, multiplier)
        return self.translations[key]

    def _formula(self, term: Term) -> Recursion[Ast]:
        z3, args = self.z3, []
        for arg in term.args:
            args.append((yield self.translate(arg)))
        if type(term) is Truth:
            return (z3.Z3_mk_true if term.value else z3.Z3_mk_false)(self.ref)
        if type(term) is Boolean:
            symbol = z3.Z3_mk_string_symbol(self.ref, f"b{len(self.translations)}")
            return z3.Z3_mk_const(self.ref, symbol, z3.Z3_mk_bool_sort(self.ref))
        if type(term) is Atom:
            return self.compare(self.form(term), term.relation, term.bound)
        if type(term) is Comparison:
            return self.compare(args[0], term.relation, 0)
        if isinstance(term, And | Or):
            return self.variadic(z3.Z3_mk_and if type(term) is And else z3.Z3_mk_or, args)
        return {Not: z3.Z3_mk_not, Xor: z3.Z3_mk_xor, Ite: z3.Z3_mk_ite}[type(term)](self.ref, *args)

    def _real(self, term: Term, multiplier: Ast) -> Recursion[Ast]:
        if type(term) is Polynomial:
            scaled = [(c, self.variable(m[0][0]) if m else multiplier) for m, c in term.coefficients.items()]
            summands = [self.number(c) if ast is None else self.times(c, ast) for c, ast in scaled]
            return self.variadic(self.z3.Z3_mk_add, summands or [self.number(0)])
        if isinstance(term, Add | Ite):
            args = []
            for arg in term.args:
                args.append((yield self.translate(arg, None if arg.is_formula else multiplier)))
            return self.variadic(self.z3.Z3_mk_add, args) if type(term) is Add else self.z3.Z3_mk_ite(self.ref, *args)
        # A product stays linear when the piecewise-constant factors are multiplied into the rest, branch by branch.
        factors = term.args * term.exponent if type(term) is Power else term.args
        for factor in sorted(factors, key=lambda arg: (-arg.degree, not arg.args)):
            multiplier = yield self.translate(factor, multiplier)
        return multiplier


class _PerThread(threading.local):
    context: _Context | None = None
    cell: "_Cell | None" = None


_thread = _PerThread()


class Solver:
    """A conjunction of formulas, read literally: strictness and equalities count. It belongs to one thread."""

    def __init__(self, *formulas: Term) -> None:
        if _thread.context is None or len(_thread.context.translations) > _MAX_TRANSLATIONS:
            _thread.context = _Context()
        self._context = context = _thread.context
        self._z3, self._ref = z3, ref = context.z3, context.ref
        self._solver = z3.Z3_mk_solver_for_logic(ref, z3.Z3_mk_string_symbol(ref, "QF_LRA"))
        z3.Z3_solver_inc_ref(ref, self._solver)
        z3.Z3_solver_push(ref, self._solver)  # selects the incremental engine
        self.add(*formulas)

    def __del__(self) -> None:
        if hasattr(self, "_solver") and hasattr(self._context, "ref") and self._z3.Z3_solver_dec_ref:
            self._z3.Z3_solver_dec_ref(self._ref, self._solver)

    def add(self, *formulas: Term) -> None:
        """Conjoin more formulas."""
        for formula in formulas:
            self._z3.Z3_solver_assert(self._ref, self._solver, run(self._context.translate(formula)))

    def is_satisfiable(self, *assumptions: Term) -> bool:
        """Return whether the conjunction has a solution in which the assumptions hold."""
        return self._check([run(self._context.translate(formula)) for formula in assumptions])

    def _check(self, assumptions: Sequence[Ast]) -> bool:
        z3, ref, array = self._z3, self._ref, (self._z3.Ast * len(assumptions))(*assumptions)
        while True:
            tick()
            timeout = math.ceil(min(1000 * seconds_left() + 1, _NO_TIMEOUT))
            if timeout != self._context.timeout:
                self._context.timeout = timeout
                z3.Z3_update_param_value(ref, "timeout", str(timeout))
            if answer := z3.Z3_solver_check_assumptions(ref, self._solver, len(array), array):
                return bool(answer > 0)
            reason = z3.Z3_solver_get_reason_unknown(ref, self._solver)
            if seconds_left() > 0.01:
                if "interrupted" in reason or "canceled" in reason:
                    raise KeyboardInterrupt
                raise BudgetError(f"Z3 gave up: {reason}")


class _Cell(Solver):
    """An open polytope that changes little from one check to the next."""

    def __init__(self) -> None:
        super().__init__()
        self._sides: dict[str, tuple[Interval, Ast]] = {}

    def has_interior(self, literals: Sequence[Literal], box: Box) -> bool:
        context, known = self._context, self._context.translations
        for literal in literals:
            if literal not in known:
                atom, value = literal
                known[literal] = context.compare(context.form(atom), "<" if value else ">", atom.bound)
        names = {name: None for atom, _ in literals for name, _ in atom.form}
        return self._check([known[literal] for literal in literals] + [self._side(n, box[n]) for n in names])

    def _side(self, name: str, interval: Interval) -> Ast:
        if name not in self._sides or self._sides[name][0] is not interval:
            context, real = self._context, self._context.variable(name)
            inside = context.compare(real, ">", interval[0]), context.compare(real, "<", interval[1])
            self._sides[name] = interval, context.variadic(self._z3.Z3_mk_and, inside)
        return self._sides[name][1]


class Theory:
    """Consistency of linear literals inside a box, up to null sets."""

    def __init__(self, box: Box) -> None:
        self.box = box

    def has_interior(self, literals: Sequence[Literal]) -> bool:
        """Return whether the literals and the bounds of their reals can all hold strictly."""
        if _thread.cell is None or len(_thread.cell._context.translations) > _MAX_TRANSLATIONS:
            _thread.cell = _Cell()
        return _thread.cell.has_interior(literals, self.box)
