"""Groups of people and queries as a sentence calls them."""

import re

from ..core import fold
from ..core.names import listed, plain
from .groups import RaceGroup, group_name, is_crossed, query_terms
from .schema import AGE, RACES, SEX, Schema, number_range

_ATTRIBUTES = {
    "hhgq": "household or type of group quarters",
    "relgq": "relationship or type of group quarters",
    "hhinstlevels": "household, institution or other group quarters",
    "instlevels": "institution or other group quarters",
    "gqlevels": "type of group quarters",
    "votingage": "voting age",
    "hispanic": "Hispanic origin",
    "cenrace": "detailed race",
    "numraces": "number of races",
    "agegroup": "age group",
    "citizen": "citizenship",
    **{f"age{years}": f"age in {years}-year bands" for years in (4, 5, 16, 64)},
}
_PEOPLE = {"18plus": "adults", "adult": "adults", "adults": "adults", "under18": "children"}
_CONDITIONS = {
    "household": "in households",
    "correctional": "in correctional facilities",
    "juvenile": "in juvenile facilities",
    "nursing": "in nursing homes",
    "college": "in college housing",
    "military": "in military quarters",
    "institutional": "in institutions",
    "notcitizen": "who are not citizens",
    "citizen": "who are citizens",
}


def group_words(group: str) -> str:
    """Some people: "Hispanic adults" for ``hispanic*18_plus``, and "all people" for ``total``."""
    noun, sex = "people", ""
    before: list[str] = []
    after: list[str] = []
    for term in query_terms(group):
        attribute, _, label = (part.strip() for part in term.rpartition("="))
        ages = number_range(re.sub(r"^(voting)?age\w*\s*=?", "", term))
        if fold(label) in _PEOPLE:
            noun = _PEOPLE[fold(label)]
        elif label in SEX.labels:
            sex = label
        elif ages:
            after.append(_aged(*ages))
        elif fold(label) in _CONDITIONS:
            after.append(_CONDITIONS[fold(label)])
        elif "*" in term or "(" in term.strip("()") or "=" in attribute:
            after.append(f"in the group {term}")
        elif attribute in ("", "race", "cenrace", "hispanic") and term != "total":
            is_mix = attribute == "cenrace" and "+" in label
            parts = (_race(part.strip(), not is_mix) for part in label.strip("()").split("+"))
            races = (" and " if is_mix else " or ").join(parts)
            is_known = RaceGroup.parse(label.strip("()").split("+")[0])
            (before if is_known else after).append(races if is_known else f"in the group {races}")
        elif attribute:
            after.append(f"whose {attribute_words(attribute)} is {plain(label)}")
    if sex:
        noun = f"{sex}s" if noun == "people" else f"{sex} {noun}"
    words = " ".join([*before, noun, *after])
    return "all people" if words == "people" else words


def _race(name: str, alone: bool) -> str:
    group = RaceGroup.parse(name)
    if alone and group and group.race in RACES and not (group.any_part or group.rest):
        return f"{RaceGroup(None, group.origin)} single-race {RaceGroup(group.race)}".strip()
    return plain(group_name(name))


def _aged(first: float, last: float) -> str:
    if last >= len(AGE.labels):
        return f"aged {first} and over"
    if first == last:
        return f"aged {first}"
    return f"aged {first} to {last}" if first > 0 else f"under {last + 1}"


def attribute_words(name: str) -> str:
    """An attribute or a recode."""
    return _ATTRIBUTES.get(name.lower(), plain(name))


def is_table(schema: Schema, query: str) -> bool:
    """Whether a query has several cells."""
    return any(is_crossed(schema, term) and fold(term) != "total" for term in query_terms(query))


def query_words(schema: Schema, query: str) -> str:
    """A query as a noun with no article: "total population", or "table of adults by race"."""
    terms = [term for term in query_terms(query) if fold(term) != "total"]
    crossed = [term for term in terms if is_crossed(schema, term)]
    chosen = "*".join(term for term in terms if term not in crossed)
    is_housing = schema.names == ("occupancy",)
    who = group_words(chosen) if chosen else ""
    if is_housing and chosen:
        who = f"{chosen.rpartition('=')[2]} housing units"
    if not crossed:
        whole = "number of housing units" if is_housing else "total population"
        return f"number of {who}" if who else whole
    by = "every attribute" if "detailed" in crossed else listed(map(attribute_words, crossed))
    return f"table of {who} by {by}" if who else f"table by {by}"
