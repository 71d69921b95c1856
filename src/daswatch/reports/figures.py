"""Plots, as files of their own and as parts of a page."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from daswatch.errors import UsageError
from daswatch.files import check_writable, replacing
from daswatch.reports.page import data_url

SUFFIXES = (".png", ".jpg", ".svg", ".pdf")
CARD = "#181d27"
STYLE: list[Any] = [
    "dark_background",
    {
        "figure.facecolor": CARD,
        "axes.facecolor": CARD,
        "savefig.facecolor": CARD,
        "text.parse_math": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": "#5a6375",
        "font.size": 9,
        "legend.frameon": False,
    },
]


def check_plot_path(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(f"{path}: a plot's name must end in {', '.join(SUFFIXES)}")
    check_writable(path)


def save_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as draft, warnings.catch_warnings(action="ignore", category=UserWarning):  # of missing glyphs
        figure.savefig(draft, dpi=110)


@contextmanager
def page_style() -> Iterator[None]:
    with matplotlib.style.context(STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):
        yield


def card_figure() -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.6, 3.2), layout="constrained")
    return figure, figure.add_subplot()


def as_url(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=150)
    return data_url(file.getvalue(), "png")
