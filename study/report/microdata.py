"""Reports on person-level files: risk against utility, and changed findings of disparity."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ...core import PathLike
from ...microdata import DisparityStudy, plot_risk_utility
from ...microdata.disparity.study import ERRORS
from ...tabular import Outputs
from .charts import dots
from .page import Bullets, Charts, Listing, Report, Section
from .prose import capital, listed, plain

_CONFIDENTIAL = "These figures describe the confidential records, and are not themselves private."
_CRITERIA = {
    "significant_difference": "Significant difference",
    "significant_odds": "Significant odds ratio",
    "more_likely_than_not": "More likely than not",
    "four_fifths": "Four-fifths rule",
}
_TESTS = {"separation": "tests of significance", "variation": "tests of a disparity's size"}
_CHANGES = {
    "false_positive": "makes a disparity appear in {} of the cases that have none",
    "false_negative": "hides {} of the true disparities",
    "reversal": "reverses {} of them",
}
_P_VALUES = {"P value": lambda p: "under 0.0001" if p < 1e-4 else f"{p:.4f}"}
_FINDINGS = {-1: "lower", 0: "no disparity", 1: "higher"}
_HEADINGS = {
    "size": "Number of predictors",
    "adjusted_r2": "Adjusted R\N{SUPERSCRIPT TWO}",
    "mean_overlap": "Overlap of the intervals for the mean",
    "pmse": "pMSE",
    "pmse_ratio": "pMSE over what chance gives",
    "through": "Kind",
    "absent": "Cases with no disparity",
    "present": "Cases with a disparity",
    "se": "Standard error",
    "found": "Share found",
    "found_before": "Share found before",
    "se_before": "Standard error before",
}


def _tradeoff_report(table: pd.DataFrame) -> Report:
    """A page about the table that `microdata.risk_utility` gave."""
    models, confidential = table.iloc[:-1], table.iloc[-1]
    findings: list[str | tuple[str, str]] = [
        (
            topic,
            f"Synthesis from {row['predictors']} leaves {row['expected_matches']:,.1f} expected "
            "matches, or people whom an intruder would pick out correctly, against "
            f"{confidential['expected_matches']:,.1f} in the confidential file. How easily it is "
            f"told from that file (its pMSE) is {row['pmse_ratio']:,.1f} times what chance alone "
            "would give.",
        )
        for topic, row in (
            ("Safest", models.iloc[int(models["expected_matches"].argmin())]),
            ("Most useful", models.iloc[int(models["pmse"].argmin())]),
        )
    ]
    names = table["size"].astype("string").fillna("Confidential file")
    measures = table.drop(columns=["size", "predictors"]).set_axis(names).T
    blocks: list[Listing | Charts] = [
        Charts(plot_risk_utility(table), "Each point is the best model of its size."),
        Listing(_worded(table.iloc[:-1, :3]), "The models"),
        Listing(
            measures.rename(index=_heading).reset_index(names="Measure"),
            "Averages over the copies, by number of predictors",
        ),
    ]
    return Report(
        "Risk against utility",
        findings,
        [Section("By size of model", blocks)],
        footer=_CONFIDENTIAL,
        notes=["Synthesis carries no formal privacy guarantee."],
    )


def _disparity_report(study: DisparityStudy) -> Report:
    """A page about a study of disparity."""
    model, rates = study.model, study.rates()
    kinds = rates.rename(columns={"protection": "name"})
    long = pd.concat(
        kinds.assign(
            scenario=_heading(error), rate=100 * kinds[error], rate_se=100 * kinds[f"{error}_se"]
        )
        for error in ERRORS
    )
    figures = [
        dots(rows, "name", "rate", title=_CRITERIA[str(criterion)], label="Percent of findings")
        for criterion, rows in long.groupby("criterion", sort=False)
    ]
    shares = {_heading(name): "{:.1%}" for name in rates if str(name).startswith(tuple(ERRORS))}
    meaning = [
        "A false positive is a disparity found only after protection. Its rate is out of the "
        "cases where the confidential records show none.",
        "A false negative is a disparity that is lost, and a reversal one that is found in the "
        "opposite direction. Their rates are out of the cases where the records show one.",
        "Noisy means and histograms cannot use controls, so they are compared without them.",
    ]
    changes: list[Bullets | Charts | Listing] = [
        Bullets(meaning),
        Charts(figures, "Changed findings, with bars of two standard errors."),
        Listing(_worded(rates.drop(columns="through")), "Rates over all groups", shares),
        Listing(_worded(study.rates(by_group=True)), "Rates by group", shares, folded=True),
        Listing(_worded(study.estimates()), "Median estimates and errors", folded=True),
    ]
    before = Listing(
        _worded(study.confidential), f"Each group against {model.reference}", _P_VALUES
    )
    return Report(
        f"Disparity in {model.outcome} by {model.group}, before and after protection",
        [(str(name), _verdict(rows)) for name, rows in rates.groupby("protection", sort=False)],
        [Section("Changed findings", changes), Section("The confidential file", [before])],
        subtitle=_method(study),
        footer=_CONFIDENTIAL,
    )


def _method(study: DisparityStudy) -> str:
    model = study.model
    controls = f", controlling for {', '.join(model.controls)}" if model.controls else ""
    sample = f", each on {study.sample:,} records drawn at random" if study.sample else ""
    shuffled = " Groups were shuffled, so no disparity is real." if study.shuffle else ""
    return (
        f"Each group against {model.reference}{controls}. "
        f"Copies of each kind: {study.findings['replicate'].nunique():,}{sample}.{shuffled} "
        "Any epsilon takes as public the number of records and which groups and categories occur."
    )


def _verdict(rates: pd.DataFrame) -> str:
    """One protection's errors, pooled over the criteria of each kind."""
    sentences = []
    for through, rows in rates.groupby("through", sort=False):
        parts = [
            _CHANGES[error].format(f"{(rows[error] * rows[base]).sum() / rows[base].sum():.0%}")
            for error, base in ERRORS.items()
            if rows[base].sum()
        ]
        sentences.append(f"By {_TESTS[str(through)]}, it {listed(parts)}.")
    return " ".join(sentences)


