"""Fixtures for every test: the folder of real data, and the command line."""

import os
import re
import statistics
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from censusdp.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real Census files. Tests that ask for it skip when it is absent."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("CENSUSDP_DATA", default)).resolve()
    if not folder.is_dir():
        pytest.skip("no real data: set CENSUSDP_DATA to its folder (see CONTRIBUTING.md)")
    return folder


@pytest.fixture(scope="session")
def cli():
    """Runs ``censusdp`` in this process. An unexpected exception fails the test."""
    return lambda *words: CliRunner().invoke(main, [str(w) for w in words], catch_exceptions=False)


@pytest.fixture(scope="session")
def figure():
    """The pattern of a number in printed text, such as -7, 1,204.5 or 1e-10."""
    return re.compile(r"-?\d(?:[\d,.]*\d)?(?:e[-+]\d+)?")


@pytest.fixture(scope="session")
def alike(figure):
    """Whether two outputs of a seeded simulation differ only as two processors' would.

    Processors add floats in different orders, so a few near-ties are rounded the other way. The
    words must be the same, and most figures within a twentieth.
    """

    def gap(first, second):
        if first == second:
            return 0
        first, second = (float(text.replace(",", "")) for text in (first, second))
        return abs(first - second) / max(abs(first), abs(second), 1e-9)

    def check(first, second):
        words = [figure.sub(" # ", text).split() for text in (first, second)]
        gaps = map(gap, figure.findall(first), figure.findall(second))
        return words[0] == words[1] and statistics.median([0, *gaps]) <= 0.05

    return check


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CENSUSDP_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure here: {report.longrepr}"
    return report
