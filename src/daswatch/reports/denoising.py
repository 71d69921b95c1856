"""The picture that `denoise --plot` draws."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import signal

from daswatch.reports.figures import save_figure

MAX_SAMPLES = 5000


def plot_denoising(path: Path, before: np.ndarray, after: np.ndarray, rate_hz: float | None, title: str) -> None:
    """The strongest channel of `[time, channel]` around its loudest moment, its spectrum, and all channels then."""
    after = np.nan_to_num(after - np.nan_to_num(after).mean(axis=0))
    channel = int((after**2).mean(axis=0).argmax())
    first = int(np.clip(np.abs(after[:, channel]).argmax() - MAX_SAMPLES // 2, 0, max(0, len(after) - MAX_SAMPLES)))
    shown = np.nan_to_num(before[first : first + MAX_SAMPLES].astype(float), posinf=0, neginf=0)
    pair = {"Before": shown - shown.mean(axis=0), "After": after[first : first + MAX_SAMPLES]}
    times = (first + np.arange(len(shown))) / (rate_hz or 1)
    time_label = "Time (s)" if rate_hz else "Sample"
    mosaic: list[Any] = [["trace", "trace"], ["spectrum", "spectrum"]] + [list(pair)] * (before.shape[1] > 1)
    figure = Figure(figsize=(12, 3 * len(mosaic)), layout="constrained")
    figure.suptitle(title, parse_math=False)
    axes = figure.subplot_mosaic(mosaic)
    limit = np.percentile(np.abs(pair["Before"]), 99.5) or 1
    for (name, samples), colour in zip(pair.items(), ("#b8bec8", "#1c4e80"), strict=True):
        axes["trace"].plot(times, samples[:, channel], color=colour, linewidth=0.8, label=name)
        frequencies, power = signal.welch(samples[:, channel], rate_hz or 1, nperseg=min(len(samples), 512))
        axes["spectrum"].plot(frequencies, 10 * np.log10(power + 1e-300), color=colour)
        if name in axes:
            extent = (times[0], times[-1] + 1 / (rate_hz or 1), -0.5, before.shape[1] - 0.5)
            axes[name].imshow(samples.T, "RdBu", vmin=-limit, vmax=limit, aspect="auto", origin="lower", extent=extent)
            axes[name].set(title=name, xlabel=time_label, ylabel="Channel")
    axes["trace"].set(xlabel=time_label, ylabel=f"Channel {channel}, less its mean", xmargin=0)
    axes["trace"].legend(loc="upper right")
    axes["spectrum"].set(xlabel="Frequency (Hz)" if rate_hz else "Cycles a sample", ylabel="Power (dB)", xmargin=0)
    save_figure(figure, path)
