"""The one step from margins to whole counts."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array, vstack

from ...core import Floats, InputError, Ints, Routine, check_limit
from ..composition import ODDS_OF_A_COST, has_attribute
from ..counts import MAX_PEOPLE, Counts
from ..dhc_schema import DHC, RELGQ
from ..grid import is_unchanged
from ..imputation import census_schema, draw, what_is_drawn
from ..locality import local_tilts
from ..provenance import ADULTS, Assumption
from ..relationships import Facilities
from ..schema import HHGQ, VOTINGAGE, Schema
from ..sparse import summed
from .blanks import patterns, tilted
from .families import Families
from .layers import Layers
from .lines import Margins
from .outline import Classes, Outline
from .partitions import Partitions
from .units import Units

_CHUNK = 1 << 14
_RESIDENTS = Routine(
    "The residents of group quarters are drawn at random from the unit's people: adults for "
    "nursing homes, and where there are enough, adults for prisons, colleges and barracks and "
    "minors for juvenile facilities."
)
_HELD = (
    "The figures given by {0} hold exactly in each {0}, and in sums of them. How they divide among "
    "its {1}s is drawn."
)


def impute(
    margins: Margins,
    rng: np.random.Generator,
    schema: Schema | None = None,
    *,
    complete: bool = False,
    shares_source: str = "",
    larger: Sequence[Margins] = (),
) -> Counts:
    """Whole counts that hold every figure of the margins, with a record of what was drawn.

    Cells that are in no line are empty. The order of the lines does not change the result.

    Args:
        margins: The figures.
        rng: Draws what they leave open.
        schema: The schema of the result: by default, the Bureau's attributes that the lines name.
        complete: The lines are known to count everyone, whichever cells they leave out.
            Lines of adults alone are still said to count only adults.
        shares_source: Where any shares in the lines come from.
        larger: The figures of levels above the leaves, which hold too. None may be blank, nor may
            any of ``margins`` then be.

    Raises:
        InputError: If no counts hold the figures of some unit. It names the unit and the lines.
    """
    if larger and schema is None:
        every = (line for own in (margins, *larger) for line in own.lines)
        schema = census_schema(name for line in every for name in line.cells)
    outline = Outline.of(margins.lines, schema)
    schema, lines = outline.schema, outline.sets
    _check_possible(margins, lines)
    histograms, order, change = [], [], np.zeros(schema.size)
    remarks: list[Assumption] = []
    for leaves, known, optional in patterns(margins, lines):
        case = outline.case(known, optional)
        partitions, classes, bands = case.partitions, case.classes, case.bands
        layers = Layers.of(margins, outline, case, larger) if larger else None
        people = _people(margins, leaves, bands, partitions, classes, rng)
        facilities = _facilities(people, classes, layers, rng)
        if layers:
            people, classes = Families(layers, facilities).people(people, rng), layers.classes
        tilts = [facilities.tilt(np.arange(len(leaves)))] if facilities else []
        tilts += local_tilts(classes.prior, margins.spine, people, classes.choices, leaves)
        histograms.append(draw(people, classes.choices, schema.size, rng, tilts))
        order.append(leaves)
        change += case.change * np.sqrt(len(order) + 1)
        remarks += case.remarks
    histogram = histograms[0]
    if len(order) > 1:
        histogram = csr_array(vstack(histograms, format="csr"))[np.argsort(np.concatenate(order))]
    groups = [line.cells for line in margins.lines]
    facts = [*what_is_drawn(schema, change, groups, shares_source), *remarks]
    if not outline.housed and _draws_residents(schema, change):
        facts.append(_RESIDENTS)
    facts += [_HELD.format(above.spine.levels[-1], margins.spine.levels[-1]) for above in larger]
    if outline.universe and not complete:
        facts.append(outline.universe)
    elif outline.lacks_minors:
        facts.append(ADULTS)
    return Counts(schema, margins.spine, histogram).assuming(*facts)


def _check_possible(margins: Margins, sets: Mapping[int, int]) -> None:
    """Refuse people in a line that has no cells."""
    for number in (number for number, cells in sets.items() if not cells):
        column, line = margins.values[:, [number]].tocoo(), margins.lines[number]
        if column.count_nonzero() or not any(sets.values()):
            leaf = column.row[column.data > 0][:1]
            unit = "".join(f" in {code.decode()}" for code in margins.spine.leaves[leaf])
            raise InputError(
                f"{margins.source}: {line.name}{unit}: no person can be all of {dict(line.cells)}"
            )


def _people(
    margins: Margins,
    leaves: Ints,
    bands: Sequence[Ints],
    partitions: Partitions,
    classes: Classes,
    rng: np.random.Generator,
) -> csr_array:
    """These leaves x classes. With any ``bands``, the weights are first fitted to each leaf."""
    weights, costs, parts = classes.weights, classes.costs, []
    if partitions.nobody is not None:  # As if the sum of the figures were the whole population.
        prior = classes.prior
        counted = weights[costs == 0].sum()
        outside = max(prior.weights[prior.costs == 0].sum() - counted, counted / 10)
        weights, costs = np.append(weights, outside), np.append(costs, 0)
    for start in range(0, max(len(leaves), 1), _CHUNK):
        units = Units(margins, leaves[start : start + _CHUNK], partitions)
        figures, own = units.figures(), weights[None, :]
        if bands and partitions.nobody is None:
            own = tilted(bands, partitions, figures, weights * ODDS_OF_A_COST**costs)
        parts.append(units.people(figures, own, costs, rng))
    people = csr_array(vstack(parts, format="csr"))
    if partitions.nobody is not None:
        people = people[:, : partitions.nobody]
    check_limit(int(people.data.sum(dtype=np.int64)), MAX_PEOPLE, "people", margins.source)
    return people


def _facilities(
    people: csr_array, classes: Classes, layers: Layers | None, rng: np.random.Generator
) -> Facilities | None:
    """The types of facility that each leaf takes first, if the schema tells them apart."""
    if classes.prior.schema.attributes != DHC.attributes:
        return None
    kinds = DHC.query([HHGQ.name]).group[classes.cells.take(classes.starts[:-1], mode="clip")]
    residents = summed(people, np.arange(people.shape[0] + 1), kinds)
    residents.resize((people.shape[0], len(HHGQ.labels)))
    units, wanted = np.zeros(people.shape[0], np.int64), np.zeros((1, len(RELGQ.labels)))
    for layer in layers.layers[:0:-1] if layers else ():
        if (own := layer.people_by(DHC.query([RELGQ.name]))).any():
            units, wanted = layer.units, own
    return Facilities.of(residents.toarray(), units, wanted, rng)


def _draws_residents(schema: Schema, change: Floats) -> bool:
    """Whether it is left open how many of the residents of group quarters are adults."""
    has_both = has_attribute(schema, HHGQ) and has_attribute(schema, VOTINGAGE)
    return has_both and not is_unchanged(change, schema.query([HHGQ.name, VOTINGAGE.name]))
