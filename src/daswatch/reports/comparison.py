"""A comparison's figures as CSV files, beside its plots."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from daswatch.io.tables.writing import write_rows
from daswatch.reports.comparison_plots import PLOT_NAMES, plots
from daswatch.reports.figures import save_figure
from daswatch.training.comparison.statistics import MEASURES, Comparison, Result

Row = dict[str, Any]
HEADS = ("Variant", "Labelled", "Accuracy, %", "Gain, points", "F1", "AUC", "Gain in AUC", "PSNR, dB")


def table(comparison: Comparison) -> list[list[str]]:
    """A row for each variant, with a cell for each of `HEADS`."""

    def cell(row: Row, name: str, decimals: int, scale: float = 1) -> str:
        if row[name] is None:
            return "-"
        sign = "+" if name.endswith("_gain") else ""
        return f"{scale * row[name]:{sign}.{decimals}f} ± {scale * row[f'{name}_pm']:.{decimals}f}"

    return [
        [
            row["variant"],
            f"{row['labelled']:,}",
            cell(row, "accuracy", 1, scale=100),
            cell(row, "accuracy_gain", 1, scale=100),
            cell(row, "f1", 3),
            cell(row, "auc", 3),
            cell(row, "auc_gain", 3),
            "-" if row["psnr_db"] is None else f"{row['psnr_db']:.1f}",
        ]
        for row in comparison.rows()
    ]


def write_comparison(out: Path, comparison: Comparison) -> None:
    """Write the tables and the plots. Plots of an earlier comparison that this one does not have are removed."""
    _write_csv(out / "summary.csv", comparison.rows())
    tables = {"seeds": _seeds, "classes": _classes, "confusion": _confusion, "roc": _roc, "curves": _curves}
    for name, rows_of in tables.items():
        rows = [
            {"variant": result.variant.name, **row}
            for result in comparison.results
            for row in rows_of(comparison, result)
        ]
        _write_csv(out / f"{name}.csv", rows)
    for pattern in PLOT_NAMES:
        for old in out.glob(f"{pattern}.png"):
            old.unlink()
    for name, figure in plots(comparison):
        save_figure(figure, out / f"{name}.png")


def _write_csv(path: Path, rows: list[Row]) -> None:
    """A rate that is undefined is an empty cell."""
    columns = list(rows[0])
    rows = [{name: value for name, value in row.items() if not _is_nan(value)} for row in rows]
    write_rows(path, rows, columns)


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _seeds(comparison: Comparison, result: Result) -> Iterator[Row]:
    by_seed = {measure: result.estimate(measure).by_seed for measure in MEASURES}
    for number, seed in enumerate(comparison.seeds):
        yield {"seed": seed} | {measure: float(values[number]) for measure, values in by_seed.items()}


def _classes(comparison: Comparison, result: Result) -> Iterator[Row]:
    rates = result.by_class()
    for number, name in enumerate(comparison.classes):
        tested = int(comparison.counts[:, number].sum())
        yield {"class": name, "tested": tested} | {rate: float(values[number]) for rate, values in rates.items()}


def _confusion(comparison: Comparison, result: Result) -> Iterator[Row]:
    counts = result.confusion.sum(axis=1).mean(axis=0)
    for (labelled, said), count in zip(product(comparison.classes, repeat=2), counts.ravel().tolist(), strict=True):
        yield {"labelled": labelled, "said": said, "mean_count": count}


def _roc(comparison: Comparison, result: Result) -> Iterator[Row]:
    for number, name in enumerate(comparison.classes):
        for false, true in np.unique(np.column_stack(result.roc(number)), axis=0).tolist():
            yield {"class": name, "false_positive_rate": false, "true_positive_rate": true}


def _curves(comparison: Comparison, result: Result) -> Iterator[Row]:
    for seed, folds in zip(comparison.seeds, result.outcomes, strict=True):
        for fold, outcome in enumerate(folds):
            for step, loss, error in outcome.curve.tolist():
                yield {"seed": seed, "fold": fold, "step": int(step), "loss": loss, "validation_error": error}
