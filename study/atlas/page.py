"""An atlas's page: its figures as compact data, and the template and scripts that show them."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ... import __version__
from ...core import Floats, Routine, sort_notes
from ...geography.kinds import KINDS
from ...topdown import Counts
from ..report.page import templates
from ..report.prose import capital
from .areas import Layer, locations
from .measures import ADULT, TOTAL, Measure
from .outlines import Outline
from .wording import Origin

_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = ("figures.js", "search.js", "map.js", "atlas.js")
_WHOLE = 100_000  # The ends of a share's interval are stored as parts of this.


@dataclass(frozen=True, eq=False)
class Page:
    """All that the page shows. ``table`` is from `estimate_intervals`."""

    counts: Counts
    origin: Origin
    measures: Sequence[Measure]
    layers: Sequence[Layer]
    table: pd.DataFrame
    outlines: Sequence[Outline | None] | None

    @property
    def notes(self) -> tuple[str, ...]:
        """What the counts are, and then what their intervals assumed."""
        partial = (
            f"The input holds only {self.origin.territory}. An area that reaches beyond it is "
            "counted only in part."
        )
        first = [self.origin.caution, None if self.origin.whole else partial]
        nameless = [layer.words[1] for layer in self.layers if layer.is_nameless]
        if nameless and not self.counts.provenance.invented:
            first.append(
                Routine(
                    f"The input has no names for its {'; '.join(nameless)}: they are found by "
                    "code. A TIGER/Line map of them supplies names (shapes, --shapes)."
                )
            )
        return (*filter(None, first), *self.table.attrs["notes"])

    def html(
        self, *, title: str | None, cutoffs: Sequence[int], confidence: float, reruns: int
    ) -> str:
        """The whole page. The browser runs no script but the one whose digest it names."""
        script = "\n".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in _SCRIPTS)
        level = f"{100 * confidence:g}%"
        return (
            templates(_TEMPLATES)
            .get_template("atlas.html")
            .render(
                title=title or self.origin.title,
                origin=self.origin,
                notes=sort_notes(self.notes),
                data=self._data() | {"cutoffs": list(cutoffs), "confidence": level},
                reruns=reruns,
                version=__version__,
                script=script,
                digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            )
        )

    def _data(self) -> dict[str, Any]:
        """Lists with an item for each area, in the order of the layers."""
        origin, names = self.origin, [measure.name for measure in self.measures]
        codes = pd.concat({o.level: o.areas.geoids.to_series() for o in self.layers})
        figures = {
            measure: rows.set_index(["level", "area"]).reindex(codes.index)
            for measure, rows in self.table.groupby("measure")
        }
        measures = [
            {
                "label": measure.label,
                "isGroup": bool(measure.group),
                "ofAdults": ADULT in (measure.name, measure.base),
                "base": names.index(measure.base) if measure.base else None,
                **_counts(figures[measure.name]),
                **(_shares(figures[measure.ratio]) if measure.ratio else {}),
            }
            for measure in self.measures
        ]
        return {
            "origin": origin.kind,
            "whatIf": origin.is_what_if,
            "year": origin.year,
            "noise": origin.noise,
            "exactStates": origin.keeps_state_totals and names[0] == TOTAL,
            "kinds": [self._kind(layer) for layer in self.layers],
            "codes": codes.tolist(),
            "names": [name for layer in self.layers for name in layer.names],
            "within": locations(self.layers, self.counts.people()),
            "whole": _WHOLE,
            "measures": measures,
            "key": _key(self.measures),
            "outlines": self.outlines,
        }

    def _kind(self, layer: Layer) -> dict[str, Any]:
        one, several = map(capital, layer.words)
        is_cut = bool(layer.areas.caveats) or not self.origin.whole
        beyond = self.origin.states if self.origin.whole else "the input"
        caveat = f"Any part of this area that lies outside {beyond} is left out." * is_cut
        size = len(layer.areas)
        return {
            "level": layer.level,
            "one": one,
            "several": several,
            "size": size,
            "isOwn": layer.level not in KINDS,
            "isSplit": layer.areas.shares is not None,
            "caveat": caveat,
        }


def _counts(rows: pd.DataFrame) -> dict[str, Any]:
    """The ends are stored as distances from the count's whole part, which are short."""
    value, lower, upper = rows[["value", "lower", "upper"]].to_numpy(np.float64).T
    count = value.round(3)  # It has a fraction only where a crosswalk splits units.
    below, above = np.floor(count) - np.floor(lower), np.ceil(upper) - np.floor(count)
    return {"count": _listed(count), "below": _listed(below), "above": _listed(above)}


def _shares(rows: pd.DataFrame) -> dict[str, Any]:
    """The ends are rounded outward. The page works out the share itself from its two counts."""
    lower, upper = (_WHOLE * rows[["lower", "upper"]].to_numpy(np.float64).T).round(6)
    return {"least": _listed(np.floor(lower)), "width": _listed(np.ceil(upper) - np.floor(lower))}


def _listed(values: Floats) -> list[float | None]:
    known = ~np.isnan(values)
    is_whole = (values[known] % 1 == 0).all()
    listed = np.full(len(values), None, object)
    listed[known] = values[known].astype(np.int64) if is_whole else values[known]
    return list(listed)


def _key(measures: Sequence[Measure]) -> str:
    """Whom the groups count."""
    groups = {measure.group for measure in measures if measure.group} - {"hispanic"}
    alone = groups - {"any_black"}
    without = {group.startswith("nh_") for group in alone}
    sentences = {
        "A race counts the people of that race alone who are not Hispanic.": without == {True},
        "A race counts the people of that race alone, Hispanic or not.": without == {False},
        "A race counts the people of that race alone. Hispanics are left out of it only where the "
        "input tells them apart.": len(without) == 2,
        "Black, alone or in combination, counts everyone who reported that race.": groups > alone,
    }
    return " ".join(text for text, holds in sentences.items() if holds)
