"""Where tasks run: on this machine's threads, or on a Dask cluster."""

import operator
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from .compiled import plain_interrupts
from .errors import InputError
from .machine import usable_cores

Task = TypeVar("Task")
Result = TypeVar("Result")
MAX_WORKERS = 1024
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Workers:
    """Runs tasks a few at a time, so that memory does not grow with their number."""

    executor: Executor | None = None
    count: int = 1
    send: Callable[[Any], Any] | None = None  # gives a function to the workers, once for all tasks

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """Each task's result, in the order of the tasks."""
        if self.executor is None:
            yield from map(function, tasks)
            return
        running: deque[Future[Result]] = deque()
        sent = self.send(function) if self.send else function
        try:
            for task in tasks:
                running.append(self.executor.submit(operator.call, sent, task))
                if len(running) > 3 * self.count:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for future in running:
                future.cancel()


@contextmanager
def open_workers(workers: int | None = None, scheduler: str | None = None) -> Iterator[Workers]:
    """Threads (one a core by default), or the workers of the Dask scheduler at an address."""
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"workers must be between 1 and {MAX_WORKERS}, not {workers}")
    with (
        plain_interrupts(),
        _threads(workers) if scheduler is None else _cluster(scheduler) as pool,
    ):
        yield pool


def in_threads(function: Callable[[Task], Result], pieces: Sequence[Task]) -> Iterator[Result]:
    """The result for each piece of some arrays, in order. A lone piece takes no thread."""
    if len(pieces) < 2:
        yield from map(function, pieces)
        return
    with open_workers() as pool:
        yield from pool.map(function, pieces)


@contextmanager
def meanwhile(job: Callable[[], Result], worthwhile: bool) -> Iterator[Future[Result]]:
    """Do a job beside the block, or before it if a thread is not ``worthwhile``.

    Either way, its error goes before any of the block's.
    """
    if not worthwhile:
        done: Future[Result] = Future()
        done.set_result(job())
        yield done
        return
    with ThreadPoolExecutor(1) as executor:
        running = executor.submit(job)
        try:
            yield running
        except Exception:
            running.result()
            raise
        running.result()


@contextmanager
def _threads(workers: int | None) -> Iterator[Workers]:
    count = workers or usable_cores()
    with ThreadPoolExecutor(count) as executor:
        yield Workers(executor if count > 1 else None, count)


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            'a scheduler needs Dask: run pip install ".[cluster]" in the censusdp folder'
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address!r}: {error}") from error
    with client, warnings.catch_warnings():
        # Tasks carry their data, so that the scheduler can give them again if a worker dies.
        warnings.filterwarnings("ignore", "Sending large graph")
        yield Workers(
            client.get_executor(pure=False),
            max(2, sum(client.nthreads().values())),
            lambda function: client.submit(partial(copy, function), pure=False),
        )
