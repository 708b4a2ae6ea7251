"""The states, the District of Columbia and Puerto Rico, their sizes and their county codes."""

import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core import Flags, Ints, fold, unknown_name


class State(NamedTuple):
    fips: str
    abbreviation: str
    name: str


PUERTO_RICO = "72"
STATES = (
    State("01", "AL", "Alabama"),
    State("02", "AK", "Alaska"),
    State("04", "AZ", "Arizona"),
    State("05", "AR", "Arkansas"),
    State("06", "CA", "California"),
    State("08", "CO", "Colorado"),
    State("09", "CT", "Connecticut"),
    State("10", "DE", "Delaware"),
    State("11", "DC", "District of Columbia"),
    State("12", "FL", "Florida"),
    State("13", "GA", "Georgia"),
    State("15", "HI", "Hawaii"),
    State("16", "ID", "Idaho"),
    State("17", "IL", "Illinois"),
    State("18", "IN", "Indiana"),
    State("19", "IA", "Iowa"),
    State("20", "KS", "Kansas"),
    State("21", "KY", "Kentucky"),
    State("22", "LA", "Louisiana"),
    State("23", "ME", "Maine"),
    State("24", "MD", "Maryland"),
    State("25", "MA", "Massachusetts"),
    State("26", "MI", "Michigan"),
    State("27", "MN", "Minnesota"),
    State("28", "MS", "Mississippi"),
    State("29", "MO", "Missouri"),
    State("30", "MT", "Montana"),
    State("31", "NE", "Nebraska"),
    State("32", "NV", "Nevada"),
    State("33", "NH", "New Hampshire"),
    State("34", "NJ", "New Jersey"),
    State("35", "NM", "New Mexico"),
    State("36", "NY", "New York"),
    State("37", "NC", "North Carolina"),
    State("38", "ND", "North Dakota"),
    State("39", "OH", "Ohio"),
    State("40", "OK", "Oklahoma"),
    State("41", "OR", "Oregon"),
    State("42", "PA", "Pennsylvania"),
    State("44", "RI", "Rhode Island"),
    State("45", "SC", "South Carolina"),
    State("46", "SD", "South Dakota"),
    State("47", "TN", "Tennessee"),
    State("48", "TX", "Texas"),
    State("49", "UT", "Utah"),
    State("50", "VT", "Vermont"),
    State("51", "VA", "Virginia"),
    State("53", "WA", "Washington"),
    State("54", "WV", "West Virginia"),
    State("55", "WI", "Wisconsin"),
    State("56", "WY", "Wyoming"),
    State(PUERTO_RICO, "PR", "Puerto Rico"),
)
"""The FIPS code, postal abbreviation and name of each state, and of DC and Puerto Rico."""
_BY_SPELLING = {fold(spelling): state for state in STATES for spelling in state}


def match_state(spelling: str | int) -> State | None:
    """The state with this FIPS code, postal abbreviation or name, if there is one."""
    return _BY_SPELLING.get(fold(spelling).zfill(2))


def find_state(spelling: str | int) -> State:
    """The state with this FIPS code, abbreviation or name; or an error that offers the nearest."""
    state = match_state(spelling)
    if state is None:
        raise unknown_name("state", spelling, (name for s in STATES for name in s[1:]))
    return state


class Size(NamedTuple):
    """A state's residents in two censuses, and its counties in the census that had fewer."""

    in_2010: int
    in_2020: int
    counties: int

    def populations(self, year: int | None = None) -> list[int]:
        """That census's population, or those of both in rising order."""
        by_year = {2010: self.in_2010, 2020: self.in_2020}
        return [by_year[year]] if year in by_year else sorted(by_year.values())


# fmt: off
SIZES = {
    "01": Size(4779736, 5024279, 67), "02": Size(710231, 733391, 29),
    "04": Size(6392017, 7151502, 15), "05": Size(2915918, 3011524, 75),
    "06": Size(37253956, 39538223, 58), "08": Size(5029196, 5773714, 64),
    "09": Size(3574097, 3605944, 8), "10": Size(897934, 989948, 3),
    "11": Size(601723, 689545, 1), "12": Size(18801310, 21538187, 67),
    "13": Size(9687653, 10711908, 159), "15": Size(1360301, 1455271, 5),
    "16": Size(1567582, 1839106, 44), "17": Size(12830632, 12812508, 102),
    "18": Size(6483802, 6785528, 92), "19": Size(3046355, 3190369, 99),
    "20": Size(2853118, 2937880, 105), "21": Size(4339367, 4505836, 120),
    "22": Size(4533372, 4657757, 64), "23": Size(1328361, 1362359, 16),
    "24": Size(5773552, 6177224, 24), "25": Size(6547629, 7029917, 14),
    "26": Size(9883640, 10077331, 83), "27": Size(5303925, 5706494, 87),
    "28": Size(2967297, 2961279, 82), "29": Size(5988927, 6154913, 115),
    "30": Size(989415, 1084225, 56), "31": Size(1826341, 1961504, 93),
    "32": Size(2700551, 3104614, 17), "33": Size(1316470, 1377529, 10),
    "34": Size(8791894, 9288994, 21), "35": Size(2059179, 2117522, 33),
    "36": Size(19378102, 20201249, 62), "37": Size(9535483, 10439388, 100),
    "38": Size(672591, 779094, 53), "39": Size(11536504, 11799448, 88),
    "40": Size(3751351, 3959353, 77), "41": Size(3831074, 4237256, 36),
    "42": Size(12702379, 13002700, 67), "44": Size(1052567, 1097379, 5),
    "45": Size(4625364, 5118425, 46), "46": Size(814180, 886667, 66),
    "47": Size(6346105, 6910840, 95), "48": Size(25145561, 29145505, 254),
    "49": Size(2763885, 3271616, 29), "50": Size(625741, 643077, 14),
    "51": Size(8001024, 8631393, 133), "53": Size(6724540, 7705281, 39),
    "54": Size(1852994, 1793716, 55), "55": Size(5686986, 5893718, 72),
    "56": Size(563626, 576851, 23), "72": Size(3725789, 3285874, 78),
}
# fmt: on
"""Each state's published size, by its FIPS code."""

