"""This version against 0.1.0, on the same complete inputs. Name the jobs, or run them all.

    python benchmarks/bench_release.py ENVIRONMENT [JOB ...]

ENVIRONMENT is a virtual environment in which pip has installed commit 2a4dc83. Install this
version with pip too, since commands start slowly without their bytecode.

nation   5.9 million invented blocks, from file to file, on every core
state    Rhode Island under production, on one core
plans    the plans of 2019 and 2020, on Rhode Island's blocks and on four states' tracts
first    the first run ever
demo     the demo, once compiled
start    commands on a small file
"""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from timing import DATA, timed_command

from censusdp import topdown

RHODE_ISLAND = DATA / "census" / "ri2010.pl.zip"
STATES = "08", "19", "41", "45"
# Each plan, and its name in 0.1.0.
PLANS = {"2019-10": "2019-10", "2020-05": "2020-05"}
PLANS |= {"2020-09": "2020-09-zcdp", "2020-09-reported": "2020-09"}

# 0.1.0 imputes no group quarters and reads only its own files, so it is handed our histogram.
STORE = """
import dataclasses, sys
import numpy as np, scipy.sparse
from censusdp import topdown
source, plan, arrays, out = sys.argv[1:]
counts = topdown.fill(topdown.read(source), topdown.load_plan(plan).schema, seed=0)
data, cells, offsets, *units = np.load(arrays).values()
histogram = scipy.sparse.csr_array((data, cells, offsets), counts.histogram.shape)
units = units[0] if units else None
topdown.write(dataclasses.replace(counts, histogram=histogram, units=units, assumptions=()), out)
"""
RUN = """
import sys, time
from censusdp import topdown
file, plan, repeats = sys.argv[1:]
truth, seconds = topdown.read(file), []
topdown.run(topdown.synth(50, 1), seed=1)  # loads the compiled code
for seed in range(int(repeats)):
    start = time.process_time()
    topdown.run(truth, plan, seed, workers=1)
    seconds.append(time.process_time() - start)
print(sorted(seconds)[len(seconds) // 2])
"""


@dataclass(frozen=True)
class Bench:
    old: Path  # the Python of 0.1.0
    folder: Path

    @property
    def pythons(self):
        return self.old, Path(sys.executable)

    def complete(self, source, plan):
        """A file that both versions read, with every attribute of a plan."""
        counts = topdown.fill(topdown.read(source), topdown.load_plan(plan).schema, seed=0)
        arrays, out = self.folder / "arrays.npz", self.folder / "complete.parquet"
        histogram, units = counts.histogram, [] if counts.units is None else [counts.units]
        np.savez(arrays, histogram.data, histogram.indices, histogram.indptr, *units)
        script(self.old, STORE, source, PLANS.get(plan, plan), arrays, out)
        return out

    def calls(self, source, plan, repeats):
        """Each version's median CPU seconds for a run."""
        file, names = self.complete(source, plan), (PLANS.get(plan, plan), plan)
        pairs = zip(self.pythons, names, strict=True)
        return [float(script(python, RUN, file, name, repeats)) for python, name in pairs]

    def commands(self, *words, repeats=1):
        """Each version's quickest timing, taken in turns."""
        turns = [[timed_command(*words, python=p) for p in self.pythons] for _ in range(repeats)]
        return [min(own) for own in zip(*turns, strict=True)]

    def synth(self, blocks):
        file = self.folder / "truth.parquet"
        timed_command("synth", "--blocks", blocks, "--seed", 11, "--out", file, python=self.old)
        return file

    def run(self, file):
        return "run", file, "--seed", 1, "--out", self.folder / "private.parquet"


def script(python, code, *arguments):
    command = [python, "-c", code, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def row(job, old, new, target, more=""):
    print(f"| {job} | {old:.3g} | {new:.3g} | {old / new:.1f}x | {target} | {more} |", flush=True)


def nation(bench):
    bench.commands(*bench.run(bench.synth(100)))  # compiles
    old, new = bench.commands(*bench.run(bench.synth(5_900_000)))
    more = f"{old.peak:.1f} and {new.peak:.1f} GB; {old.cpu:.0f} and {new.cpu:.0f} CPU s"
    row("The nation, from file to file", old.wall, new.wall, "2.5x, in 3 GB", more)


def state(bench):
    row("Rhode Island, CPU", *bench.calls(RHODE_ISLAND, "2020-production", 21), "2x")


def plans(bench):
    table = pd.read_csv(DATA / "tracts" / "tracts2010_us.csv.gz", dtype=str)
    table, tracts = table[table["GEOID"].str.startswith(STATES)], bench.folder / "tracts.csv"
    table.to_csv(tracts, index=False)
    for plan in PLANS:
        for words, source in ((f"{len(table):,} tracts", tracts), ("Rhode Island", RHODE_ISLAND)):
            row(f"`{plan}`, {words}, CPU", *bench.calls(source, plan, 1), "4x")


def first(bench):
    words = bench.run(bench.synth(2000))
    old, new = (
        timed_command(*words, python=python, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=bench.folder))
        for python in bench.pythons
    )
    row("The first run ever", old.wall, new.wall, "2x")


def demo(bench):
    def once(python):
        return timed_command("demo", "--out", tempfile.mkdtemp(dir=bench.folder), python=python)

    turns = [[once(python).wall for python in bench.pythons] for _ in range(3)]
    row("The demo", *np.min(turns, axis=0), "2x")


def start(bench):
    file, out = bench.synth(100), bench.folder / "table.csv"
    for words in (("plan", "show", "2020-production"), ("tabulate", file, "--out", out)):
        old, new = bench.commands(*words, repeats=5)
        row(f"`{words[0]}`, on a small input", old.wall, new.wall, "no unused library")
    old, new = bench.commands(*bench.run(file), repeats=5)
    row("`run`, on a small input", old.wall, new.wall, "no unused library")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (nation, state, plans, first, demo, start)}
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    released = Path(sys.argv[1]).absolute() / "bin" / "python"
    print("| Job | 0.1.0, s | Now, s | Ratio | Target | |\n|---|--:|--:|--:|---|---|")
    for name in sys.argv[2:] or jobs:
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)  # so that neither version imports the checkout
            jobs[name](Bench(released, Path(scratch)))
