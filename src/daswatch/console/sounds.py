"""An alarm's raw clip as a waveform, a spectrogram and something to listen to."""

from __future__ import annotations

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from PIL import Image
from scipy import signal
from scipy.io import wavfile

from daswatch.detection.second_stage.spectra import LOW_HZ
from daswatch.detection.second_stage.traces import NEAR_M, liveliness
from daswatch.io.reading import read
from daswatch.types import Json

POINTS = 1200
TOP_HZ = 250.0
RANGE_DB = 45.0
AUDIO_HZ = 8000
SHIFT_HZ = 220.0


@dataclass(frozen=True, eq=False)
class Sound:
    trace: np.ndarray
    rate_hz: float
    start_s: float
    position_m: float

    @classmethod
    def of(cls, clip: Path, place_m: float) -> Sound:
        """The channel near a place that shows the event best."""
        block = read(clip)
        distances_m = np.abs(block.layout.positions_m - place_m)
        near = np.flatnonzero(distances_m <= distances_m.min() + NEAR_M)
        known = np.ma.masked_invalid(block.samples[:, near].T.astype(float))
        traces = np.ma.filled(known - known.mean(axis=1, keepdims=True), 0)
        traces = signal.sosfilt(signal.butter(2, LOW_HZ, "highpass", fs=block.rate_hz, output="sos"), traces)
        best = liveliness(traces).argmax()
        trace = traces[best] / (np.abs(traces[best]).max() or 1)
        return cls(trace, block.rate_hz, block.start.timestamp(), float(block.layout.positions_m[near[best]]))

    def waveform(self) -> Json:
        edges = np.linspace(0, len(self.trace), min(POINTS, len(self.trace)), endpoint=False).astype(int)
        low, high = (side.reduceat(self.trace, edges).round(3).tolist() for side in (np.minimum, np.maximum))
        span = {"start_s": self.start_s, "end_s": self.start_s + len(self.trace) / self.rate_hz}
        return span | {
            "position_m": round(self.position_m, 1),
            "top_hz": min(TOP_HZ, self.rate_hz / 2),
            "low": low,
            "high": high,
        }

    def spectrogram(self) -> bytes:
        size = round(0.25 * self.rate_hz)
        transform = signal.ShortTimeFFT(signal.windows.hann(size), max(1, size // 6), self.rate_hz, mfft=2 * size)
        power = transform.spectrogram(np.pad(self.trace, (0, max(0, size - len(self.trace)))))
        power = power[transform.f <= TOP_HZ, -transform.p_min : -transform.p_min + len(self.trace) // transform.hop + 1]
        level_db = 10 * np.log10(power + 1e-12)
        floor_db = max(np.percentile(level_db, 40), level_db.max() - RANGE_DB)
        shades = (level_db[::-1] - floor_db) / (level_db.max() - floor_db + 1e-6)
        Image.fromarray(colormaps["magma"](shades, bytes=True)).save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    def audio(self) -> bytes:
        """Ground motion is too low for small speakers, so its pitch is shifted up. Its rhythm stays as it was."""
        count = round(len(self.trace) / self.rate_hz * AUDIO_HZ)
        analytic = signal.resample(signal.hilbert(self.trace), count)
        shifted = (analytic * np.exp(2j * np.pi * SHIFT_HZ / AUDIO_HZ * np.arange(count))).real
        wavfile.write(file := io.BytesIO(), AUDIO_HZ, (30_000 * np.tanh(2 * shifted)).astype(np.int16))
        return file.getvalue()
