"""The syntax tree of a program, and the words for what a program cannot have."""

import ast
import warnings
from collections.abc import Iterable, Iterator

from fubini.errors import ModelError

OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.MatMult: "@",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
}
COMPARISONS: dict[type, str] = {
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.In: "in",
    ast.NotIn: "not in",
    ast.Is: "is",
    ast.IsNot: "is not",
}
_REFUSALS: dict[type, str] = {
    ast.While: "while is not supported: write `for _ in range(limit)`, and leave it by `break`",
    ast.Global: "global is not supported: return the value, or keep it in a list or a dict",
    ast.Nonlocal: "nonlocal is not supported: return the value, or keep it in a list or a dict",
    ast.ClassDef: "a class is not supported: use functions and dicts",
    ast.Raise: "raise is not supported: to discard a run, write observe(False)",
    ast.Delete: "del is not supported",
    ast.Try: "try is not supported: test with if",
    ast.Match: "match is not supported: use if and elif",
    ast.Set: "a set is supported only after `in`: use a list",
    ast.SetComp: "a set is not supported: use a list",
    ast.JoinedStr: "an f-string is supported only within print",
    ast.NamedExpr: ":= is not supported: assign on a line of its own",
    ast.Yield: "yield is not supported: return a list",
    ast.Attribute: "an attribute cannot be assigned to: use a dict",
    ast.LShift: "<< is not supported: multiply by a power of 2",
    ast.RShift: ">> is not supported: divide by a power of 2 with //",
}


def unsupported(node: ast.AST) -> ModelError:
    """Return the error for a piece of Python that a program cannot have."""
    return ModelError(_REFUSALS.get(type(node)) or f"Python's {type(node).__name__} is not supported")


def cause_of(error: ModelError | RecursionError) -> str:
    """Return what went wrong. Only the functions that go through nested containers recurse."""
    return str(error) if isinstance(error, ModelError) else "a list or a dict is nested too deeply, or holds itself"


def parse(text: str) -> ast.Module:
    """Return the tree of a program."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of odd escapes and numerals, which a host's filter could make errors
            return ast.parse(text)
    except SyntaxError as error:
        raise ModelError(f"line {error.lineno or 1}: malformed program: {error.msg}") from None
    except ValueError as error:
        raise ModelError(f"malformed program: {error}") from None
    except (RecursionError, MemoryError):
        raise ModelError("the program is nested more deeply than Python's parser allows: use sum or a loop") from None


def assigned_names(statements: Iterable[ast.stmt]) -> Iterator[str]:
    """Yield a name for each place that assigns it within some statements, but not within their functions."""
    pending: list[ast.AST] = list(statements)
    while pending:
        match node := pending.pop():
            case ast.Name():
                yield node.id
            case ast.FunctionDef():
                yield node.name
            case ast.Assign():
                pending += node.targets
            case ast.AugAssign() | ast.AnnAssign():
                pending.append(node.target)
            case ast.For():
                pending += [node.target, *node.body, *node.orelse]
            case ast.If():
                pending += node.body + node.orelse
            case ast.Tuple() | ast.List():
                pending += node.elts
            case ast.Starred():
                pending.append(node.value)
