"""The page that `evaluate --report` writes."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure

from daswatch.features.grid import ROW_S
from daswatch.files import PathLike
from daswatch.models.network import FULL_SCALE_DB
from daswatch.reports.figures import as_url, card_figure, page_style
from daswatch.reports.page import Panel, class_colours, write_page
from daswatch.reports.waterfall import Picture, as_image, colours
from daswatch.training.scoring import event_scores, window_scores
from daswatch.training.scoring.evaluation import Evaluation


def write_evaluation(path: PathLike, evaluation: Evaluation) -> None:
    model = evaluation.model
    summary = evaluation.summary()
    palette = class_colours(model.names)
    with page_style():
        plots = [
            ("Detection against nuisance", as_url(_trade_off(evaluation)))
            if summary["events"]["threats"]
            else ("Nuisance against the evidence needed", as_url(_trade_off(evaluation))),
            ("ROC, by window", as_url(_roc(evaluation, palette))),
            ("Reconstruction quality", as_url(_violins(evaluation, palette))),
        ]
        reconstructions = as_url(_reconstructions(evaluation))
    mistakes = []
    for mistake in evaluation.mistakes:
        rows, cells, _ = mistake.levels.shape
        edges = (
            mistake.start_s,
            mistake.start_s + rows * ROW_S,
            mistake.from_m,
            mistake.from_m + cells * model.features.cell_m,
        )
        mistakes.append(
            (
                mistake,
                Panel.of(
                    Picture(colours(mistake.levels.astype(np.float32)), *edges), mistake.labels, (800, 380), (5, 5)
                ),
            )
        )
    write_page(
        path,
        "evaluation.html",
        title=f"Evaluation of model {model.hash}",
        origin=model.trained_on.get("summary", ""),
        cautions=[*evaluation.cautions, *(f"skipped {problem}" for problem in evaluation.read_report.problems)],
        by_event=event_scores.describe(summary["events"]),
        by_class=summary["events"]["by_class"],
        rates=window_scores.RATES.values(),
        by_window=window_scores.describe(summary["windows"]),
        windows=summary["windows"],
        plots=plots,
        reconstructions=reconstructions,
        mistakes=mistakes,
        undrawn=len(summary["missed"])
        + len(summary["nuisances"])
        - sum(one.kind != "Misnamed" for one in evaluation.mistakes),
        colours=palette,
        threats=model.threats,
    )


def _trade_off(evaluation: Evaluation) -> Figure:
    figure, axes = card_figure()
    curve = {evidence: scores.summary() for evidence, scores in evaluation.assessment.curve.items()}
    staged = bool(evaluation.assessment.events.outcomes)
    points = {
        evidence: (one["nuisances_per_km_day"] or 0, 100 * (one["found"] or 0) if staged else evidence)
        for evidence, one in curve.items()
    }
    axes.plot(
        *zip(*points.values(), strict=True), "o-", color="#6fb7ff", markersize=3, label="as the evidence needed varies"
    )
    axes.plot(
        *points[evaluation.assessment.evidence], "o", color="#ffd23f", markersize=8, label="this model's threshold"
    )
    rates = [rate for rate, _ in points.values() if rate]
    axes.set_xscale("symlog", linthresh=min(rates, default=1))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="Nuisance events per km per day", ylabel="Evidence needed")
    if staged:
        axes.set(ylabel="Threats found (%)", ylim=(-3, 103))
    axes.set_xlim(-0.1 * min(rates, default=1), 1.5 * max(rates, default=10))
    axes.legend(loc="lower right" if staged else "upper right")
    return figure


def _roc(evaluation: Evaluation, palette: dict[str, str]) -> Figure:
    figure, axes = card_figure()
    windows = evaluation.assessment.windows
    for name in windows.names:
        if curve := windows.roc(name):
            axes.plot(*curve, color=palette.get(name, "white"), label=name, linewidth=1.2)
    axes.set(xscale="log", xlim=(1e-5, 1), ylim=(0, 1.02), xlabel="False positive rate", ylabel="True positive rate")
    axes.xaxis.set_major_formatter("{x:g}")
    if axes.lines:
        axes.legend(loc="lower right")
    return figure


def _violins(evaluation: Evaluation, palette: dict[str, str]) -> Figure:
    figure, axes = card_figure()
    names = list(evaluation.reconstructions)
    for k, name in enumerate(names):
        psnr_db = evaluation.reconstructions[name].psnr_db
        axes.violinplot(
            psnr_db + np.linspace(0, 1e-3, len(psnr_db)),
            [k],
            showmedians=True,
            facecolor=(palette.get(name, "#999"), 0.6),
            linecolor="#ccc",
        )
    axes.set_xticks(range(len(names)), names, rotation=20)
    axes.set_ylabel("PSNR (dB)")
    return figure


def _reconstructions(evaluation: Evaluation) -> Figure:
    found = evaluation.reconstructions
    figure = Figure(figsize=(13, 3.4), layout="constrained")
    grid = figure.subplots(2, max(len(found), 5), squeeze=False)
    for axes in grid.flat:
        axes.set_axis_off()
    for column, (name, one) in zip(grid.T, found.items(), strict=False):
        for axes, picture, title in zip(column, (one.wanted, one.drawn), (name, "reconstructed"), strict=True):
            axes.imshow(
                as_image(colours(np.pad(picture * FULL_SCALE_DB, ((0, 0), (0, 0), (0, 1))))),
                aspect="auto",
                interpolation="none",
            )
            axes.set_title(title)
    return figure
