"""Getting one file whole from a server that throttles, drops connections and sends error pages."""

import os
import re
import zipfile
from collections.abc import Callable
from contextlib import suppress
from email.utils import formatdate, parsedate_to_datetime
from pathlib import Path
from time import sleep
from typing import TypeVar
from xml.etree import ElementTree

import requests
from tqdm import tqdm

from ....core import InputError, locked
from ....core.files import move
from ....tabular.archives import intact
from ....tabular.containers import PARQUET

T = TypeVar("T")

_WAITS = (0.5, 1.0, 2.0, 4.0)
"""The seconds before each further try. The count starts again whenever more of a file arrives."""
_MAX_TRIES = 100
_TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 1 << 16
_PASSING = (408, 416, 429, 500, 502, 503, 504)
_PAGE = re.compile(rb"\W*<(!doctype html|html|head|body)", re.IGNORECASE)
_BEGINNINGS = {".xls": b"\xd0\xcf\x11\xe0", ".parquet": PARQUET}
# Checking a large zip takes many seconds, so a whole file is marked: its time of modification ends
# in these nanoseconds, which any later write replaces.
_CHECKED = 94_171_000


class _Failure(Exception):
    """Why one try failed, and whether another may do better."""

    def __init__(self, cause: str, passing: bool = True) -> None:
        self.cause, self.passing = cause, passing


def download(address: str, path: Path, words: str, progress: bool) -> Path:
    """Put a file at ``path``, unless a whole one is there. A part is kept, to resume from."""
    if is_whole(path):
        return path
    part = path.with_name(f"{path.name}.part")

    def attempt() -> None:
        _receive(address, part, progress)
        if not is_whole(part, path.suffix):
            part.unlink()
            raise _Failure(f"the server sent something other than a whole {words}")
        move(part, path)

    with locked(path, wait=True):
        if not is_whole(path):  # Another process may have fetched it while this one waited.
            path.unlink(missing_ok=True)
            remedy = f"open that address in a browser and save the file as {path}"
            _retried(attempt, lambda: _size(part), address, remedy)
    return path


def list_keys(server: str, prefix: str, folder: Path) -> list[str]:
    """The names of the files of an S3 bucket that begin with ``prefix``."""
    keys: list[str] = []
    query = {"list-type": "2", "prefix": prefix}

    def page() -> ElementTree.Element:
        try:
            listing = ElementTree.fromstring(_get(f"{server}/", params=query).content)
        except ElementTree.ParseError:
            listing = None
        if listing is None or not listing.tag.endswith("ListBucketResult"):
            raise _Failure("the server sent something other than a list of files")
        return listing

    while True:
        remedy = f"copy the state's files from there to {folder} with the AWS command line"
        listing = _retried(page, lambda: 0, f"{server}/{prefix}", remedy)
        keys += [key.text or "" for key in listing.iterfind("{*}Contents/{*}Key")]
        token = listing.findtext("{*}NextContinuationToken")
        if not token or token == query.get("continuation-token"):
            return keys
        query["continuation-token"] = token


def is_whole(path: Path, suffix: str | None = None) -> bool:
    """Whether a file is of its type and, as far as that type can show, neither cut nor damaged."""
    if not _size(path):
        return False
    status = path.stat()
    if status.st_mtime_ns % 10**9 == _CHECKED:
        return True
    if not _is_sound(path, suffix or path.suffix):
        return False
    with suppress(OSError):
        os.utime(path, ns=(status.st_atime_ns, int(status.st_mtime) * 10**9 + _CHECKED))
    return True


def _is_sound(path: Path, suffix: str) -> bool:
    if suffix in (".zip", ".xlsx"):
        with suppress(InputError, OSError), intact(""), zipfile.ZipFile(path) as archive:
            with suppress(NotImplementedError):  # Deflate64, which the reader explains
                return archive.testzip() is None
            return True
        return False
    with path.open("rb") as stream:
        start = stream.read(200)
        stream.seek(-min(4, len(start)), os.SEEK_END)
        is_cut = suffix == ".parquet" and stream.read() != PARQUET
    return start.startswith(_BEGINNINGS.get(suffix, b"")) and not _PAGE.match(start) and not is_cut


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _retried(attempt: Callable[[], T], arrived: Callable[[], int], address: str, remedy: str) -> T:
    waits, most = iter(_WAITS), arrived()
    for _ in range(_MAX_TRIES):
        try:
            return attempt()
        except _Failure as error:
            failure = error
        except requests.RequestException as error:
            failure = _Failure(type(error).__name__, passing=not isinstance(error, ValueError))
        if arrived() > most:
            waits, most = iter(_WAITS), arrived()
        if not failure.passing or (wait := next(waits, None)) is None:
            break
        sleep(wait)
    raise InputError(f"could not download {address} ({failure.cause}). Try later, or {remedy}")


def _get(
    address: str, params: dict[str, str] | None = None, headers: dict[str, str] | None = None
) -> requests.Response:
    response = requests.get(address, params, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS)
    if not response.ok:
        response.close()
        raise _Failure(f"status {response.status_code}", response.status_code in _PASSING)
    return response


def _receive(address: str, part: Path, progress: bool) -> None:
    """Add to a part of a file what it lacks.

    The part bears the server's date for the file, so a server whose file has since changed sends
    all of it again. Its last byte is asked for again, since a range may not be empty.
    """
    headers, held = {"Accept-Encoding": "identity"}, max(_size(part) - 1, 0)
    if held:
        date = formatdate(part.stat().st_mtime, usegmt=True)
        headers |= {"Range": f"bytes={held}-", "If-Range": date}
    try:
        response = _get(address, headers=headers)
    except _Failure as failure:
        if failure.cause == "status 416":  # The part is longer than the file.
            part.unlink(missing_ok=True)
        raise
    with response:
        chunks = response.iter_content(_CHUNK_BYTES)
        first = next(chunks, b"")
        start = held if response.status_code == 206 else 0
        if held and not start and _PAGE.match(first):
            raise _Failure("the server sent a page of refusal")
        size = start + int(response.headers.get("Content-Length", 0))
        bar = tqdm(total=size, initial=start, unit="B", unit_scale=True, disable=not progress)
        try:
            with bar, part.open("r+b" if start else "wb") as file:
                file.truncate(file.seek(start))
                bar.update(file.write(first))
                for chunk in chunks:
                    bar.update(file.write(chunk))
        finally:
            with suppress(KeyError, ValueError):
                changed = parsedate_to_datetime(response.headers["Last-Modified"]).timestamp()
                os.utime(part, (changed, changed))
    if _size(part) < size:
        raise _Failure("the connection was dropped")
