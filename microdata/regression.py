"""Design matrices, and the regressions with no privacy that are fitted to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from ..core import Floats, InputError
from .records import Records, Source, read_records

MAX_COEFFICIENTS = 1_000
MAX_ENTRIES = 500_000_000
_ROWS_AT_ONCE = 1 << 13
_MAX_NEWTON_STEPS = 200
COLLINEAR = 1e-10
"""A column is collinear when the others leave less than this share of its variance."""


@dataclass(frozen=True)
class Term:
    """A predictor. Its first level, if it has levels, is the reference."""

    column: str
    levels: tuple[str, ...] | None = None

    @property
    def names(self) -> list[str]:
        if self.levels is None:
            return [self.column]
        return [f"{self.column}[{level}]" for level in self.levels[1:]]


def terms_of(records: Records, columns: Sequence[str]) -> list[Term]:
    """A term for each column, with the levels that occur in the records."""
    return [
        Term(column, None if records.is_numeric(column) else records.levels(column))
        for column in records.columns(columns)
    ]


def names_of(terms: Sequence[Term]) -> list[str]:
    """The name of each column of the design matrix."""
    return ["Intercept", *(name for term in terms for name in term.names)]


def check_size(rows: int, coefficients: int, terms: Sequence[Term]) -> None:
    """Refuse a model that is too large, as one with a column of names or identifiers is."""
    if coefficients > MAX_COEFFICIENTS or rows * coefficients > MAX_ENTRIES:
        widest = max(terms, key=lambda term: len(term.names))
        raise InputError(
            f"the model has {coefficients:,} coefficients for {rows:,} records, and the limits are "
            f"{MAX_COEFFICIENTS:,} coefficients and {MAX_ENTRIES:,} records x coefficients; "
            f"leave out a column such as {widest.column}, which takes {len(widest.names):,}"
        )


def design_matrix(records: Records, terms: Sequence[Term]) -> Floats:
    """Records x coefficients. Missing values and unlisted levels are refused."""
    width = len(names_of(terms))
    check_size(len(records), width, terms)
    matrix = np.zeros((len(records), width), order="F")
    matrix[:, 0], first = 1, 1
    for term in terms:
        if term.levels is None:
            matrix[:, first] = records.numbers(term.column)
        else:
            codes = records.codes(term.column, term.levels)
            rows = np.flatnonzero(codes)
            matrix[rows, first + codes[rows] - 1] = 1
        first += len(term.names)
    return matrix


def standardized(values: Floats) -> Floats:
    """Columns with mean 0 and variance 1. A constant column becomes zeros."""
    varies = np.ptp(values, axis=0) > 0
    centred: Floats = values - values.mean(axis=0)
    variances = np.einsum("i...,i...->...", centred, centred) / len(values)
    centred /= np.where(varies, np.sqrt(variances), np.inf)
    return centred


def check_estimable(matrix: Floats, names: Sequence[str], source: str) -> None:
    """Refuse too few records, or a column that earlier ones determine, naming those columns."""
    rows, width = matrix.shape
    if rows <= width:
        raise InputError(f"{source}: {rows:,} records are too few for {width:,} coefficients")
    scaled = standardized(matrix[:, 1:])
    correlation = scaled.T @ scaled / rows
    left = correlation.copy()
    for j, name in enumerate(names[1:]):
        if correlation[j, j] == 0:
            raise InputError(f"{source}: the predictor {name} is the same in every record")
        if left[j, j] < COLLINEAR:
            weights = np.linalg.solve(correlation[:j, :j], correlation[:j, j])
            partners = [names[int(i) + 1] for i in np.flatnonzero(np.abs(weights) > 1e-6)]
            shown = ", ".join(partners[:6]) + (", ..." if len(partners) > 6 else "")
            raise InputError(
                f"{source}: collinear predictors: {name} is determined by {shown}; leave one out"
            )
        left[j:, j:] -= np.outer(left[j:, j], left[j, j:] / left[j, j])


def linear_regression(records: Source, outcome: str, predictors: Sequence[str]) -> pd.DataFrame:
    """Least squares: `term`, `estimate`, `se`, `df`, `p_value`.

    The estimate is (X'X)⁻¹X'y and its variance s²(X'X)⁻¹, with s² = RSS/(n - p), by statsmodels.
    With no predictors, the one row is the mean. Collinear predictors are refused by name.
    """
    data = read_records(records)
    outcome, *predictors = data.columns([outcome, *data.columns(predictors)])
    terms = terms_of(data, predictors)
    return fit_linear(design_matrix(data, terms), data.numbers(outcome), terms, data.source)


def logistic_regression(
    records: Source,
    outcome: str,
    predictors: Sequence[str],
    *,
    event: object = None,
    threshold: float | None = None,
) -> pd.DataFrame:
    """Maximum likelihood, in log odds, with the columns of `linear_regression`.

    The model is P(event) = 1/(1 + exp(-x'b)), fitted by statsmodels.
    The event is that the outcome equals `event`, or exceeds `threshold`; an outcome of
    zeros and ones needs neither. Perfect separation is refused, since no estimate then exists.
    """
    data = read_records(records)
    outcome, *predictors = data.columns([outcome, *data.columns(predictors)])
    terms = terms_of(data, predictors)
    events = data.indicator(outcome, event, threshold)
    return fit_logistic(design_matrix(data, terms), events, terms, data.source)


def fit_linear(x: Floats, y: Floats, terms: Sequence[Term], source: str) -> pd.DataFrame:
    """Least squares on a design matrix."""
    from statsmodels.regression.linear_model import OLS

    names = names_of(terms)
    check_estimable(x, names, source)
    scale = np.abs(x).max(axis=0)
    fit = OLS(y, x / scale, hasconst=True).fit(method="qr")
    return coefficient_table(names, fit.params / scale, fit.bse / scale, len(y) - len(names))


def fit_logistic(x: Floats, y: Floats, terms: Sequence[Term], source: str) -> pd.DataFrame:
    """Logistic regression on a design matrix."""
    from statsmodels.discrete.discrete_model import Logit
    from statsmodels.tools.sm_exceptions import PerfectSeparationError

    names = names_of(terms)
    check_estimable(x, names, source)
    if np.ptp(y) == 0:
        raise InputError(f"{source}: {'every' if y[0] else 'no'} record has the event")
    scale = np.abs(x).max(axis=0)
    model = Logit(y, x / scale, hasconst=True, check_rank=False)
    model.raise_on_perfect_prediction = True
    with np.errstate(all="ignore"):
        try:
            fit = model.fit(disp=False, maxiter=25, tol=1e-6, warn_convergence=False)
        except (np.linalg.LinAlgError, PerfectSeparationError):
            fit = None
    if fit is None or not fit.mle_retvals["converged"] or not np.isfinite(fit.params).all():
        culprit = "" if fit is None else f" (chiefly {names[1 + np.abs(fit.params[1:]).argmax()]})"
        raise InputError(
            f"{source}: perfect separation: the predictors{culprit} tell the outcome of some "
            "records exactly, so the odds ratio is infinite; merge or leave out such a predictor"
        )
    return coefficient_table(names, fit.params / scale, fit.bse / scale)


def coefficient_table(
    names: Sequence[str], estimate: Floats, se: Floats, df: Floats | float = np.inf
) -> pd.DataFrame:
    """Estimates with their two-sided p-values against zero."""
    p_value = p_values(estimate, se, df)
    return pd.DataFrame(
        {"term": names, "estimate": estimate, "se": se, "df": df * 1.0, "p_value": p_value}
    )


def p_values(estimate: Floats, se: Floats, df: Floats | float = np.inf) -> Floats:
    """Two-sided p-values against zero."""
    from scipy.special import stdtr

    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(2 * stdtr(df, -np.abs(estimate / se)))


def probabilities(x: Floats, theta: Floats) -> Floats:
    """The fitted probability of each record."""
    return 0.5 + 0.5 * np.tanh(x @ theta / 2)


def information(x: Floats, theta: Floats) -> Floats:
    """The Hessian of the summed logistic loss."""
    return _information(x, probabilities(x, theta))


def _information(x: Any, p: Floats) -> Floats:
    spread = np.sqrt(p * (1 - p))
    if isinstance(x, np.ndarray):
        weighted: Floats = x * spread[:, None]
        return weighted.T @ weighted
    data = x.data * spread.repeat(np.diff(x.indptr))
    return cross_products(type(x)((data, x.indices, x.indptr), x.shape))


def cross_products(x: Any) -> Floats:
    """X'X for a sparse matrix of rows, a few at a time so that they stay in the cache."""
    parts = (x[first : first + _ROWS_AT_ONCE] for first in range(0, x.shape[0], _ROWS_AT_ONCE))
    return np.asarray(reduce(add, (part.T.tocsr() @ part for part in parts)).toarray())


def penalized_logit(
    x: Floats, y: Floats, ridge: float, tilt: Floats, basis: Floats | None = None
) -> Floats:
    """Minimise the summed logistic loss + ridge |theta|^2 / 2 + tilt . theta, by damped Newton.

    With a basis the predictors are `x @ basis`, which is never formed, so `x` may be sparse.
    No library of generalized linear models takes the linear term.
    """
    mix = np.eye(x.shape[1]) if basis is None else basis

    def objective(theta: Floats) -> float:
        score = x @ (mix @ theta)
        loss = np.logaddexp(0, score).sum() - y @ score
        return float(loss + ridge * theta @ theta / 2 + tilt @ theta)

    theta = np.zeros(mix.shape[1])
    value = objective(theta)
    for _ in range(_MAX_NEWTON_STEPS):
        p = probabilities(x, mix @ theta)
        gradient = mix.T @ (x.T @ (p - y)) + ridge * theta + tilt
        curvature = mix.T @ _information(x, p) @ mix
        step = np.linalg.solve(curvature + ridge * np.eye(len(theta)), gradient)
        if gradient @ step < 1e-11 * (1 + abs(value)):
            return np.asarray(theta - step, dtype=np.float64)
        while (trial := objective(theta - step)) > value - 1e-4 * gradient @ step:
            step /= 2
        theta, value = theta - step, trial
    raise ArithmeticError("the penalized logistic regression did not converge")
