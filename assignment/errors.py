"""Accuracy disparity: how unequally the assignees bear the errors."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..core import Flags, Floats, InputError, Ints, as_names, kernel, unknown_name
from ..core.statistics import mean_and_se, size_classes
from .problem import Outcomes, Problem

RELIABLE = 0.95
"""An assignee is reliable if its outcome is right in more than this share of replicates."""

_CHANGES_AT_ONCE = 1 << 12
_SIZES = tuple(10**power for power in range(1, 10))
_HEADLINES = ("reliable_share", "worst_rate", "false_positives", "false_negatives", "misallocation")


class Disparity:
    """Compares privatized outcomes with the true ones as they arrive, and keeps only sums.

    ``by`` names the splits of `summary`: ``"size"`` (powers of ten), a column of the problem's
    outcomes, or any column of its input. Undetermined assignees count in no figure.

    With e the privatized outcome less the true one, and means taken over n replicates, ``bias``
    is mean(e), ``ratio`` is 1 + bias / true, ``rmse`` is sqrt(mean(e^2)), ``correct`` is the share
    with e = 0, and ``misallocation`` is mean(sum of |e| over assignees). A standard error is
    s / sqrt(n). The measures follow Miklau's talk, "Accuracy Disparities and Social Choices".
    """

    def __init__(self, problem: Problem, by: str | Sequence[str] = ()) -> None:
        from scipy import sparse

        self.problem = problem
        self.replicates = 0
        splits = dict.fromkeys(as_names(by))
        labels = {"all": pd.Series("all", problem.assignees.index)}
        labels |= {name: _group_labels(problem, name) for name in splits}
        names: list[tuple[str, str]] = []
        codes = []
        for split, column in labels.items():
            code, found = pd.factorize(column[problem.determined], sort=True, use_na_sentinel=False)
            codes.append(code + len(names))
            names += [(split, "(missing)" if pd.isna(group) else str(group)) for group in found]
        self._groups = pd.DataFrame(names, columns=["by", "group"])
        self._codes = np.array(codes)
        strata, inverse = np.unique(self._codes, axis=1, return_inverse=True)
        stratum = np.full(len(problem.assignees), -1)
        stratum[problem.determined] = inverse.ravel()
        entries = (strata.ravel(), np.tile(np.arange(strata.shape[1]), len(strata)))
        membership = sparse.csr_array(
            (np.ones(strata.size), entries), (len(names), strata.shape[1])
        )
        self._sums = {
            name: ErrorSums(truth, stratum, membership) for name, truth in problem.truth.items()
        }

    def add(self, outcomes: Outcomes) -> None:
        """Take in outcomes of shape (replicates, assignees), as `Problem.decide` returns them."""
        self.add_totals(outcomes)

    def add_totals(self, outcomes: Outcomes) -> dict[str, Floats]:
        """As `add`, and give what `ErrorSums.add` does for each outcome."""
        if outcomes.keys() != self._sums.keys():
            raise InputError(f"expected the outcomes {list(self._sums)}; got {list(outcomes)}")
        replicates = len(next(iter(outcomes.values())))
        checked = self.problem.checked(outcomes, replicates)
        self.replicates += replicates
        return {name: self._sums[name].add(values) for name, values in checked.items()}

    def add_problem(self, private: Problem) -> None:
        """Take in one replicate: the same rule applied to a privatized table, in any row order."""
        ours, theirs = (
            pd.MultiIndex.from_frame(problem.assignees[list(problem.keys)])
            for problem in (self.problem, private)
        )
        rows = theirs.get_indexer(ours)
        absent = self.problem.determined & ((rows < 0) | ~private.determined[rows])
        if absent.any():
            name = ", ".join(map(str, ours[absent][0]))
            raise InputError(f"the privatized table gives no outcome for {name}")
        self.add({name: values[rows][None] for name, values in private.truth.items()})

    def state(self) -> dict[str, NDArray[Any]]:
        """A copy of the running sums, from which `restore` can go on."""
        sums = {name: array.copy() for name, array in self._arrays().items()}
        return {"replicates": np.array(self.replicates), **sums}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Go on from the `state` of a run with the same problem and splits."""
        arrays = self._arrays()
        if any(
            name not in state or state[name].shape != sums.shape for name, sums in arrays.items()
        ):
            raise InputError("the saved sums are of other assignees, outcomes or splits")
        for name, array in arrays.items():
            array[...] = state[name]
        self.replicates = int(state["replicates"])

    def _arrays(self) -> dict[str, Floats]:
        parts = ("by_assignee", "by_group")
        return {f"{name}_{p}": getattr(sums, p) for p in parts for name, sums in self._sums.items()}

    def outcome(self, name: str) -> pd.DataFrame:
        """A row an assignee for one outcome: its ``true`` value, and what noise does to it."""
        figures = self._figures(name)
        columns = {"true": self.problem.true_column(name), **figures}
        if f"{name}_distance" in self.problem.details:
            columns["distance"] = self.problem.details[f"{name}_distance"]
        return self.problem.assignees.assign(**columns)

    def table(self) -> pd.DataFrame:
        """A row an assignee: the true outcomes, then each figure as ``OUTCOME_FIGURE``."""
        figures = {
            f"{name}_{figure}": values
            for name in self._sums
            for figure, values in self._figures(name).items()
        }
        return pd.concat([self.problem.outcomes(), pd.DataFrame(figures)], axis=1)

    def summary(self) -> pd.DataFrame:
        """A row an outcome, group and measure, with its ``value`` and Monte Carlo ``se``."""
        sizes = np.bincount(self._codes.ravel(), minlength=len(self._groups))
        found = [(name, *one) for name in self._sums for one in self._measures(name, sizes)]
        outcomes, measures, figures = zip(*found, strict=True)
        values, errors = np.concatenate(figures, axis=1)
        part, group = np.divmod(np.arange(len(values)), len(sizes))
        columns = {
            "outcome": pd.array(outcomes, "str").take(part),
            **{name: column.array.take(group) for name, column in self._groups.items()},
            "assignees": sizes[group],
            "measure": pd.array(measures, "str").take(part),
        }
        return pd.DataFrame({**columns, "value": values, "se": errors})

    def headlines(self) -> pd.DataFrame:
        """The main measures over all assignees: a row an outcome, and a column a measure."""
        return headline_table(self.summary(), ["outcome"])

    def _figures(self, name: str) -> dict[str, Any]:
        kind = self.problem.kind(name)
        if not self.replicates:
            raise InputError("no replicate has been added yet")
        sums, truth = self._sums[name], self.problem.truth[name]
        gained, lost, gained_squared, lost_squared, ups, downs = sums.by_assignee
        mean = partial(mean_and_se, count=self.replicates)
        figures = {}
        if kind != "amount":
            right = self.replicates - ups - downs
            figures["correct"], figures["correct_se"] = mean(right, right)
        if kind == "decision":
            figures["false_positive"] = ups / self.replicates
            figures["false_negative"] = downs / self.replicates
        else:
            bias, error = mean(gained - lost, gained_squared + lost_squared)
            base = np.where(truth == 0, np.nan, truth)
            figures |= {"expected": truth + bias, "bias": bias, "bias_se": error}
            figures |= {"ratio": 1 + bias / base, "ratio_se": error / np.abs(base)}
            figures["gained"], figures["gained_se"] = mean(gained, gained_squared)
            figures["lost"], figures["lost_se"] = mean(lost, lost_squared)
            figures["rmse"] = np.sqrt((gained_squared + lost_squared) / self.replicates)
        if kind == "seats":
            figures["at_risk"], figures["at_risk_se"] = mean(downs, downs)
        known = self.problem.determined
        return {figure: np.where(known, values, np.nan) for figure, values in figures.items()}

    def _measures(self, name: str, sizes: Any) -> Iterator[tuple[str, tuple[Floats, Floats]]]:
        from scipy.special import ndtr

        kind, known = self.problem.kind(name), self.problem.determined
        figures = {figure: values[known] for figure, values in self._figures(name).items()}
        totals, squares = self._sums[name].by_group
        means = mean_and_se(totals, squares, self.replicates)
        gained, lost, misallocation, net = zip(*means, strict=True)
        if kind != "amount":
            rate, error = figures["correct"], figures["correct_se"]
            with np.errstate(divide="ignore"):
                above = ndtr((rate - RELIABLE) / error)
            doubt = np.sqrt(self._group_sums(above * (1 - above)))
            yield "reliable_share", (self._group_sums(rate > RELIABLE) / sizes, doubt / sizes)
            yield "worst_rate", self._extreme(rate, error, 1)
        if kind == "decision":
            yield "false_positives", gained
            yield "false_negatives", lost
        else:
            yield from (("misallocation", misallocation), ("lost", lost), ("net", net))
            yield "lowest_ratio", self._extreme(figures["ratio"], figures["ratio_se"], 1)
            yield "highest_ratio", self._extreme(figures["ratio"], figures["ratio_se"], -1)

    def _group_sums(self, values: Any) -> Floats:
        weights = np.tile(values, len(self._codes))
        return np.bincount(self._codes.ravel(), weights, len(self._groups)).astype(float)

    def _extreme(self, values: Floats, errors: Floats, sign: int) -> tuple[Floats, Floats]:
        """Each group's lowest value (highest, with sign -1), and that assignee's standard error."""
        order = np.argsort(sign * values, kind="stable")
        first = np.unique(self._codes[:, order], return_index=True)[1]
        chosen = order[first % max(len(order), 1)]
        return values[chosen], errors[chosen]


