"""Where a study's true counts come from, and the crosswalks and map that go with them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from .. import geography, topdown
from ..core import Frozen, InputError, Names, Several, as_seed, fold, validate
from ..geography.geometry import by_geoid
from ..tabular.reading import is_source, table_source
from ..topdown import Counts, TableMapping
from ..topdown.completion import CompletionOptions
from ..topdown.counts import as_truth
from ..topdown.files.download.products import is_state_code
from .outcomes.own import OutcomeLike, as_outcomes
from .outcomes.protocol import Evaluator
from .saipe import read_saipe, refuse_saipe

_LAYOUT = ("mapping", "levels", "attributes", "groups", "universe", "kind", "year", "product")
_TABLES = ("all_tables",)
_PUBLIC = ("public", "unit_list")


def file_alone(value: Any) -> Any:
    """A file or counts, as the keys of a table that has nothing else."""
    return {"file": value} if isinstance(value, Counts) or is_source(value) else value


def _counts_source(value: Any) -> Path | str | Counts | pd.DataFrame:
    """A file, a state's code, or counts or a frame that can be saved beside a manifest."""
    if isinstance(value, str | Path):
        return str(value) if is_state_code(value) else Path(value)
    return value if isinstance(value, Counts) else table_source(value)


def source_name(source: Any) -> str:
    """What a report calls an input, with no folder's name."""
    return Path(source).name if isinstance(source, str | Path) else "counts given in Python"


def _mapping_source(value: Any) -> Path | TableMapping | None:
    if isinstance(value, str | Path):
        return Path(value)
    return None if value is None else validate(value, TableMapping, "its keys")


# Plain validators, because a union reports a fault once for each of its members.
CountsSource = Annotated[Any, PlainValidator(_counts_source)]
MappingSource = Annotated[Any, PlainValidator(_mapping_source)]


class CrosswalkFile(Frozen):
    """A crosswalk, with the keywords of ``geography.read_crosswalk``.

    ``partial`` lets people live outside every area.
    """

    file: Path
    unit: str | None = None
    area: str | None = None
    member: str | None = None
    share: str | None = None
    partial: bool = False


class Synthetic(Frozen):
    """The arguments of ``topdown.synth``."""

    blocks: int = Field(gt=0)
    seed: Annotated[int, BeforeValidator(as_seed)] = 0
    kind: str = "redistricting"


