"""Plots as files."""

from __future__ import annotations

import warnings
from pathlib import Path

from matplotlib.figure import Figure

from daswatch.errors import UsageError
from daswatch.files import check_writable, replacing

SUFFIXES = (".png", ".jpg", ".svg", ".pdf")


def check_plot_path(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(f"{path}: a plot's name must end in {', '.join(SUFFIXES)}")
    check_writable(path)


def save_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as draft, warnings.catch_warnings(action="ignore", category=UserWarning):  # of missing glyphs
        figure.savefig(draft, dpi=110)
