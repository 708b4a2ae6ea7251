"""Synthetic records: by Bayesian regression on best subsets of predictors, or wholly invented."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...core import Floats, InputError, Seed, as_generator, limits, whole
from ..records import Records, Source, read_records
from ..regression import COLLINEAR, check_estimable, design_matrix, names_of, standardized, terms_of

MAX_CANDIDATES = 25
MAX_COPIES = 1_000
MAX_SYNTHETIC_VALUES = 500_000_000
COPY = "copy"
"""The column that numbers the copies when they are stacked in one table."""
_RACES = {"White": 0.62, "Black": 0.14, "Hispanic": 0.14, "Asian": 0.07, "Other": 0.025}
_RACE_GAPS = [0, -7_000, -4_000, 0, 0, -15_000]


@dataclass(frozen=True)
class Synthetic:
    """Synthetic copies of a file, row for row, and the predictors of each synthesized column."""

    copies: tuple[pd.DataFrame, ...]
    predictors: Mapping[str, tuple[str, ...]]

    def stacked(self) -> pd.DataFrame:
        """All the copies in one table, numbered from 1 in a first column, `copy`."""
        if any(str(name).casefold() == COPY for name in self.copies[0]):
            raise InputError(f"the records already have a column named {COPY!r}; rename it")
        cells = len(self.copies) * (self.copies[0].size + len(self.copies[0]))
        limits.check_limit(cells, limits.MAX_CELLS, "cells in the stacked copies")
        table = pd.concat(self.copies, ignore_index=True)
        table.insert(0, COPY, np.repeat(np.arange(len(self.copies)) + 1, len(self.copies[0])))
        return table


Copies = Synthetic | Source | Sequence[Source]


def read_copies(synthetic: Copies) -> list[Records]:
    """The copies in a result of `synthesize`, a list of tables, or one table, stacked or not."""
    if isinstance(synthetic, Synthetic):
        synthetic = synthetic.copies
    if isinstance(synthetic, Sequence) and not isinstance(synthetic, str):
        if not synthetic:
            raise InputError("there are no synthetic copies")
        return [read_records(copy) for copy in synthetic]
    data = read_records(synthetic)
    if data.table.find(COPY) is None:
        return [data]
    levels = data.levels(COPY)
    codes = data.codes(COPY, levels)
    return [data.select(codes == c) for c in range(whole("copies", len(levels), most=MAX_COPIES))]


def synthesize(
    records: Source,
    columns: str | Sequence[str],
    *,
    predictors: Sequence[str] | Mapping[str, Sequence[str]] | None = None,
    size: int | None = None,
    copies: int = 20,
    seed: Seed = None,
) -> Synthetic:
    """Replace numeric columns, in order, by draws from their posterior predictive distributions.

    Each copy draws sigma^2 = RSS/chi^2(n - p), beta ~ N(b, sigma^2 (X'X)^-1) and then
    y ~ N(X beta, sigma^2), where X holds that copy's synthetic values of earlier columns.
    This is the "proper" normal synthesis of R's synthpop. Columns of whole numbers are rounded.
    **There is no formal privacy guarantee**, and the other columns are released as they are,
    but with one spelling for each value of a predictor.

    `predictors` is a list, to which each synthesized column is added in turn, or a list for
    each column. With `size`, best subsets picks that many of them; with no `predictors`, it
    picks from all other columns, and without `size` it takes the best model of any size.
    """
    data = read_records(records)
    order = data.columns(columns, purpose="to synthesize")
    whole("copies", copies, most=min(MAX_COPIES, MAX_SYNTHETIC_VALUES // (len(data) * len(order))))
    chosen = _choose_predictors(data, order, predictors, size)
    rng = as_generator(seed)
    drawn: dict[str, Floats] = {}
    for column in order:
        drawn[column] = _draw(data, column, chosen[column], drawn, copies, rng)
    used = {name for names in chosen.values() for name in names}.difference(order)
    spelt = {c: data.as_counted(c) for c in used if data.frame[c].dtype.kind not in "iuf"}
    frames = (data.replaced(spelt | {c: drawn[c][i] for c in order}) for i in range(copies))
    return Synthetic(tuple(frames), chosen)


def _choose_predictors(
    data: Records,
    order: list[str],
    predictors: Sequence[str] | Mapping[str, Sequence[str]] | None,
    size: int | None,
) -> dict[str, tuple[str, ...]]:
    if isinstance(predictors, Mapping):
        offered = {data.column(c): data.columns(names) for c, names in predictors.items()}
        if set(offered) != set(order):
            raise InputError(f"give predictors for exactly these columns: {', '.join(order)}")
    else:
        common = data.others(order) if predictors is None else data.columns(predictors)
        offered = {c: list(dict.fromkeys(common + order[:i])) for i, c in enumerate(order)}
    for place, column in enumerate(order):
        if early := [name for name in offered[column] if name in order[place:]]:
            raise InputError(
                f"{early[0]} cannot predict {column}: it has not been synthesized by then, "
                "so its confidential values would show through"
            )
        if size is not None or (predictors is None and offered[column]):
            models = best_subsets(data, column, offered[column]).set_index("size")
            if size is not None and size not in models.index:
                raise InputError(f"size must be from 1 to {len(models)} for {column}, not {size}")
            best = size or models.index[int(models["adjusted_r2"].argmax())]
            offered[column] = list(models["predictors"][best])
    return {column: tuple(offered[column]) for column in order}


def _draw(
    data: Records,
    column: str,
    predictors: Sequence[str],
    earlier: Mapping[str, Floats],
    copies: int,
    rng: np.random.Generator,
) -> Floats:
    """Copies x records of one synthetic column."""
    y = data.numbers(column)
    if not data.is_numeric(column) or np.isin(y, (y.min(), y.max())).all():
        raise InputError(
            f"{data.source}: {column} holds categories or at most two values, "
            "and linear synthesis needs a quantity"
        )
    terms = terms_of(data, predictors)
    x, names = design_matrix(data, terms), names_of(terms)
    check_estimable(x, names, data.source)
    rows, width = x.shape
    # The triangular factor of [X y] holds R, Q'y and the root of the residual sum of squares.
    factor = _triangular_factor(np.vstack([x.T, y]).T)
    if factor[-1, -1] ** 2 <= 1e-12 * rows * y.var():
        raise InputError(
            f"{data.source}: the predictors determine {column} exactly, "
            "so its synthetic values would be the confidential ones"
        )
    sigma = abs(factor[-1, -1]) / np.sqrt(rng.chisquare(rows - width, copies))
    spread = sigma * rng.standard_normal((width, copies))
    beta = np.linalg.solve(factor[:-1, :-1], factor[:-1, -1:] + spread)
    values: Floats = beta.T @ x.T + sigma[:, None] * rng.standard_normal((copies, rows))
    for name in (name for name in predictors if name in earlier):
        place = names.index(name)
        values += beta[place][:, None] * (earlier[name] - x[:, place])
    whole_numbers = (y == y.round()).all() and np.abs(values).max() < 2**53
    return values.round().astype(np.int64) if whole_numbers else values


def _triangular_factor(matrix: Floats) -> Floats:
    """R of a QR decomposition, in place. NumPy's routine is slow on few and long columns."""
    from scipy.linalg import lapack

    width = matrix.shape[1]
    reflected: Floats = lapack.dgeqrt(min(width, 32), matrix, overwrite_a=True)[0]
    return np.triu(reflected[:width])


def best_subsets(
    records: Source, outcome: str, candidates: Sequence[str] | None = None
) -> pd.DataFrame:
    """The linear model of each size with the highest adjusted R², 1 - (1 - R²)(n - 1)/(n - p).

    Columns: `size`, `predictors` (a tuple) and `adjusted_r2`. A categorical column counts
    as one predictor. The candidates default to every other column. Collinear subsets are passed
    over, so a size at which every subset is collinear has no row.
    """
    data = read_records(records)
    outcome = data.column(outcome)
    offered = data.others([outcome]) if candidates is None else data.columns(candidates)
    terms = terms_of(data, data.columns([outcome, *offered])[1:])
    if not 1 <= len(terms) <= MAX_CANDIDATES:
        raise InputError(f"best subsets takes 1 to {MAX_CANDIDATES} candidates, not {len(terms)}")
    matrix = design_matrix(data, terms)
    matrix[:, 0] = data.numbers(outcome)
    if np.ptp(matrix[:, 0]) == 0:
        raise InputError(f"{data.source}: {outcome} is the same in every record")
    matrix = standardized(matrix)
    search = _Search(matrix.T @ matrix / len(data), [len(t.names) for t in terms], len(data))
    rows = [
        (size, tuple(terms[i].column for i in sorted(subset)), 1 - loss)
        for size, (loss, subset) in sorted(search.best.items())
    ]
    if not rows:
        raise InputError(f"{data.source}: no candidate can predict {outcome} from so few values")
    return pd.DataFrame(rows, columns=["size", "predictors", "adjusted_r2"])


class _Search:
    """Branch and bound: drops predictors one by one, until no smaller model can beat the best."""

    def __init__(self, correlation: np.ndarray, widths: list[int], rows: int) -> None:
        self.correlation, self.widths, self.rows = correlation, widths, rows
        self.blocks = np.split(np.arange(1, len(correlation)), np.cumsum(widths)[:-1])
        self.best: dict[int, tuple[float, list[int]]] = {}
        """For each size, the least 1 - adjusted R-squared, and the subset that has it."""
        usable = [i for i, width in enumerate(widths) if width]
        self._visit([], usable, self._fit(usable))

    def _fit(self, subset: list[int]) -> float:
        """1 - R-squared of a subset, which is noted if it is the best of its size."""
        from scipy.linalg import lapack, solve_triangular

        if not subset:
            return 1.0
        columns = np.concatenate([self.blocks[i] for i in subset])
        block = self.correlation[columns][:, columns]
        factor, pivots, rank, _ = lapack.dpstrf(block, tol=COLLINEAR, lower=True)
        cross = self.correlation[0, columns[pivots[:rank] - 1]]
        explained = solve_triangular(factor[:rank, :rank], cross, lower=True, check_finite=False)
        unexplained = max(0.0, 1 - float(explained @ explained))
        loss = self._adjusted(unexplained, rank)
        if rank == len(columns) and loss < self._record(len(subset)):
            self.best[len(subset)] = loss, subset
        return unexplained

    def _adjusted(self, unexplained: float, width: int) -> float:
        freedom = self.rows - 1 - width
        return unexplained * (self.rows - 1) / freedom if freedom > 0 else np.inf

    def _record(self, size: int) -> float:
        return self.best[size][0] if size in self.best else np.inf

    def _visit(self, kept: list[int], optional: list[int], unexplained: float) -> None:
        """Search the proper subsets of kept + optional that hold all of kept."""
        widths = [self.widths[i] for i in kept] + sorted(self.widths[i] for i in optional)
        sizes = range(max(1, len(kept)), len(widths))
        if all(self._adjusted(unexplained, sum(widths[:s])) >= self._record(s) for s in sizes):
            return
        without = {i: self._fit(kept + [j for j in optional if j != i]) for i in optional}
        ranked = sorted(optional, key=lambda i: -without[i])
        # The branches that keep the strong predictors go first, and set records that cut the rest.
        for place in reversed(range(len(ranked))):
            self._visit(kept + ranked[:place], ranked[place + 1 :], without[ranked[place]])


def example_records(rows: int = 2_000, seed: Seed = None) -> pd.DataFrame:
    """Invented workers: `area`, `sex`, `race`, `age`, `education` and `income`.

    Income rises with age and years of education, differs by area and sex, and is lower in three
    of the six race groups. There is an area for every 1,000 people, and at least five.
    """
    rng = as_generator(seed)
    areas = max(5, whole("rows", rows, most=limits.MAX_CELLS // 6) // 1_000)
    area = rng.choice(areas, rows, p=rng.dirichlet(np.full(areas, 4.0)))
    race = rng.choice(6, rows, p=[*_RACES.values(), 1 - sum(_RACES.values())])
    female, age = rng.integers(2, size=rows), rng.integers(18, 70, rows)
    education = rng.binomial(14, 0.45, rows) + 7
    expected = 500 * age + 3_500 * education - 6_000 * female + rng.normal(0, 5_000, areas)[area]
    income = (expected + np.array(_RACE_GAPS)[race]) * rng.lognormal(0, 0.25, rows)
    return pd.DataFrame(
        {
            "area": np.array([f"A{number + 1}" for number in range(areas)])[area],
            "sex": np.array(["Male", "Female"])[female],
            "race": np.array([*_RACES, "Native"])[race],
            "age": age,
            "education": education,
            "income": np.maximum(income, 0).round().astype(np.int64),
        }
    )
