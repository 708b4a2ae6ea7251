"""Compiling kernels."""

import gc
import pickle
import tempfile

import numpy as np
import pytest

from censusdp.assignment.rules.title1_grants import share_out
from censusdp.core.compiled import kernel, large_kernel, lean_kernel


def double(x):
    return 2 * x


def test_a_kernel_runs_where_no_cache_can_be_written(monkeypatch):
    def refuse(**_):
        raise PermissionError

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # how numba tries each folder
    compiled = kernel(double)
    assert compiled(21) == 42
    assert compiled.dispatcher.signatures
    assert compiled.dispatcher.stats.cache_path is None


@lean_kernel
def ratio(a, b):
    return a / b


@kernel
def ratios(values, by):
    if by < 0:
        raise ValueError("a negative divisor")
    found = np.empty(len(values))
    for i in range(len(values)):
        found[i] = ratio(values[i], by)
    return found


def both(values, by):
    return ratios(values, by), ratios(values, 0.0), ratio(3, 2)


def test_a_large_kernel_says_that_it_compiles_only_when_it_is_not_cached(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    for _ in range(2):
        compiled = large_kernel("Compiling.")(both)
        halves, infinite, one = compiled(np.array([1.0, 3.0]), 2)
        assert (halves.tolist(), infinite.tolist(), one) == ([0.5, 1.5], [np.inf] * 2, 1.5)
        with pytest.raises(ValueError, match="a negative divisor"):
            compiled(halves, -1)
    assert caplog.messages == ["Compiling."]
    assert gc.isenabled()


def test_a_kernel_is_sent_to_a_worker_by_name():
    assert pickle.loads(pickle.dumps(share_out)) is share_out


@kernel
def through(values):
    return ratios(values, 2)


def test_a_function_is_linked_although_its_first_call_is_never_made(tmp_path, monkeypatch):
    def choose(values, option):
        if option is None:
            return ratios(values, 4)
        return through(values)

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    assert kernel(choose)(np.array([1.0]), 1).tolist() == [0.5]