def _group_labels(problem: Problem, name: str) -> "pd.Series[Any]":
    if name == "size":
        sizes = problem.assignees[problem.size].astype(float)
        return pd.Series(size_classes(sizes, _SIZES), sizes.index).mask(sizes.isna())
    frames = [problem.outcomes(), *([] if problem.inputs is None else [problem.inputs])]
    for frame in frames:
        for column in frame:
            if str(column).casefold() == name.casefold():
                return frame[column].reset_index(drop=True)
    columns = dict.fromkeys(column for frame in frames for column in frame)
    raise unknown_name("column", name, ["size", *columns])


def headline_table(summary: pd.DataFrame, rows: list[str]) -> pd.DataFrame:
    """A summary's main measures as columns. ``net`` is among them only where it is not zero."""
    main = summary.measure.isin(_HEADLINES) | ((summary.measure == "net") & (summary.value != 0))
    shown = summary[main & (summary.by == "all")]
    return shown.pivot_table("value", rows, "measure", sort=False).rename_axis(columns=None)


class ErrorSums:
    """Sums over replicates of one outcome's errors, by assignee and by group of assignees.

    Assignees that are in all the same groups share a ``stratum``; -1 leaves one out. ``membership``
    is a sparse (groups, strata) array of ones. ``by_assignee`` sums the gains, the losses, their
    squares and how often each occurs. ``by_group`` sums each replicate's total gain, loss, absolute
    error and net error, and then their squares.
    """

    def __init__(self, truth: NDArray[Any], stratum: Ints, membership: Any) -> None:
        self._truth, self._stratum, self._membership = truth, stratum, membership
        self.by_assignee = np.zeros((6, len(truth)))
        self.by_group = np.zeros((2, 4, membership.shape[0]))

    def add(self, values: NDArray[Any]) -> Floats:
        """Take in more replicates, one a row, and give their totals by group and replicate."""
        by_stratum = np.zeros((self._membership.shape[1] + 1, 2, len(values)))
        if values.dtype == self._truth.dtype == bool:
            _count_changes(values, self._truth, self._stratum, self.by_assignee, by_stratum)
        else:
            errors = np.subtract(values, self._truth, dtype=float, order="C")
            _accumulate(errors, self._stratum, self.by_assignee, by_stratum)
        gained, lost = (self._membership @ by_stratum[:-1, side] for side in (0, 1))
        # A fixed pot nets to zero, which rounding would turn into a figure with a standard error.
        net = np.where(np.abs(gained - lost) < 1e-9 * (gained + lost), 0, gained - lost)
        totals = np.array([gained, lost, gained + lost, net])
        self.by_group += [totals.sum(axis=2), (totals**2).sum(axis=2)]
        return totals


