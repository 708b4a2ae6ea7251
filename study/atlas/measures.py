"""The groups of people that an atlas shows."""

from typing import NamedTuple

from ...core import InputError
from ...topdown import Counts
from ...topdown.groups import parse_query
from ...topdown.provenance import ADULTS, MINORS

TOTAL, ADULT = "total", "adult"

# A group's query and label, then those that stand in for it if the input does not give it.
_HISPANIC = {"hispanic": "Hispanic or Latino"}
_WHITE = {"nh_white": "White", "white": "White"}
_BLACK = {"nh_black": "Black", "black": "Black"}
_ANY_BLACK = {"any_black": "Black, alone or in combination", **_BLACK}
_ASIAN = {"nh_asian": "Asian", "asian": "Asian"}
_AIAN = dict.fromkeys(("nh_aian", "aian"), "American Indian or Alaska Native")
_NHOPI = dict.fromkeys(("nh_nhopi", "nhopi"), "Native Hawaiian or Pacific Islander")
_OTHER = dict.fromkeys(("nh_some_other", "some_other"), "Some other race")
_SEVERAL = dict.fromkeys(("nh_two_or_more", "two_or_more"), "Two or more races")
_GROUPS = {
    TOTAL: (_HISPANIC, _WHITE, _BLACK, _ASIAN, _AIAN, _NHOPI, _OTHER, _SEVERAL),
    ADULT: (_HISPANIC, _WHITE, _ANY_BLACK, _ASIAN, _AIAN, _NHOPI),
}


class Measure(NamedTuple):
    """A count that each area has.

    Attributes:
        name: its people, as a group's name spells them.
        group: the race or origin, if it is of one.
        base: the measure of which it is a share, if any.
    """

    name: str
    label: str
    group: str | None = None
    base: str | None = None

    @property
    def query(self) -> str:
        """Its name for `CountErrors`, in whose queries ``hispanic`` is an attribute to cross."""
        return self.name.replace("hispanic", "latino")

    @property
    def ratio(self) -> str | None:
        """Its share, as `Ratios` spells that."""
        return self.base and f"{self.name}/{self.base}"


def measures_of(counts: Counts) -> list[Measure]:
    """The counts that the input gives exactly. The first is everyone, or else every adult."""
    limit = counts.provenance.universe
    if counts.noun != "people" or limit not in (None, ADULTS):
        only = limit.only if limit else counts.noun
        raise InputError(
            f"an atlas is of everyone or of all adults, and the input counts only {only}: "
            "for their intervals, use estimate_intervals (censusdp intervals)"
        )
    has_minors = not limit and MINORS not in counts.provenance.assumed
    measures = [Measure(TOTAL, "Total population")] * has_minors
    adults = Measure(ADULT, "Adults (18 and over)", base=TOTAL if has_minors else None)
    if not has_minors or _is_given(counts, adults):
        measures.append(adults)
    for base in [measure.name for measure in measures]:
        among = "" if base == TOTAL else f"*{base}"
        for choices in _GROUPS[base]:
            each = (Measure(group + among, label, group, base) for group, label in choices.items())
            measures += [measure for measure in each if _is_given(counts, measure)][:1]
    return measures


def _is_given(counts: Counts, measure: Measure) -> bool:
    try:
        cells = parse_query(counts.schema, measure.query)
    except InputError:  # The counts lack the attribute.
        return False
    return counts.provenance.settles(counts.schema, cells)
