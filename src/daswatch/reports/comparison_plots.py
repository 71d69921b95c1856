"""The kinds of plot that the two papers have, for any comparison. They are on white, to go into a paper."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator, Sequence
from numbers import Real

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import TABLEAU_COLORS
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from daswatch.training.comparison.statistics import MEASURES, Comparison, Result
from daswatch.training.comparison.variants import SHARE

PLOT_NAMES = ("scores", "by-*", "confusion", "roc", "curves", "psnr")  # as patterns
PANELS_IN_A_ROW = 3
LOG_RANGE = 10  # a setting whose values span this factor gets a logarithmic axis
TITLE_WIDTH = 38  # characters that fit over a panel
MAX_NUMBERED_CLASSES = 10  # a confusion matrix of more has no room for its numbers
VALIDATION_TITLES = {
    "clip": "Mean share of validation clips that are named wrongly",
    "window": "Mean share of wrong outputs in validation, plus some cross-entropy",
}
STYLE = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":", "-."]) * cycler(color=list(TABLEAU_COLORS)),
}


def plots(comparison: Comparison) -> Iterator[tuple[str, Figure]]:
    """Each plot with the name of its file. The caller saves it before asking for the next, while the style holds."""
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        yield "scores", _scores(comparison)
        for setting in dict.fromkeys(name for result in comparison.results for name in result.variant.varied):
            results = [result for result in comparison.results if setting in result.variant.varied]
            if all(_is_number(result.variant.settings[setting]) for result in results):
                yield f"by-{setting.replace('_', '-')}", _sweep(comparison, results, setting)
        yield "confusion", _confusion(comparison)
        yield "roc", _roc(comparison)
        yield "curves", _curves(comparison)
        if results := [result for result in comparison.results if result.psnr_db is not None]:
            yield "psnr", _psnr(comparison, results)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _panels(titles: Sequence[str], size: tuple[float, float] = (3.8, 3.2)) -> tuple[Figure, list[Axes]]:
    columns = min(len(titles), PANELS_IN_A_ROW)
    rows = math.ceil(len(titles) / columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(len(titles))]
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(textwrap.fill(title, TITLE_WIDTH))
    return figure, panels


def _add_legend(figure: Figure, axes: Axes) -> None:
    """Beside the panels, in a width of its own."""
    figure.set_figwidth(figure.get_figwidth() + 2.8)
    handles, names = axes.get_legend_handles_labels()
    figure.legend(handles, [textwrap.fill(name, TITLE_WIDTH) for name in names], loc="outside right center")


def _intervals(comparison: Comparison) -> str:
    return f"95% intervals over {len(comparison.seeds)} seeds and {comparison.counts.any(axis=1).sum()} recordings"


def _scores(comparison: Comparison) -> Figure:
    results = comparison.results
    figure, panels = _panels(list(MEASURES.values()), (3.8, 1.2 + 0.35 * len(results)))
    for axes, measure in zip(panels, MEASURES, strict=True):
        for row, result in enumerate(results):
            estimate = result.estimate(measure)
            axes.plot(estimate.by_seed, np.full(len(estimate.by_seed), row + 0.2), ".", color="tab:grey", ms=4)
            axes.errorbar(estimate.mean, row, xerr=np.transpose([estimate.reach]), fmt="o", color="tab:blue", capsize=3)
        low, high = axes.get_xlim()
        axes.set(xlim=(max(low, -0.01), min(high, 1.01)), ylim=(len(results) - 0.5, -0.5), yticks=[])
        axes.grid(axis="x", alpha=0.3)
    panels[0].set_yticks(range(len(results)), [result.variant.name for result in results])
    figure.suptitle(f"Means with {_intervals(comparison)}; each grey dot is a seed")
    return figure


def _sweep(comparison: Comparison, results: Sequence[Result], setting: str) -> Figure:
    """Accuracy and AUC against one setting, as in the first paper's figures 5 and 6."""
    figure, panels = _panels([MEASURES["accuracy"], MEASURES["auc"]], (4.2, 3.6))
    lines: dict[str, list[Result]] = {}
    for result in sorted(results, key=lambda result: result.variant.settings[setting]):
        lines.setdefault(result.variant.name_without(setting), []).append(result)
    values = sorted({result.variant.settings[setting] for result in results})
    for axes, measure in zip(panels, ("accuracy", "auc"), strict=True):
        for name, line in lines.items():
            estimates = [result.estimate(measure) for result in line]
            axes.errorbar(
                [result.variant.settings[setting] for result in line],
                [estimate.mean for estimate in estimates],
                np.transpose([estimate.reach for estimate in estimates]),
                marker="o",
                markersize=4,
                capsize=3,
                label=name,
            )
        if 0 < LOG_RANGE * values[0] <= values[-1]:
            axes.set_xscale("log")
            axes.minorticks_off()
        axes.set_xticks(values, [f"{100 * value:g}%" if setting == SHARE else f"{value:g}" for value in values])
        axes.set_xlabel("Share of the labels" if setting == SHARE else setting.replace("_", " ").capitalize())
        low, high = axes.get_ylim()
        axes.set_ylim(max(low, -0.005), min(high, 1.005))
    if len(lines) > 1:
        _add_legend(figure, panels[0])
    figure.suptitle(f"Means with {_intervals(comparison)}")
    return figure


