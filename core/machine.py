"""The memory and cores that this process may use.

A container or a cluster's job has less than the machine does. Linux states its limits in *control
groups*, of version 1 or 2, and those of a group's ancestors bind it too.
"""

import ctypes
import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_MEMORY_FILES = (  # the limit, the use, and how `memory.stat` marks a sum over descendants
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
_QUOTA_FILES = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])


def free_memory() -> int:
    """The bytes that can still be taken. Cached files count as free, since they give way."""
    import psutil

    free = psutil.virtual_memory().available
    for group in _groups("memory"):
        for limit, use, total in _MEMORY_FILES:
            with suppress(OSError, ValueError):  # There is no such file, or it says "max".
                room = int(_read(group, limit)[0]) - int(_read(group, use)[0])
                if room < free:
                    free = min(free, max(room + _cached(group, total), 0))
    return free


def release_memory() -> None:
    """Give the system what is freed but held for reuse, as much is after work on other threads."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)


def usable_cores() -> int:
    """The cores to which the process is bound, or its quota of processor time if that is less."""
    import psutil

    process = psutil.Process()  # macOS binds no process to cores.
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    cores = cores or 1
    for group in _groups("cpu"):
        for files in _QUOTA_FILES:
            with suppress(OSError, ValueError):
                quota, period = map(int, _read(group, *files))
                if quota > 0:
                    cores = min(cores, math.ceil(quota / period))
    return cores


def _groups(controller: str) -> Iterator[Path]:
    """The folders of the process's groups and their ancestors. A container shows only the last."""
    lines = _MEMBERSHIP.read_text("utf-8", "replace").splitlines() if _MEMBERSHIP.exists() else []
    for _, controllers, name in (line.split(":", 2) for line in lines):
        if not controllers or controller in controllers.split(","):
            own = PurePosixPath(name.lstrip("/"))
            root = _GROUPS / controller if controllers else _GROUPS
            yield from (root / group for group in (own, *own.parents))


def _cached(group: Path, total: str) -> int:
    words = _read(group, "memory.stat") if (group / "memory.stat").exists() else []
    sizes = dict(zip(words[::2], words[1::2], strict=False))
    return sum(int(sizes.get(f"{total}{kind}_file", 0)) for kind in ("active", "inactive"))


def _read(group: Path, *files: str) -> list[str]:
    return [word for file in files for word in (group / file).read_text("ascii").split()]