def _heading(column: object) -> str:
    name = str(column)
    if name.endswith("_se"):
        return f"{_heading(name.removesuffix('_se'))}: standard error"
    return _HEADINGS.get(name, capital(plain(name)))


def _worded(table: pd.DataFrame) -> pd.DataFrame:
    words: dict[Any, Any] = {"criterion": _CRITERIA, "through": _TESTS, "finding": _FINDINGS}
    return table.replace(words).rename(columns=_heading)


def write_tradeoff(table: pd.DataFrame, folder: PathLike, *, inputs: Iterable[object] = ()) -> None:
    """Write `risk_utility.csv` and `report.html` in a folder, replacing none of `inputs`."""
    _write(folder, _tradeoff_report(table), {"risk_utility": table}, inputs)


def write_disparity(
    study: DisparityStudy, folder: PathLike, *, inputs: Iterable[object] = ()
) -> None:
    """Write a study's tables and `report.html` in a folder, replacing none of `inputs`."""
    tables = {
        "confidential": study.confidential,
        "rates": study.rates(),
        "rates_by_group": study.rates(by_group=True),
        "estimates": study.estimates(),
        "findings": study.findings,
    }
    _write(folder, _disparity_report(study), tables, inputs)


def _write(
    folder: PathLike, report: Report, tables: Mapping[str, pd.DataFrame], inputs: Iterable[object]
) -> None:
    page, paths = Path(folder, "report.html"), [Path(folder, f"{name}.csv") for name in tables]
    outputs = Outputs(inputs, tables=paths, pages=[page])
    with report.figures_beside(page):
        outputs.write({page: report.html(), **dict(zip(paths, tables.values(), strict=True))})
