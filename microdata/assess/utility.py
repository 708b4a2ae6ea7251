"""Utility: how like the original a release is, as a whole and in the estimates that it gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...core import Floats, InputError, fraction, whole
from ..protect.synthesis import Copies, read_copies
from ..records import Records, Source, read_records
from ..regression import (
    COLLINEAR,
    Term,
    check_size,
    coefficient_table,
    cross_products,
    design_matrix,
    fit_linear,
    penalized_logit,
    probabilities,
    standardized,
    terms_of,
)

_ROUNDING = 1e-20  # a pMSE below this is only the rounding error of the fit


@dataclass(frozen=True)
class PMSE:
    """A pMSE, its mean under a correct synthesis model, and their ratio (near 1 is good)."""

    pmse: float
    null: float
    ratio: float
    df: int


@dataclass(frozen=True)
class ECDFDistance:
    """The largest (Um) and the mean squared (Ua) gap between two empirical distributions."""

    um: float
    ua: float


def pmse(
    original: Source,
    synthetic: Source,
    *,
    synthesized: str | Sequence[str],
    others: Sequence[str] | None = None,
    interactions: bool = True,
) -> PMSE:
    """The propensity-score mean squared error (Woo et al. 2009; null mean: Snoke et al. 2018).

    A logit tells the N stacked records apart, from the synthesized columns, the `others`
    (by default all the rest) and each product of a synthesized column with another column.
    pMSE is the mean of (p - c)^2, with c the synthetic share. Its null mean is
    df (1 - c)^2 c / N, where df counts the terms that involve a synthesized column. That mean is
    a guide: a right model scores below it when the others predict the synthesized columns well.

    Without `interactions` the logit sees little but the means, which any linear synthesis
    keeps. Collinear terms are not counted. Perfect separation gives the maximum, c (1 - c).
    """
    from scipy.sparse import csc_array, hstack

    before, after = read_records(original), read_records(synthetic)
    changed = before.columns(synthesized, purpose="that were synthesized")
    rest = before.others(changed) if others is None else before.columns(others)
    terms = terms_of(before, changed + [column for column in rest if column not in changed])
    rows, drawn = len(before) + len(after), sum(len(term.names) for term in terms[: len(changed)])
    width = sum(len(term.names) for term in terms)
    crossed = range(drawn if interactions else 0)
    check_size(rows, width + sum(width - 1 - j for j in crossed), terms)
    main = hstack([_stacked_columns(before, after, term) for term in terms], format="csc")
    products = [main[:, [j]] * main[:, j + 1 :] for j in crossed]
    x = hstack([csc_array(np.ones((rows, 1))), main, *products], format="csr")
    gram = cross_products(x) / rows
    basis, unchanged = _basis(gram), [0, *range(1 + drawn, 1 + width)]
    df = basis.shape[1] - _basis(gram[np.ix_(unchanged, unchanged)]).shape[1]
    is_synthetic = np.repeat([0.0, 1.0], [len(before), len(after)])
    # A slight ridge keeps the fit finite under separation, and changes nothing otherwise.
    theta = basis @ penalized_logit(x, is_synthetic, 1e-6, np.zeros(basis.shape[1]), basis)
    share = len(after) / rows
    value = float(np.mean((probabilities(x, theta) - share) ** 2))
    value = value if value > _ROUNDING else 0.0
    null = df * (1 - share) ** 2 * share / rows
    return PMSE(value, null, value / null if df else np.nan, df)


def _stacked_columns(before: Records, after: Records, term: Term) -> Any:
    """A term's columns over both files. They are sparse, so many levels cost little."""
    from scipy.sparse import csc_array

    if term.levels is None:
        values = np.concatenate([records.numbers(term.column) for records in (before, after)])
        return csc_array(standardized(values[:, None]))
    codes = np.concatenate([records.codes(term.column, term.levels) for records in (before, after)])
    entries = np.ones(len(codes)), (np.arange(len(codes)), codes)
    return csc_array(entries, (len(codes), len(term.levels)))[:, 1:]


def _basis(gram: Floats) -> Floats:
    """From the mean products of columns, the first all ones: uncorrelated ones of mean square 1."""
    means = gram[0, 1:]
    covariance = gram[1:, 1:] - np.outer(means, means)
    varies = np.diag(covariance) > COLLINEAR * np.diag(gram)[1:]
    scale = np.where(varies, np.diag(covariance), np.inf) ** -0.5
    variances, directions = np.linalg.eigh(covariance * np.outer(scale, scale))
    kept = variances > COLLINEAR
    slopes = scale[:, None] * directions[:, kept] / np.sqrt(variances[kept])
    return np.column_stack([np.eye(len(gram), 1), np.vstack([-means @ slopes, slopes])])


