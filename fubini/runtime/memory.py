"""The memory that this process uses, and how much more the system will let it have."""

import contextlib
import mmap
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# For each version of cgroups: the file of the limit, that of the usage, and the prefix of totals in memory.stat.
_CGROUP_FILES = {
    "cgroup": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    "cgroup2": ("memory.max", "memory.current", ""),
}


class Usage(NamedTuple):
    """Bytes of a process. Only Linux enforces limits on the last two, so elsewhere they are 0."""

    resident: int
    address_space: int = 0
    data: int = 0


class Room(NamedTuple):
    """The bytes that are free under a limit of the system's, and the name of that limit."""

    free: int
    limit: str


def usage() -> Usage:
    """Return what this process uses now."""
    try:
        file = os.open("/proc/self/statm", os.O_RDONLY)  # importing psutil takes longer than most calls
    except OSError:
        import psutil

        return Usage(psutil.Process().memory_info().rss)
    try:
        size, resident, _, _, _, data, _ = os.read(file, 256).split()
    finally:
        os.close(file)
    return Usage(int(resident) * mmap.PAGESIZE, int(size) * mmap.PAGESIZE, int(data) * mmap.PAGESIZE)


def rooms(proc: Path = Path("/proc")) -> Iterator[Room]:
    """Yield the room under each limit at which an allocation would fail or Linux would kill the process."""
    if sys.platform != "linux":
        return
    yield from _under_rlimits()
    with contextlib.suppress(OSError, KeyError, ValueError):
        machine = _fields(proc / "meminfo")
        yield Room(1024 * (machine["MemAvailable"] + machine["SwapFree"]), "the end of this machine's memory")
    with contextlib.suppress(OSError, ValueError):
        for folder, version in _cgroups(proc):
            with contextlib.suppress(OSError, ValueError):  # a group without a limit has no such file, or "max" in it
                yield _under_cgroup(folder, *_CGROUP_FILES[version])


def gibibytes(size: float) -> str:
    """Word a number of bytes."""
    return f"{size / 2**30:.3g} GiB"


def _under_rlimits() -> Iterator[Room]:
    import resource

    _, address_space, data = usage()
    for kind, used, name in (
        (resource.RLIMIT_AS, address_space, "address space (ulimit -v)"),
        (resource.RLIMIT_DATA, data, "data (ulimit -d)"),
    ):
        if (limit := resource.getrlimit(kind)[0]) > 0:  # none is -1
            yield Room(limit - used, f"the system's limit of {gibibytes(limit)} on {name}")


def _cgroups(proc: Path) -> Iterator[tuple[Path, str]]:
    """Yield the folder and the version of this process's memory cgroup, and of each visible one that holds it."""
    groups = {}
    for line in _lines(proc / "self/cgroup"):
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = Path(group)
    for line in _lines(proc / "self/mountinfo"):
        _, _, _, root, mount, *_, version, _, options = line.split(" ")
        if version in groups and (version == "cgroup2" or "memory" in options.split(",")):
            own, top = groups[version], _unescape(root)  # a container mounts only its own part of the tree
            inside = own.relative_to(top) if own.is_relative_to(top) else Path()
            yield from ((_unescape(mount) / level, version) for level in (inside, *inside.parents))


def _under_cgroup(folder: Path, limit_file: str, usage_file: str, prefix: str) -> Room:
    limit, used = (int((folder / name).read_bytes()) for name in (limit_file, usage_file))
    with contextlib.suppress(OSError, KeyError):  # the kernel drops cached files before it kills
        counts = _fields(folder / "memory.stat")
        used -= counts[f"{prefix}inactive_file"] + counts[f"{prefix}active_file"]
    return Room(limit - used, f"the memory limit of {gibibytes(limit)} of this container or job (its cgroup)")


def _lines(path: Path) -> list[str]:
    return os.fsdecode(path.read_bytes()).splitlines()


def _fields(path: Path) -> dict[str, int]:
    return {name.rstrip(":"): int(value) for name, value, *_ in map(str.split, _lines(path))}


def _unescape(path: str) -> Path:
    return Path(re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), path))
