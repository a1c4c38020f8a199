"""A circuit as Graphviz DOT."""

from fubini.circuits.nodes import (
    Call,
    Choice,
    Convolution,
    Decision,
    Integral,
    Node,
    Parameter,
    Polynomial,
    Product,
    nodes,
)
from fubini.model.arithmetic import linear
from fubini.model.printing import show
from fubini.runtime.budget import tick

_LONGEST_LABEL = 48  # characters, so that one long polynomial does not stretch the whole picture
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})  # Graphviz reads HTML entities in any label

_LEAF = 'shape=box, fillcolor="#f2f2f2"'
_BRANCH = 'shape=box, style="rounded,filled", fillcolor="#fdebc8"'
_INTEGRAL = 'shape=ellipse, fillcolor="#d3e5f5"'
_OPERATOR = "shape=circle, width=0.3, fixedsize=true"


def to_dot(root: Node) -> str:
    """Return the graph of a circuit. A decision's edge is solid where its literal holds, and dashed elsewhere."""
    lines = [
        'node [fontname="Helvetica", fontsize=11, height=0.3, margin="0.08,0.04", style=filled, fillcolor=white]',
        'edge [arrowsize=0.6, color="#555555"]',
    ]
    numbers: dict[Node, int] = {}
    for number, node in enumerate(nodes(root)):
        tick()
        numbers[node] = number
        label, look = _appearance(node)
        lines.append(f'n{number} [label="{_escape(label)}", {look}]')
        for position, child in enumerate(node.children):
            is_negative = position == 1 and isinstance(node, Decision | Choice)
            lines.append(f"n{number} -> n{numbers[child]}{' [style=dashed]' * is_negative}")
    return "digraph circuit {\n" + "".join([f"  {line};\n" for line in lines]) + "}\n"


def _appearance(node: Node) -> tuple[str, str]:
    match node:
        case Polynomial() | Call():
            return show(node.term, _LONGEST_LABEL), _LEAF
        case Parameter():
            return f"weight {node.number} on {min(node.scope)}", _LEAF
        case Decision():
            return show(node.atom, _LONGEST_LABEL), _BRANCH
        case Choice():
            return f"Σ {node.name}", _BRANCH
        case Integral():
            return f"∫ d {node.name}", _INTEGRAL
        case Convolution():
            return f"∫ {node.name} = {show(linear(node.form), _LONGEST_LABEL)}", _INTEGRAL
    return "\N{MULTIPLICATION SIGN}" if isinstance(node, Product) else "+", _OPERATOR


def _escape(label: str) -> str:
    visible = "".join([letter if letter.isprintable() else ascii(letter)[1:-1] for letter in label])
    return visible.translate(_ESCAPES)