class Truth(Frozen):
    """True counts: from ``file`` or ``synthetic``.

    A state's code, such as ``"RI"``, will do for a file; in Python, so will ``Counts`` or a frame.

    Attributes:
        name: what scenarios and outcomes call it, if a study has several.
        mapping, levels, attributes, groups, universe, kind, year, product, public, unit_list: as
            for ``topdown.read``.
        all_tables: likewise. The ``product`` may also be ``"saipe"``, for its school districts.
        fill: ``True`` draws what ``topdown.fill`` does as the truth is read, so that outcomes can
            ask about it. ``False`` is as for ``topdown.run``. ``"attributes"`` draws age, sex and
            citizenship, but no group quarters or minors.
        fill_seed, within, whole: as for ``topdown.run``.
        crosswalks: further kinds of area, by the names that outcomes use for them.
        map: polygons with GEOIDs, for the report's maps, and for coordinates if there are none.
    """

    name: str = ""
    file: Several[CountsSource] = ()
    synthetic: Synthetic | None = None
    mapping: MappingSource = None
    levels: Names | None = None
    attributes: Names = ()
    groups: Names = ()
    universe: str | None = None
    kind: str | None = None
    year: int | None = None
    product: str | None = None
    public: Names = ()
    unit_list: Path | None = None
    all_tables: bool = False
    fill: bool | Literal["attributes"] | None = None
    fill_seed: int = Field(0, ge=0)
    within: CountsSource = None
    whole: bool = False
    crosswalks: dict[str, Annotated[CrosswalkFile, BeforeValidator(file_alone)]] = Field(
        default_factory=dict
    )
    map: Path | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_file(cls, value: Any) -> Any:
        return file_alone(value)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.file) == bool(self.synthetic):
            raise InputError("give the truth as either file or synthetic")
        if self.synthetic and (needless := self.model_fields_set & {*_LAYOUT, *_TABLES, *_PUBLIC}):
            raise InputError(f"{min(needless)} has no meaning for a synthetic truth")
        return self

    @property
    def completion(self) -> CompletionOptions:
        """The keywords of ``topdown.run`` that are stated for the loaded counts."""
        options = CompletionOptions()
        if self.fill in (False, "attributes"):
            options["fill"] = False
        if self.fill_seed:
            options["fill_seed"] = self.fill_seed
        if self.within is not None:
            options["within"] = self.within
        if self.whole:
            options["whole"] = True
        return options

    @property
    def source(self) -> str:
        """The truth in a few words, with no folder's name."""
        if self.synthetic:
            return "an invented population"
        return ", ".join(map(source_name, self.file))

    @property
    def title(self) -> str:
        """What results call it: the name, or else the source."""
        return self.name or self.source

    def load(self) -> Counts:
        """The counts, with each crosswalk's areas among their ``areas``."""
        if made := self.synthetic:
            counts = topdown.synth(made.blocks, made.seed, schema=made.kind)
        elif fold(self.product or "") == "saipe":
            counts = read_saipe(self.file)
        else:
            layout = {key: getattr(self, key) for key in (*_LAYOUT, *_TABLES, *_PUBLIC)}
            try:
                counts = topdown.read(self.file, seed=self.fill_seed, **layout)
            except InputError:
                refuse_saipe(self.file[0])
                raise
        if self.fill:
            everything = self.fill is True
            counts = topdown.fill(
                counts, seed=self.fill_seed, quarters=everything, minors=everything
            )
        return self.located(counts)

    def located(self, counts: Counts) -> Counts:
        """The counts with the crosswalks' areas, and the map's coordinates if they have none."""
        for name, given in self.crosswalks.items():
            keywords = given.model_dump(exclude={"file", "partial"})
            crosswalk = geography.read_crosswalk(given.file, **keywords)
            counts = counts.with_areas(name, crosswalk, partial=given.partial)
        if self.map is None:
            return counts
        level, shapes = self.shapes(counts)
        if counts.areas is not None and "lat" in counts.areas:
            return counts
        points = shapes.to_crs("EPSG:6933").centroid.to_crs("EPSG:4326")
        points = points.take(counts.spine.ancestors(level)).reset_index(drop=True)
        areas = pd.concat([counts.areas, pd.DataFrame({"lat": points.y, "lon": points.x})], axis=1)
        note = f"Everyone is placed at the centroid of their {level.replace('_', ' ')}."
        return replace(counts, areas=areas).assuming(note)

    def shapes(self, counts: Counts) -> tuple[str, Any]:
        """The level of the map, and a GeoSeries with the shape of each of the counts' units."""
        assert self.map is not None
        level, shapes = by_geoid(geography.read_geometry(self.map), self.map)
        if level not in counts.levels:
            raise InputError(
                f"{self.map}: the map is by {level}, but the counts stop at the {counts.levels[-1]}"
            )
        shapes = shapes.reindex(counts.spine.geoids(level))
        if shapes.isna().all():
            raise InputError(
                f"{self.map}: the map has none of the units, such as {shapes.index[0]}"
            )
        return level, shapes


class LoadedTruth:
    """True counts and the outcomes to measure on them.

    Attributes:
        levels: the level that each outcome needs.
        level: the lowest of those, at which a run can stop.
    """

    def __init__(self, counts: Counts, outcomes: OutcomeLike | Iterable[OutcomeLike]) -> None:
        self.counts, self.outcomes = as_truth(counts), as_outcomes(outcomes)
        self._evaluators: dict[tuple[object, ...], Evaluator] = {}
        self.levels = []
        for outcome in self.outcomes:
            with blaming("outcome", outcome.title):
                self.levels.append(outcome.finest_level(counts))
        self.level = max(self.levels, key=counts.spine.depth)

    def evaluator(self, number: int, truth: Counts) -> Evaluator:
        """An outcome on the truth as a protection prepared it. Those that agree share one."""
        cells, leaves = truth.schema.model_dump_json(), hash(truth.spine.leaves.tobytes())
        key: tuple[object, ...]
        key = number, cells, leaves, truth.total, truth.assumptions, truth.units is None
        # Swapped copies differ in nothing else.
        key += (hash(truth.histogram.data.tobytes()), hash(truth.histogram.indices.tobytes()))
        if key not in self._evaluators:
            with blaming("outcome", self.outcomes[number].title):
                self._evaluators[key] = self.outcomes[number].gauge(truth)
        return self._evaluators[key]


@contextmanager
def blaming(kind: str, name: str) -> Iterator[None]:
    """Say which scenario or outcome an ``InputError`` is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{kind} {name!r}: {error}") from error
