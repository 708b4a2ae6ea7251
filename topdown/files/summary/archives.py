"""Finding each state's raw files in a zip or folder, and telling their layout."""

import codecs
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING

from ....core import InputError
from ....tabular.archives import data_members, intact, open_member, open_unpacked

if TYPE_CHECKING:
    from ...catalogue.positions import Layout

_BATCH_BYTES = 1 << 18
HEADER = "geo"

_NAME = re.compile(
    r"(?P<name>(?P<state>[a-z]{2})(?P<part>geo|000\d\d)(?P<release>\d{4}.*?|(?=[._]u[pf]))"
    r"[._](?P<extension>n?pl|sf[12]|ur1|dhc|upl|uf\d))(\.gz|\.txt)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class StateFiles:
    """One state's files by part ("geo", "00001", ...): members of a zip, or files of a folder."""

    holder: Path
    parts: Mapping[str, str]

    @property
    def name(self) -> str:
        return f"{self.holder} ({self.parts[HEADER]})" if HEADER in self.parts else str(self.holder)

    @cached_property
    def _named(self) -> dict[str, str]:
        """The pieces of the name of one of the files."""
        found = _NAME.fullmatch(Path(next(iter(self.parts.values()))).name.lower())
        return found.groupdict() if found else {}

    @property
    def refusal(self) -> str | None:
        """Why files of this name are not read, if they are not."""
        from ...catalogue.positions import positions

        others = positions().refused
        return next((o.cause for o in others if re.fullmatch(o.name, self._named["name"])), None)

    @property
    def product(self) -> str | None:
        """``"pl"``, ``"sf1"`` or ``"dhc"``, by the files' extension."""
        from ...catalogue.positions import positions

        layouts, extension = positions().layouts, self._named["extension"]
        return next((layout.product for layout in layouts if extension in layout.extensions), None)

    @cached_property
    def layout(self) -> "Layout":
        """The layout of the files, or an error that says what else they are."""
        from ...catalogue.positions import positions

        if self.refusal:
            raise InputError(f"{self.name}: {self.refusal}")
        if HEADER not in self.parts:
            header = self._named["name"].replace(self._named["part"], HEADER, 1)
            raise InputError(f"{self.name}: the geography file, {header}, is missing")
        with self.open(HEADER) as stream:
            piped = b"|" in stream.read(12)
        # The demonstration products put the 2010 census in the layout of 2020.
        year = {"year": 2010} if self._named["release"] == "2010" else {}
        for layout in positions().layouts:
            if (layout.product, layout.piped) == (self.product, piped):
                return layout.model_copy(update=year)
        raise InputError(
            f"{self.name}: the geography file {'has' if piped else 'lacks'} pipes, unlike the "
            f"Bureau's .{self._named['extension']} files; give it as it was published"
        )

    @contextmanager
    def open(self, part: str) -> Iterator[IO[bytes]]:
        name = f"{self.holder}, {self.parts[part]}"
        with intact(str(self.holder)), ExitStack() as stack:
            if self.holder.is_dir():
                yield stack.enter_context(open_unpacked(self.holder / self.parts[part]))
            else:
                archive = stack.enter_context(zipfile.ZipFile(self.holder))
                yield stack.enter_context(open_member(archive, self.parts[part], name))


def find_states(path: Path, product: str | None = None) -> list[StateFiles]:
    """The states in a zip, in a folder (with its zips), or of one file among its fellows.

    If there are several products, those of ``product`` are taken, and by default the P.L. files.
    """
    found = _all_states(path)
    readable = [files for files in found if not files.refusal] or found
    return [files for files in readable if files.product == (product or "pl")] or readable


def _all_states(path: Path) -> list[StateFiles]:
    zips: list[StateFiles] = []
    if path.is_dir():
        files = sorted(f for pattern in ("*", "*/*") for f in path.glob(pattern) if f.is_file())
        holder, names = path, [str(file.relative_to(path)) for file in files]
        zips = [s for f in files if f.suffix.lower() == ".zip" for s in _all_states(f)]
    elif (own := _release(path.name)) and path.is_file():
        holder, names = (
            path.parent,
            [f.name for f in path.parent.iterdir() if _release(f.name) == own],
        )
    elif path.is_file() and zipfile.is_zipfile(path):
        with intact(str(path)), zipfile.ZipFile(path) as archive:
            holder, names = path, data_members(archive)
    else:
        return []
    states: dict[str | None, dict[str, str]] = {}
    for name in names:
        if found := _NAME.fullmatch(Path(name).name):
            states.setdefault(_release(found[0]), {})[found["part"].lower()] = name
    unzipped = {Path(name).name for name in names}
    zips = [s for s in zips if not unzipped.issuperset(Path(n).name for n in s.parts.values())]
    return [*(StateFiles(holder, parts) for parts in states.values()), *zips]


def _release(name: str) -> str | None:
    """What the names of one state's files of one product have in common."""
    found = _NAME.fullmatch(name.lower())
    return found and "".join(found.group("state", "release", "extension"))


def line_batches(stream: IO[bytes]) -> Iterator[bytes]:
    """Some hundreds of whole lines at a time, each batch ending in a line feed."""
    while block := stream.read(_BATCH_BYTES):
        block = block.removeprefix(codecs.BOM_UTF8) + (rest := stream.readline(_BATCH_BYTES))
        if not rest.endswith(b"\n") or rest.isspace():
            block = block.rstrip() + b"\n"
        if len(block) > 1:
            yield block