def ecdf_distance(original: Source, synthetic: Source, column: str) -> ECDFDistance:
    """The gaps between a column's two empirical distribution functions (Woo et al. 2009).

    Over the pooled values, Um = max |F - G|, the Kolmogorov-Smirnov statistic, and Ua is the mean
    of (F - G)². Rows are not paired: comparing each person's true and synthetic percentile
    measures something else, and gives far larger figures.
    """
    samples = [np.sort(read_records(source).numbers(column)) for source in (original, synthetic)]
    pooled = np.concatenate(samples)
    first, second = (np.searchsorted(s, pooled, side="right") / len(s) for s in samples)
    return ECDFDistance(float(np.abs(first - second).max()), float(np.mean((first - second) ** 2)))


def combine(estimates: ArrayLike, variances: ArrayLike, *, level: float = 0.95) -> pd.DataFrame:
    """Reiter's (2003) rule for partial synthesis: `estimate`, `se`, `df`, `p_value`, interval.

    The arguments hold one value, or one row of values, for each of m >= 2 copies. With b the
    variance of the estimates and u the mean of the variances, the variance is u + b/m, on
    (m - 1)(1 + m u/b)^2 degrees of freedom (infinite when b is 0). The rule for missing data,
    u + (1 + 1/m) b, would be too wide here.
    """
    q, u = np.asarray(estimates, dtype=float), np.asarray(variances, dtype=float)
    if q.shape != u.shape or q.ndim not in (1, 2) or (u < 0).any():
        raise InputError("give one variance, zero or more, for each estimate of each copy")
    copies = len(q)
    if copies < 2:
        raise InputError(f"the combining rule needs at least 2 synthetic copies, not {copies}")
    q, u = q.reshape(copies, -1), u.reshape(copies, -1)
    between, within = q.var(axis=0, ddof=1), u.mean(axis=0)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        df = np.where(between == 0, np.inf, (copies - 1) * (1 + copies * within / between) ** 2)
    table = coefficient_table(
        [""] * len(df), q.mean(axis=0), np.sqrt(within + between / copies), df
    )
    return _with_interval(table, level).drop(columns="term")


def interval_overlap(
    original: tuple[ArrayLike, ArrayLike],
    synthetic: tuple[ArrayLike, ArrayLike],
    *,
    floor: bool = True,
) -> Floats:
    """The mean share of each of two (lower, upper) intervals that the other covers.

    With widths w and v, and o = min(upper) - max(lower), it is (o/w + o/v)/2 (Drechsler and Reiter
    2009). Intervals that do not meet give 0 or, without `floor`, a negative number that grows with
    the gap. An interval of no width gives NaN.

    >>> float(interval_overlap((0, 4), (3, 5)))
    0.375
    """
    lower, upper = np.stack([np.asarray(pair, dtype=float) for pair in (original, synthetic)], 1)
    if (upper < lower).any():
        raise InputError("an interval is (lower, upper), with the lower end first")
    shared = upper.min(axis=0) - lower.max(axis=0)
    overlap: Floats = (shared / np.where(upper > lower, upper - lower, np.nan)).mean(axis=0)
    return np.maximum(overlap, 0) if floor else overlap


def compare_estimates(
    original: Source,
    synthetic: Copies,
    outcome: str,
    predictors: Sequence[str] = (),
    *,
    level: float = 0.95,
) -> pd.DataFrame:
    """The mean of the outcome and, with predictors, its regression, before and after synthesis.

    One row a `term` (the first is "mean"), with `original` and `synthetic` estimates,
    the `_lower` and `_upper` ends of their intervals, and the intervals' `overlap`.
    """
    data, copies = read_records(original), read_copies(synthetic)
    outcome, *predictors = data.columns([outcome, *data.columns(predictors)])
    terms = terms_of(data, predictors)
    fits = []
    for records in (data, *copies):
        y = records.numbers(outcome)
        whole(f"the number of records in {records.source}", len(y), least=2)
        se = y.std(ddof=1, keepdims=True) / np.sqrt(len(y))
        parts = [coefficient_table(["mean"], y.mean(keepdims=True), se, len(y) - 1)]
        if terms:
            parts.append(fit_linear(design_matrix(records, terms), y, terms, records.source))
        fits.append(pd.concat(parts, ignore_index=True))
    before = _with_interval(fits[0], level)
    estimates, errors = ([fit[name] for fit in fits[1:]] for name in ("estimate", "se"))
    after = combine(np.array(estimates), np.square(np.array(errors)), level=level)
    table = before[["term"]].copy()
    for name, fit in (("original", before), ("synthetic", after)):
        table[[name, f"{name}_lower", f"{name}_upper"]] = fit[["estimate", "lower", "upper"]]
    table["overlap"] = interval_overlap(
        (before["lower"], before["upper"]), (after["lower"], after["upper"])
    )
    return table


def _with_interval(table: pd.DataFrame, level: float) -> pd.DataFrame:
    from scipy.special import stdtrit

    margin = stdtrit(table["df"], (1 + fraction("level", level)) / 2) * table["se"]
    return table.assign(lower=table["estimate"] - margin, upper=table["estimate"] + margin)
