"""What the benchmarks share: the real data, and clocks for calls and for commands."""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

DATA = Path(os.environ.get("CENSUSDP_DATA", Path(__file__).parents[2] / "shared" / "data"))
DATA = DATA.resolve()


class Timing(NamedTuple):
    wall: float
    cpu: float
    peak: float  # GB, of the whole process so far
    result: Any = None

    def __str__(self):
        return f"{self.wall:8.3f} s wall {self.cpu:8.3f} s CPU {self.peak:6.2f} GB"


def timed(job, repeats=1):
    """The quickest of some calls of a function."""
    timings = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        result = job()
        timings.append((time.perf_counter() - wall, time.process_time() - cpu))
    return Timing(*min(timings), _gigabytes(resource.getrusage(resource.RUSAGE_SELF)), result)


def timed_command(*words, python=sys.executable, **environment):
    """One ``censusdp`` command, in a process of its own, as it is installed beside a Python."""
    program = Path(python).with_name("censusdp")
    wall = time.perf_counter()
    with subprocess.Popen(
        [program, *map(str, words)], stdout=subprocess.DEVNULL, env=os.environ | environment
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"censusdp {words[0]} failed")
    return Timing(time.perf_counter() - wall, usage.ru_utime + usage.ru_stime, _gigabytes(usage))


def _gigabytes(usage):
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
