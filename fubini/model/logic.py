"""Constructors of formulas. Each simplifies, so that equivalent residual formulas tend to be one term."""

from collections.abc import Iterable

from fubini.model.terms import FALSE, TRUE, And, Boolean, Ite, Not, Or, Term, Truth, Xor, intern, shared


def truth(value: bool) -> Term:
    """Return `TRUE` or `FALSE`."""
    return TRUE if value else FALSE


def boolean(name: str) -> Term:
    """Return the Boolean variable of this name."""
    return intern(name, Boolean, name)


def negate(formula: Term) -> Term:
    """Return `not formula`."""
    if type(formula) is Not:
        return formula.args[0]
    if type(formula) is Truth:
        return truth(not formula.value)
    return intern((Not, formula), Not, (formula,))


def signed(formula: Term) -> tuple[Term, bool]:
    """Return a formula without its outer negation, and whether it had none."""
    return (formula.args[0], False) if type(formula) is Not else (formula, True)


def conjoin(formulas: Iterable[Term]) -> Term:
    """Return the conjunction of any number of formulas."""
    args = _operands(formulas, neutral=TRUE, absorbing=FALSE)
    if len(args) == 2 and type(args[0]) is Or and type(args[1]) is Not:
        either, both = args[0], args[1].args[0]
        if type(both) is And and len(both.args) == 2 and both.args == either.args:
            return xor(*both.args)  # as formats without an exclusive or spell it
    return args[0] if len(args) == 1 else intern((And, args), And, args)


def disjoin(formulas: Iterable[Term]) -> Term:
    """Return the disjunction of any number of formulas."""
    args = _operands(formulas, neutral=FALSE, absorbing=TRUE)
    return args[0] if len(args) == 1 else intern((Or, args), Or, args)


def _operands(formulas: Iterable[Term], neutral: Term, absorbing: Term) -> tuple[Term, ...]:
    distinct = dict.fromkeys(formulas)
    distinct.pop(neutral, None)
    if absorbing in distinct or [f for f in distinct if type(f) is Not and f.args[0] in distinct]:
        return (absorbing,)
    return tuple(distinct) or (neutral,)


def implies(premise: Term, conclusion: Term) -> Term:
    """Return `not premise or conclusion`."""
    return disjoin((negate(premise), conclusion))


def xor(left: Term, right: Term) -> Term:
    """Return the exclusive or. Negations move outward, so a parity has only two residuals."""
    if type(right) is Truth:
        left, right = right, left
    if type(left) is Truth:
        return negate(right) if left.value else right
    (left, left_sign), (right, right_sign) = signed(left), signed(right)
    parity = FALSE if left is right else intern((Xor, left, right), Xor, (left, right))
    return parity if left_sign == right_sign else negate(parity)


def iff(left: Term, right: Term) -> Term:
    """Return the equivalence of two formulas."""
    return negate(xor(left, right))


def ite(condition: Term, then: Term, otherwise: Term) -> Term:
    """Return if-then-else, between two formulas or two real expressions."""
    if type(condition) is Not:
        condition, then, otherwise = condition.args[0], otherwise, then
    if type(condition) is Truth:
        return then if condition.value else otherwise
    then, otherwise = shared(then), shared(otherwise)
    if then is otherwise:
        return then
    if type(then) is Truth:
        return disjoin((condition, otherwise)) if then.value else conjoin((negate(condition), otherwise))
    if type(otherwise) is Truth:
        return implies(condition, then) if otherwise.value else conjoin((condition, then))
    if signed(then)[0] is signed(otherwise)[0]:
        return xor(condition, otherwise)
    args = (condition, then, otherwise)
    return intern((Ite, args), Ite, args)
