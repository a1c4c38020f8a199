"""Markdown tables and PNG figures."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.worker import Failure


def number(value: float) -> str:
    """Three significant digits, with no exponent on large values."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(cells: Sequence[object]) -> str:
        texts = [number(cell) if isinstance(cell, float) else str(cell).replace("|", "/") for cell in cells]
        return f"| {' | '.join(texts + [''] * (len(header) - len(texts)))} |"

    return "\n".join([line(header), line(["---"] * len(header)), *map(line, rows)]) + "\n"


def model_table(header: list[str], files: dict[str, Path], row: Callable[[Path], list[object]]) -> str:
    """A row for each model: its measurements, or why there are none."""
    rows = []
    for name, path in files.items():
        try:
            rows.append([name, *row(path)])
        except Failure as failure:
            rows.append([name, failure])
    return table(["Model", *header], rows)


@contextmanager
def figure(path: Path, rows: int, columns: int) -> Iterator[Any]:
    """Yield a grid of axes, each row with one y scale, and save it with one legend for all."""
    from matplotlib.figure import Figure

    canvas = Figure(figsize=(1.5 + 3.6 * columns, 3 * rows), layout="constrained")
    grid = canvas.subplots(rows, columns, squeeze=False, sharex="col", sharey="row")
    yield grid
    entries: dict[str, Any] = {}
    for axes in grid.flat:
        axes.grid(alpha=0.3)
        axes.label_outer()
        entries |= {label: handle for handle, label in zip(*axes.get_legend_handles_labels())}
    canvas.legend(list(entries.values()), list(entries), loc="outside right center", frameon=False)
    canvas.savefig(path, dpi=130)
