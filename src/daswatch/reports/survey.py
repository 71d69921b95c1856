"""The picture that `inspect --plot` draws, from which a user can choose bands."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import signal

from daswatch.errors import NotExaminedError
from daswatch.features.grid import DEFAULT_FEATURES
from daswatch.features.stream import FeatureStream
from daswatch.io.recordings import Recording
from daswatch.reports.figures import save_figure
from daswatch.reports.page import band_legend
from daswatch.reports.waterfall import Waterfall, as_image, shrink
from daswatch.types import Block, Progress, iso, no_progress

MAX_RECORDINGS = 4
MAX_CHANNELS = 400
MAX_SPECTRA = 200
MIN_WATERFALL_S = 4.0


class _Spectra:
    """Power spectra, [channel, frequency], of seconds spread evenly over a recording."""

    def __init__(self, recording: Recording) -> None:
        layout = recording.layout
        self.size = int(min(max(2 * layout.rate_hz, 16), 8192, *(piece.samples for piece in recording.pieces[:1])))
        self.every = max(self.size, recording.samples // MAX_SPECTRA)
        self.rate_hz = layout.rate_hz
        self.channels = slice(None, None, -(-layout.channels // MAX_CHANNELS))
        self.held = np.empty((0, len(range(layout.channels)[self.channels])))
        self.skip = 0
        self.powers: list[np.ndarray] = []
        self.first: np.ndarray | None = None

    def add(self, block: Block) -> Block:
        samples = block.samples[:, self.channels]
        if self.first is None:
            self.first = samples.astype(float)
        while len(samples) > self.skip:
            wanted = self.skip + self.size - len(self.held)
            self.held = np.vstack([self.held, samples[self.skip : wanted]])
            samples = samples[wanted:]
            self.skip = 0
            if len(self.held) == self.size:
                traces = np.where(np.isfinite(self.held), self.held, np.nan).T
                _, power = signal.periodogram(traces, self.rate_hz, "hann")
                self.powers.append((10 * np.log10(np.where(power > 0, power, np.nan))).astype(np.float32))
                self.held = self.held[:0]
                self.skip = self.every - self.size
        self.skip -= len(samples)
        return block


def plot_survey(path: Path, recordings: Sequence[Recording], progress: Progress = no_progress) -> None:
    """The waterfall, the spectrum, and the spectrum along the fibre, for each of the longest recordings."""
    shown = sorted(sorted(recordings, key=lambda one: -one.duration_s)[:MAX_RECORDINGS], key=lambda one: one.start)
    figure = Figure(figsize=(13, 7.5 * len(shown)), layout="constrained")
    for recording, part in zip(shown, figure.subfigures(len(shown), squeeze=False).flat, strict=True):
        axes = part.subplot_mosaic([["waterfall", "waterfall"], ["spectrum", "along"]])
        part.suptitle(f"{recording.name}\n{recording.layout}", parse_math=False, fontsize=10)
        spectra = _Spectra(recording)
        _draw_waterfall(axes["waterfall"], recording, spectra, progress)
        _draw_spectra(axes["spectrum"], axes["along"], recording, spectra)
    save_figure(figure, path)


def _draw_waterfall(axes: Axes, recording: Recording, spectra: _Spectra, progress: Progress) -> None:
    spec = DEFAULT_FEATURES
    layout = recording.layout
    blocks = map(spectra.add, recording.blocks())
    axes.set(xlabel=f"Seconds from {iso(recording.start)}", ylabel="Distance (m)")
    try:
        if recording.duration_s < MIN_WATERFALL_S:
            raise NotExaminedError
        waterfall = Waterfall(spec, layout, recording.start, recording.end, 4_000_000)
        for levels in FeatureStream(spec, layout).run(blocks):
            waterfall.add(levels)
            progress("Drawing", (levels.stop - waterfall.first_row) / (len(waterfall.rgb) * waterfall.row_step))
    except NotExaminedError:  # too short or too slow for levels, so show the samples themselves
        deque(blocks, maxlen=0)
        if spectra.first is not None:
            samples = np.ma.masked_invalid(spectra.first)
            samples = (samples - samples.mean(axis=0)).filled(0)
            limit = np.percentile(np.abs(samples), 99) or 1
            extent = (
                0,
                len(samples) / layout.rate_hz,
                layout.first_channel_m,
                layout.first_channel_m + layout.length_m,
            )
            axes.imshow(samples.T, "RdBu", vmin=-limit, vmax=limit, aspect="auto", origin="lower", extent=extent)
            axes.set_title("Samples", fontsize=10)
        return
    picture = waterfall.crop()
    extent = (0, picture.end_s - picture.start_s, picture.from_m, picture.to_m)
    axes.imshow(as_image(shrink(picture.rgb, 2600, 700)), aspect="auto", extent=extent)
    key = ", ".join(
        f"{name} {text}" for name, (_, text) in zip(("red", "green", "blue"), band_legend(spec), strict=True)
    )
    axes.set_title(f"Level over each channel's background: {key}; grey has no data", fontsize=10)


def _draw_spectra(axes: Axes, along: Axes, recording: Recording, spectra: _Spectra) -> None:
    powers = np.array(spectra.powers)[..., 1:]
    if not np.isfinite(powers).any():
        for empty in (axes, along):
            empty.text(0.5, 0.5, "No signal", ha="center", transform=empty.transAxes)
        return
    frequencies_hz = np.fft.rfftfreq(spectra.size, 1 / spectra.rate_hz)[1:]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # dead channels are all NaN
        pooled = powers.reshape(-1, len(frequencies_hz))
        quiet, usual, loud = np.nanpercentile(pooled[:: len(pooled) // 4000 + 1], [25, 50, 99], axis=0)
        by_channel = np.nanmean(powers, axis=0)
    axes.semilogx(frequencies_hz, loud, color="#d9480f", linewidth=1, label="loudest 1%")
    axes.semilogx(frequencies_hz, usual, color="#1c4e80", linewidth=1, label="median")
    axes.semilogx(frequencies_hz, quiet, color="#8aa9c9", linewidth=1, label="quietest quarter")
    for k, (low, high) in enumerate(DEFAULT_FEATURES.plane_bands_hz):
        axes.axvspan(
            low, high, color="k", alpha=0.05 + 0.05 * (k % 2), linewidth=0, label=None if k else "default bands"
        )
    axes.set(
        xlabel="Frequency (Hz)", ylabel="Power (dB, in the file's unit)", xlim=(frequencies_hz[0], frequencies_hz[-1])
    )
    axes.set_title("Good bands are where loud moments stand far above the median", fontsize=10)
    axes.legend(fontsize=8)
    low, high = np.nanpercentile(by_channel, [2, 99.5])
    positions_m = recording.layout.positions_m[spectra.channels]
    mesh = along.pcolormesh(frequencies_hz, positions_m, by_channel, vmin=low, vmax=high, rasterized=True)
    along.set(xscale="log", xlim=axes.get_xlim(), xlabel="Frequency (Hz)", ylabel="Distance (m)")
    along.set_title("Mean level along the fibre", fontsize=10)
    along.figure.colorbar(mesh, label="dB")
