"""Terms as Z3 expressions."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from flint import fmpq

from fubini.geometry.libz3 import Calls, Pointer
from fubini.model.terms import Add, And, Atom, Boolean, Comparison, Ite, Not, Or, Polynomial, Power, Term, Truth, Xor
from fubini.runtime.budget import tick
from fubini.runtime.walk import Recursion

Ast: TypeAlias = Any

_RELATIONS = {"<=": "mk_le", "<": "mk_lt", "==": "mk_eq"}


class Context:
    """A Z3 context, and the translations of terms into it. They live as long as it does."""

    def __init__(self) -> None:
        self.z3 = Calls()
        self.sort = self.z3.mk_real_sort()
        self.translations: dict[object, Ast] = {}
        self.longest = 0  # bits of any coefficient so far
        self.dropped: list[Pointer] = []  # solvers that are yet to be freed

    def variadic(self, make: Any, args: Sequence[Ast]) -> Ast:
        return args[0] if len(args) == 1 else make(len(args), (Pointer * len(args))(*args))

    def number(self, value: fmpq | int) -> Ast:
        return self.z3.mk_numeral(str(fmpq(value)).encode(), self.sort)

    def variable(self, name: str) -> Ast:
        """Return a real. Z3 sees a number, as it cannot take every name."""
        if name not in self.translations:
            symbol = self.z3.mk_int_symbol(len(self.translations))
            self.translations[name] = self.z3.mk_const(symbol, self.sort)
        return self.translations[name]

    def times(self, factor: fmpq | int, ast: Ast) -> Ast:
        self.longest = max(self.longest, fmpq(factor).height_bits())
        return ast if factor == 1 else self.variadic(self.z3.mk_mul, (self.number(factor), ast))

    def compare(self, left: Ast, relation: str, bound: fmpq | int) -> Ast:
        return getattr(self.z3, _RELATIONS[relation])(left, self.number(bound))

    def form(self, atom: Atom) -> Ast:
        if atom.form not in self.translations:
            summands = [self.times(a, self.variable(name)) for name, a in atom.form]
            self.translations[atom.form] = self.variadic(self.z3.mk_add, summands)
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
            return (z3.mk_true if term.value else z3.mk_false)()
        if type(term) is Boolean:
            symbol = z3.mk_string_symbol(b"b%d" % len(self.translations))
            return z3.mk_const(symbol, z3.mk_bool_sort())
        if type(term) is Atom:
            return self.compare(self.form(term), term.relation, term.bound)
        if type(term) is Comparison:
            return self.compare(args[0], term.relation, 0)
        if isinstance(term, And | Or):
            return self.variadic(z3.mk_and if type(term) is And else z3.mk_or, args)
        return {Not: z3.mk_not, Xor: z3.mk_xor, Ite: z3.mk_ite}[type(term)](*args)

    def _real(self, term: Term, multiplier: Ast) -> Recursion[Ast]:
        if type(term) is Polynomial:
            scaled = [(c, self.variable(m[0][0]) if m else multiplier) for m, c in term.coefficients.items()]
            summands = [self.number(c) if ast is None else self.times(c, ast) for c, ast in scaled]
            return self.variadic(self.z3.mk_add, summands or [self.number(0)])
        if isinstance(term, Add | Ite):
            args = []
            for arg in term.args:
                args.append((yield self.translate(arg, None if arg.is_formula else multiplier)))
            return self.variadic(self.z3.mk_add, args) if type(term) is Add else self.z3.mk_ite(*args)
        # A product stays linear when the piecewise-constant factors are multiplied into the rest, branch by branch.
        factors = term.args * term.exponent if type(term) is Power else term.args
        for factor in sorted(factors, key=lambda arg: (-arg.degree, not arg.args)):
            multiplier = yield self.translate(factor, multiplier)
        return multiplier
