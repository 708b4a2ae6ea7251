"""The finished parts of a run, kept in a folder so that an interrupted run can resume.

The folder holds privatized counts and digests. The seed's digest is keyed by the true
counts, so someone who lacks them cannot find the seed by trying seeds.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from ...core import InputError, locked_folder, whole_file
from ...core.checkpoints import load_arrays, save_arrays
from ...core.files import clear_drafts
from ..model.measurement import RunKey
from ..model.tree import Tree
from ..sparse import Rows

EARLIER = ".earlier"
"""The folder, among a tied run's parts, of those of its earlier plan."""

_MANIFEST = "censusdp-parts.json"
_VALUES_AT_ONCE = 1 << 18
_FORMAT = 2
_ARRAYS = ("offsets", "cells", "counts", "notes", "parent")


class Published(NamedTuple):
    """The privatized counts of some nodes, and what went out of the ordinary above them."""

    rows: Rows
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class RunCheckpoints:
    """A folder of parts, or none, in which case nothing is kept.

    Each part bears the digest of its ``parent``, what it was made from, and is void under another.
    """

    folder: Path | None = None
    parent: str = ""

    @classmethod
    @contextmanager
    def open(
        cls, folder: Path, tree: Tree, settings: str, run_key: RunKey | None
    ) -> Iterator[Self]:
        """Start a folder, or check that it is from the same input, plan and seed, and lock it."""
        leaves = tree.levels[-1]
        pieces = np.array_split(leaves.nodes.lower, 1 + leaves.nodes.lower.size // _VALUES_AT_ONCE)
        lower = (piece.astype(np.int32, copy=False) for piece in pieces)
        secret = _digest(chain([leaves.codes, *leaves.nodes.truth], lower, [leaves.nodes.upper]))
        digests = {
            "version of censusdp": _FORMAT,
            "plan or options": hashlib.blake2b(settings.encode()).hexdigest(),
            "input": _digest([level.codes for level in tree.levels[:-1]], secret).hex(),
            "seed": None if run_key is None else _digest([np.array(run_key)], secret).hex(),
        }
        if len(leaves.nodes.held[1]):
            digests["earlier release"] = _digest(leaves.nodes.held, secret).hex()
        folder = folder.expanduser()
        manifest, text = folder / _MANIFEST, json.dumps(digests)
        with locked_folder(folder):
            if manifest.exists():
                _require_same(manifest, digests)
            elif any(not path.name.startswith(".") for path in folder.iterdir()):
                raise InputError(
                    f"{folder}: this folder holds other files, so it cannot hold parts"
                )
            else:
                with whole_file(manifest) as draft:
                    draft.write_text(text)
            yield cls(folder, hashlib.sha256(text.encode()).hexdigest())

    def below(self, top: Published) -> Self:
        """The parts that hang from these counts."""
        if self.folder is None:
            return self
        rows = (array.astype(np.int64) for array in top.rows)
        return replace(self, parent=_digest(rows, self.parent.encode()).hex())

    def load(self, name: str) -> Published | None:
        """A finished part. One that is damaged, or has another parent, counts as unfinished."""
        stored = self.folder and load_arrays(self.folder / f"part-{name}.npz", _ARRAYS)
        if not stored or stored["parent"] != self.parent:
            return None
        offsets, cells, counts, notes, _ = stored.values()
        return Published((offsets, cells, counts), tuple(notes.tolist()))

    def save(self, name: str, part: Published) -> Published:
        """Keep a part."""
        if self.folder is not None:
            arrays = (*part.rows, np.array(part.notes, str), self.parent)
            save_arrays(self.folder / f"part-{name}.npz", dict(zip(_ARRAYS, arrays, strict=True)))
        return part


def discard_parts(folder: str | Path) -> None:
    """Remove a run's parts, and their folder if it holds nothing else."""
    folder = Path(folder).expanduser()
    if (folder / EARLIER).is_dir():
        discard_parts(folder / EARLIER)
    if not (folder / _MANIFEST).exists():
        return
    with locked_folder(folder):
        for path in [*folder.glob("part-*.npz"), folder / _MANIFEST]:
            path.unlink(missing_ok=True)
        clear_drafts(folder)
    with suppress(OSError):
        folder.rmdir()


def _require_same(manifest: Path, digests: dict[str, object]) -> None:
    try:
        stored = dict(json.loads(manifest.read_text()))
    except (ValueError, TypeError):
        stored = {}
    for name, digest in digests.items():
        if stored.get(name, "") != digest:
            raise InputError(
                f"{manifest.parent}: these parts of an unfinished run were made from another "
                f"{name}. Repeat that run to finish it, or delete the folder to start again"
            )


def _digest(arrays: Iterable[np.ndarray], key: bytes = b"") -> bytes:
    digest = hashlib.sha256(key)
    for array in arrays:
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.digest()
