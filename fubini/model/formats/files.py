"""Model files: which format a path holds."""

from fubini.files import FilePath, as_path, read_text
from fubini.model.formats.density import read_density
from fubini.model.formats.places import within
from fubini.model.formats.scope import Contents


def read_contents(path: FilePath) -> Contents:
    """Return the model in a file."""
    with within(path):
        return read_density(read_text(as_path(path)))