# Counties are numbered 001, 003... up to these codes. The island areas are 60, 66, 69 and 78.
# fmt: off
_LAST_COUNTY = {
    1: 133, 2: 0, 4: 27, 5: 149, 6: 115, 8: 125, 9: 15, 10: 5, 11: 1, 12: 133, 13: 321, 15: 9,
    16: 87, 17: 203, 18: 183, 19: 197, 20: 209, 21: 239, 22: 127, 23: 31, 24: 47, 25: 27, 26: 165,
    27: 173, 28: 163, 29: 229, 30: 113, 31: 185, 32: 33, 33: 19, 34: 41, 35: 61, 36: 123, 37: 199,
    38: 105, 39: 175, 40: 153, 41: 71, 42: 133, 44: 9, 45: 91, 46: 137, 47: 189, 48: 507, 49: 57,
    50: 27, 51: 199, 53: 77, 54: 109, 55: 141, 56: 45, 60: 0, 66: 0, 69: 0, 72: 153, 78: 0,
}
# Independent cities, boroughs, planning regions and newer counties, from 1990 on.
_OTHER_COUNTIES = {
    2: (13, 16, 20, 50, 60, 63, 66, 68, 70, 90, 100, 105, 110, 122, 130, 150, 158, 164, 170, 180,
        185, 188, 195, 198, 201, 220, 230, 231, 232, 240, 261, 270, 275, 280, 282, 290),
    4: (12,), 8: (14,), 9: range(110, 200, 10), 12: (86,), 24: (510,), 29: (186, 510), 32: (510,),
    35: (6, 28), 46: (102,), 51: (36, 678, 683, *range(510, 845, 5)), 55: (78,),
    60: range(10, 60, 10), 66: (10,), 69: (85, 100, 110, 120), 72: (54,), 78: (10, 20, 30),
}
# fmt: on
_COUNTIES = np.array(
    [
        state * 1000 + county
        for state, last in _LAST_COUNTY.items()
        for county in (*range(1, last + 1, 2), *_OTHER_COUNTIES.get(state, ()))
    ]
)


def lack_counties(counties: Ints) -> bool:
    """Whether these sorted GEOIDs are clearly fewer than all the counties of their states.

    Several that run 001, 003... without a gap are all those of a synthetic state.
    """
    states, first, held = np.unique(counties // 1000, return_index=True, return_counts=True)
    synthetic = (held > 1) & (counties[first + held - 1] % 1000 == 2 * held - 1)
    numbered = np.array([(_LAST_COUNTY.get(state, 0) + 1) // 2 for state in states.tolist()])
    return bool((held < 0.9 * numbered)[~synthetic].any())  # A few codes are out of use.


def could_be_states(codes: Ints) -> Flags:
    """Which of these numbers are the FIPS codes of states or island areas."""
    return np.isin(codes, list(_LAST_COUNTY))


def could_be_counties(geoids: Ints) -> Flags:
    """Which of these numbers could be GEOIDs of counties.

    An odd code past its state's last one passes if the code before it is here too, as in a
    synthetic population.
    """
    follows = (geoids % 2 == 1) & (np.isin(geoids - 2, geoids) | (geoids % 1000 == 1))
    return np.asarray(np.isin(geoids, _COUNTIES) | (follows & could_be_states(geoids // 1000)))


@cache
def county_tracts() -> dict[str, int]:
    """For each county of 2010 outside Puerto Rico, by its GEOID, how many tracts had people."""
    return _by_county("tracts.toml")


@cache
def county_people() -> dict[str, int]:
    """For the same counties, the population in 2010."""
    return _by_county("people.toml")


def _by_county(name: str) -> dict[str, int]:
    states = tomllib.loads(Path(__file__).with_name(name).read_text())
    return {state + code: n for state, own in states.items() for code, n in own.items()}
