"""The page that `clips train --report` and `clips evaluate --report` write."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from daswatch.models.clip_model import ClipModel
from daswatch.reports.figures import as_url, card_figure, page_style
from daswatch.reports.page import class_colours, write_page
from daswatch.training.clips.scores import headline
from daswatch.training.scoring import window_scores

MAX_POINTS = 1500  # more would hide each other, and t-SNE would take minutes
LEAST_POINTS = 4
PERPLEXITY = 30  # scikit-learn's default, for sets that are large enough


def write_clip_report(
    path: Path, model: ClipModel, summary: dict[str, Any], labels: Sequence[str], embeddings: np.ndarray
) -> None:
    """Write the page for the scores in `summary`, with each clip's label and its `embeddings[clip, feature]`.

    Class names stay in the page's text, where the browser has fonts for every script.
    """
    palette = class_colours(model.classes)
    with page_style():
        plots = []
        if "history" in model.trained_on:  # a detector's second stage keeps none
            plots.append(("Training", as_url(_curves(model.trained_on["history"]))))
        if len(labels) >= LEAST_POINTS:
            plots.append(("t-SNE of the last hidden layer, by label", as_url(_map(labels, embeddings, palette))))
    write_page(
        path,
        "clips.html",
        title=f"A classifier of clips: {model.spec.architecture}",
        headline=headline(summary),
        summary=summary,
        rates=window_scores.RATES.values(),
        rows=window_scores.describe(summary),
        plots=plots,
        colours=palette,
    )


def _curves(history: dict[str, list[float]]) -> Figure:
    figure, axes = card_figure()
    axes.plot(history["steps"], history["loss"], "o-", markersize=3, color="#6fb7ff", label="training loss")
    if history["error"]:
        axes.plot(
            history["steps"], history["error"], "o-", markersize=3, color="#ffd23f", label="share wrong in validation"
        )
    axes.set(xlabel="Step", ylim=(0, None))
    axes.legend()
    return figure


def _map(labels: Sequence[str], embeddings: np.ndarray, palette: dict[str, str]) -> Figure:
    figure, axes = card_figure()
    shown = slice(None, None, len(labels) // MAX_POINTS + 1)
    perplexity = min(PERPLEXITY, len(labels) / LEAST_POINTS)
    points = TSNE(perplexity=perplexity, init="random", random_state=0).fit_transform(embeddings[shown])
    by_name = {name.casefold(): colour for name, colour in palette.items()}
    axes.scatter(
        points[:, 0], points[:, 1], s=12, color=[by_name[label.casefold()] for label in labels[shown]], linewidths=0
    )
    axes.set_axis_off()
    return figure
