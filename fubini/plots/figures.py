"""Axes to draw on, and the files that they are saved in."""

import importlib
import io
from typing import TYPE_CHECKING, Any, TypeAlias

from fubini.errors import FubiniError
from fubini.runtime.files import FilePath, as_path, is_stream, write_atomically

if TYPE_CHECKING:
    import matplotlib.axes

Axes: TypeAlias = "matplotlib.axes.Axes"

COLOUR = "#1f5f9f"
_FIGURE = {"figsize": (6.4, 4.4), "layout": "constrained"}
_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "eps")


def _matplotlib(module: str) -> Any:
    try:
        return importlib.import_module(f"matplotlib.{module}")
    except ImportError:
        raise FubiniError(
            "pictures need matplotlib, which is in the extra `plot`: run pip install '.[plot]' in Fubini's folder"
        ) from None


def axes_or_new(ax: "Axes | None") -> "Axes":
    """Return the user's axes, or new ones that `pyplot.show` and notebooks will display."""
    if ax is None:
        ax = _matplotlib("pyplot").subplots(**_FIGURE)[1]
    if not isinstance(ax, _matplotlib("axes").Axes):
        raise FubiniError(f"ax must be matplotlib's Axes, not {ax!r:.60}")
    return ax  # type: ignore[no-any-return]


def label(ax: "Axes", x: str, y: str) -> None:
    """Name the axes. A variable's name may hold `$` or `\\`, which must not be read as TeX."""
    ax.set_xlabel(x, parse_math=False, usetex=False)
    ax.set_ylabel(y, parse_math=False, usetex=False)


class Picture:
    """A figure that is bound for a file, and needs no display."""

    def __init__(self, path: FilePath) -> None:
        self._path = as_path(path)
        self._format = self._path.suffix[1:].lower() or ("png" if is_stream(path) else "")
        if self._format not in _FORMATS:
            raise FubiniError(f"cannot write {path}: a picture's suffix must be one of {', '.join(_FORMATS)}")
        self._figure = _matplotlib("figure").Figure(**_FIGURE)
        self.axes: Axes = self._figure.subplots()

    def save(self) -> None:
        """Write the file."""
        image = io.BytesIO()
        self._figure.savefig(image, format=self._format, dpi=150)
        write_atomically(self._path, image.getvalue())
