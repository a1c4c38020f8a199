"""Model files: which format a path holds, or should hold."""

import os
import re
from pathlib import Path
from typing import get_args

from fubini.errors import ModelError
from fubini.formats.bif import read_bif
from fubini.formats.density import read_density
from fubini.formats.native import is_native, read_native, write_native
from fubini.formats.places import located
from fubini.formats.programs.reading import read_program
from fubini.formats.smtlib import Role, Script
from fubini.formats.writing import DomainSpelling, write_density, write_smtlib
from fubini.model.functions import EXP, calls
from fubini.model.specification import Specification
from fubini.runtime.files import FilePath, as_path, is_stream, read_text, write_atomically

_DENSITY_SUFFIXES = (".json", ".density")
_SMTLIB_SUFFIXES = (".smt2", ".smt", ".smtlib")
_PARTS: dict[Role, tuple[str, ...]] = {
    "support": (".support",),
    "weights": (".weights", ".weight"),  # pywmi uses both
    "query": (".query",),
}
_BIF_START = re.compile(r"\s*network\s")
_SMTLIB_START = re.compile(r"\s*[(;]")


def read_model(path: FilePath) -> Specification:
    """Return the model in a file. Suffixes vary among WMI tools, so the first character tells their formats apart."""
    file = as_path(path)
    if any(file.suffix in suffixes for suffixes in _PARTS.values()):
        return _read_parts(file.with_suffix(""), named=file.suffix)
    if not os.path.isfile(file) and os.path.isfile(f"{file}.support"):
        return _read_parts(file, named=".support")
    with located(path):
        text = read_text(file)
        if not text or text.isspace():
            raise ModelError("the file is empty")
        if file.suffix.lower() == ".ppl":
            return read_program(text, {})
        if file.suffix.lower() == ".bif" or _BIF_START.match(text):
            return read_bif(text)
        if not _SMTLIB_START.match(text):
            return read_native(text) if is_native(text) else read_density(text)
        script = Script()
        script.read(text)
        return script.specification()


def _read_parts(prefix: Path, named: str) -> Specification:
    """Read the support and the part with the suffix `named`, and the other parts if they exist."""
    script = Script()
    for role, suffixes in _PARTS.items():
        if file := _part(prefix, suffixes, required=(".support", named)):
            with located(file):
                script.read(read_text(file), role)
    with located(prefix):
        return script.specification()


def _part(prefix: Path, suffixes: tuple[str, ...], required: tuple[str, ...]) -> Path | None:
    chosen = [s for s in suffixes if s in required] or [s for s in suffixes if os.path.lexists(f"{prefix}{s}")]
    files = [f"{prefix}{suffix}" for suffix in chosen]
    if len(files) > 1:
        raise ModelError(f"both {' and '.join(files)} exist: pass the path of the one that belongs to the model")
    return Path(files[0]) if files else None


def _calls_more_than_exp(model: Specification) -> bool:
    return any(call.function is not EXP for call in calls(model.weight))


def write_model(path: FilePath, model: Specification, domain: DomainSpelling) -> None:
    """Write a model in the format that the suffix names. A stream without one gets density JSON."""
    suffix = as_path(path).suffix.lower() or (".json" if is_stream(path) else "")
    with located(path):
        if domain not in get_args(DomainSpelling):
            raise ModelError(f"domain must be 'wmpy' or 'pywmi', not {domain!r:.60}")
        if suffix not in _DENSITY_SUFFIXES + _SMTLIB_SUFFIXES:
            raise ModelError("the suffix must be .json for density JSON, or .smt2 for SMT-LIB")
        if model.laws or model.definitions or model.names or _calls_more_than_exp(model):
            if suffix != ".json":
                raise ModelError("a program, a network, or a model with categories can be saved only as .json")
            text = write_native(model)
        else:
            text = write_density(model, domain) if suffix in _DENSITY_SUFFIXES else write_smtlib(model)
    write_atomically(path, text.encode())