def _confusion(comparison: Comparison) -> Figure:
    figure, panels = _panels([result.variant.name for result in comparison.results], (3.8, 3.6))
    numbers = range(len(comparison.classes))
    for axes, result in zip(panels, comparison.results, strict=True):
        counts = result.confusion.sum(axis=(0, 1))
        shares = counts / counts.sum(axis=1, keepdims=True)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(numbers, comparison.classes, rotation=35, ha="right")
        axes.set_yticks(numbers, comparison.classes)
        axes.set(xlabel="Said", ylabel="Labelled")
        if len(numbers) <= MAX_NUMBERED_CLASSES:
            for (row, column), share in np.ndenumerate(shares):
                colour = "white" if share > 0.5 else "black"
                axes.text(column, row, f"{100 * share:.0f}", ha="center", va="center", color=colour)
    figure.suptitle("Per cent of each labelled class")
    return figure


def _roc(comparison: Comparison) -> Figure:
    """With two classes, the second curve would only mirror the first."""
    classes = comparison.classes if len(comparison.classes) > 2 else comparison.classes[:1]
    figure, panels = _panels([f"{name} against the rest" for name in classes])
    for number, axes in enumerate(panels):
        for result in comparison.results:
            axes.plot(*result.roc(number), label=result.variant.name)
        axes.set(xlabel="False positive rate", ylabel="True positive rate")
    _add_legend(figure, panels[0])
    return figure


def _curves(comparison: Comparison) -> Figure:
    figure, panels = _panels(["Mean training loss", VALIDATION_TITLES[comparison.item]])
    for result in comparison.results:
        checks = result.pooled("curve")
        for column, axes in enumerate(panels, 1):
            known = checks[np.isfinite(checks[:, column])]
            steps = np.unique(known[:, 0])
            axes.plot(steps, [known[known[:, 0] == step, column].mean() for step in steps], label=result.variant.name)
            axes.set_xlabel("Step")
    _add_legend(figure, panels[0])
    return figure


def _psnr(comparison: Comparison, results: Sequence[Result]) -> Figure:
    """Violins with their quartiles, as in the first paper's figure 3."""
    figure, panels = _panels([result.variant.name for result in results])
    for axes, result in zip(panels, results, strict=True):
        psnr_db = result.pooled("psnr_db")
        truth = result.pooled("truth")
        for number in range(len(comparison.classes)):
            values = psnr_db[(truth == number) & np.isfinite(psnr_db)]
            if len(np.unique(values)) > 1:
                axes.violinplot(values, [number], showextrema=False, quantiles=[0.25, 0.5, 0.75])
        axes.set_xticks(range(len(comparison.classes)), comparison.classes, rotation=35, ha="right")
        axes.set_ylabel("PSNR of the reconstruction, dB")
    return figure