def _count_changes(
    values: Flags, truth: Flags, stratum: Ints, by_assignee: Floats, by_stratum: Floats
) -> None:
    """As `_accumulate` for decisions, of which few change."""
    changes = (values != truth).ravel()
    step = len(changes) // (1 + np.count_nonzero(changes) // _CHANGES_AT_ONCE) + 1
    for start in range(0, len(changes), step):
        found = start + np.flatnonzero(changes[start : start + step])
        replicate, changed = np.divmod(found, len(truth))
        is_loss = truth[changed]
        for sums in by_assignee.reshape(3, -1):
            np.add.at(sums, is_loss * len(truth) + changed, 1.0)
        places = (2 * stratum[changed] + is_loss) * len(values) + replicate
        np.add.at(by_stratum.reshape(-1), places, 1.0)


@kernel
def _accumulate(errors: Floats, stratum: Ints, by_assignee: Floats, by_stratum: Floats) -> None:
    gained, lost, gained_squared = by_assignee[0], by_assignee[1], by_assignee[2]
    lost_squared, ups, downs = by_assignee[3], by_assignee[4], by_assignee[5]
    for replicate in range(len(errors)):
        row = errors[replicate]
        # Two loops, because the first has no scattered writes and so runs on vector units.
        for i in range(len(row)):
            gain, loss = max(row[i], 0.0), max(-row[i], 0.0)
            gained[i] += gain
            lost[i] += loss
            gained_squared[i] += gain * gain
            lost_squared[i] += loss * loss
            ups[i] += gain > 0
            downs[i] += loss > 0
        # Neighbours are mostly of one stratum, whose sums stay in registers meanwhile.
        sums, i = by_stratum[:, :, replicate], 0
        while i < len(row):
            own = stratum[i]
            gain, loss = sums[own, 0], sums[own, 1]
            while i < len(row) and stratum[i] == own:
                gain += max(row[i], 0.0)
                loss += max(-row[i], 0.0)
                i += 1
            sums[own, 0], sums[own, 1] = gain, loss
