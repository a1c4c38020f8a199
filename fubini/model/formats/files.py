"""Model files: which format a path holds, or should hold."""

import os
import re
from pathlib import Path
from typing import get_args

from fubini.errors import ModelError
from fubini.files import FilePath, as_path, read_text, write_atomically
from fubini.model.formats.density import read_density
from fubini.model.formats.places import within
from fubini.model.formats.scope import Contents
from fubini.model.formats.smtlib import Role, Script
from fubini.model.formats.writing import DomainSpelling, write_density, write_smtlib

_DENSITY_SUFFIXES = (".json", ".density")
_SMTLIB_SUFFIXES = (".smt2", ".smt", ".smtlib")
_ROLES: tuple[Role, ...] = get_args(Role)
_SMTLIB_START = re.compile(r"\s*[(;]")


def read_contents(path: FilePath) -> Contents:
    """Return the model in a file. Suffixes vary among tools, so its first character tells the format."""
    file = as_path(path)
    if file.suffix[1:] in _ROLES:
        return _read_parts(file.with_suffix(""), required=file.suffix[1:])
    if not os.path.isfile(file) and os.path.isfile(f"{file}.support"):
        return _read_parts(file, required="support")
    with within(path):
        text = read_text(file)
        if not text or text.isspace():
            raise ModelError("the file is empty")
        if not _SMTLIB_START.match(text):
            return read_density(text)
        script = Script()
        script.read(text)
        return script.contents()


def _read_parts(prefix: Path, required: str) -> Contents:
    """Read `prefix.support`, with `prefix.weights` and `prefix.query` if they exist."""
    script = Script()
    for role in _ROLES:
        file = Path(f"{prefix}.{role}")
        if role in ("support", required) or os.path.lexists(file):
            with within(file):
                script.read(read_text(file), role)
    with within(prefix):
        return script.contents()


def write_contents(path: FilePath, contents: Contents, domain: DomainSpelling) -> None:
    """Write a model in the format that the suffix names."""
    suffix = as_path(path).suffix.lower()
    with within(path):
        if domain not in get_args(DomainSpelling):
            raise ModelError(f"domain must be 'wmpy' or 'pywmi', not {domain!r:.60}")
        if suffix not in _DENSITY_SUFFIXES + _SMTLIB_SUFFIXES:
            raise ModelError("the suffix must be .json for density JSON, or .smt2 for SMT-LIB")
        text = write_density(contents, domain) if suffix in _DENSITY_SUFFIXES else write_smtlib(contents)
    write_atomically(path, text.encode())
