"""Compiled code needs no writable folder, and can be sent to other processes."""

import pickle
import tempfile

from censusdp.assignment.rules.title1_grants import share_out
from censusdp.core.compiled import kernel


def double(x):
    return 2 * x


def test_a_kernel_runs_where_no_cache_can_be_written(monkeypatch):
    def refuse(**_):
        raise PermissionError

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # how numba tries each folder
    compiled = kernel(double)
    assert compiled(21) == 42
    assert compiled.signatures
    assert compiled.stats.cache_path is None


def test_a_kernel_is_sent_to_a_worker_by_name():
    assert pickle.loads(pickle.dumps(share_out)) is share_out
